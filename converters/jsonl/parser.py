"""Parses lines of JSON into a table, without changing any value.

Arrow parses a block when it can do so exactly. Python parses the rest: Arrow refuses NaN, long lines and columns
of mixed types, rounds huge integers, and names no line in its errors.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from tokenbale._base import limits
from tokenbale._base.reading import ReadOptions
from tokenbale._model.columns import holds_tool_structs
from tokenbale._model.ragged import is_list
from tokenbale.converters.shared.tables.parsed import BOM, dropped_names, not_utf8
from tokenbale.converters.shared.tables.python_values import LARGEST_EXACT_FLOAT, Record, table_of_records

OnBroken = Callable[[int, str], None]  # gets a line of the block, counted from 0, and its problem

TOO_DEEP = f"it is nested past the limit of {limits.NESTING} levels"
_STRING = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*"', re.S)
_NOT_AN_OBJECT = re.compile(rb"\n[ \t\r]*[^{\s]")
_SAFE_BRACKETS = 500  # a line with no more than these cannot overflow Arrow's stack


@dataclass(frozen=True)
class Parser:
    dropped: tuple[str, ...] = ()  # case-folded names of the columns whose values need not be valid text
    # Chat templates print tool calls as JSON, so their keys, order and numbers must stay as they were written.
    # A struct would change those, so such a column is kept as JSON text.
    keeps_tool_json: bool = False

    @staticmethod
    def of(options: ReadOptions) -> "Parser":
        return Parser(dropped_names(options), options.prefers_text)

    def parse_lines(self, block: bytes, on_broken: OnBroken) -> pa.Table:
        table = _parse_with_arrow(block) if _is_safe_for_arrow(block) else None
        if table is None or (self.keeps_tool_json and any(map(holds_tool_structs, table.schema.types))):
            return self.table_of(list(self._records(block, on_broken)))
        return table

    def is_sound(self, line: bytes) -> bool:
        return bool(list(self._records(line, lambda *_: None)))

    def checked(self, value: Any, *, may_hold_surrogates: bool = True) -> Record:
        """Returns `value` if it is a sound record, and raises ValueError if not."""
        if not isinstance(value, dict) or not value:
            raise ValueError('it is not an object with keys, such as {"text": "..."}')
        if may_hold_surrogates and not _is_unicode(value):
            for key in [key for key, item in value.items() if not _is_unicode([key, item])]:
                if key.casefold() not in self.dropped:
                    raise UnicodeError(f"its {key!a} holds half a surrogate pair, which is not Unicode text")
                value[key] = None
        return value

    def table_of(self, records: list[Record]) -> pa.Table:
        return table_of_records(records, keeps_tool_json=self.keeps_tool_json)

    def _records(self, block: bytes, on_broken: OnBroken) -> Iterator[Record]:
        for number, stored in enumerate(block.split(b"\n")):
            line = stored.removeprefix(BOM).strip()
            if not line:
                continue
            try:
                yield self._record(line)
            except json.JSONDecodeError as error:
                on_broken(number, f"it is not valid JSON ({error.msg.removesuffix(' at')} at column {error.colno})")
            except ValueError as error:
                on_broken(number, str(error))

    def _record(self, line: bytes) -> Record:
        if line.count(b"[") + line.count(b"{") > limits.NESTING and is_too_deep(line):
            raise ValueError(TOO_DEEP)
        try:
            text = line.decode()
        except UnicodeDecodeError:
            return self._record_with_bad_bytes(line)
        return self.checked(json.loads(text, object_pairs_hook=without_repeats), may_hold_surrogates="\\u" in text)

    def _record_with_bad_bytes(self, line: bytes) -> Record:
        """The record of a line that is not UTF-8. It is sound if the bad bytes all lie in dropped columns."""
        try:
            return self.checked(json.loads(line.decode(errors="surrogateescape"), object_pairs_hook=without_repeats))
        except ValueError:
            raise ValueError(not_utf8(line)) from None


def is_too_deep(text: bytes) -> bool:
    marks = np.frombuffer(_STRING.sub(b"", text), np.uint8) | 0x20  # this bit turns brackets into braces
    braces = marks[(marks == ord("{")) | (marks == ord("}"))]
    depths = np.cumsum(np.where(braces == ord("{"), 1, -1))
    return bool(depths.max(initial=0) > limits.NESTING)


def without_repeats(pairs: list[tuple[str, Any]]) -> Record:
    """An `object_pairs_hook` that raises ValueError for a repeated key, where `json` would keep only the last."""
    record = dict(pairs)
    if len(record) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"it has the key {key!r} twice")
    return record


def _is_unicode(value: Any) -> bool:
    try:
        json.dumps(value, ensure_ascii=False).encode()
    except UnicodeEncodeError:
        return False
    return True


def _is_safe_for_arrow(block: bytes) -> bool:
    """Arrow may crash on a line that is nested too deep. It also takes a bare `null` for a row, and may crash on it."""
    if not block.lstrip().startswith(b"{"):
        return False
    data = np.frombuffer(block, np.uint8)
    marks = data | 0x20
    flags = marks.view(bool)  # one array serves each step, because new memory is slow
    openings = np.flatnonzero(np.equal(marks, ord("{"), out=flags))
    breaks = np.flatnonzero(np.equal(data, ord("\n"), out=flags))
    line_starts = data[breaks[breaks + 1 < len(data)] + 1]
    if (line_starts != ord("{")).any() and _NOT_AN_OBJECT.search(block):  # the first test is much faster
        return False
    line_ends = np.concatenate([[0], breaks, [len(data)]])
    suspects = np.flatnonzero(np.diff(np.searchsorted(openings, line_ends)) > _SAFE_BRACKETS)
    return not any(is_too_deep(block[line_ends[line] : line_ends[line + 1]]) for line in suspects)


def _parse_with_arrow(block: bytes) -> pa.Table | None:
    """The block as a table, or None if Arrow refuses it or would change a value."""

    def parse(schema: pa.Schema | None) -> pa.Table:
        reading = pyarrow.json.ReadOptions(use_threads=False, block_size=len(block) + 1)
        return pyarrow.json.read_json(pa.BufferReader(block), reading, pyarrow.json.ParseOptions(schema))

    try:
        table = parse(None)
        if "timestamp" in str(pa.struct(table.schema)):  # Arrow converts every string that looks like a time
            table = parse(pa.schema(list(_with_times_as_text(pa.struct(table.schema)))))
        table.validate(full=True)
    except pa.ArrowException:
        return None
    is_exact = all(_is_exact(chunk, 1) for column in table.columns for chunk in column.chunks)
    return table if is_exact and table.num_columns else None


def _with_times_as_text(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_struct(kind):
        return pa.struct([(field.name, _with_times_as_text(field.type)) for field in kind])
    if is_list(kind):
        return pa.list_(_with_times_as_text(kind.value_type))
    return pa.string() if pa.types.is_timestamp(kind) else kind


def _is_exact(array: pa.Array, depth: int) -> bool:
    """False if Arrow may have rounded a huge integer to a float, or made an empty struct, which Parquet cannot hold."""
    if depth > limits.NESTING:
        return False
    if pa.types.is_struct(array.type):
        return array.type.num_fields > 0 and all(_is_exact(child, depth + 1) for child in array.flatten())
    if is_list(array.type):
        return _is_exact(array.flatten(), depth + 1)
    if not pa.types.is_floating(array.type) or not len(array):
        return True
    values = np.frombuffer(array.buffers()[1], np.float64, array.offset + len(array))
    return not (np.abs(values) >= LARGEST_EXACT_FLOAT).any()
