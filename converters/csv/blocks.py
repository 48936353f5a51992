"""Parses a block of CSV records at once, where Arrow is sure to give the same rows as the standard library.

Arrow lets an unclosed quote swallow the rows after it, so every quote is checked first.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from tokenbale._model.ragged import Ints, from_numpy, lengths_of, to_numpy
from tokenbale.converters.shared.tables.parsed import BOM, count_lines

_NEWLINE = ord("\n")


class Lines(Iterator[str]):
    """Text that can be taken line by line, or as a block of UTF-8."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self.count = 0  # the lines taken so far
        self.position = 0  # the bytes taken so far
        self._blocks = blocks
        self._held = b""
        self._start = 0  # of what is left in `_held`

    def __next__(self) -> str:
        if self._start == len(self._held) and not self._read_more():
            raise StopIteration
        start = self._start
        self._start = self._held.find(b"\n", start) + 1 or len(self._held)
        self.position += self._start - start
        self.count += 1
        return self._held[start : self._start].decode(errors="surrogateescape")

    def peek(self, size: int) -> bytes:
        """The next whole lines, without taking them. They have at least half of `size` bytes, unless the text ends."""
        while 2 * (len(self._held) - self._start) < size and self._read_more():
            pass
        return self._held[self._start :]

    def next_lines(self, count: int) -> list[str]:
        """The next `count` lines, or all that are left, without taking them."""
        lines, size = list[str](), 0
        while len(lines) < count and (self._start + size < len(self._held) or self._read_more()):
            start = self._start + size
            stop = self._held.find(b"\n", start) + 1 or len(self._held)
            lines.append(self._held[start:stop].decode(errors="surrogateescape"))
            size += stop - start
        return lines

    def skip(self, size: int) -> None:
        self.count += count_lines(memoryview(self._held)[self._start : self._start + size])
        self.position += size
        self._start += size

    def _read_more(self) -> bool:
        block = next(self._blocks, b"")
        self._held = self._held[self._start :] + block
        self._start = 0
        return bool(block)


def parse_block(block: bytes, width: int, separator: str, quote: str) -> tuple[pa.Table, int] | None:
    """The block's whole records and their size in bytes, or None if one is irregular. `quote` may be empty."""
    if not (separator + quote).isascii() or separator == quote or block.startswith(BOM) or b"\0" in block:
        return None
    size = _regular_size(block, ord(separator), ord(quote)) if quote else len(block)
    if not size:
        return None
    names = [str(number) for number in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(pa.py_buffer(block)[:size]),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=size + 1, column_names=names),
            pyarrow.csv.ParseOptions(delimiter=separator, quote_char=quote or False, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowException:
        return None
    return _without_empty_rows(table), size


def _regular_size(block: bytes, separator: int, quote: int) -> int:
    """Where the last whole record ends, or 0 if a quote stands anywhere but at the edge of a field or doubled."""
    data = np.frombuffer(block, np.uint8)
    quotes = np.flatnonzero(data == quote)
    opening, closing = quotes[::2], quotes[1::2]
    neighbours = np.concatenate([data[opening[opening > 0] - 1], data[closing[closing < len(data) - 1] + 1]])
    if not ((neighbours == separator) | (neighbours == quote) | (neighbours == _NEWLINE)).all():
        return 0
    return len(block) if len(opening) == len(closing) else _last_break_outside(data, quotes) + 1


def _last_break_outside(data: Ints, quotes: Ints) -> int:
    breaks = np.flatnonzero(data == _NEWLINE)
    return int(breaks[np.searchsorted(quotes, breaks) % 2 == 0].max(initial=-1))


def _without_empty_rows(table: pa.Table) -> pa.Table:
    """Drop the rows whose fields are all blank. A spreadsheet saves an empty row as separators."""
    if table.num_columns == 1:
        return table
    is_empty = np.ones(table.num_rows, bool)
    for column in table.columns:
        is_empty &= (lengths_of(column) == 0) | (to_numpy(pc.utf8_is_space(column).cast(pa.uint8())) == 1)
        if not is_empty.any():
            return table
    return table.filter(from_numpy((~is_empty).view(np.uint8)).cast(pa.bool_()))
