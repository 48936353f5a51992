"""The files in `sidecars/` hold tables. This is the one place that knows how those are stored."""

from collections.abc import Iterator, Sequence
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from tokenbale._model.ragged import Ints, offsets_of
from tokenbale._storage.storage import File
from tokenbale.converters.base import Block
from tokenbale.converters.parquet import page_reader
from tokenbale.converters.parquet.reader import opened, row_groups
from tokenbale.converters.parquet.writer import ParquetSink
from tokenbale.converters.shared.tables.unify import plain


def writer(file: BinaryIO, schema: pa.Schema) -> ParquetSink:
    """A context manager with `add(table)`, and `flush()` to end a block. Sidecars need no statistics."""
    return ParquetSink(file, schema, use_dictionary=False, write_statistics=False)


def read_schema(file: File) -> pa.Schema:
    with opened(file) as reader:
        return plain(reader.schema_arrow, file.path)


def read_blocks(file: File) -> Iterator[pa.Table]:
    with opened(file) as reader:
        for group in range(reader.num_row_groups):
            yield reader.read_row_group(group, use_threads=False)


def read_rows(file: File, columns: Sequence[str], first: int, count: int) -> pa.Table:
    with opened(file) as reader:
        ends = offsets_of([reader.metadata.row_group(group).num_rows for group in range(reader.num_row_groups)])
        groups = np.flatnonzero((ends[:-1] < first + count) & (ends[1:] > first)).tolist()
        table = reader.read_row_groups(groups, list(columns), use_threads=False)
    return table.slice(first - int(ends[groups[0] if groups else 0]), count)


def read_around(file: File, columns: Sequence[str], rows: Ints) -> Iterator[tuple[int, pa.Table]]:
    """Like `Part.read_around`."""
    return page_reader.read_around(file, columns, rows)


def blocks(file: File) -> list[Block]:
    """The blocks that `flush` ended, each readable alone."""
    return row_groups(file.path)
