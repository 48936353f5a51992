"""Makes an Arrow table of Python dicts, without changing any value."""

import datetime
import json
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from tokenbale._model.columns import holds_tool_structs
from tokenbale._model.ragged import is_list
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
# Arrow converts between some of these kinds without a word. A bool is also an int, and a datetime also a date.
_KINDS = (bool | np.bool_, datetime.datetime | np.datetime64, datetime.date, datetime.time, datetime.timedelta, str)


def is_coerced(values: list[Any], kind: pa.DataType) -> bool:
    """Whether Arrow changes some of these values to give them all this type, as it turns True beside 2.5 into 1.0."""
    if is_list(kind):
        if _takes_only_its_own(kind.value_type):  # so ids are not looked at
            return False
        lists = (item[:1] if _is_typed_array(item) else item for item in values if item is not None)
        return is_coerced(list(chain.from_iterable(lists)), kind.value_type)
    if pa.types.is_struct(kind):
        objects = [item for item in values if isinstance(item, dict)]
        return any(is_coerced([item.get(field.name) for item in objects], field.type) for field in kind)
    if _takes_only_its_own(kind):
        return False
    types = set(map(type, values)) - {type(None)}
    if len({next((known for known in _KINDS if issubclass(own, known)), None) for own in types}) > 1:
        return True
    if pa.types.is_timestamp(kind):  # a time without a zone would be taken as UTC
        return len({getattr(item, "tzinfo", None) is None for item in values if item is not None}) > 1
    return False


def _is_typed_array(value: Any) -> bool:
    """Whether its items are all of one kind, so that the first stands for the rest."""
    return isinstance(value, np.ndarray) and not value.dtype.hasobject


def _takes_only_its_own(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_boolean(kind) or pa.types.is_string(kind))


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
