"""The executor that `--workers` and `--ray` ask for."""

from collections.abc import Iterator
from contextlib import contextmanager

from tokenbale._execution.executors import Executor, Threads


@contextmanager
def executor_for(workers: int | None, ray: str | None) -> Iterator[Executor]:
    if ray is None:
        yield Threads(workers)
        return
    from tokenbale._execution.ray_executor import connect

    with connect(ray, workers) as executor:
        yield executor
