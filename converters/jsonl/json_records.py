"""Lines of JSON as a table. Arrow parses what it can parse without changing a value, and Python the rest.

Arrow also refuses NaN and lines over 1 MB, and its errors name no line.
"""

import json
import re
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from tokenbale._base import limits
from tokenbale._model.ragged import is_list
from tokenbale.converters.shared.parsed import BOM, not_utf8
from tokenbale.converters.shared.unify import json_field

Broken = Callable[[int, str], None]  # from a line of the block, counted from 0, and its problem

TOO_DEEP = f"it is nested past the limit of {limits.NESTING} levels"
_STRING = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*"', re.S)
_SAFE_BRACKETS = 500  # a line with no more than these cannot overflow Arrow's stack
_EXACT = 1 << 53  # a float holds every whole number up to here
_PLAIN = {
    frozenset(kinds): kind
    for kinds, kind in (
        ((), pa.null()),
        ((str,), pa.string()),
        ((bool,), pa.bool_()),
        ((int,), pa.int64()),
        ((float,), pa.float64()),
        ((int, float), pa.float64()),
    )
}


def parse_lines(block: bytes, broken: Broken) -> pa.Table:
    table = None if _may_be_too_deep(block) else _parse_with_arrow(block)
    return table if table is not None else table_of(list(_records(block, broken)))


def is_too_deep(text: bytes) -> bool:
    marks = np.frombuffer(_STRING.sub(b"", text), np.uint8) | 0x20  # makes braces of brackets
    steps = marks[(marks == ord("{")) | (marks == ord("}"))]
    return bool(np.cumsum(np.where(steps == ord("{"), 1, -1)).max(initial=0) > limits.NESTING)


def _may_be_too_deep(block: bytes) -> bool:
    data = np.frombuffer(block, np.uint8)
    cuts = np.concatenate([[0], np.flatnonzero(data == ord("\n")), [len(data)]])
    counts = np.diff(np.searchsorted(np.flatnonzero((data | 0x20) == ord("{")), cuts))
    return any(is_too_deep(block[cuts[line] : cuts[line + 1]]) for line in np.flatnonzero(counts > _SAFE_BRACKETS))


def _parse_with_arrow(block: bytes) -> pa.Table | None:
    def parse(schema: pa.Schema | None) -> pa.Table:
        reading = pyarrow.json.ReadOptions(use_threads=False, block_size=len(block) + 1)
        return pyarrow.json.read_json(pa.BufferReader(block), reading, pyarrow.json.ParseOptions(schema))

    # Arrow takes a bare `null` for a row, and may crash on it.
    if not block.lstrip().startswith(b"{") or re.search(rb"\n[ \t\r]*[^{\s]", block):
        return None
    try:
        table = parse(None)
        if "timestamp" in str(pa.struct(table.schema)):  # it takes any string that looks like a time for one
            table = parse(pa.schema(list(_without_times(pa.struct(table.schema)))))
        table.validate(full=True)
    except pa.ArrowException:
        return None
    is_exact = all(_is_exact(chunk, 1) for column in table.columns for chunk in column.chunks)
    return table if is_exact and table.num_columns else None


def _without_times(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_struct(kind):
        return pa.struct([(field.name, _without_times(field.type)) for field in kind])
    return (
        pa.list_(_without_times(kind.value_type))
        if is_list(kind)
        else pa.string()
        if pa.types.is_timestamp(kind)
        else kind
    )


def _is_exact(array: pa.Array, depth: int) -> bool:
    """Arrow rounds a whole number past 64 bits, and Parquet has no place for an empty struct."""
    if depth > limits.NESTING:
        return False
    if pa.types.is_struct(array.type):
        return array.type.num_fields > 0 and all(_is_exact(child, depth + 1) for child in array.flatten())
    if is_list(array.type):
        return _is_exact(array.flatten(), depth + 1)
    if not pa.types.is_floating(array.type) or not len(array):
        return True
    return not (np.abs(np.frombuffer(array.buffers()[1], np.float64, array.offset + len(array))) >= _EXACT).any()


def _records(block: bytes, broken: Broken) -> Iterator[dict[str, Any]]:
    for number, line in enumerate(block.split(b"\n")):
        if not (line := line.removeprefix(BOM).strip()):
            continue
        try:
            if line.count(b"[") + line.count(b"{") > limits.NESTING and is_too_deep(line):
                raise ValueError(TOO_DEEP)
            yield checked_record(json.loads(line.decode(), object_pairs_hook=without_repeats), b"\\u" in line)
        except UnicodeDecodeError:
            broken(number, not_utf8(line))
        except json.JSONDecodeError as error:
            broken(number, f"it is not valid JSON ({error.msg.removesuffix(' at')} at column {error.colno})")
        except ValueError as error:
            broken(number, str(error))


def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(record := dict(pairs)) < len(pairs):
        keys = [key for key, _ in pairs]
        raise ValueError(f"it has the key {next(key for key in record if keys.count(key) > 1)!r} twice")
    return record


def checked_record(value: Any, has_escapes: bool = True) -> dict[str, Any]:
    """Raises ValueError."""
    if not isinstance(value, dict) or not value:
        raise ValueError('it is not an object with keys, such as {"text": "..."}')
    try:
        if has_escapes:
            json.dumps(value, ensure_ascii=False).encode()
    except UnicodeEncodeError:
        raise ValueError("it holds half a surrogate pair, which is not Unicode text") from None
    return value


def table_of(records: list[dict[str, Any]]) -> pa.Table:
    """A column whose values share no Arrow type holds their JSON."""
    fields, arrays = [], []
    for name in dict.fromkeys(name for record in records for name in record):
        values = [record.get(name) for record in records]
        try:
            fields.append(pa.field(name, _shared_type(values)))
        except TypeError:
            fields.append(json_field(name))
            values = [None if value is None else json.dumps(value, ensure_ascii=False) for value in values]
        arrays.append(pa.array(values, fields[-1].type))
    return pa.Table.from_arrays(arrays, schema=pa.schema(fields))


def _shared_type(values: list[Any]) -> pa.DataType:
    """The type that holds all these values unchanged. Raises TypeError where there is none."""
    values = [value for value in values if value is not None]
    kinds = frozenset(map(type, values))
    if kinds == {list}:
        return pa.list_(_shared_type(list(chain.from_iterable(values))))
    if kinds == {dict} and (keys := dict.fromkeys(chain.from_iterable(values))):
        return pa.struct([(key, _shared_type([value.get(key) for value in values])) for key in keys])
    whole = values if kinds == {int} else [value for value in values if type(value) is int]
    if kinds not in _PLAIN or max(map(abs, whole), default=0) >= (_EXACT if float in kinds else 1 << 63):
        raise TypeError
    return _PLAIN[kinds]
