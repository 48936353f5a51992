"""A local file that goes to the disk while it is still being written, so that little is left to wait for at its end."""

import io
import os
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from tokenbale._base.limits import MIB

_STEP = 8 * MIB


class SyncingFile(io.BufferedWriter):
    def __init__(self, path: str) -> None:
        self._pool: ThreadPoolExecutor | None = None
        self._syncing: Future[None] | None = None
        self._unsynced = 0
        super().__init__(io.FileIO(path, "wb"))

    def write(self, data: Any) -> int:
        size = super().write(data)
        self._unsynced += size
        if self._unsynced >= _STEP and (self._syncing is None or self._syncing.done()):
            self._wait()
            self._pool = self._pool or ThreadPoolExecutor(1)
            self._syncing, self._unsynced = self._pool.submit(os.fsync, self.fileno()), 0
        return size

    def sync(self) -> None:
        """Return once everything that was written is on the disk."""
        self.flush()
        self._wait()
        os.fsync(self.fileno())

    def _wait(self) -> None:
        if self._syncing:
            self._syncing.result()  # the system reports a failed write only once, so this must raise it

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown()
        super().close()
