"""Progress bars and warnings on stderr, and the point at which a stopped run's tasks give up."""

import logging
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from tokenbale._base import terminal

log = logging.getLogger("tokenbale")
log.addFilter(terminal.escape_log_record)


class Stopped(BaseException):
    """Raised inside a task once its stage has failed or been interrupted."""


class Meter:
    """The progress of one stage. It draws only on a terminal."""

    def __init__(self, title: str, total: int | None, unit: str) -> None:
        self.stopped = False
        self._lock = threading.Lock()
        self._bar: Any = None
        if sys.stderr.isatty():
            from tqdm import tqdm

            self._bar = tqdm(desc=title, total=total, unit=f" {unit}", unit_scale=True, leave=False, smoothing=0.05)
        self._tokens = 0
        self._counts_tokens = unit == "tokens"

    def advance(self, amount: int, tokens: int = 0) -> None:
        """Count `amount` of the stage's unit as done. Where that is not tokens, `tokens` adds their rate."""
        if self._bar is None:
            return
        with self._lock:
            self._tokens += tokens
            if self._tokens and not self._counts_tokens:
                rate = self._tokens / max(self._bar.format_dict["elapsed"], 1e-3)
                self._bar.set_postfix_str(self._bar.format_sizeof(rate, " tokens/s"), refresh=False)
            self._bar.update(amount)

    def close(self) -> None:
        self.stopped = True
        if self._bar is not None:
            self._bar.close()


_current: ContextVar[Meter | None] = ContextVar("meter", default=None)


@contextmanager
def reporting_to(meter: Meter) -> Iterator[None]:
    token = _current.set(meter)
    try:
        yield
    finally:
        _current.reset(token)


def advance(amount: int = 0, tokens: int = 0) -> None:
    """Called by a task between batches: moves its stage's bar, and ends the task if the stage has stopped."""
    if meter := _current.get():
        if meter.stopped:
            raise Stopped
        meter.advance(amount, tokens)
