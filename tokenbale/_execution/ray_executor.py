"""The executor behind `--ray`. Workers read and write storage themselves; only tasks and receipts travel."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any, TypeVar

from tokenbale._base import progress
from tokenbale._base.errors import DataError, UsageError
from tokenbale._execution.executors import Executor, Threads
from tokenbale._storage import retry, storage

try:
    import ray
    from ray.exceptions import RayError, RayTaskError
except ImportError:
    raise UsageError("--ray needs Ray, which is missing. Install it with: pip install 'tokenbale[ray]'") from None

from tokenbale._execution import ray_cluster, ray_nodes, ray_tasks

T = TypeVar("T")
R = TypeVar("R")

_RETRIES = 5  # of a task whose worker or node died; a task that raises an error is not retried
_STOP_SECONDS = 30


@contextmanager
def connect(address: str, workers: int | None) -> Iterator[Executor]:
    with ray_cluster.joined(address, Threads(workers).workers):
        ray_nodes.require_same_libraries()
        if not _cores():
            progress.log.warning("the Ray cluster has no CPUs yet; waiting for a node to join")
        yield RayExecutor(workers)


def _cores() -> int:
    return int(ray.cluster_resources().get("CPU", 0))


class RayExecutor:
    def __init__(self, workers: int | None) -> None:
        self._workers = workers
        self._perform = ray.remote(num_cpus=1, max_retries=_RETRIES, scheduling_strategy="SPREAD")(ray_tasks.perform)

    @property
    def workers(self) -> int:
        return self._workers or max(_cores(), 1)

    def map(self, function: Callable[[T], R], tasks: Iterable[T], meter: progress.Meter) -> Iterator[tuple[int, R]]:
        stored = ray.put(function)  # once, since it may hold a tokenizer
        waiting = enumerate(tasks)
        running: dict[Any, int] = {}
        try:
            while True:
                # Twice the cores keeps them busy, and shows an autoscaler that there is more to do.
                room = (self._workers or 2 * self.workers) - len(running)
                for position, task in islice(waiting, max(room, 0)):
                    running[self._perform.remote(stored, task, retry.answered)] = position
                if not running:
                    return
                ray.wait(list(running), timeout=5)
                for done in ray.wait(list(running), num_returns=len(running), timeout=0)[0]:
                    yield running.pop(done), _result(done, meter)
        finally:
            # Wait for them, so that nothing writes once the command has ended.
            for reference in running:
                ray.cancel(reference)
            ray.wait(list(running), num_returns=len(running), timeout=_STOP_SECONDS)

    def require_shared(self, folder: str) -> None:
        ray_nodes.require_shared(folder)


def _result(reference: Any, meter: progress.Meter) -> Any:
    try:
        reply: ray_tasks.Reply = ray.get(reference)
    except RayTaskError:
        raise
    except RayError as error:
        fix = "Check the nodes' memory and logs, or lower --workers. Then run the same command again."
        raise DataError("the Ray cluster", f"a task failed on every attempt ({type(error).__name__})", fix) from None
    for warning in reply.warnings:
        progress.log.warning("%s", warning)
    failure = reply.error
    if isinstance(failure, FileNotFoundError) and failure.filename and storage.stat(failure.filename):
        raise UsageError(
            f"{failure.filename} is here but not on Ray node {reply.host}. Put the sources in a bucket, or on a file "
            "system that every node mounts at the same path."
        )
    if failure:
        raise failure
    meter.advance(reply.amount, reply.tokens)
    return reply.result
