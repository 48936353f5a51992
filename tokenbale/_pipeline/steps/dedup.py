"""`--dedup`: drops exact copies of a document, by a 128-bit hash of its ids.

Each document gets a number, with held-out splits first, and of equal documents the one with the lowest number stays.
The hashes are spread over partitions on disk, and each partition is resolved alone, so memory does not grow.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from tokenbale._execution.partitions import read_partition, write_partitions
from tokenbale._execution.stages import Scratch, Stages
from tokenbale._model.document_hashes import hash_rows
from tokenbale._model.ragged import Ints, from_numpy, offsets_of, to_numpy
from tokenbale._pipeline.steps.base import ScannedRows, Selection, Step, StepResult
from tokenbale._pipeline.steps.filtering import (
    Flags,
    Measured,
    Verdict,
    drop,
    places_of,
)
from tokenbale._sources.hashed_files import HashedFile
from tokenbale._storage import storage

_HASHES_AT_ONCE = 1 << 21
_RECORD = np.dtype([("high", "<u8"), ("low", "<u8"), ("number", "<i8")])
_STORED = np.dtype([("high", "<u8"), ("low", "<u8")])  # an entry of a `.hashes` sidecar
_EARLIER = -1  # the number of a document that the dataset already has


@dataclass(frozen=True)
class _Files:
    scratch: tuple[Scratch, ...]


@dataclass(frozen=True)
class _Group:
    """Parts whose hashes one task spreads."""

    parts: tuple[Measured, ...]
    first_number: int


@dataclass(frozen=True)
class Dedup(Step):
    earlier: tuple[HashedFile, ...] = ()  # the hashes of the dataset that the run appends to

    measures = True
    needs_memory = False

    def measure(self, rows: ScannedRows) -> dict[str, pa.Array]:
        hashes = hash_rows(rows.bare_ids)
        return {"high": from_numpy(hashes[:, 0]), "low": from_numpy(hashes[:, 1])}

    def run(self, selection: Selection, stages: Stages) -> StepResult:
        places = places_of(selection)
        groups = _grouped([place.part for place in sorted(places, key=lambda place: place.split == selection.training)])
        total = (
            sum(place.part.count for place in places) + sum(item.file.size for item in self.earlier) // _STORED.itemsize
        )
        count = -(-total // _HASHES_AT_ONCE) or 1
        inputs: list[_Group | HashedFile] = [*groups, *self.earlier]
        spreading = [(item, count, stages.path(f"Sorting hashes/{at}.run")) for at, item in enumerate(inputs)]
        runs = tuple(item.scratch[0] for item in stages.map("Sorting hashes", _spread, spreading, _Files))
        firsts = tuple(group.first_number for group in groups)
        resolving = [(runs, at, firsts, stages.path(f"Finding copies/{at}")) for at in range(count)]
        resolved = stages.map("Finding copies", _resolve, resolving, _Files)
        numbering: dict[str, tuple[int, int]] = {}
        for number, group in enumerate(groups):
            starts = group.first_number + offsets_of([part.count for part in group.parts])
            numbering |= {
                part.measurements: (number, int(start)) for part, start in zip(group.parts, starts, strict=False)
            }
        judge = _Copies(runs, tuple(item.scratch[0] for item in resolved), numbering).judge
        result, _ = drop("duplicate", judge, selection, stages)
        return replace(result, hashes=tuple(item.scratch[1] for item in resolved if item.scratch[1].size))


def _grouped(parts: Sequence[Measured]) -> list[_Group]:
    groups, members, first, size = [], list[Measured](), 0, 0
    for part in parts:
        if members and size + part.count > _HASHES_AT_ONCE:
            groups.append(_Group(tuple(members), first))
            members = []
            first = first + size
            size = 0
        members.append(part)
        size += part.count
    return [*groups, _Group(tuple(members), first)] if members else groups


def _records(item: _Group | HashedFile) -> Ints:
    if isinstance(item, HashedFile):
        item.check()
        stored = np.frombuffer(storage.read(item.file.path), _STORED)
        return _packed(stored["high"], stored["low"], _EARLIER)
    pieces = []
    first = item.first_number
    for part in item.parts:
        table = part.table()
        rows = np.flatnonzero(part.kept())
        pieces.append(_packed(to_numpy(table["high"])[rows], to_numpy(table["low"])[rows], rows + first))
        first += part.count
    return np.concatenate(pieces)


def _packed(high: Ints, low: Ints, numbers: Ints | int) -> Ints:
    records = np.empty(len(high), _RECORD)
    records["high"], records["low"], records["number"] = high, low, numbers
    return records


def _are_copies(records: Ints) -> Flags:
    """For each record, whether another one has the same hash and a lower number."""
    order = np.argsort(records["high"])
    high = records["high"][order]
    repeats = np.append(False, high[1:] == high[:-1])[: len(high)]
    suspects = order[repeats | np.roll(repeats, -1)]
    suspects = suspects[np.lexsort([records[name][suspects] for name in ("number", "low", "high")])]
    earlier, later = records[suspects[:-1]], records[suspects[1:]]
    copies = np.zeros(len(records), bool)
    copies[suspects[1:]] = (earlier["high"] == later["high"]) & (earlier["low"] == later["low"])
    return copies


def _spread(task: tuple[_Group | HashedFile, int, str]) -> _Files:
    """Write a group's hashes by partition. Copies within the group go into one more partition, after the others."""
    item, count, path = task
    records = _records(item)
    partitions = np.where(_are_copies(records), count, (records["high"] % np.uint64(count)).astype(np.int64))
    return _Files((write_partitions(path, records, partitions, count + 1),))


def _resolve(task: tuple[tuple[Scratch, ...], int, tuple[int, ...], str]) -> _Files:
    """Write the copies in one partition, by group, and the hashes of the documents that stay."""
    runs, partition, firsts, path = task
    records = np.concatenate([np.empty(0, _RECORD), *(read_partition(run, partition, _RECORD) for run in runs)])
    is_copy = _are_copies(records)
    is_new = records["number"] != _EARLIER
    copies, kept = records[is_copy & is_new], records[~is_copy & is_new]
    groups = np.searchsorted(firsts, copies["number"], "right") - 1
    hashes = np.stack([kept["high"], kept["low"]], axis=1).tobytes()
    storage.write(f"{path}.hashes", hashes)
    return _Files(
        (write_partitions(f"{path}.copies", copies, groups, len(firsts)), Scratch(f"{path}.hashes", len(hashes)))
    )


@dataclass(frozen=True)
class _Copies:
    within_groups: tuple[Scratch, ...]  # each group's run, whose last partition has them
    across_groups: tuple[Scratch, ...]  # a file for each partition of the hashes
    numbering: dict[str, tuple[int, int]]  # by `Measured.measurements`: the part's group and its first number

    def judge(self, part: Measured, measurements: pa.Table, kept: Flags) -> Verdict:
        group, first = self.numbering[part.measurements]
        found = [read_partition(file, group, _RECORD) for file in self.across_groups]
        found.append(read_partition(self.within_groups[group], len(self.across_groups), _RECORD))
        rows = np.concatenate(found)["number"] - first
        rejected = np.zeros(part.count, bool)
        rejected[rows[(rows >= 0) & (rows < part.count)]] = True
        return Verdict(rejected)
