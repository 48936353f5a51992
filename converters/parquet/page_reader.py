"""Reads chosen rows of a Parquet file: only their pages where it has a page index, and else their row groups.

Numbers in the structs are the field ids of `parquet.thrift`.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tokenbale._base import limits
from tokenbale._base.errors import RESTORE, DataError
from tokenbale._model.ragged import Ints, Ragged, is_list, offsets_of
from tokenbale._model.tables import has_nulls
from tokenbale._storage import storage
from tokenbale._storage.storage import File
from tokenbale.converters.parquet.page_decoder import Page, PageDecoder, Struct
from tokenbale.converters.parquet.thrift_reader import ThriftReader
from tokenbale.converters.shared.tables.unify import plain

_BATCH_BYTES = 8 * limits.MIB


@dataclass(frozen=True)
class _Footer:
    metadata: pq.FileMetaData
    schema: pa.Schema
    first_rows: Ints  # of each row group, and the total
    paged: dict[str, tuple[list[Struct], list[Struct]]]  # a column's schema elements, and its chunk in each row group


def is_ours(metadata: pq.FileMetaData) -> bool:
    """Whether `PageWriter` wrote the file."""
    return (metadata.created_by or "").startswith("tokenbale ")


def read_own_groups(file: File, columns: Sequence[str], groups: range) -> pa.Table | None:
    """Whole row groups of a file from `PageWriter`, faster than pyarrow reads them. None for other columns."""
    with _naming(file):
        footer = _read_footer(file)
        if not (columns and footer.paged.keys() >= set(columns)):
            return None
        fields, arrays = [footer.schema.field(name) for name in columns], []
        for field in fields:
            pages = [page for group in groups for page in _PagedColumn(file, footer, field.name, group).pages()]
            if field.type.value_type != pa.int32() or any(map(has_nulls, pages)):
                return None
            rows = list(map(Ragged.from_arrow, pages))
            ids = np.concatenate([page.values for page in rows], dtype=np.int32)
            arrays.append(
                Ragged.from_lengths(ids, np.concatenate([page.lengths for page in rows])).to_arrow(field.type)
            )
        return pa.Table.from_arrays(arrays, schema=pa.schema(fields))


def read_around(file: File, columns: Sequence[str], rows: Ints) -> Iterator[tuple[int, pa.Table]]:
    """`Part.read_around` for the rows of a whole file. The tables lack the columns that the file lacks."""
    with _naming(file):
        footer = _read_footer(file)
        stored = set(footer.schema.names)
        names = [name for name in columns if name in stored]
        cuts = np.searchsorted(rows, footer.first_rows)
        for group in np.flatnonzero(np.diff(cuts)).tolist():
            first = int(footer.first_rows[group])
            wanted = rows[cuts[group] : cuts[group + 1]] - first
            for start, table in _read_group(file, footer, group, names, wanted):
                yield first + start, table


@contextmanager
def _naming(file: File) -> Iterator[None]:
    """Turn whatever damage causes into an error that names the file."""
    try:
        yield
    except (pa.ArrowException, OSError, ValueError, LookupError, TypeError, OverflowError) as error:
        if getattr(error, "errno", None):
            raise
        reason = " ".join(str(error).split())[:300]
        raise DataError(file.path, f"it is not a valid Parquet file ({reason})", RESTORE) from None


@lru_cache(maxsize=256)
def _read_footer(file: File) -> _Footer:
    size = int.from_bytes(storage.read(file.path, max(file.size - 8, 0), file.size - 4).to_pybytes(), "little")
    limits.check_size(file.path, "its footer", size, min(file.size - 8, limits.INDEX_BYTES), RESTORE)
    data = storage.read(file.path, file.size - 8 - size, file.size).to_pybytes()
    metadata = pq.read_metadata(pa.BufferReader(b"PAR1" + data))
    schema = plain(metadata.schema.to_arrow_schema(), file.path)
    footer = ThriftReader(data).struct()
    paged, leaf = {}, 0
    for field, elements in zip(schema, _top_level_columns(footer[2]), strict=True):
        chunks = [group[1][leaf] for group in footer[4]]
        if _is_list_of_numbers(field.type) and all(4 in chunk for chunk in chunks):
            paged[field.name] = elements, chunks
        leaf += sum(not element.get(5) for element in elements)
    return _Footer(metadata, schema, offsets_of([group[3] for group in footer[4]]), paged)


def _top_level_columns(elements: list[Struct]) -> Iterator[list[Struct]]:
    """Cut the schema, which is a tree listed depth first, into its columns."""
    start, pending = 1, 1
    for place in range(1, len(elements)):
        pending += elements[place].get(5, 0) - 1
        if not pending:
            yield elements[start : place + 1]
            start, pending = place + 1, 1


def _is_list_of_numbers(kind: pa.DataType) -> bool:
    return is_list(kind) and (pa.types.is_integer(kind.value_type) or pa.types.is_boolean(kind.value_type))


class _PagedColumn:
    """A column of one row group. It keeps the page that it read last."""

    def __init__(self, file: File, footer: _Footer, name: str, group: int) -> None:
        elements, chunks = footer.paged[name]
        chunk = chunks[group]
        self._path = file.path
        self._locations = ThriftReader(self._read(chunk[4], chunk[5]).to_pybytes()).struct()[1]
        group_rows = footer.first_rows[group + 1] - footer.first_rows[group]
        self._first_rows = np.array([*(location[3] for location in self._locations), group_rows])
        if self._first_rows[0] != 0 or (np.diff(self._first_rows) < 0).any():
            raise ValueError("its page index is out of order")
        start = chunk[3].get(11) or chunk[3][9]
        dictionary_size = self._locations[0][1] - start  # a dictionary lies before the first page of rows
        dictionary = Page.parse(self._read(start, dictionary_size)) if dictionary_size else None
        self._decoder = PageDecoder(elements, chunk[3][4], dictionary, is_ours(footer.metadata))
        self._held: tuple[int, pa.Array] | None = None

    def around(self, row: int) -> tuple[int, pa.Array]:
        """The page that holds this row: the number of its first row, and its rows."""
        number = int(np.searchsorted(self._first_rows, row, "right")) - 1
        first, stop = self._first_rows[number : number + 2].tolist()
        if self._held is None or self._held[0] != first:
            location = self._locations[number]
            self._held = first, self._decode(self._read(location[1], location[2]), stop - first)
        return self._held

    def pages(self) -> Iterator[pa.Array]:
        """The rows of each page. All pages are fetched at once."""
        start, last = self._locations[0][1], self._locations[-1]
        data = self._read(start, last[1] + last[2] - start)
        for location, rows in zip(self._locations, np.diff(self._first_rows).tolist(), strict=True):
            yield self._decode(data[location[1] - start :][: location[2]], rows)

    def _decode(self, data: pa.Buffer, rows: int) -> pa.Array:
        page = Page.parse(data)
        limits.check_size(self._path, "a page", page.header[2], limits.ROW_BYTES, RESTORE)
        return self._decoder.decode(page, rows)

    def _read(self, start: int, size: int) -> pa.Buffer:
        if min(start, size) < 0:
            raise ValueError("its page index points outside the file")
        return storage.read(self._path, start, start + size)


class _WholeColumns:
    """Columns of one row group that can only be decoded from its start, in batches."""

    def __init__(self, stream: pa.NativeFile, footer: _Footer, names: list[str], group: int) -> None:
        facts = footer.metadata.row_group(group)
        values = sum(facts.column(leaf).num_values for leaf in range(facts.num_columns))
        batch_rows = max(1, _BATCH_BYTES * facts.num_rows // max(facts.total_byte_size, 4 * values, 1))
        reader = pq.ParquetFile(
            stream, metadata=footer.metadata, buffer_size=limits.MIB, pre_buffer=False, page_checksum_verification=True
        )
        self._batches = reader.iter_batches(batch_rows, [group], names, use_threads=False)
        self._first, self._batch = 0, pa.RecordBatch.from_arrays([], [])

    def around(self, row: int) -> tuple[int, pa.RecordBatch]:
        """The batch that holds this row, which must not lie before the row that was asked for last."""
        while row >= self._first + len(self._batch):
            self._first += len(self._batch)
            self._batch = next(self._batches, None)
            if self._batch is None:
                raise ValueError("its pages hold fewer rows than its footer lists")
        return self._first, self._batch


def _read_group(
    file: File, footer: _Footer, group: int, names: list[str], rows: Ints
) -> Iterator[tuple[int, pa.Table]]:
    """The pages of different columns end at different rows, so each table holds the rows that all of them share."""
    paged = {name: _PagedColumn(file, footer, name, group) for name in names if name in footer.paged}
    others = [name for name in names if name not in paged]
    with storage.open_file(file.path) as stream:
        whole = _WholeColumns(stream, footer, others, group) if others else None
        while len(rows):
            found = {name: column.around(int(rows[0])) for name, column in paged.items()}
            if whole:
                first, batch = whole.around(int(rows[0]))
                found |= {name: (first, batch.column(name)) for name in others}
            start = max(first for first, _ in found.values())
            stop = min(first + len(values) for first, values in found.values())
            arrays = [values.slice(start - first, stop - start) for first, values in found.values()]
            fields = [footer.schema.field(name).with_type(item.type) for name, item in zip(found, arrays, strict=True)]
            yield start, pa.Table.from_arrays(arrays, schema=pa.schema(fields))
            rows = rows[np.searchsorted(rows, stop) :]
