"""Stages that can be resumed. Each task saves its result in a file, its receipt, and a rerun skips those tasks."""

import json
import os
import shutil
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from tokenbale._base import progress
from tokenbale._base.errors import DataError, Unfinished
from tokenbale._base.quantities import show_size
from tokenbale._execution.executors import Executor
from tokenbale._model import records
from tokenbale._storage import storage

T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True)
class Scratch:
    """A work file. If a task's result lists some under `scratch`, it is reused only while they all exist."""

    path: str
    size: int


@dataclass(frozen=True)
class Stages:
    folder: str  # this run's receipts and scratch files
    text_folder: str  # parsed and tokenized text, which other runs can use too
    executor: Executor
    share: tuple[int, int] | None = None  # I and N of `--task`
    is_resumable: bool = True  # False in a temporary folder, where no rerun would find the receipts
    _shared_receipts: list[str] = field(default_factory=list)  # those that it used outside its own folder

    def path(self, name: str) -> str:
        return storage.join(self.folder, name)

    def map(
        self,
        name: str,
        function: Callable[[T], R],
        tasks: Sequence[T],
        kind: type[R],
        *,
        sizes: Sequence[int] | None = None,
        unit: str = "parts",
        receipts: Sequence[str] | None = None,
    ) -> list[R]:
        """Run the tasks that have no receipt yet, and return the results of all of them.

        `name` must be unique in the run. The part before any "/" is the title of the progress bar. If `sizes` is
        given, the tasks report their own progress in `unit`. With `--task`, only that share of the tasks is run,
        and Unfinished is raised unless the stage was already complete.
        """
        paths = receipts or [self.path(f"{name}/{position}.json") for position in range(len(tasks))]
        self._shared_receipts.extend(receipts or ())
        results = _sound_results(paths, kind)
        pending = [position for position in range(len(tasks)) if position not in results]
        mine = [at for at in pending if self.share is None or at % self.share[1] == self.share[0]]
        title = name.partition("/")[0]
        meter = progress.Meter(title, sum(sizes[at] for at in mine) if sizes else len(mine), unit)
        try:
            work = partial(_with_receipt, function, 0 if sizes else 1)
            todo = [(tasks[at], paths[at] if self.is_resumable or receipts else None) for at in mine]
            for done, result in self.executor.map(work, todo, meter):
                results[mine[done]] = result
        finally:
            meter.close()
        if self.share and pending:
            raise Unfinished(
                f"Task {self.share[0]}/{self.share[1]} did {len(mine)} of the {len(pending)} tasks left in the stage "
                f"{title!r}. Run every task again until they exit with 0."
            )
        return [results[position] for position in range(len(tasks))]

    def clear(self) -> None:
        """Delete this run's receipts and scratch files."""
        files = storage.walk(self.folder, hidden=True, links=False)
        storage.remove((file.path for file in files), up_to=storage.parent(self.folder))

    def discard(self) -> None:
        """Like `clear`, and also delete the receipts that other runs could have reused."""
        storage.remove(self._shared_receipts, up_to=self.text_folder)
        self.clear()

    def require_space(self, name: str, size: int) -> None:
        """Refuse to start a stage whose scratch files cannot fit."""
        if storage.is_remote(self.folder):
            return
        os.makedirs(self.folder, exist_ok=True)
        already_written = sum(file.size for file in storage.walk(self.path(name), hidden=True))
        room = shutil.disk_usage(self.folder).free + already_written
        if size > room:
            problem = (
                f"the stage {name.partition('/')[0]!r} needs {show_size(size)} here, and {show_size(room)} is free"
            )
            raise DataError(self.folder, problem, "Free some space, or give --work-dir a folder on a larger disk.")


def _with_receipt(function: Callable[[T], R], step: int, task: tuple[T, str | None]) -> R:
    result = function(task[0])
    if task[1]:
        storage.write(task[1], records.dump(result))
    progress.advance(step)
    return result


def _sound_results(paths: Sequence[str], kind: type[R]) -> dict[int, R]:
    present = {file.path for folder in {storage.parent(path) for path in paths} for file in storage.walk(folder)}
    found = [position for position, path in enumerate(paths) if path in present]
    with ThreadPoolExecutor(16 if found and storage.is_remote(paths[0]) else 1) as pool:
        loaded = pool.map(partial(_sound_result, kind), [paths[position] for position in found])
        return {position: result for position, result in zip(found, loaded, strict=True) if result is not None}


def _sound_result(kind: type[R], path: str) -> R | None:
    try:
        result: Any = records.load(kind, json.loads(storage.read(path).to_pybytes()))
    except (ValueError, FileNotFoundError):
        return None
    files = [(storage.stat(item.path), item.size) for item in getattr(result, "scratch", ())]
    return result if all(file and file.size == size for file, size in files) else None
