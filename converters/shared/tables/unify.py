"""Finds one schema for tables that differ, and casts tables to it without changing any value."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from tokenbale._base.errors import DataError
from tokenbale._model import features
from tokenbale._model.columns import FEATURE, JSON_TEXT, NUMBERS_AND_STRINGS, REFUSED, SPAN_END, is_json, is_text, mark
from tokenbale._model.ragged import is_list

_TIME_UNITS = ("s", "ms", "us", "ns")
_VIEW_TYPES = {"string_view": pa.large_string(), "binary_view": pa.large_binary()}
_CONFLICTS = {
    SPAN_END: b"has spans that include their end in some files and exclude it in others",
    FEATURE: b"has features, such as the names of its labels, that differ between files",
}


def json_field(name: str, *, numbers_and_strings: bool = False) -> pa.Field:
    """A column that holds each value as JSON text."""
    marks = {JSON_TEXT: b"1"}
    if numbers_and_strings:
        marks[NUMBERS_AND_STRINGS] = b"1"
    return pa.field(name, pa.string(), metadata=marks)


def plain(schema: pa.Schema, where: str) -> pa.Schema:
    """A file's schema without dictionary encodings, extension types and other tools' metadata."""
    repeated = [name for name, count in Counter(schema.names).items() if count > 1]
    if repeated:
        raise DataError(where, f"two columns are named {repeated[0]!r}", "Rename one of them.")
    fields, stated = [], features.marks_of(schema)
    for field in schema:
        marks = {key: value for key, value in (field.metadata or {}).items() if key.startswith(b"tokenbale.")}
        if field.name in stated:
            marks[FEATURE] = stated[field.name]
        if _holds_json(field.type):
            marks[JSON_TEXT] = b"1"
        kind = pa.string() if _nests_json(field.type) else _plain_type(field.type)
        fields.append(pa.field(field.name, kind, metadata=marks or None))
    return pa.schema(fields)


def plain_table(table: pa.Table, where: str) -> pa.Table:
    """The table with the types of `plain`. A column with JSON values inside it becomes JSON text as a whole."""
    schema = plain(table.schema, where)
    for index, field in enumerate(table.schema):
        if _nests_json(field.type):
            from tokenbale.converters.shared.tables import json_values  # it imports pyarrow.compute, which is slow

            texts = pa.chunked_array(map(json_values.encode, table.column(index).chunks), pa.large_string())
            table = table.set_column(index, field.name, texts)
    return table.cast(schema)


def _holds_json(kind: pa.DataType) -> bool:
    return is_json(kind) or _nests_json(kind)


def _nests_json(kind: pa.DataType) -> bool:
    """Whether a list or struct has JSON values inside. `datasets` stores objects of varying shape that way."""
    if is_list(kind):
        return _holds_json(kind.value_type)
    return bool(pa.types.is_struct(kind)) and any(_holds_json(field.type) for field in kind)


def _plain_type(kind: pa.DataType) -> pa.DataType:
    if isinstance(kind, pa.BaseExtensionType):
        return _plain_type(kind.storage_type)
    if pa.types.is_dictionary(kind):
        return _plain_type(kind.value_type)
    if is_list(kind):
        return list_like(kind, _plain_type(kind.value_type))
    if pa.types.is_struct(kind):
        return pa.struct([(field.name, _plain_type(field.type)) for field in kind])
    return _VIEW_TYPES.get(str(kind), kind)


def without_maps(kind: pa.DataType) -> pa.DataType:
    """The type with a list of `{key, value}` structs in place of each map. `conform` casts to it."""
    if pa.types.is_map(kind):
        return pa.list_(pa.struct([("key", without_maps(kind.key_type)), ("value", without_maps(kind.item_type))]))
    if is_list(kind):
        return list_like(kind, without_maps(kind.value_type))
    if pa.types.is_struct(kind):
        return pa.struct([(field.name, without_maps(field.type)) for field in kind])
    return kind


def with_mixed_ids_as_text(schema: pa.Schema) -> pa.Schema:
    """Turns each column that mixes integers and strings into plain text: 7 and "a" become `7` and `a`.

    It is for outputs that have one type for each column, where JSON text would put quotes around every string.
    """
    return pa.schema(pa.field(f.name, pa.string()) if mark(f, NUMBERS_AND_STRINGS) else f for f in schema)


def list_like(kind: pa.DataType, values: pa.DataType) -> pa.DataType:
    """The list type `kind` with another type of values."""
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(values, kind.list_size)
    return pa.large_list(values) if pa.types.is_large_list(kind) else pa.list_(values)


def unify(schemas: Sequence[pa.Schema]) -> pa.Schema:
    """A schema with every column, in the order first seen. A column whose types conflict holds JSON text."""
    fields: dict[str, pa.Field] = {}
    for schema in schemas:
        for field in schema:
            fields[field.name] = _join_fields(fields[field.name], field) if field.name in fields else field
    return pa.schema(fields.values())


def on_lost_features(schemas: Iterable[pa.Schema], joined: pa.Schema) -> Iterator[str]:
    """Yields a note for each column that loses its `datasets` features, because only some schemas state them."""
    stated = {field.name for schema in schemas for field in schema if mark(field, FEATURE)}
    for field in joined:
        if field.name in stated and not mark(field, FEATURE):
            yield (
                f"Only some files state the features of {field.name!r}, such as names of labels, "
                "so it keeps plain values."
            )


def _join_fields(a: pa.Field, b: pa.Field) -> pa.Field:
    if a.equals(b, check_metadata=True):
        return a
    marks = (b.metadata or {}) | (a.metadata or {})
    for key, reason in _CONFLICTS.items():
        if mark(a, key) and mark(b, key) and mark(a, key) != mark(b, key):
            marks[REFUSED] = reason
    if not all(mark(field, FEATURE) or pa.types.is_null(field.type) for field in (a, b)):
        marks.pop(FEATURE, None)
    kind = common_type(a.type, b.type)
    if kind is None or (JSON_TEXT in marks and not is_text(kind)):
        kind, marks[JSON_TEXT] = pa.string(), b"1"
    marks.pop(NUMBERS_AND_STRINGS, None)
    if JSON_TEXT in marks and _is_numbers_or_strings(a) and _is_numbers_or_strings(b):
        marks[NUMBERS_AND_STRINGS] = b"1"
    return pa.field(a.name, kind, metadata=marks or None)


def _is_numbers_or_strings(field: pa.Field) -> bool:
    if mark(field, JSON_TEXT):
        return bool(mark(field, NUMBERS_AND_STRINGS))
    return bool(is_text(field.type) or pa.types.is_integer(field.type) or pa.types.is_null(field.type))


def common_type(a: pa.DataType, b: pa.DataType) -> pa.DataType | None:
    """A type that holds the values of both, or None if there is none."""
    types = pa.types
    if a == b or types.is_null(b):
        return a
    if types.is_null(a):
        return b
    if types.is_integer(a) and types.is_integer(b):
        wider = np.promote_types(str(a), str(b))
        return pa.int64() if wider.kind == "f" else pa.from_numpy_dtype(wider)
    if all(types.is_integer(kind) or types.is_floating(kind) for kind in (a, b)):
        return pa.float64()
    if is_text(a) and is_text(b):
        return pa.large_string()
    if _is_binary(a) and _is_binary(b):
        return pa.large_binary() if pa.large_binary() in (a, b) else pa.binary()
    if types.is_timestamp(a) and types.is_timestamp(b) and a.tz == b.tz:
        return max(a, b, key=lambda kind: _TIME_UNITS.index(kind.unit))
    if is_list(a) and is_list(b):
        return _common_list(a, b)
    if types.is_struct(a) and types.is_struct(b):
        return _common_struct(a, b)
    return None


def is_untyped(kind: pa.DataType) -> bool:
    """Whether only nulls were seen in some place of the type, as in a column of empty lists."""
    if is_list(kind):
        return is_untyped(kind.value_type)
    if pa.types.is_struct(kind):
        return any(is_untyped(field.type) for field in kind)
    return bool(pa.types.is_null(kind))


def typed_like(field: pa.Field, other: pa.Field) -> pa.Field:
    """The field with the other's types in the places where it has seen only nulls."""
    own, kind = field.type, other.type
    if not is_untyped(own) or pa.types.is_null(kind):
        return field
    if pa.types.is_null(own):
        return other.with_name(field.name)
    if is_list(own) and is_list(kind):
        return field.with_type(list_like(own, typed_like(own.value_field, kind.value_field).type))
    if pa.types.is_struct(own) and pa.types.is_struct(kind):
        members = {member.name: member for member in kind}
        return field.with_type(pa.struct([typed_like(member, members.get(member.name, member)) for member in own]))
    return field


def _is_binary(kind: pa.DataType) -> bool:
    return bool(pa.types.is_binary(kind) or pa.types.is_large_binary(kind) or pa.types.is_fixed_size_binary(kind))


def _common_list(a: pa.DataType, b: pa.DataType) -> pa.DataType | None:
    values = common_type(a.value_type, b.value_type)
    if values is None:
        return None
    if list_like(a, values) == list_like(b, values):
        return list_like(a, values)
    return pa.large_list(values) if pa.types.is_large_list(a) or pa.types.is_large_list(b) else pa.list_(values)


def _common_struct(a: pa.DataType, b: pa.DataType) -> pa.DataType | None:
    members = {field.name: field.type for field in a}
    for field in b:
        members[field.name] = common_type(members.get(field.name, field.type), field.type)
    return None if any(kind is None for kind in members.values()) else pa.struct(members.items())


def conform(table: pa.Table, schema: pa.Schema, where: str) -> pa.Table:
    """Gives the table the columns and types of `schema`. A column that it lacks is null. No value may change."""
    own_schema = table.schema
    if own_schema.equals(schema, check_metadata=True):
        return table
    if not len(schema):
        return table.select([]).replace_schema_metadata(None)
    arrays = []
    for field in schema:
        index = own_schema.get_field_index(field.name)
        if index < 0 or pa.types.is_null(own_schema.field(index).type):
            arrays.append(pa.nulls(table.num_rows, field.type))
        else:
            arrays.append(_conform_column(table.column(index), own_schema.field(index), field, where))
    return pa.Table.from_arrays(arrays, schema=schema)


def _conform_column(column: pa.ChunkedArray, own: pa.Field, wanted: pa.Field, where: str) -> pa.ChunkedArray:
    try:
        if mark(wanted, JSON_TEXT) != mark(own, JSON_TEXT):
            column = _to_or_from_json(column, own, wanted)
        return column if column.type == wanted.type else column.cast(wanted.type)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError) as error:
        problem = f"column {wanted.name!r} holds {column.type}, which does not fit {wanted.type} ({error})"
        fix = f"Give the column one type in every file, or leave it out with --drop-columns {wanted.name}."
        raise DataError(where, problem, fix) from None


def _to_or_from_json(column: pa.ChunkedArray, own: pa.Field, wanted: pa.Field) -> pa.ChunkedArray:
    from tokenbale.converters.shared.tables import json_values  # it imports pyarrow.compute, which is slow

    if mark(wanted, JSON_TEXT):
        return pa.chunked_array(map(json_values.encode, column.chunks), pa.large_string())
    chunks = column.chunks
    if mark(own, NUMBERS_AND_STRINGS) and is_text(wanted.type):
        chunks = map(json_values.with_integers_quoted, chunks)
    return pa.chunked_array([json_values.decode(chunk, wanted.type) for chunk in chunks], wanted.type)
