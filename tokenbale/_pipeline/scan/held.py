"""Rows that the scan keeps in memory, so that the next stage need not decode them again."""

import threading
from collections.abc import Sequence
from typing import Any

import pyarrow as pa


class Allowance:
    """How many more bytes of rows a run may keep in memory. It only shrinks, since rows are freed after the scan."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._lock = threading.Lock()

    def spend(self, size: int) -> bool:
        with self._lock:
            fits = size <= self._size
            if fits:
                self._size -= size
            return fits


class Held:
    """One part's rows, from the scan until they are next read. A copy that is sent to another process holds nothing."""

    def __init__(self, allowance: Allowance | None = None) -> None:
        self._allowance = allowance
        self._table: pa.Table | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Held, ()

    def offer(self, table: pa.Table) -> None:
        if self._allowance and self._allowance.spend(table.get_total_buffer_size()):
            self._table = table

    def take(self, columns: Sequence[str]) -> pa.Table | None:
        """Hand over the rows, if they are held with all these columns, and let go of them."""
        table = self._table
        self._table = None
        if table is None or not set(columns) <= set(table.column_names):
            return None
        pa.default_memory_pool().release_unused()  # or the parts that were let go before would still count as in use
        return table.select(columns)
