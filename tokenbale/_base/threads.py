"""Spreads the work of one task over threads, for when there are fewer tasks than cores."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def map_in_order(function: Callable[[T], R], items: Iterable[T], threads: int) -> Iterator[R]:
    """Like `map`, on so many threads. It takes only one item more than they can work on."""
    if threads == 1:
        yield from map(function, items)
        return
    running: deque[Future[R]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            running.append(pool.submit(copy_context().run, function, item))  # the context has the progress bar
            if len(running) > threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
