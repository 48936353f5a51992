"""One schema for tables that differ, and casts to it that alter no value."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from tokenbale._base.errors import DataError
from tokenbale._model import features
from tokenbale._model.columns import FEATURE, JSON_TEXT, REFUSED, SPAN_END, is_text, mark
from tokenbale._model.ragged import is_list

_UNITS = ("s", "ms", "us", "ns")


def json_field(name: str) -> pa.Field:
    return pa.field(name, pa.string(), metadata={JSON_TEXT: b"1"})


def plain(schema: pa.Schema, where: str) -> pa.Schema:
    """A file's schema without what only its writer cared for: encodings, extension types and foreign metadata."""
    if len(set(schema.names)) < len(schema):
        twice = next(name for name in schema.names if schema.names.count(name) > 1)
        raise DataError(where, f"two columns are named {twice!r}", "Rename one of them.")
    fields, stated = [], features.marks_of(schema)
    for field in schema:
        marks = {key: value for key, value in (field.metadata or {}).items() if key.startswith(b"tokenbale.")}
        if field.name in stated:
            marks[FEATURE] = stated[field.name]
        if getattr(field.type, "extension_name", None) == "arrow.json":
            marks[JSON_TEXT] = b"1"
        fields.append(pa.field(field.name, _plain_type(field.type), metadata=marks or None))
    return pa.schema(fields)


def _plain_type(kind: pa.DataType) -> pa.DataType:
    if isinstance(kind, pa.BaseExtensionType):
        return _plain_type(kind.storage_type)
    if pa.types.is_dictionary(kind):
        return _plain_type(kind.value_type)
    if is_list(kind):
        return list_like(kind, _plain_type(kind.value_type))
    if pa.types.is_struct(kind):
        return pa.struct([(field.name, _plain_type(field.type)) for field in kind])
    return {"string_view": pa.large_string(), "binary_view": pa.large_binary()}.get(str(kind), kind)


def list_like(kind: pa.DataType, values: pa.DataType) -> pa.DataType:
    """The list type `kind` with other values."""
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(values, kind.list_size)
    return pa.large_list(values) if pa.types.is_large_list(kind) else pa.list_(values)


def unify(schemas: Sequence[pa.Schema]) -> pa.Schema:
    """Every column, in the order first seen, in a type that holds all its values: JSON text where there is none."""
    fields: dict[str, pa.Field] = {}
    for schema in schemas:
        for field in schema:
            fields[field.name] = _join_fields(fields[field.name], field) if field.name in fields else field
    return pa.schema(fields.values())


def on_lost_features(schemas: Iterable[pa.Schema], joined: pa.Schema) -> Iterator[str]:
    stated = {field.name for schema in schemas for field in schema if mark(field, FEATURE)}
    for name in (field.name for field in joined if field.name in stated and not mark(field, FEATURE)):
        yield f"Only some files state the features of {name!r}, such as names of labels, so it keeps plain values."


def _join_fields(a: pa.Field, b: pa.Field) -> pa.Field:
    if a.equals(b, check_metadata=True):
        return a
    marks = (b.metadata or {}) | (a.metadata or {})
    for key, reason in (
        (SPAN_END, b"has spans that include their end in some files and exclude it in others"),
        (FEATURE, b"has features, such as the names of its labels, that differ between files"),
    ):
        if len({mark(a, key), mark(b, key)} - {None}) > 1:
            marks[REFUSED] = reason
    if not all(mark(field, FEATURE) or pa.types.is_null(field.type) for field in (a, b)):
        marks.pop(FEATURE, None)
    kind = common_type(a.type, b.type)
    if kind is None or (JSON_TEXT in marks and not is_text(kind)):
        kind, marks[JSON_TEXT] = pa.string(), b"1"
    return pa.field(a.name, kind, metadata=marks or None)


def common_type(a: pa.DataType, b: pa.DataType) -> pa.DataType | None:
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
    if all(types.is_binary(kind) or types.is_large_binary(kind) or types.is_fixed_size_binary(kind) for kind in (a, b)):
        return pa.large_binary() if pa.large_binary() in (a, b) else pa.binary()
    if types.is_timestamp(a) and types.is_timestamp(b) and a.tz == b.tz:
        return max(a, b, key=lambda kind: _UNITS.index(kind.unit))
    if is_list(a) and is_list(b):
        if (values := common_type(a.value_type, b.value_type)) is None:
            return None
        if list_like(a, values) == list_like(b, values):
            return list_like(a, values)
        return pa.large_list(values) if types.is_large_list(a) or types.is_large_list(b) else pa.list_(values)
    if types.is_struct(a) and types.is_struct(b):
        members = {field.name: field.type for field in a}
        for field in b:
            members[field.name] = common_type(members.get(field.name, field.type), field.type)
        return None if any(kind is None for kind in members.values()) else pa.struct(members.items())
    return None


def conform(table: pa.Table, schema: pa.Schema, where: str) -> pa.Table:
    """The columns of `schema`, in its types. Those that `table` lacks are null. No value may change."""
    if table.schema.equals(schema, check_metadata=True):
        return table
    if not len(schema):
        return table.select([]).replace_schema_metadata(None)
    return pa.Table.from_arrays([_conform_column(table, field, where) for field in schema], schema=schema)


def _conform_column(table: pa.Table, field: pa.Field, where: str) -> pa.Array | pa.ChunkedArray:
    index = table.schema.get_field_index(field.name)
    if index < 0 or pa.types.is_null(table.field(index).type):
        return pa.nulls(table.num_rows, field.type)
    column = table.column(index)
    try:
        if mark(field, JSON_TEXT) != mark(table.field(index), JSON_TEXT):
            from tokenbale.converters.shared.json_values import decode, encode

            if mark(field, JSON_TEXT):
                column = pa.chunked_array(map(encode, column.chunks), pa.large_string())
            else:
                column = pa.chunked_array([decode(chunk, field.type) for chunk in column.chunks], field.type)
        return column if column.type == field.type else column.cast(field.type)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError) as error:
        problem = f"column {field.name!r} holds {column.type}, which does not fit {field.type} ({error})"
        cure = f"Give the column one type in every file, or leave it out with --drop-columns {field.name}."
        raise DataError(where, problem, cure) from None
