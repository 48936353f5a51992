"""Makes an Arrow table of Python dicts, without changing any value."""

import json
from itertools import chain
from typing import Any

import pyarrow as pa

from tokenbale._model.columns import holds_tool_structs
from tokenbale.converters.shared.tables.unify import json_field

Record = dict[str, Any]

LARGEST_EXACT_FLOAT = 1 << 53
_SCALAR_TYPES: dict[frozenset[type], pa.DataType] = {
    frozenset(): pa.null(),
    frozenset({str}): pa.string(),
    frozenset({bool}): pa.bool_(),
    frozenset({int}): pa.int64(),
    frozenset({float}): pa.float64(),
    frozenset({int, float}): pa.float64(),
}


def table_of_records(records: list[Record], *, keeps_tool_json: bool = False) -> pa.Table:
    """Makes a table of records. A column whose values share no Arrow type holds each value's JSON."""
    fields, arrays = [], []
    for name in dict.fromkeys(chain.from_iterable(records)):
        values = [record.get(name) for record in records]
        kind = _shared_type(values)
        if kind is None or (keeps_tool_json and holds_tool_structs(kind)):
            is_ids = set(map(type, values)) - {type(None)} == {int, str}
            fields.append(json_field(name, numbers_and_strings=is_ids))
            values = [None if value is None else json.dumps(value, ensure_ascii=False) for value in values]
        else:
            fields.append(pa.field(name, kind))
        arrays.append(pa.array(values, fields[-1].type))
    return pa.Table.from_arrays(arrays, schema=pa.schema(fields))


def _shared_type(values: list[Any]) -> pa.DataType | None:
    """The Arrow type that holds all these values unchanged, or None if there is none."""
    values = [value for value in values if value is not None]
    kinds = frozenset(map(type, values))
    if kinds == {list}:
        item_type = _shared_type(list(chain.from_iterable(values)))
        return None if item_type is None else pa.list_(item_type)
    if kinds == {dict}:
        return _shared_struct(values)
    integers = values if kinds == {int} else [value for value in values if type(value) is int]
    limit = LARGEST_EXACT_FLOAT if float in kinds else 1 << 63
    if max(map(abs, integers), default=0) >= limit:
        return None
    return _SCALAR_TYPES.get(kinds)


def _shared_struct(objects: list[Record]) -> pa.DataType | None:
    members: dict[str, list[Any]] = {}
    for item in objects:
        for key, value in item.items():
            members.setdefault(key, []).append(value)
    types = {key: _shared_type(values) for key, values in members.items()}
    if not types or any(kind is None for kind in types.values()):
        return None
    return pa.struct(types.items())
