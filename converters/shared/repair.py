"""What a format provides to `tokenbale repair`, and the tools that all formats share for it.

A format that can save rows from a damaged file names a module in `Format.repair`. That module defines `REPAIR`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from importlib import import_module

import pyarrow as pa

from tokenbale._base.errors import DataError
from tokenbale._base.reading import ReadOptions
from tokenbale._model.columns import readable
from tokenbale._model.config import Config, Shard
from tokenbale._model.parts import Part, Source
from tokenbale._model.ragged import offsets_of
from tokenbale._storage.storage import File
from tokenbale.converters.base import Format, Listing

UNLISTED = "no index lists this file, so it was not copied. If it belongs to the dataset, convert it separately"
_MOST_CHECKS = 4000  # for each file; rows that are still in doubt after that count as lost


@dataclass(frozen=True)
class Loss:
    """Rows or files that could not be saved."""

    file: str
    reason: str
    first_row: int | None = None
    rows: int | None = None  # None if nothing says how many


@dataclass
class Saved:
    """What came of one file: the parts that are sound, each with its own schema, and what is lost."""

    parts: list[tuple[Part, pa.Schema]] = field(default_factory=list)
    lost: list[Loss] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Attempt:
    """How to save the rows of one file. If `save` raises DataError, the whole file is lost."""

    file: str
    save: Callable[[Saved], None]
    note: str | None = None  # reported if the attempt does not fail

    @staticmethod
    def hopeless(loss: Loss) -> "Attempt":
        """An attempt that only reports a loss."""
        return Attempt(loss.file, lambda saved: saved.lost.append(loss))

    def noting_unlisted(self, name: str) -> "Attempt":
        return replace(self, note=f"No index lists {name}. Its rows were put after the others.")

    def run(self) -> Saved:
        saved = Saved()
        try:
            self.save(saved)
        except DataError as error:
            return Saved(lost=[Loss(self.file, error.problem)])
        if self.note:
            saved.notes.append(self.note)
        return saved


@dataclass
class Plan:
    """The attempts for each split, in the order of the rows."""

    format: str
    splits: dict[str, list[Attempt]]
    lost: list[Loss] = field(default_factory=list)  # what is known to be lost before any attempt


@dataclass(frozen=True)
class DamagedShard:
    """A shard that tokenbale wrote, one of whose files is missing or has changed."""

    config: Config
    shard: Shard
    data: File  # its first file, as it is now
    sound_files: tuple[File | None, ...]  # like `shard.files`, with None for each file whose hash fails
    dtype: str | None  # of its token ids

    @property
    def is_cut_short(self) -> bool:
        return self.data.size < self.shard.files[0].size


@dataclass(frozen=True)
class RecoveredRows:
    """The rows that were saved from a `DamagedShard`."""

    parts: list[tuple[Part, int]]  # each with the number of its first row in the shard
    match_sidecar: bool = True  # False if the rows' boundaries were rebuilt, and may not be the original ones


class Repair(ABC):
    """How one format saves rows from damaged files."""

    @abstractmethod
    def claims(self, listing: Listing, opened: Source | DataError) -> bool:
        """Whether these files are in this format. `opened` is the result of opening them in the usual way."""

    @abstractmethod
    def plan(self, listing: Listing, opened: Source | DataError, options: ReadOptions) -> Plan:
        """Plan the repair of a dataset that has no manifest."""

    @abstractmethod
    def recover(self, damaged: DamagedShard, options: ReadOptions, saved: Saved) -> RecoveredRows | None:
        """Save rows from a shard that tokenbale wrote, and add the rest to `saved.lost`. None means: no row."""


def repair_of(format: Format) -> Repair | None:
    if format.repair is None:
        return None
    repair: Repair = import_module(format.repair).REPAIR
    return repair


def with_first_rows(parts: Sequence[Part]) -> list[tuple[Part, int]]:
    """Consecutive parts, each with the number of its first row."""
    return list(zip(parts, offsets_of([part.rows or 0 for part in parts]).tolist(), strict=False))


def save_whole_part(part: Part, schema: pa.Schema, saved: Saved) -> None:
    """Save all of a part's rows if it can be read, and none otherwise."""
    try:
        part.read(readable(schema))
    except DataError as error:
        first_row = getattr(part, "first", getattr(part, "start", 0))
        saved.lost.append(Loss(part.where, error.problem, first_row, part.rows))
    else:
        saved.parts.append((part, schema))


def sound_runs(rows: range, check: Callable[[range], None], file: str, saved: Saved) -> list[range]:
    """Find the runs of rows that pass `check`, by halving those that fail. The other rows go to `saved.lost`."""
    waiting = [rows] if rows else []
    sound: list[range] = []
    checks = 0
    while waiting:
        run = waiting.pop()
        checks += 1
        try:
            check(run)
        except DataError as error:
            if len(run) > 1 and checks < _MOST_CHECKS:
                middle = len(run) // 2
                waiting += [run[middle:], run[:middle]]
            else:
                _lose_rows(run, file, error.problem, saved.lost)
            continue
        if sound and sound[-1].stop == run.start:
            sound[-1] = range(sound[-1].start, run.stop)
        else:
            sound.append(run)
    return sound


def _lose_rows(run: range, file: str, reason: str, lost: list[Loss]) -> None:
    """Add these rows to the losses. If they follow the last loss directly, it grows."""
    last = lost[-1] if lost else None
    if last and last.file == file and (last.first_row or 0) + (last.rows or 0) == run.start:
        lost[-1] = replace(last, rows=(last.rows or 0) + len(run))
    else:
        lost.append(Loss(file, reason, run.start, len(run)))
