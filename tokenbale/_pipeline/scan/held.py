"""Rows that the scan keeps in memory, so that the next stage need not decode them again."""

import threading
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

LAST_PARTS = 2  # of a run, which may go past the allowance


class Allowance:
    """How many more bytes of rows a run may keep in memory. It only shrinks, since rows are freed after the scan.

    If every part so far is held, the last ones may use a third more. The write then decodes nothing, so they only take
    the memory that decoding would have needed.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self._spare = size // 3
        self._lock = threading.Lock()

    def spend(self, size: int, *, is_last: bool = False) -> bool:
        with self._lock:
            fits = size <= self._size + (self._spare if is_last else 0)
            if fits:
                self._size -= size
            else:
                self._spare = 0
            return fits

    @property
    def is_exceeded(self) -> bool:
        return self._size < 0


class Held:
    """One part's rows, from the scan until they are next read. A copy that is sent to another process holds nothing."""

    def __init__(self, allowance: Allowance | None = None, *, is_last: bool = False) -> None:
        self._allowance = allowance
        self._is_last = is_last
        self._table: pa.Table | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Held, ()

    def offer(self, table: pa.Table) -> None:
        if self._allowance and self._allowance.spend(table.get_total_buffer_size(), is_last=self._is_last):
            self._table = table

    def keep_within_allowance(self) -> None:
        """Let go of rows that went past the allowance. This is for a writer that needs the memory itself."""
        if self._is_last and self._allowance and self._allowance.is_exceeded:
            self._table = None

    def take(self, columns: Sequence[str]) -> pa.Table | None:
        """Hand over the rows, if they are held with all these columns, and let go of them."""
        table = self._table
        self._table = None
        if table is None or not set(columns) <= set(table.column_names):
            return None
        pa.default_memory_pool().release_unused()  # or the parts that were let go before would still count as in use
        return table.select(columns)
