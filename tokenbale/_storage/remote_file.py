"""A remote file as a seekable stream, made of range requests."""

import io
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import copy_context
from typing import Any

from tokenbale._base.errors import DataError
from tokenbale._base.limits import MIB
from tokenbale._storage.urls import Entry

_STREAK = 3  # so many consecutive reads mean that the whole file is wanted, not just a footer or some columns
_LEAST_AHEAD, _MOST_AHEAD = 64 << 10, 8 * MIB


class RemoteFile(io.RawIOBase):
    """A file that is read by range requests. It keeps no connection, so it survives a restart of the server.

    At first it fetches exactly what is asked for. Once it is read in sequence, it fetches ahead, in blocks that
    double in size. When they reach their largest size, the next block is fetched while the last one is decoded.
    """

    mode = "rb"

    def __init__(
        self, entry: Entry, fetch: Callable[[str, int, int], bytes], stat: Callable[[str], Entry | None]
    ) -> None:
        self._entry, self._fetch, self._stat = entry, fetch, stat
        self.name, self._size, _ = entry
        self._position = 0
        self._held, self._held_start = b"", 0
        self._coming: dict[int, Future[bytes]] = {}  # at most one block, by its start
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
        pieces = []
        while start < stop:
            if not 0 <= start - self._held_start < len(self._held):
                self._held, self._held_start = self._load(start, stop), start
            pieces.append(self._held[start - self._held_start : stop - self._held_start])
            start += len(pieces[-1])
        self._position = self._streak_stop = stop
        self._streak += 1
        return b"".join(pieces)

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
        coming, self._coming = self._coming.get(start), {}
        data = coming.result() if coming else self._block(start, max(stop, start + ahead))
        end = start + len(data)
        if end < self._size and ahead == _MOST_AHEAD:
            self._coming = {end: self._prefetch(end)}
        # A stream takes long enough for its file to be replaced, and would then mix two versions.
        if streaming and end == self._size and self._stat(self.name) != self._entry:
            raise self._changed()
        return data

    def _block(self, start: int, stop: int) -> bytes:
        stop = min(stop, self._size)
        data = self._fetch(self.name, start, stop)
        if len(data) != stop - start:
            raise self._changed()
        return data

    def _prefetch(self, start: int) -> Future[bytes]:
        future: Future[bytes] = Future()

        def fetch() -> None:
            try:
                future.set_result(self._block(start, start + _MOST_AHEAD))
            except BaseException as error:
                future.set_exception(error)

        # A pool's thread would hold up the exit for as long as it waits for a failed server.
        threading.Thread(target=copy_context().run, args=(fetch,), daemon=True).start()
        return future

    def _changed(self) -> DataError:
        return DataError(self.name, "the file changed while it was read", "Run again once nothing writes to it.")
