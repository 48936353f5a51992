"""Finds the documents that share a run of N tokens with some query texts. A hash finds runs, and their ids confirm."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tokenbale._model.ragged import Ints, Ragged, gather, ramp

_BASE = 0x9E3779B97F4A7C15
_BATCH = 1 << 16  # tokens at a time, so that the work stays in the processor's cache
_BITS_FOR_A_RUN = 8
_FILTER_FACTORS = (0xBF58476D1CE4E5B9, 0x94D049BB133111EB, 0xD6E8FEB86659FD93)


@dataclass(frozen=True)
class Overlap:
    """The documents that share a run with a query. The first three arrays have one value for each."""

    documents: Ints  # their row numbers, ascending
    offsets: Ints  # where the first shared run starts in the document
    first_queries: Ints  # the first query that holds that run
    queries: Ints  # every query that shares a run with any of the documents, ascending


@dataclass(frozen=True, repr=False, eq=False)
class RunIndex:
    """Every run of `length` tokens in some queries. It can be pickled, and shared between threads."""

    length: int
    too_short: int  # how many queries have no run
    values: Ints  # the queries' ids
    hashes: Ints  # of the distinct runs, ascending
    starts: Ints  # of each run in `values`
    holders: Ragged  # the queries that hold each run, ascending

    @staticmethod
    def of(queries: Ragged, length: int, numbers: Ints | None = None) -> "RunIndex":
        """Index the rows of `queries`. Where several rows spell one query, `numbers` gives each row's, ascending."""
        numbers = np.arange(len(queries)) if numbers is None else numbers
        counts = np.maximum(queries.lengths - length + 1, 0)
        starts = np.repeat(queries.offsets[:-1], counts) + ramp(counts)
        hashes = _run_hashes(queries.values, length)[starts]
        order = np.argsort(hashes, kind="stable")
        hashes = hashes[order]
        starts = starts[order]
        is_new = np.ones(len(hashes), bool)
        again = np.flatnonzero(hashes[1:] == hashes[:-1]) + 1
        is_new[again] = ~_equal_runs(queries.values, starts[again], queries.values, starts[again - 1], length)
        firsts = np.flatnonzero(is_new)
        holders = Ragged(np.repeat(numbers.astype(np.int32), counts)[order], np.append(firsts, len(hashes)))
        too_short = len(np.unique(numbers)) - len(np.unique(numbers[counts > 0]))
        return RunIndex(length, too_short, queries.values, hashes[firsts], starts[firsts], holders)

    def __reduce__(self) -> tuple[Any, ...]:
        return RunIndex, (self.length, self.too_short, self.values, self.hashes, self.starts, self.holders)

    def __repr__(self) -> str:
        return f"RunIndex({self.length}, {self._fingerprint})"

    def find(self, documents: Ragged) -> Overlap:
        """The documents that hold one of the runs. A run never crosses the end of a document."""
        positions = np.full(len(documents), -1)
        runs = np.zeros(len(documents), np.int64)
        is_found = np.zeros(len(self.hashes), bool)
        for start in range(0, len(documents.values), _BATCH):
            places, found = self._runs_in(documents.values[start : start + _BATCH + self.length - 1])
            if not len(places):
                continue
            places += start
            rows = np.searchsorted(documents.offsets, places, "right") - 1
            inside = places + self.length <= documents.offsets[rows + 1]
            is_found[found[inside]] = True
            fresh = np.flatnonzero(inside & (positions[rows] < 0))
            rows, firsts = np.unique(rows[fresh], return_index=True)
            positions[rows] = places[fresh[firsts]]
            runs[rows] = found[fresh[firsts]]
        rows = np.flatnonzero(positions >= 0)
        return Overlap(
            documents=rows,
            offsets=positions[rows] - documents.offsets[rows],
            first_queries=self.holders.values[self.holders.offsets[runs[rows]]],
            queries=np.unique(self.holders.take(np.flatnonzero(is_found)).values),
        )

    def _runs_in(self, values: Ints) -> tuple[Ints, Ints]:
        """The positions in `values` at which a run starts, ascending, and the number of each run."""
        hashes = _run_hashes(values, self.length)
        places = np.flatnonzero(self._filters[0].may_hold(hashes))
        for later in self._filters[1:]:
            places = places[later.may_hold(hashes[places])]
        firsts = np.searchsorted(self.hashes, hashes[places])
        counts = np.searchsorted(self.hashes, hashes[places], "right") - firsts
        places = np.repeat(places, counts)
        runs = np.repeat(firsts, counts) + ramp(counts)
        equal = _equal_runs(values, places, self.values, self.starts[runs], self.length)
        return places[equal], runs[equal]

    @cached_property
    def _filters(self) -> list["_Filter"]:
        """Together they rule out nearly every hash that is not in the index."""
        return [_Filter(self.hashes, factor) for factor in _FILTER_FACTORS]

    @cached_property
    def _fingerprint(self) -> str:
        digest = hashlib.sha256()
        for array in (self.values, self.starts, self.holders.values, self.holders.offsets):
            digest.update(array.astype("<i8").data)
        return digest.hexdigest()[:32]


class _Filter:
    """A table of bits, with one set for each hash. It is small enough to stay in the processor's cache."""

    def __init__(self, hashes: Ints, factor: int) -> None:
        self._factor = np.uint64(factor)
        self._bits = max((_BITS_FOR_A_RUN * len(hashes)).bit_length(), 16)
        self._table = np.zeros(1 << (self._bits - 3), np.uint8)
        places, shifts = self._slots(hashes)
        for shift in range(8):
            self._table[places[shifts == shift]] |= 1 << shift

    def may_hold(self, hashes: Ints) -> Ints:
        places, shifts = self._slots(hashes)
        return (self._table.take(places) >> shifts & 1).view(bool)

    def _slots(self, hashes: Ints) -> tuple[Ints, Ints]:
        """The byte for each hash, and the bit in that byte."""
        slots = hashes * self._factor
        slots >>= np.uint64(64 - self._bits)
        shifts = slots.astype(np.uint8) & 7
        slots >>= np.uint64(3)
        return slots.view(np.int64), shifts


def _run_hashes(values: Ints, length: int) -> Ints:
    """A polynomial hash of `values[i : i + length]` for each i. Each step doubles the runs, or adds a token."""
    if len(values) < length:
        return np.empty(0, np.uint64)
    singles = values.astype(np.uint64)
    singles *= np.uint64(_BASE)
    hashes = singles
    size = 1
    for bit in bin(length)[3:]:
        hashes = _extended(hashes, size, hashes, size)
        size = 2 * size
        if bit == "1":
            hashes = _extended(hashes, size, singles, 1)
            size = size + 1
    return hashes


def _extended(heads: Ints, head_size: int, tails: Ints, tail_size: int) -> Ints:
    hashes = heads[:-tail_size] * np.uint64(pow(_BASE, tail_size, 1 << 64))
    hashes += tails[head_size:]
    return hashes


def _equal_runs(left: Ints, left_starts: Ints, right: Ints, right_starts: Ints, length: int) -> Ints:
    """Whether the `length` ids from each left start equal those from its right start."""
    equal = np.empty(len(left_starts), bool)
    step = max(16 * _BATCH // length, 1)
    for first in range(0, len(equal), step):
        ours = left_starts[first : first + step]
        theirs = right_starts[first : first + step]
        same = gather(left, ours, ours + length) == gather(right, theirs, theirs + length)
        equal[first : first + step] = same.reshape(-1, length).all(axis=1)
    return equal
