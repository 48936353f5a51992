"""The files of a job. Each is hashed as it is written, and synced or uploaded while the job goes on."""

import hashlib
import io
import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from dataclasses import dataclass, field
from typing import Any, BinaryIO, cast

from tokenbale._model.config import StoredFile
from tokenbale._storage import storage


class Finisher:
    """Finishes one file at a time in another thread. Every file is in its place when the `with` block ends."""

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(1)
        self._lock = threading.Lock()
        self._last: Future[None] | None = None

    def __enter__(self) -> "Finisher":
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self._pool.shutdown()
        if self._last and failure is None:
            self._last.result()

    def finish(self, opened: ExitStack) -> None:
        """Take over what is open. If the file before it failed, raise that error instead."""
        with self._lock:
            if self._last:
                self._last.result()
            self._last = self._pool.submit(copy_context().run, opened.pop_all().close)


class _Hashing(io.RawIOBase):
    """A file that hashes and counts what is written to it."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._size = 0
        self.digest = hashlib.sha256()

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._size

    def write(self, data: Any) -> int:
        self._file.write(data)
        self.digest.update(data)
        size = memoryview(data).nbytes
        self._size += size
        return size


@dataclass
class Files:
    """The files that one stem gets, in the order in which they were opened."""

    stem: str
    finisher: Finisher
    made: dict[str, StoredFile | None] = field(default_factory=dict)

    @contextmanager
    def create(self, suffix: str) -> Iterator[BinaryIO]:
        self.made[suffix] = None
        with ExitStack() as opened:
            hashing = _Hashing(opened.enter_context(storage.create(self.stem + suffix)))
            yield cast(BinaryIO, hashing)
            self.finisher.finish(opened)
        self.made[suffix] = StoredFile(self.stem + suffix, hashing.tell(), hashing.digest.hexdigest())
