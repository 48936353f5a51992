"""What a reader keeps in memory between calls. It belongs to one process, and is never pickled."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Recent(Generic[T]):
    """A list that threads use in turn. A pickled copy starts empty, and so does a forked one."""

    def __init__(self) -> None:
        self._by_process: dict[int, tuple[threading.RLock, list[T]]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Recent, ()

    @contextmanager
    def locked(self) -> Iterator[list[T]]:
        # A fork may copy a lock that another thread holds, so each process has its own.
        lock, items = self._by_process.setdefault(os.getpid(), (threading.RLock(), []))
        with lock:
            yield items
