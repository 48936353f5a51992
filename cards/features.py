"""An Arrow schema as the `features` of a card, spelled so that datasets 3.6 and later read the same types."""

import re
from typing import Any

import pyarrow as pa

from tokenbale._model import columns
from tokenbale._model.ragged import is_list

_RENAMED = {
    "halffloat": "float16",
    "float": "float32",
    "double": "float64",
    "date32[day]": "date32",
    "date64[ms]": "date64",
    "string_view": "string",
    "binary_view": "binary",
}
_SAME = re.compile(
    r"null|bool|u?int\d+|(large_)?(string|binary)|(time32|time64|timestamp|duration)\[.*|decimal(128|256).*"
)
_IN_JSON = re.compile(r"null|bool|u?int\d+|float|double|(large_)?string")


def feature(field: pa.Field) -> dict[str, Any] | None:
    """The card's entry for a column, or None where datasets has no such type."""
    described = _describe(field.type)
    return None if described is None else {"name": field.name, **described}


def _describe(kind: pa.DataType) -> dict[str, Any] | None:
    if pa.types.is_struct(kind):
        fields = [feature(field) for field in kind]
        return None if None in fields else {"struct": fields}
    if is_list(kind):
        item = _describe(kind.value_type)
        if item is None:
            return None
        short = item.get("dtype", item.get("struct", item))
        if pa.types.is_large_list(kind):
            return {"large_list": short}
        length = {"length": kind.list_size} if pa.types.is_fixed_size_list(kind) else {}
        # datasets 3.6 forgets the length of a `list`, and every version turns a `sequence` of structs inside out.
        return {"list" if "struct" in item else "sequence": short, **length}
    if pa.types.is_dictionary(kind):
        return _describe(kind.value_type)
    if pa.types.is_fixed_size_binary(kind):
        return {"dtype": "binary"}
    name = str(kind)
    return {"dtype": _RENAMED.get(name, name)} if name in _RENAMED or _SAME.fullmatch(name) else None


def survives_json(field: pa.Field) -> bool:
    """Whether datasets can cast what it parses from JSON Lines to this column's type."""
    kind = field.type
    if pa.types.is_struct(kind):
        return all(map(survives_json, kind))
    if is_list(kind):
        return survives_json(kind.value_field)
    return bool(_IN_JSON.fullmatch(str(kind))) and not columns.mark(field, columns.JSON_TEXT)


def names_own_features(schema: pa.Schema) -> bool:
    """Whether the files carry features that Arrow types do not show, such as images or class labels."""
    return any(columns.mark(field, columns.FEATURE) for field in schema)


def type_name(kind: pa.DataType) -> str:
    """A type as people read it: `int32[1024]`, `list<string>`."""
    if pa.types.is_fixed_size_list(kind):
        return f"{type_name(kind.value_type)}[{kind.list_size}]"
    if is_list(kind):
        return f"list<{type_name(kind.value_type)}>"
    if pa.types.is_struct(kind):
        return f"struct<{', '.join(f'{field.name}: {type_name(field.type)}' for field in kind)}>"
    return _RENAMED.get(str(kind), str(kind))
