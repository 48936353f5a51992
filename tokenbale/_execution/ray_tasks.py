"""What a Ray worker does with a task, and what it sends back."""

import logging
import socket
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from tokenbale._base import progress
from tokenbale._base.errors import TokenbaleError
from tokenbale._storage import retry


@dataclass
class Reply:
    host: str
    result: Any = None
    error: Exception | None = None  # an error meant for the user; Ray wraps any other, with its traceback
    amount: int = 0
    tokens: int = 0
    warnings: list[str] = field(default_factory=list)


class _Recorder(progress.Meter, logging.Handler):
    """Writes a task's progress and warnings into its reply."""

    def __init__(self, reply: Reply) -> None:
        logging.Handler.__init__(self, logging.WARNING)
        self.stopped = False
        self._reply = reply

    def advance(self, amount: int, tokens: int = 0) -> None:
        self._reply.amount += amount
        self._reply.tokens += tokens

    def emit(self, record: logging.LogRecord) -> None:
        self._reply.warnings.append(record.getMessage())

    def close(self) -> None:
        logging.Handler.close(self)


def perform(function: Callable[[Any], Any], task: Any, answered: set[str]) -> Reply:
    retry.answered |= answered
    reply = Reply(socket.gethostname())
    recorder = _Recorder(reply)
    progress.log.addHandler(recorder)
    try:
        with progress.reporting_to(recorder):
            reply.result = function(task)
    except (TokenbaleError, OSError) as error:
        reply.error = error
    finally:
        progress.log.removeHandler(recorder)
    return reply
