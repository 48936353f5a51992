"""Brings nested ids or text to the top level: the field in `--column doc.text`, and ids stored as `[[1, 2, 3]]`."""

import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from tokenbale._base import skips
from tokenbale._base.errors import DataError, UsageError
from tokenbale._base.reading import ReadOptions
from tokenbale._model import columns
from tokenbale._model.columns import JSON_TEXT, mark
from tokenbale._model.parts import ALL_COLUMNS, Part, Source
from tokenbale._model.ragged import is_integer_list, is_list, lengths_of
from tokenbale.converters.shared.tables.parsed import joined, select
from tokenbale.converters.shared.tables.python_values import table_of_records
from tokenbale.converters.shared.tables.unify import conform, json_field


@dataclass(frozen=True)
class _Lift:
    """Makes the field `path` of the column `parent` a column of its own, called `name`."""

    name: str
    parent: str
    path: tuple[str, ...]

    @property
    def reads(self) -> tuple[str, ...]:
        return (self.parent,)

    def apply(self, table: pa.Table, part: Part, first_row: int) -> pa.Table:
        index = table.schema.get_field_index(self.parent)
        if index < 0:
            return table
        stored, values = table.field(index), table.column(index).combine_chunks()
        if mark(stored, JSON_TEXT):
            lifted, rest = _take_from_json(values, self.name, self.path)
        else:
            array, rest = _take_from_struct(values, self.path)
            lifted = None if array is None else pa.Table.from_arrays([array], [self.name])
        if lifted is None:
            return table
        table = table.remove_column(index).add_column(index, lifted.field(0), lifted.column(0))
        if rest is None:
            return table
        rest_field = json_field(self.parent) if mark(stored, JSON_TEXT) else pa.field(self.parent, rest.type)
        return table.add_column(index, rest_field, rest)


def _take_from_struct(values: pa.Array, path: Sequence[str]) -> tuple[pa.Array | None, pa.Array | None]:
    """The field at `path`, and the struct without it. Either is None if there is nothing to give."""
    if not path:
        return values, None
    if not pa.types.is_struct(values.type) or values.type.get_field_index(path[0]) < 0:
        return None, values
    members = dict(zip((member.name for member in values.type), values.flatten(), strict=True))
    taken, members[path[0]] = _take_from_struct(members[path[0]], path[1:])
    left = {name: member for name, member in members.items() if member is not None}
    if not left:
        return taken, None
    return taken, pa.StructArray.from_arrays(list(left.values()), list(left), mask=values.is_null())


def _take_from_json(texts: pa.Array, name: str, path: Sequence[str]) -> tuple[pa.Table | None, pa.Array]:
    """The same for a column that holds each value as JSON text."""
    values = [None if text is None else json.loads(text) for text in texts.to_pylist()]
    taken = [{name: _pop(value, path)} for value in values]
    rest = [None if value is None else json.dumps(value, ensure_ascii=False) for value in values]
    is_found = any(record[name] is not None for record in taken)
    return table_of_records(taken) if is_found else None, pa.array(rest, pa.string())


def _pop(value: Any, path: Sequence[str]) -> Any:
    for key in path[:-1]:
        value = value.get(key) if isinstance(value, dict) else None
    return value.pop(path[-1], None) if isinstance(value, dict) else None


@dataclass(frozen=True)
class _Unwrap:
    """Turns `[[1, 2, 3]]` into `[1, 2, 3]` in these columns. A tokenizer gives that shape when it returns tensors."""

    reads: tuple[str, ...]

    def apply(self, table: pa.Table, part: Part, first_row: int) -> pa.Table:
        for name in self.reads:
            index = table.schema.get_field_index(name)
            if index < 0 or not _is_list_of_lists(table.field(index).type):
                continue
            wrong = lengths_of(table[name]) != 1
            if wrong.any():
                problem = f"its {name!r} does not hold exactly one list of ids, as the first rows do"
                raise DataError(part.locate(first_row + int(wrong.argmax())), problem, "Put one list in each row.")
            table = table.set_column(index, name, table[name].combine_chunks().flatten())
        return table


def _is_list_of_lists(kind: pa.DataType) -> bool:
    return is_list(kind) and is_list(kind.value_type)


@dataclass(frozen=True)
class _ReshapedPart(Part):
    inner: Part
    change: _Lift | _Unwrap
    schema: pa.Schema | None = field(repr=False)  # None for parsed text, where each batch has its own columns

    @property
    def where(self) -> str:
        return self.inner.where

    @property
    def rows(self) -> int | None:
        return self.inner.rows

    @property
    def size(self) -> int:
        return self.inner.size

    def locate(self, row: int) -> str:
        return self.inner.locate(row)

    def without(self, paths: Collection[str]) -> Part | None:
        inner = self.inner.without(paths)
        return None if inner is None else replace(self, inner=inner)

    def batches(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        stored = columns
        if isinstance(self.change, _Lift) and columns != ALL_COLUMNS:
            names = (self.change.parent if name == self.change.name else name for name in columns)
            stored = list(dict.fromkeys(names))
        first_row = 0
        for table in self.inner.batches(stored):
            changed = self.change.apply(table, self.inner, first_row)
            first_row += table.num_rows
            if self.schema is None:
                yield select(changed, columns)
            else:
                yield conform(changed, pa.schema(map(self.schema.field, columns)), self.where)

    def read(self, columns: Sequence[str]) -> pa.Table:
        return joined(list(self.batches(columns)), self.where)


def with_column_on_top(source: Source, options: ReadOptions) -> Source:
    """The source with its ids or text in an ordinary column. A source that needs no change is returned as it is."""
    if source.problems or not source.parts:
        return source
    lift = _lift_for(source, options.column)
    if lift:
        source = _changed(source, lift)
        if lift.name not in source.schema.names:
            raise UsageError(f"{source.label}: the column {lift.parent!r} has no field {'.'.join(lift.path)!r}.")
    unwrap = _unwrap_for(source, options.column)
    if unwrap:
        note = f"Each row of {', '.join(unwrap.reads)} is stored as [[...]], and is read as the one list inside."
        source = replace(_changed(source, unwrap), notes=(*source.notes, note))
    return source


def field_values(table: pa.Table, parent: str, path: Sequence[str]) -> pa.Table:
    """A table whose one column is the field at `path` of the column `parent`. It is null where a row lacks it."""
    values = table[parent].combine_chunks()
    if mark(table.field(parent), JSON_TEXT):
        found = _take_from_json(values, parent, path)[0]
    else:
        array = _take_from_struct(values, path)[0]
        found = None if array is None else pa.Table.from_arrays([array], [parent])
    return pa.Table.from_arrays([pa.nulls(len(values))], [parent]) if found is None else found


def _lift_for(source: Source, asked: str | None) -> _Lift | None:
    if asked is None or "." not in asked or _find(source, asked):
        return None
    first, *path = asked.split(".")
    parent = _find(source, first)
    if parent is None:
        return None
    columns.require_readable(source.schema.field(parent), source.label)
    return _Lift(asked, parent, tuple(path))


def _unwrap_for(source: Source, asked: str | None) -> _Unwrap | None:
    """Unwraps the ids, and any mask of the same shape, if each of the first rows holds exactly one list."""
    if source.config and not asked:
        return None  # our manifest says which column holds the ids
    nested = [item for item in source.schema if is_list(item.type) and is_integer_list(item.type.value_type)]
    wanted = (asked.casefold(),) if asked else columns.TOKEN_NAMES
    ids = [item.name for item in nested if item.name.casefold() in wanted][:1]
    if not ids:
        return None
    names = list(dict.fromkeys([*ids, *(item.name for item in nested if columns.steers_training(item))]))
    sample = _first_rows(source, names)
    single = tuple(name for name in sample.column_names if (lengths_of(sample[name]) == 1).all())
    return _Unwrap(single) if ids[0] in single else None


def _find(source: Source, name: str) -> str | None:
    with suppress(UsageError):
        return columns.named(source.schema, name, source.label)
    return None


def _first_rows(source: Source, names: Sequence[str]) -> pa.Table:
    with skips.collecting():  # the run reports broken records when it reads them
        for part in source.parts:
            for table in part.batches(names):
                if table.num_rows:
                    return table
    return source.schema.empty_table().select(names)


def _changed(source: Source, change: _Lift | _Unwrap) -> Source:
    """Applies the change to every part. The first rows show the new schema."""
    others = pa.schema(item for item in source.schema if item.name not in change.reads)
    sample = _first_rows(source, change.reads)
    new_fields = change.apply(sample, source.parts[0], 0).schema
    place = min(map(source.schema.get_field_index, change.reads))
    schema = pa.schema([*list(others)[:place], *new_fields, *list(others)[place:]])

    def wrap(parts: Sequence[Part]) -> tuple[Part, ...]:
        return tuple(_ReshapedPart(part, change, None if source.parsed else schema) for part in parts)

    return replace(
        source,
        schema=schema,
        splits={name: wrap(parts) for name, parts in source.splits.items()},
        groups={name: wrap(parts) for name, parts in source.groups.items()},
        config=None,  # the manifest describes the columns as they are stored
        tokens=None,
    )
