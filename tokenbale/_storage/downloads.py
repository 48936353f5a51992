"""Keeps what is downloaded from a run's sources on a local disk, so that no stretch of them is downloaded twice."""

import os
import shutil
import tempfile
import threading
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from io import FileIO
from typing import NamedTuple

_SHARE_OF_FREE_SPACE = 0.25  # the output may need the same disk

Fetch = Callable[[int, int], bytes]  # from a start and a stop


class _Stretch(NamedTuple):
    """The bytes `[start, stop)` of a remote file, and their place in the local one."""

    start: int
    stop: int
    place: Future[int | None]  # known once they have arrived; None if they were not kept


class _Store:
    """One local file without a name. The system deletes it when it is closed, or when the process is killed."""

    def __init__(self, file: FileIO, room: int) -> None:
        self._file, self._room, self._lock = file, room, threading.Lock()

    def add(self, data: bytes) -> int | None:
        """Keep these bytes, and return their place. None means that there is no room."""
        with self._lock:
            if len(data) > self._room or self._file.closed:
                return None
            place = self._file.seek(0, os.SEEK_END)
            try:
                is_whole = self._file.write(data) == len(data)
            except OSError:  # the copy only saves time
                is_whole = False
            self._room = self._room - len(data) if is_whole else 0
            return place if is_whole else None

    def read(self, place: int, size: int) -> bytes | None:
        """None means that the run has ended. Another thread may still be reading the same remote file."""
        with self._lock:
            if self._file.closed:
                return None
            self._file.seek(place)
            return self._file.read(size)

    def close(self) -> None:
        with self._lock:
            self._file.close()


class Copy:
    """The stretches of one remote file that have been downloaded."""

    def __init__(self, size: int, store: _Store) -> None:
        self._size, self._store = size, store
        self._stretches: list[_Stretch] = []
        self._lock = threading.Lock()

    def read(self, start: int, stop: int | None, fetch: Fetch) -> bytes:
        """The bytes `[start, stop)`. Those that are not here yet are fetched, and kept if there is room."""
        pieces, stop = [], self._size if stop is None else min(stop, self._size)
        while start < stop:
            pieces.append(self._piece(start, stop, fetch))
            if not pieces[-1]:
                break  # the file has shrunk, which the caller notices
            start += len(pieces[-1])
        return b"".join(pieces)

    def _piece(self, start: int, stop: int, fetch: Fetch) -> bytes:
        """The bytes from `start` to the end of the stretch, or of the gap, that it lies in."""
        with self._lock:
            after = bisect_right(self._stretches, start, key=lambda stretch: stretch.start)
            is_gap = after == 0 or self._stretches[after - 1].stop <= start
            if is_gap:  # claim it now, so that another thread waits for this download and starts no second one
                gap_stop = self._stretches[after].start if after < len(self._stretches) else stop
                self._stretches.insert(after, _Stretch(start, min(stop, gap_stop), Future()))
            stretch = self._stretches[after if is_gap else after - 1]
        if is_gap:
            return self._download(stretch, fetch)
        place, stop = stretch.place.result(), min(stop, stretch.stop)
        stored = None if place is None else self._store.read(place + start - stretch.start, stop - start)
        return stored or fetch(start, stop)

    def _download(self, stretch: _Stretch, fetch: Fetch) -> bytes:
        place = None
        try:
            data = fetch(stretch.start, stretch.stop)
            if len(data) == stretch.stop - stretch.start:
                place = self._store.add(data)
            return data
        finally:
            if place is None:
                with self._lock:
                    self._stretches.remove(stretch)
            stretch.place.set_result(place)


_copies: dict[str, Copy] = {}


def copy_of(url: str) -> Copy | None:
    return _copies.get(url)


@contextmanager
def keeping(sizes: Mapping[str, int], folder: str) -> Iterator[None]:
    """Keep what this process downloads from these URLs in `folder`, until the block ends.

    The caller must check afterwards that the files have not changed.
    """
    os.makedirs(folder, exist_ok=True)
    with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
        store = _Store(file, int(shutil.disk_usage(folder).free * _SHARE_OF_FREE_SPACE))
        own = {url: Copy(size, store) for url, size in sizes.items() if url not in _copies}
        _copies.update(own)
        try:
            yield
        finally:
            for url in own:
                del _copies[url]
            store.close()
