"""Finds equal documents by their hashes. Hashes that do not fit in memory wait in scratch files."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from tokenbale._model.ragged import Ints, offsets_of

# `number` counts the documents of a task, and `row` is as that task numbers its rows.
RECORD = np.dtype([("high", "u8"), ("low", "u8"), ("row", "i8"), ("task", "u4"), ("number", "u4"), ("tokens", "u4")])

_HELD_BYTES = 32 << 20
_PARTITIONS = 256


@dataclass(frozen=True)
class Copy:
    """A document, and the first document that equals it."""

    task: int
    number: int
    first_task: int
    first_row: int
    copies: int  # in the first one's split, that one included


@dataclass
class Copies:
    documents: int = 0
    tokens: int = 0
    examples: list[Copy] = field(default_factory=list)  # those with the most copies


class HashStore(ExitStack):
    """A context manager that takes records in any order. Its scratch files go when it closes."""

    def __init__(self, parent: str | None) -> None:
        super().__init__()
        self._parent = parent
        self._folder: str | None = None
        self._held = [np.empty(0, RECORD)]
        self._held_bytes = 0

    def add(self, records: Ints) -> None:
        self._held.append(records)
        self._held_bytes += records.nbytes
        if self._held_bytes > _HELD_BYTES:
            self._spill()

    def partitions(self) -> Iterator[Ints]:
        """Every record. Those with equal hashes come together."""
        if self._folder is None:
            yield np.concatenate(self._held)
            return
        self._spill()
        for partition in range(_PARTITIONS):
            yield np.fromfile(os.path.join(self._folder, str(partition)), RECORD)

    def _spill(self) -> None:
        if self._folder is None:
            if self._parent:
                os.makedirs(self._parent, exist_ok=True)
            self._folder = self.enter_context(tempfile.TemporaryDirectory(prefix="tokenbale-audit-", dir=self._parent))
        records, self._held, self._held_bytes = np.concatenate(self._held), [np.empty(0, RECORD)], 0
        first_bytes = (records["high"] >> np.uint64(56)).astype(np.uint8)
        records = records.take(np.argsort(first_bytes, kind="stable"))
        bounds = offsets_of(np.bincount(first_bytes, minlength=_PARTITIONS)).tolist()
        for partition, (start, stop) in enumerate(pairwise(bounds)):
            with open(os.path.join(self._folder, str(partition)), "ab") as file:
                file.write(records[start:stop].tobytes())


def find_copies(store: HashStore, ranks: Sequence[int], training: int, examples: int) -> tuple[Copies, Copies]:
    """The extra copies within each split, and the documents of other splits that are also in a training split.

    `ranks` has a number for the split of each task. The numbers below `training` are those of training splits.
    """
    extra, leaked = Copies(), Copies()
    for partition in store.partitions():
        records = _sharing_a_hash(partition)
        splits = np.array(ranks, np.int64)[records["task"]]
        order = np.lexsort([records["number"], records["task"], splits, records["low"], records["high"]])
        records, splits = records.take(order), splits[order]
        starts_hash = _changes(records["high"]) | _changes(records["low"])
        starts_split = starts_hash | _changes(splits)
        first_with_hash, first_in_split = _group_firsts(starts_hash), _group_firsts(starts_split)
        copies = np.bincount(first_in_split, minlength=len(records))
        is_second = first_in_split == np.arange(len(records)) - 1
        _count(extra, records, ~starts_split, is_second, first_in_split, copies, examples)
        is_leaked = (splits >= training) & (splits[first_with_hash] < training)
        _count(leaked, records, is_leaked, is_leaked & starts_split, first_with_hash, copies, examples)
    return extra, leaked


def _sharing_a_hash(records: Ints) -> Ints:
    order = np.argsort(records["high"])
    is_repeat = ~_changes(records["high"][order])
    return records.take(order[is_repeat | np.roll(is_repeat, -1)])


def _changes(values: Ints) -> Ints:
    """True for each value that differs from the one before, and for the first."""
    changes = np.ones(len(values), bool)
    changes[1:] = values[1:] != values[:-1]
    return changes


def _group_firsts(starts_group: Ints) -> Ints:
    return np.flatnonzero(starts_group)[np.cumsum(starts_group) - 1]


def _count(total: Copies, records: Ints, counted: Ints, shown: Ints, firsts: Ints, copies: Ints, most: int) -> None:
    total.documents += int(counted.sum())
    total.tokens += int(records["tokens"][counted].sum())
    places = np.flatnonzero(shown)
    best = places[np.lexsort([records["number"][places], records["task"][places], -copies[firsts[places]]])[:most]]
    for record, first, count in zip(records[best], records[firsts[best]], copies[firsts[best]], strict=True):
        place = int(record["task"]), int(record["number"])
        total.examples.append(Copy(*place, int(first["task"]), int(first["row"]), int(count)))
    total.examples = sorted(total.examples, key=lambda copy: (-copy.copies, copy.task, copy.number))[:most]
