"""Where tasks run. A task is picklable data, and its result is small: never the tokens themselves."""

import os
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from itertools import islice
from typing import Protocol, TypeVar

from tokenbale._base import progress

T = TypeVar("T")
R = TypeVar("R")


class Executor(Protocol):
    def map(self, function: Callable[[T], R], tasks: Iterable[T], meter: progress.Meter) -> Iterator[tuple[int, R]]:
        """Yield each task's position and result as it finishes. The first error stops the rest and is raised.

        `meter` receives what the tasks pass to `progress.advance`.
        """

    def require_shared(self, folder: str) -> None:
        """Refuse a folder that the workers do not see as this process does."""


class Threads:
    """Runs tasks on this machine. Threads are enough, because zstd, NumPy, pyarrow and tokenizers release the GIL."""

    def __init__(self, workers: int | None) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        self.workers = workers or cores or 1

    def map(self, function: Callable[[T], R], tasks: Iterable[T], meter: progress.Meter) -> Iterator[tuple[int, R]]:
        def run(position: int, task: T) -> tuple[int, R]:
            with progress.reporting_to(meter):
                progress.advance()
                return position, function(task)

        waiting = enumerate(tasks)
        running: set[Future[tuple[int, R]]] = set()
        with ThreadPoolExecutor(self.workers) as pool:
            try:
                while True:
                    room = 2 * self.workers - len(running)
                    running |= {pool.submit(run, *item) for item in islice(waiting, room)}
                    if not running:
                        return
                    done, running = wait(running, return_when=FIRST_COMPLETED)
                    yield from (future.result() for future in done)
            except BaseException:
                meter.stopped = True
                raise

    def require_shared(self, folder: str) -> None:
        """Nothing to check: threads see the same files as their process."""


def ahead(items: Iterator[T]) -> Generator[T, None, None]:
    """Yield the same items, and make each one in another thread while the one before it is in use."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item


def run_all(
    executor: Executor, title: str, function: Callable[[T], R], tasks: list[T], total: int | None, unit: str
) -> list[R]:
    """Run the tasks under one progress bar, and return their results in order."""
    meter = progress.Meter(title, total, unit)
    try:
        results = dict(executor.map(function, tasks, meter))
    finally:
        meter.close()
    return [results[position] for position in range(len(tasks))]
