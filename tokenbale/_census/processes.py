"""Run pure Python work on every core. Parsing a tokenizer's JSON holds the GIL, so threads cannot share it.

The helpers are plain subprocesses and not `multiprocessing`. That module either forks a process that has threads,
or runs the user's script again in each child.
"""

import gc
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import LifoQueue
from typing import Any, TypeVar

from tokenbale._base.errors import TokenbaleError
from tokenbale._execution.executors import Threads

R = TypeVar("R")

_LOCAL_BYTES = 4 << 20  # less work than this is done sooner than a process starts
_START = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"


class Processes:
    """Threads hand their calls to these processes, which start when they are first needed."""

    def __init__(self, workers: int | None) -> None:
        cores = Threads(None).workers
        self.count = min(workers or cores, cores)
        self._idle: LifoQueue[subprocess.Popen[bytes] | None] = LifoQueue()
        for _ in range(self.count):
            self._idle.put(None)
        self._local = threading.Lock()  # one call at a time runs in this process, which bounds its memory
        self._local_bytes = 0

    def call(self, size: int, function: Callable[..., R], *arguments: Any) -> R:
        """Return `function(*arguments)`. `size` is the number of bytes that it has to work through."""
        with self._local:
            self._local_bytes += size
            if self.count == 1 or self._local_bytes <= _LOCAL_BYTES:
                return function(*arguments)
        process = self._idle.get()
        try:
            process = process or _start()
            result, error = _ask(process, function, arguments)
        finally:
            self._idle.put(process)
        if error is not None:
            raise error
        return result

    def close(self) -> None:
        while not self._idle.empty():
            process = self._idle.get()
            if process is not None:
                with suppress(OSError):
                    process.communicate()  # closes its input, which ends it


def _start() -> "subprocess.Popen[bytes]":
    command = [sys.executable, "-c", _START, *map(str, sys.path)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def _ask(process: Any, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    try:
        pickle.dump((function, arguments), process.stdin)
        process.stdin.flush()
        return pickle.load(process.stdout)
    except (OSError, EOFError, pickle.UnpicklingError):
        raise TokenbaleError(
            "A worker process ended early, perhaps for lack of memory. Run the command again with fewer --workers."
        ) from None


def serve() -> None:
    """Answer calls until the input closes, as it also does when the parent is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C
    gc.set_threshold(1_000_000)  # a vocabulary is many small objects and no garbage
    requests, answers, sys.stdout = sys.stdin.buffer, sys.stdout.buffer, sys.stderr
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
        while True:
            function, arguments = pickle.load(requests)
            try:
                answer: tuple[Any, Exception | None] = function(*arguments), None
            except Exception as error:
                answer = None, error
            pickle.dump(answer, answers)
            answers.flush()
