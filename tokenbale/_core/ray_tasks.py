"""How a task travels to a Ray worker, and what comes back."""

import io
import logging
import pickle
import socket
from dataclasses import dataclass, field
from typing import Any

import ray
from ray.cloudpickle import CloudPickler

from tokenbale._core import progress, remote_retry
from tokenbale._core.errors import TokenbaleError

_LARGE_BYTES = 100_000  # where Ray too stops sending a value inline


class Shipper:
    """Pickles the tasks of one stage. A large byte string, such as a tokenizer, goes to the cluster only once."""

    def __init__(self) -> None:
        self._stored: dict[bytes, Any] = {}

    def pack(self, value: object) -> tuple[bytes, list[Any]]:
        """The pickle, and references to the byte strings that it leaves out."""
        stored, references = self._stored, []

        class Pickler(CloudPickler):  # type: ignore[misc]
            def persistent_id(self, item: object) -> int | None:
                if type(item) is not bytes or len(item) < _LARGE_BYTES:
                    return None
                if item not in stored:
                    stored[item] = ray.put(item)
                references.append(stored[item])
                return len(references) - 1

        buffer = io.BytesIO()
        Pickler(buffer).dump(value)
        return buffer.getvalue(), references


def _unpack(data: bytes, left_out: tuple[bytes, ...]) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, position: int) -> bytes:
            return left_out[position]

    return Unpickler(io.BytesIO(data)).load()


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
        self.stopped, self._reply = False, reply

    def advance(self, amount: int, tokens: int = 0) -> None:
        self._reply.amount += amount
        self._reply.tokens += tokens

    def emit(self, record: logging.LogRecord) -> None:
        self._reply.warnings.append(record.getMessage())

    def close(self) -> None:
        logging.Handler.close(self)


def perform(function: bytes, task: bytes, answered: set[str], split: int, *left_out: bytes) -> Reply:
    """Runs on a worker. The first `split` of `left_out` belong to the function, and the rest to the task."""
    remote_retry.answered |= answered
    reply = Reply(socket.gethostname())
    recorder = _Recorder(reply)
    progress.log.addHandler(recorder)
    try:
        with progress.reporting_to(recorder):
            reply.result = _unpack(function, left_out[:split])(_unpack(task, left_out[split:]))
    except (TokenbaleError, OSError) as error:
        reply.error = error
    finally:
        progress.log.removeHandler(recorder)
    return reply
