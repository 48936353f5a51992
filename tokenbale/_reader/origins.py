"""Where the documents lie in packed rows, from the record that `pack` keeps of them."""

import json
from abc import ABC, abstractmethod
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from tokenbale._model import tables
from tokenbale._model.corpus import ROW, SOURCE
from tokenbale._model.manifest import Origins
from tokenbale._model.ragged import Ints, Ragged, offsets_of, ramp
from tokenbale._model.row_runs import runs_of
from tokenbale._model.tally import Tally
from tokenbale._reader.guard import require_unchanged
from tokenbale._reader.local import Recent
from tokenbale._reader.store import Store
from tokenbale._sources.origins import BOOKKEEPING, SIZES, STARTS
from tokenbale._storage.storage import File
from tokenbale.converters import sidecars

_KEPT_SHARDS = 8


@dataclass(frozen=True, eq=False)
class Trace(ABC):
    """The origins of a split. A position counts tokens from the start of the split's first row."""

    store: Store
    shards: Sequence[Tally]  # their rows and tokens, and their shortest and longest row
    sources: Sequence[str]
    row_length: int
    _row_offsets: Recent[tuple[int, Ints]] = field(default_factory=Recent, kw_only=True)

    @abstractmethod
    def tables(self, starts: Ints, stops: Ints, *, whole: bool) -> Iterator[tuple[int, pa.Table]]:
        """Tables of origins that cover these ascending ranges, each with the position that it counts from.

        Unless `whole` is set, they need only the columns that place the pieces.
        """

    def pieces(self, rows: Ints, lengths: Ints) -> tuple[Ints, Ints]:
        """For each piece of a document in these ascending rows: which of them holds it, and where it ends there."""
        starts = self._positions(rows)
        owners, ends = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
        for base, table in self.tables(*_joined(rows, starts, lengths), whole=False):
            _, owner, _, end = _overlaps(base, table, starts, starts + lengths)
            owners.append(owner)
            ends.append(end)
        return np.concatenate(owners), np.concatenate(ends)

    def documents(self, rows: Ints, lengths: Ints) -> list[list[dict[str, Any]]]:
        """The documents in each of these ascending rows, as `inspect --row` reports them."""
        starts = self._positions(rows)
        found: list[list[dict[str, Any]]] = [[] for _ in rows]
        for base, table in self.tables(*_joined(rows, starts, lengths), whole=True):
            documents, *places = _overlaps(base, table, starts, starts + lengths)
            records = tables.take(table, documents).to_pylist()
            for record, owner, start, end in zip(records, *(item.tolist() for item in places), strict=True):
                others = {name: value for name, value in record.items() if name not in BOOKKEEPING}
                found[owner].append(describe(others, self.sources[record[SOURCE]], record[ROW], start, end - start))
        return [sorted(documents, key=lambda document: document["start"]) for documents in found]

    def _positions(self, rows: Ints) -> Ints:
        first_rows = offsets_of([shard.rows for shard in self.shards])
        numbers = np.searchsorted(first_rows, rows, "right") - 1
        positions = offsets_of([shard.tokens for shard in self.shards])[numbers]
        for number in np.unique(numbers).tolist():
            inside = numbers == number
            first = int(first_rows[number])
            positions[inside] += self._positions_in(self.shards[number], first, rows[inside] - first)
        return positions

    def _positions_in(self, shard: Tally, first: int, rows: Ints) -> Ints:
        """Where these rows of a shard start in it. `first` is the shard's first row in the split."""
        longest = shard.longest or 0
        if shard.shortest == longest:
            return rows * longest
        with self._row_offsets.locked() as known:
            offsets = dict(known).get(first)
            if offsets is None:
                last = self.store.lengths(np.array([first + shard.rows - 1]))[0]
                if shard.tokens - last == (shard.rows - 1) * longest:  # only the last row is short
                    offsets = np.arange(shard.rows) * longest
                else:
                    offsets = offsets_of(self.store.lengths(np.arange(first, first + shard.rows)))
                known[:] = [*known[1 - _KEPT_SHARDS :], (first, offsets)]
        return offsets[rows]


def describe(columns: dict[str, Any], source: str | None, row: int | None, start: int, tokens: int) -> dict[str, Any]:
    """A document as plain values. A column that has the name of one of our keys gets the prefix "column "."""
    own = {"source": source, "source_row": row, "start": start, "tokens": tokens}
    others = {f"column {name}" if name in (*own, "row") else name: value for name, value in columns.items()}
    return json.loads(json.dumps(others, default=str)) | own


def _joined(rows: Ints, starts: Ints, lengths: Ints) -> tuple[Ints, Ints]:
    """The range of positions that each run of consecutive rows covers."""
    edges = offsets_of([len(run) for run in runs_of(rows)])
    return starts[edges[:-1]], (starts + lengths)[edges[1:] - 1]


def _overlaps(base: int, table: pa.Table, starts: Ints, stops: Ints) -> tuple[Ints, Ints, Ints, Ints]:
    """For each overlap of a piece with one of these ranges: the document, the range, and its start and end there."""
    pieces, sizes = Ragged.from_arrow(table[STARTS]), Ragged.from_arrow(table[SIZES]).values
    lows = pieces.values + base
    near = np.flatnonzero((lows < stops[-1]) & (lows + sizes > starts[0]) & (sizes > 0))
    first = np.searchsorted(stops, lows[near], "right")
    counts = np.maximum(np.searchsorted(starts, lows[near] + sizes[near]) - first, 0)
    piece, owner = np.repeat(near, counts), np.repeat(first, counts) + ramp(counts)
    begins = np.maximum(lows[piece] - starts[owner], 0)
    ends = np.minimum(lows[piece] + sizes[piece], stops[owner]) - starts[owner]
    return np.searchsorted(pieces.offsets, piece, "right") - 1, owner, begins, ends


@dataclass(frozen=True, eq=False)
class StoredTrace(Trace):
    """From the `.origins` files of a dataset that we wrote. Their pages have checksums, so they are not hashed."""

    files: Sequence[tuple[Origins, File]]
    in_order: bool  # the pieces follow each other, so the blocks of a file can be searched

    def tables(self, starts: Ints, stops: Ints, *, whole: bool) -> Iterator[tuple[int, pa.Table]]:
        for entry, file in self.files:
            near = (starts < entry.stop + self.row_length) & (stops > entry.start - self.row_length)
            if not near.any():
                continue
            require_unchanged(file)
            blocks = _blocks(file)
            chosen = set(range(len(blocks.all)))
            if self.in_order:
                ranges = zip((starts[near] - entry.start).tolist(), (stops[near] - entry.start).tolist(), strict=True)
                chosen = {number for start, stop in ranges for number in blocks.between(start, stop)}
            for number in sorted(chosen):
                if whole:
                    for table in blocks.all[number].batches(sidecars.read_schema(file).names):
                        yield entry.start, table
                else:
                    yield entry.start, _places(file, number)


class _Blocks:
    """The blocks of an origins file, and where the first piece of each one starts."""

    def __init__(self, file: File) -> None:
        self._file = file
        self.all = [block for block in sidecars.blocks(file) if block.rows]
        self._starts: dict[int, int] = {}

    def between(self, start: int, stop: int) -> range:
        numbers = range(len(self.all))
        first = max(bisect_right(numbers, start, key=self._start_of) - 1, 0)
        return range(first, bisect_left(numbers, stop, first, key=self._start_of))

    def _start_of(self, number: int) -> int:
        if number not in self._starts:
            self._starts[number] = int(Ragged.from_arrow(_places(self._file, number)[STARTS]).values[0])
        return self._starts[number]


_blocks = lru_cache(maxsize=256)(_Blocks)


@lru_cache(maxsize=64)
def _places(file: File, number: int) -> pa.Table:
    return tables.concat(list(_blocks(file).all[number].batches([STARTS, SIZES])))
