"""Where the documents lie in packed rows, from the record that `pack` keeps of them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa

from tokenbale._model import tables
from tokenbale._model.corpus import ROW, SOURCE
from tokenbale._model.ragged import Ints, Ragged, offsets_of, ramp
from tokenbale._model.row_runs import runs_of
from tokenbale._model.tally import Tally
from tokenbale._reader.local import Recent
from tokenbale._reader.store import Store
from tokenbale._sources import origins
from tokenbale._sources.origins import BOOKKEEPING, SIZES, STARTS

_KEPT_SHARDS = 8

describe = partial(origins.describe, reserved=["row"])  # `Batches.documents` adds that key


@dataclass(frozen=True)
class Places:
    """The pieces of the documents in one table of origins, sorted by position."""

    starts: Ints
    stops: Ints
    documents: Ints  # each piece's row in the table
    read_table: Callable[[], pa.Table]  # with all its columns

    @staticmethod
    def of(table: pa.Table, base: int, read_table: Callable[[], pa.Table]) -> "Places":
        """The pieces in a table of origins. `base` is the position that the table counts from."""
        pieces, sizes = Ragged.from_arrow(table[STARTS]), Ragged.from_arrow(table[SIZES]).values
        filled = np.flatnonzero(sizes)
        order = filled[np.argsort(pieces.values[filled], kind="stable")]
        starts = pieces.values[order] + base
        documents = np.repeat(np.arange(len(pieces)), pieces.lengths)[order]
        return Places(starts, starts + sizes[order], documents, read_table)

    def overlaps(self, starts: Ints, stops: Ints) -> tuple[Ints, Ints, Ints, Ints]:
        """For each overlap of a piece with one of these ranges: the document, the range, and where it is in that."""
        first = self.stops.searchsorted(starts, "right")
        counts = np.maximum(self.starts.searchsorted(stops) - first, 0)
        piece, owner = np.repeat(first, counts) + ramp(counts), np.repeat(np.arange(len(starts)), counts)
        begins = np.maximum(self.starts[piece] - starts[owner], 0)
        return self.documents[piece], owner, begins, np.minimum(self.stops[piece], stops[owner]) - starts[owner]


@dataclass(frozen=True, eq=False)
class Trace(ABC):
    """The origins of a split. A position counts tokens from the start of the split's first row."""

    store: Store
    shards: Sequence[Tally]  # their rows and tokens, and their shortest and longest row
    sources: Sequence[str]
    row_length: int
    _row_offsets: Recent[tuple[int, Ints]] = field(default_factory=Recent, kw_only=True)

    @abstractmethod
    def places(self, starts: Ints, stops: Ints) -> Iterator[Places]:
        """The origins that cover these ascending ranges of positions."""

    def pieces(self, rows: Ints, lengths: Ints) -> tuple[Ints, Ints]:
        """For each piece of a document in these ascending rows: which of them holds it, and where it ends there."""
        starts = self._positions(rows)
        owners, ends = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
        for places in self.places(*_joined(rows, starts, lengths)):
            _, owner, _, end = places.overlaps(starts, starts + lengths)
            owners.append(owner)
            ends.append(end)
        return np.concatenate(owners), np.concatenate(ends)

    def documents(self, rows: Ints, lengths: Ints) -> list[list[dict[str, Any]]]:
        """The documents in each of these ascending rows, as `inspect --row` reports them."""
        starts = self._positions(rows)
        found: list[list[dict[str, Any]]] = [[] for _ in rows]
        for places in self.places(*_joined(rows, starts, lengths)):
            documents, *where = places.overlaps(starts, starts + lengths)
            if not len(documents):
                continue
            records = tables.take(places.read_table(), documents).to_pylist()
            for record, owner, start, end in zip(records, *(item.tolist() for item in where), strict=True):
                others = {name: value for name, value in record.items() if name not in BOOKKEEPING}
                found[owner].append(describe(others, self.sources[record[SOURCE]], record[ROW], start, end - start))
        return [sorted(documents, key=lambda document: document["start"]) for documents in found]

    @cached_property
    def _shard_starts(self) -> tuple[Ints, Ints]:
        return offsets_of([shard.rows for shard in self.shards]), offsets_of([shard.tokens for shard in self.shards])

    def _positions(self, rows: Ints) -> Ints:
        first_rows, first_tokens = self._shard_starts
        numbers = np.searchsorted(first_rows, rows, "right") - 1
        positions = first_tokens[numbers]
        for number in set(numbers.tolist()):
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


def _joined(rows: Ints, starts: Ints, lengths: Ints) -> tuple[Ints, Ints]:
    """The range of positions that each run of consecutive rows covers."""
    edges = offsets_of([len(run) for run in runs_of(rows)])
    return starts[edges[:-1]], (starts + lengths)[edges[1:] - 1]
