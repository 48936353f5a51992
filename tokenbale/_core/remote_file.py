"""A remote file as a seekable stream, made of range requests."""

import io
from collections.abc import Callable
from typing import Any

from tokenbale._core.errors import DataError
from tokenbale._core.limits import MIB
from tokenbale._core.remote_urls import Entry

_STREAK = 3  # reads in a row that tell a stream from a reader that picks a footer or some columns
_LEAST_AHEAD, _MOST_AHEAD = 64 << 10, 16 * MIB


class RemoteFile(io.RawIOBase):
    """Fetches exactly what is asked for, until it is read in sequence; then as much again as it has read so far.

    It holds no connection, so it outlasts a restart of the server and a fork.
    """

    mode = "rb"

    def __init__(
        self, entry: Entry, fetch: Callable[[str, int, int], bytes], stat: Callable[[str], Entry | None]
    ) -> None:
        self._entry, self._fetch, self._stat = entry, fetch, stat
        self.name, self._size, _ = entry
        self._position = 0
        self._held, self._held_start = b"", 0
        self._streak = self._streak_start = self._streak_stop = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError(f"{self.name}: cannot seek to {position}")
        self._position = position
        return position

    def read(self, size: int | None = -1) -> bytes:
        start = self._position
        stop = self._size if size is None or size < 0 else min(start + size, self._size)
        if stop <= start:
            return b""
        if start != self._streak_stop:
            self._streak, self._streak_start = 0, start
        data = self._held[start - self._held_start : stop - self._held_start] if start >= self._held_start else b""
        if start + len(data) < stop:
            data += self._load(start + len(data), stop)
        self._position = self._streak_stop = stop
        self._streak += 1
        return data

    def readall(self) -> bytes:
        return self.read()

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")
        data = self.read(len(view))
        view[: len(data)] = data
        return len(data)

    def _load(self, start: int, stop: int) -> bytes:
        streaming = self._streak >= _STREAK
        ahead = min(max(start - self._streak_start, _LEAST_AHEAD), _MOST_AHEAD) if streaming else 0
        end = min(max(stop, start + ahead), self._size)
        data = self._fetch(self.name, start, end)
        # A stream takes long enough for its file to be replaced, and would then mix two versions.
        if len(data) != end - start or (streaming and end == self._size and self._stat(self.name) != self._entry):
            raise DataError(self.name, "the file changed while it was read", "Run again once nothing writes to it.")
        self._held, self._held_start = (data, start) if end > stop else (b"", 0)
        return data[: stop - start]
