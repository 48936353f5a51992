"""Python objects as sources: a `datasets` dataset, an Arrow table, a data frame, or any iterable of dicts.

An object is read once, into scratch files that are named after their content. So the same rows give the same
run, whichever object held them, and an interrupted run can resume.
"""

import hashlib
import os
import sys
import tempfile
import uuid
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa

from tokenbale._base import limits
from tokenbale._base.errors import DataError, UsageError
from tokenbale._base.names import NAME
from tokenbale._base.reading import ReadOptions
from tokenbale._model import records
from tokenbale._model.columns import holds_tool_structs
from tokenbale._model.parts import Part, Source
from tokenbale._model.tables import row_bytes
from tokenbale._sources import nested
from tokenbale._storage import storage
from tokenbale.converters.shared.tables.parsed import joined
from tokenbale.converters.shared.tables.python_values import is_coerced, table_of_records
from tokenbale.converters.shared.tables.unify import conform, plain_table, unify

LABEL = "python-object"  # its name in manifests and cards

_BATCH_BYTES = 8 * limits.MIB
_MOST_BATCH_ROWS = 10_000
_DATASET_BATCH_ROWS = 1000
_KINDS = "a path, a datasets.Dataset or IterableDataset, an Arrow table, or an iterable of dicts"
_NOTHING = object()


@dataclass(frozen=True)
class Folder:
    """Where the rows of objects are saved."""

    path: str


def temporary_folder(parent: str | None) -> Folder:
    """A new folder, which is deleted when no part needs it any more, or when Python exits."""
    name = f".tokenbale-objects-{uuid.uuid4().hex}"
    folder = Folder(storage.join(parent or storage.absolute(tempfile.gettempdir()), name))
    weakref.finalize(folder, _delete, folder.path, os.getpid())
    return folder


def _delete(folder: str, owner: int) -> None:
    if os.getpid() == owner:  # a forked process has only a copy of the `Folder`
        storage.remove((file.path for file in storage.walk(folder, hidden=True)), up_to=storage.parent(folder))


@dataclass(frozen=True)
class _SavedRows(Part):
    """Rows of an object, in a scratch file."""

    folder: Folder = field(repr=False)
    sha256: str
    first: int
    count: int
    schema_hash: str  # stands for `schema` in the part's repr, from which fingerprints are made
    schema: pa.Schema = field(repr=False)

    @property
    def where(self) -> str:
        return LABEL

    @property
    def rows(self) -> int:
        return self.count

    def locate(self, row: int) -> str:
        return f"{LABEL}, row {self.first + row}"

    def read(self, columns: Sequence[str]) -> pa.Table:
        table = pa.ipc.open_stream(storage.read(_path(self.folder, self.sha256))).read_all()
        return conform(table, pa.schema(map(self.schema.field, columns)), LABEL)


def list_sources(given: Any) -> list[Any]:
    """Turns a function's `source` argument into a list of sources. Paths become strings, and objects stay."""
    if isinstance(given, str | os.PathLike):
        return [os.fspath(given)]
    if _is_table(given) or isinstance(given, Mapping):
        return [given]
    if not isinstance(given, Iterable) or isinstance(given, bytes):
        raise UsageError(f"A source must be {_KINDS}, but this one has the type {type(given).__name__}.")
    items = iter(given)
    first = next(items, _NOTHING)
    if first is _NOTHING:
        return []
    if isinstance(first, Mapping) and not _is_splits(first):
        return [chain([first], items)]
    return [os.fspath(item) if isinstance(item, os.PathLike) else item for item in (first, *items)]


def open_object(given: Any, scratch: Folder, options: ReadOptions) -> Source:
    """Reads an object to its end, and saves its rows in the folder `scratch`. A `DatasetDict` keeps its splits."""
    saved = {
        name: list(_save(_tables(item, options), scratch)) for name, item in _wanted_splits(given, options).items()
    }
    schema = unify([own for files in saved.values() for _, _, own in files])
    schema_hash = records.fingerprint(schema.serialize().to_pybytes())
    splits = {}
    for name, files in saved.items():
        parts, first = [], 0
        for sha256, count, _ in files:
            parts.append(_SavedRows(scratch, sha256, first, count, schema_hash, schema))
            first += count
        splits[name] = tuple(parts)
    rows = sum(part.count for parts in splits.values() for part in parts)
    if not rows:
        raise DataError(LABEL, "it holds no rows", "If it is a generator, check that nothing has used it up.")
    made_with = records.fingerprint(splits)
    source = Source("arrow", LABEL, schema, dict(splits), files=(), rows=rows, label=LABEL, made_with=made_with)
    return nested.with_column_on_top(source, options)


def is_object(source: Source) -> bool:
    return source.root == LABEL  # that of files is an absolute path


def _wanted_splits(given: Any, options: ReadOptions) -> dict[str, Any]:
    for name in ("input_config", "input_format", "input_dtype", "split_files"):
        if getattr(options, name):
            raise UsageError(f"{name} is for files, and a source is a Python object. Leave it out.")
    splits, wanted = _splits(given), options.input_split
    if wanted is None:
        return splits
    if wanted not in splits:
        raise UsageError(f"{LABEL} has no split {wanted!r}. Give input_split one of: {', '.join(splits)}.")
    return {wanted: splits[wanted]}


def _is_datasets(value: Any, class_name: str) -> bool:
    """Whether it is an instance of this class of `datasets`. Nobody can hold one unless that is imported already."""
    return "datasets" in sys.modules and isinstance(value, getattr(sys.modules["datasets"], class_name))


def _is_table(value: Any) -> bool:
    is_dataset = _is_datasets(value, "Dataset") or _is_datasets(value, "IterableDataset")
    return is_dataset or hasattr(value, "__arrow_c_stream__")


def _is_splits(value: Mapping[Any, Any]) -> bool:
    return bool(value) and all(map(_is_table, value.values()))


def _splits(given: Any) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        return {"train": given}
    if not _is_splits(given):
        raise UsageError("A dict as a source must map split names to datasets. For columns, pass pyarrow.table(...).")
    for name in given:
        if not NAME.fullmatch(str(name)):
            raise UsageError(f"{name!r} cannot name a split. Use letters, digits and underscores.")
    return {str(name): item for name, item in given.items()}


def _tables(given: Any, options: ReadOptions) -> Iterator[pa.Table]:
    if _is_datasets(given, "Dataset") and given.format["type"] != "custom":  # only iterating applies a transform
        shown = None if given.format["output_all_columns"] else given.format["columns"]
        return _dataset_tables(given.select_columns(shown) if shown else given)
    if _is_datasets(given, "IterableDataset") and given.features is not None:
        return _dataset_tables(given)
    if hasattr(given, "__arrow_c_stream__"):
        return _stream_tables(given)
    if not isinstance(given, Iterable):
        raise UsageError(f"A source must be {_KINDS}, and this is {type(given).__name__}.")
    return _dict_tables(iter(given), keeps_tool_json=options.prefers_text)


def _stream_tables(given: Any) -> Iterator[pa.Table]:
    try:
        reader = pa.RecordBatchReader.from_stream(given)
    except pa.ArrowInvalid:
        raise UsageError(
            f"A source must have named columns, and this {type(given).__name__} is one column. "
            'Pass the whole table, or rows such as {"text": "..."}.'
        ) from None
    return (pa.Table.from_batches([batch]) for batch in reader)


def _dataset_tables(dataset: Any) -> Iterator[pa.Table]:
    features = dataset.features.arrow_schema.metadata
    for table in dataset.with_format("arrow").iter(_DATASET_BATCH_ROWS):
        yield table.replace_schema_metadata(features)


def _dict_tables(rows: Iterator[Any], keeps_tool_json: bool) -> Iterator[pa.Table]:
    """Yields tables of about `_BATCH_BYTES`. Each table shows how many rows the next one should have."""
    done, count = 0, 16
    while batch := [_record(row, number) for number, row in enumerate(islice(rows, count), done)]:
        fields, arrays = [], []
        for name in dict.fromkeys(chain.from_iterable(batch)):
            column = _column(name, [row.get(name) for row in batch], done, keeps_tool_json)
            fields.append(column.field(0))
            arrays.append(column.column(0))
        table = pa.Table.from_arrays(arrays, schema=pa.schema(fields))
        yield table
        done += len(batch)
        count = max(1, min(_BATCH_BYTES * len(batch) // max(table.nbytes, 1), 4 * count, _MOST_BATCH_ROWS))


def _record(row: Any, number: int) -> dict[str, Any]:
    """A copy of the row, because a generator may change and yield the same dict again."""
    if not isinstance(row, Mapping) or not row or not all(isinstance(key, str) for key in row):
        problem = f"it is {type(row).__name__}, and not a dict with string keys"
        raise DataError(f"{LABEL}, row {number}", problem, 'Yield rows such as {"text": "..."}.')
    return {key: _copied(value) for key, value in row.items()}


def _copied(value: Any) -> Any:
    """The value in a form that Arrow takes, and that its owner can no longer change."""
    if isinstance(value, list):
        is_flat = not value or isinstance(
            value[0], int | float | str | np.generic
        )  # so that ids need no loop in Python
        return value.copy() if is_flat else [_copied(item) for item in value]
    if isinstance(value, dict):
        return {key: _copied(item) for key, item in value.items()}
    if isinstance(value, np.ndarray) and value.ndim == 1:
        return value.copy()
    return value.tolist() if hasattr(value, "tolist") else value  # a tensor, or an array of another shape


def _column(name: str, values: list[Any], first_row: int, keeps_tool_json: bool) -> pa.Table:
    """A table of one column. Values of mixed types become JSON text, as they do in JSON Lines."""
    with suppress(pa.ArrowException, OverflowError, UnicodeError):
        array = pa.array(values)
        if not (keeps_tool_json and holds_tool_structs(array.type)) and not is_coerced(values, array.type):
            return pa.Table.from_arrays([array], [name])
    try:
        lists = [value.tolist() if isinstance(value, np.ndarray) else value for value in values]
        return table_of_records([{name: value} for value in lists], keeps_tool_json=keeps_tool_json)
    except (TypeError, ValueError) as error:
        where = f"{LABEL}, rows {first_row} to {first_row + len(values) - 1}"
        problem = f"a value of {name!r} cannot be stored ({error})"
        fix = "Give the column one type, convert its values to text, numbers, lists or dicts, or leave it out."
        raise DataError(where, problem, fix) from None


def _save(tables: Iterator[pa.Table], scratch: Folder) -> Iterator[tuple[str, int, pa.Schema]]:
    """Writes the rows to scratch files, and yields the sha256, the row count and the schema of each."""
    for table in _parts(tables):
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            # Copying drops the bytes around a slice, which would change the hash.
            writer.write_batch(pa.record_batch([pa.concat_arrays(c.chunks) for c in table.columns], table.schema))
        data = sink.getvalue()
        sha256 = hashlib.sha256(data).hexdigest()
        with storage.create(_path(scratch, sha256)) as file:
            file.write(data)
        yield sha256, table.num_rows, table.schema


def _parts(tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """Cuts and joins the tables into parts. The cuts depend only on the rows, and not on how they came."""
    least = limits.PART_BYTES // limits.PART_ROWS  # a tiny row counts for this much
    held: list[pa.Table] = []
    size = 0
    for given in tables:
        table = plain_table(given, LABEL) if given.num_columns else given
        while table.num_rows:
            ends = size + np.cumsum(np.maximum(row_bytes(table.slice(0, limits.PART_ROWS)), least))
            count = min(int(np.searchsorted(ends, limits.PART_BYTES)) + 1, len(ends))
            held.append(table.slice(0, count))
            table, size = table.slice(count), int(ends[count - 1])
            if size >= limits.PART_BYTES:
                yield joined(held, LABEL)
                held, size = [], 0
    if held:
        yield joined(held, LABEL)


def _path(scratch: Folder, sha256: str) -> str:
    return storage.join(scratch.path, f"{sha256[:32]}.arrow")
