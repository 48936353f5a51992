"""What a reader passed over: broken records under `--on-error skip`, and members of archives that hold no data."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from tokenbale._base.fields import optional
from tokenbale._base.progress import log


@dataclass(frozen=True)
class Skip:
    where: str  # file and line
    problem: str
    left_out: int | None = optional()  # set for sound members of an archive: how many they are


_collected: ContextVar[list[Skip] | None] = ContextVar("skips", default=None)


def record(where: str, problem: str, left_out: int | None = None) -> None:
    collected = _collected.get()
    if collected is None:
        log.warning("skipped %s: %s", where, problem)
    else:
        collected.append(Skip(where, problem, left_out))


@contextmanager
def collecting() -> Iterator[list[Skip]]:
    """Gather what this thread skips, for a task's receipt."""
    collected: list[Skip] = []
    token = _collected.set(collected)
    try:
        yield collected
    finally:
        _collected.reset(token)
