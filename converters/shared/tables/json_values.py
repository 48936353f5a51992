"""Converts Arrow values to JSON text and back, a column at a time.

Bytes are base64, timestamps, dates and decimals are strings, and times and durations are counts of their unit.
"""

import base64
import json
from collections.abc import Callable
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tokenbale._model.columns import JSON_TEXT, is_json, is_text, mark
from tokenbale._model.ragged import from_numpy, is_list, lengths_of, offsets_of

_TEXT = pa.large_string()
_ESCAPES = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "\t": "\\t", "\r": "\\r"}


@cache
def scalar(text: str, kind: pa.DataType = _TEXT) -> pa.Scalar:
    """Makes an Arrow scalar. Unlike `pa.scalar`, this does not import pandas."""
    data = text.encode()
    return pa.Array.from_buffers(kind, 1, [None, pa.py_buffer(offsets_of([len(data)])), pa.py_buffer(data)])[0]


def join(*pieces: pa.Array | str) -> pa.Array:
    """Joins the pieces row by row. A plain string stands for the same text in every row."""
    return pc.binary_join_element_wise(*(scalar(p) if isinstance(p, str) else p for p in pieces), scalar(""))


def content_of(texts: pa.Array) -> pa.Buffer:
    """The bytes of a fresh array of large strings, joined."""
    return texts.buffers()[2][: int(lengths_of(texts).sum())]


def _is_binary(kind: pa.DataType) -> bool:
    return "binary" in str(kind).partition("<")[0]


def _is_count(kind: pa.DataType) -> bool:
    return bool(pa.types.is_time(kind) or pa.types.is_duration(kind))


def _entries_type(kind: pa.DataType) -> pa.DataType:
    return pa.list_(pa.struct([pa.field("key", kind.key_type, nullable=False), ("value", kind.item_type)]))


def encode_column(column: pa.ChunkedArray, field: pa.Field) -> pa.Array:
    """Each value's JSON, with the text `null` for a null."""
    if mark(field, JSON_TEXT):
        return pc.coalesce(column.cast(_TEXT).combine_chunks(), scalar("null"))
    return pa.concat_arrays([pc.coalesce(encode(chunk), scalar("null")) for chunk in column.chunks])


def encode(array: pa.Array) -> pa.Array:
    """Each value's JSON, as large strings. A null stays null."""
    kind, types = array.type, pa.types
    if types.is_null(kind):
        return pa.nulls(len(array), _TEXT)
    if is_json(kind):
        return pc.replace_substring_regex(array.storage.cast(_TEXT), r"[\r\n]", " ")
    if isinstance(kind, pa.BaseExtensionType):
        return encode(array.storage)
    if types.is_boolean(kind) or types.is_integer(kind):
        return array.cast(_TEXT)
    if types.is_floating(kind):
        texts = pc.replace_substring(float_texts(array), "inf", "Infinity")
        return pc.replace_substring(texts, "nan", "NaN")
    if _is_count(kind):
        return encode(array.view(pa.type_for_alias(f"int{kind.bit_width}")))
    if _is_binary(kind):
        return _quoted(_each(array, base64.b64encode).cast(_TEXT))
    if types.is_map(kind):
        return encode(array.cast(_entries_type(kind)))
    if is_list(kind):
        items = pc.coalesce(encode(array.flatten()), scalar("null"))
        lists = pa.LargeListArray.from_arrays(from_numpy(offsets_of(lengths_of(array))), items)
        return _null_like(array, join("[", pc.binary_join(lists, scalar(",")), "]"))
    if types.is_struct(kind):
        members = {field.name: encode(child) for field, child in zip(kind, array.flatten(), strict=True)}
        return _null_like(array, objects(members, len(array)))
    return _quoted(array.cast(_TEXT))


def objects(members: dict[str, pa.Array], count: int) -> pa.Array:
    """JSON objects from the JSON of their members."""
    pieces: list[pa.Array | str] = []
    for name, texts in members.items():
        pieces += [("," if pieces else "{") + json.dumps(name) + ":", pc.coalesce(texts, scalar("null"))]
    return join(*pieces, "}") if pieces else pa.repeat(scalar("{}"), count)


def float_texts(array: pa.Array) -> pa.Array:
    """The shortest text that reads back as the same number, and as a float."""
    texts = (array.cast(pa.float32()) if array.type == pa.float16() else array).cast(_TEXT)
    return pc.replace_substring_regex(texts, r"^(-?\d+)$", r"\1.0")


def _quoted(texts: pa.Array) -> pa.Array:
    counts = np.bincount(np.frombuffer(texts.buffers()[2] or b"", np.uint8), minlength=128)
    controls = {chr(code): f"\\u{code:04x}" for code in range(32) if chr(code) not in _ESCAPES}
    for character, escape in (_ESCAPES | controls).items():
        if counts[ord(character)]:
            texts = pc.replace_substring(texts, character, escape)
    return join('"', texts, '"')


def _null_like(array: pa.Array, texts: pa.Array) -> pa.Array:
    return pc.if_else(array.is_valid(), texts, pa.nulls(len(array), _TEXT)) if array.null_count else texts


def _each(array: pa.Array, function: Callable[[bytes], bytes]) -> pa.Array:
    values = array.cast(pa.large_binary()).to_pylist()
    return pa.array([None if value is None else function(value) for value in values], pa.large_binary())


def with_integers_quoted(texts: pa.Array) -> pa.Array:
    """Turns each JSON integer into the JSON string of its digits."""
    return pc.replace_substring_regex(texts, r"^(-?\d+)$", r'"\1"')


def decode(texts: pa.Array, kind: pa.DataType) -> pa.Array:
    """The reverse of `encode`. Raises ArrowInvalid."""
    if not len(texts):
        return pa.nulls(0, kind)
    lines = join('{"value":', pc.coalesce(texts.cast(_TEXT), scalar("null")), "}\n")
    return parse_lines(content_of(lines), pa.schema({"value": kind})).column(0).combine_chunks()


def parse_lines(lines: pa.Buffer, schema: pa.Schema) -> pa.Table:
    """Reads the columns of `schema` from lines that `objects` wrote."""
    import pyarrow.json

    wire = pa.schema([(field.name, _wire_type(field.type)) for field in schema])
    try:
        table = pyarrow.json.read_json(
            pa.BufferReader(lines),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(lines) + 1),
            pyarrow.json.ParseOptions(explicit_schema=wire, unexpected_field_behavior="ignore"),
        )
    except pa.ArrowInvalid:  # it refuses NaN, Infinity and lines over 1 MB
        try:
            table = pa.Table.from_pylist(list(map(json.loads, lines.to_pybytes().splitlines())), wire)
        except (ValueError, OverflowError, RecursionError) as error:
            raise pa.ArrowInvalid(str(error)) from None
    columns = [_restore(table[field.name].combine_chunks(), field.type) for field in schema]
    return pa.Table.from_arrays(columns, schema=schema)


def _wire_type(kind: pa.DataType) -> pa.DataType:
    """The type that a value of `kind` has in JSON. `_restore` converts it back."""
    types = pa.types
    if types.is_map(kind):
        return _wire_type(_entries_type(kind))
    if is_list(kind):
        return pa.list_(_wire_type(kind.value_type))
    if types.is_struct(kind):
        return pa.struct([(field.name, _wire_type(field.type)) for field in kind])
    if _is_count(kind):
        return pa.type_for_alias(f"int{kind.bit_width}")
    if kind == pa.float16():
        return pa.float32()
    return kind if types.is_boolean(kind) or types.is_integer(kind) or types.is_floating(kind) else pa.string()


def _restore(array: pa.Array, kind: pa.DataType) -> pa.Array:
    types, mask = pa.types, array.is_null() if array.null_count else None
    if array.type == kind:
        return array
    if types.is_null(kind):
        return pa.nulls(len(array))
    if _is_binary(kind):
        return _each(array, base64.b64decode).cast(kind)
    if types.is_struct(kind):
        children = [_restore(child, field.type) for field, child in zip(kind, array.flatten(), strict=True)]
        return pa.StructArray.from_arrays(children, fields=list(kind), mask=mask)
    if types.is_map(kind) or is_list(kind):
        offsets = from_numpy(offsets_of(lengths_of(array)).astype(np.int32))
        items = _restore(array.flatten(), (_entries_type(kind) if types.is_map(kind) else kind).value_type)
        if types.is_map(kind):
            return pa.MapArray.from_arrays(offsets, items.field(0), items.field(1), type=kind, mask=mask)
        return pa.ListArray.from_arrays(offsets, items, mask=mask).cast(kind)
    if types.is_date(kind) and is_text(array.type):
        array = array.cast(pa.date32())
    return array.cast(kind)
