"""Broken text records that `--on-error skip` passed over. None goes unreported."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from tokenbale._base.progress import log


@dataclass(frozen=True)
class Skip:
    where: str  # file and line
    problem: str


_collected: ContextVar[list[Skip] | None] = ContextVar("skips", default=None)


def record(where: str, problem: str) -> None:
    collected = _collected.get()
    if collected is None:
        log.warning("skipped %s: %s", where, problem)
    else:
        collected.append(Skip(where, problem))


@contextmanager
def collecting() -> Iterator[list[Skip]]:
    """Gather what this thread skips, for a task's receipt."""
    collected: list[Skip] = []
    token = _collected.set(collected)
    try:
        yield collected
    finally:
        _collected.reset(token)
