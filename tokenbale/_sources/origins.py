"""The sidecar that names the documents in packed rows. docs/stored-formats.md describes it."""

import io
import json
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from tokenbale._model.config import Config, Origins, StoredFile
from tokenbale._model.corpus import ADDED_EOS, MARKS, ROW, SOURCE, Corpus
from tokenbale._model.parts import Source
from tokenbale._model.ragged import Ints, Ragged, from_numpy, lengths_of, row_sums, to_numpy
from tokenbale._model.tables import has_nulls, with_column
from tokenbale._sources.hashed_files import HashedFile, hashed_file
from tokenbale._storage import storage
from tokenbale.converters import sidecars
from tokenbale.converters.shared.tables.unify import is_untyped, typed_like

EXTENSION = ".origins"
STARTS, SIZES, LOST = "__starts", "__sizes", "__lost"
BOOKKEEPING = (SOURCE, ROW, MARKS, STARTS, SIZES, LOST)


def trace(corpus: Corpus, documents: pa.Table, starts: Ints, sizes: Ints, offsets: Ints) -> pa.Table:
    """The documents without their tokens, and with the pieces of the job's output that hold those tokens."""
    lost = lengths_of(documents[corpus.column]) - row_sums(sizes, offsets)
    marks = to_numpy(documents[MARKS]).copy()
    marks[lost > 0] &= ~np.uint8(ADDED_EOS)
    table = with_column(corpus.without_tokens(documents), MARKS, from_numpy(marks))
    for name, values in ((STARTS, starts), (SIZES, sizes)):
        table = table.append_column(name, Ragged(values.astype(np.int64), offsets).to_arrow(pa.list_(pa.int64())))
    return table.append_column(LOST, from_numpy(lost))


def moved(table: pa.Table, tokens: int) -> pa.Table:
    """A table of origins, for rows that come after `tokens` other tokens."""
    starts = Ragged.from_arrow(table[STARTS])
    return with_column(table, STARTS, Ragged(starts.values + tokens, starts.offsets).to_arrow(pa.list_(pa.int64())))


def document_lengths(table: pa.Table) -> Ints:
    """The length of each document in a table of origins, with its separators and with what packing dropped."""
    sizes = Ragged.from_arrow(table[SIZES])
    return row_sums(sizes.values, sizes.offsets) + to_numpy(table[LOST])


def read_schema(file: HashedFile) -> pa.Schema:
    file.check()
    return sidecars.read_schema(file.file)


def read(file: HashedFile) -> Iterator[pa.Table]:
    """A table for each row group. Each refers to a short stretch of the tokens."""
    file.check()
    return sidecars.read_blocks(file.file)


def fields_of(source: Source) -> list[pa.Field]:
    """The documents' other columns, where a source's origins keep any."""
    files = _files_of(source)
    if not files:
        return []
    fields = {field.name: field for field in read_schema(hashed_file(source.root, files[0]))}
    for file in reversed(files[1:]):  # a column of nulls gets its type from the first addition that has values
        if not any(is_untyped(field.type) for field in fields.values()):
            break
        later = sidecars.read_schema(hashed_file(source.root, file).file)
        fields |= {field.name: typed_like(fields[field.name], field) for field in later if field.name in fields}
    return [field for name, field in fields.items() if name not in BOOKKEEPING]


def _files_of(source: Source) -> list[StoredFile]:
    return source.config.origins_files if source.config else []


def copy(file: HashedFile, dropped: Collection[str], first_source: int) -> bytes:
    """The file without the `dropped` columns (in lower case), and with its sources numbered from `first_source`."""
    whole = read_schema(file)
    schema = pa.schema(field for field in whole if field.name in BOOKKEEPING or field.name.casefold() not in dropped)
    if len(schema) == len(whole) and not first_source:
        return bytes(storage.read(file.file.path).to_pybytes())
    data = io.BytesIO()
    with sidecars.writer(data, schema) as sink:
        for table in read(file):
            table = with_column(table, SOURCE, from_numpy(to_numpy(table[SOURCE]) + np.int32(first_source)))
            sink.add(table.select(schema.names))
            sink.flush()
    return data.getvalue()


def columns_with_nulls(source: Source, names: list[str]) -> list[str]:
    tables = (table for file in _files_of(source) for table in read(hashed_file(source.root, file)))
    found = {name for table in tables for name in names if has_nulls(table[name])}
    return [name for name in names if name in found]


def documents_in(root: str, config: Config, split: str, start: int, stop: int) -> list[dict[str, Any]] | None:
    """The documents that the packed tokens `[start, stop)` come from, in their order there."""
    files, margin = config.splits[split].origins, config.row_length or 0
    near = (item for item in files if item.start - margin < stop and item.stop + margin > start)
    found = [document for item in near for document in _overlapping(root, config, item, start, stop)]
    return sorted(found, key=lambda document: document["start"]) if files else None


def _overlapping(root: str, config: Config, item: Origins, start: int, stop: int) -> Iterator[dict[str, Any]]:
    for table in read(hashed_file(root, item.file)):
        pieces, sizes = Ragged.from_arrow(table[STARTS]), Ragged.from_arrow(table[SIZES]).values
        starts = np.maximum(pieces.values + item.start, start)
        stops = np.minimum(pieces.values + item.start + sizes, stop)
        for piece in np.flatnonzero(starts < stops).tolist():
            values = table.slice(pieces.row_of(piece), 1).to_pylist()[0]
            others = {name: value for name, value in values.items() if name not in BOOKKEEPING}
            first, tokens = int(starts[piece]) - start, int(stops[piece] - starts[piece])
            yield describe(others, config.packed_from[values[SOURCE]], values[ROW], first, tokens)


def describe(
    columns: dict[str, Any],
    source: str | None,
    row: int | None,
    start: int,
    tokens: int,
    reserved: Collection[str] = (),
) -> dict[str, Any]:
    """A document as plain values. A column named like one of our keys, or a `reserved` one, is "column NAME"."""
    own = {"source": source, "source_row": row, "start": start, "tokens": tokens}
    others = {f"column {name}" if name in own or name in reserved else name: value for name, value in columns.items()}
    return json.loads(json.dumps(others, default=str)) | own
