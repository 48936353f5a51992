"""Documents joined end to end and cut into rows. A job writes the rows that start in its spans."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa

from tokenbale._execution.stages import Stages
from tokenbale._model.corpus import Corpus
from tokenbale._model.ragged import COPY, Ints, Ragged, assemble, interleave, lengths_of, offsets_of
from tokenbale._model.tables import table_of
from tokenbale._pipeline.planners.jobs import Job, Layout, Output, Packing
from tokenbale._sources import origins

_SLICE_TOKENS = 1 << 22


class _BosPlaces:
    """A row that starts with BOS takes `length` tokens, and any other gets a BOS and takes one fewer."""

    def __init__(self, values: Ints, packing: Packing) -> None:
        self.size, self.step = len(values), packing.length - 1
        places = np.flatnonzero(values == packing.row_bos)
        self._keys = np.append(np.sort(places % self.step * self.size + places), np.iinfo(np.int64).max)

    def next_hit(self, starts: Ints) -> Ints:
        """For rows from each of `starts` on, the start of the first that has its own BOS; `size` or more if none."""
        base = starts % self.step * self.size
        return np.maximum(self._keys[np.searchsorted(self._keys, base + np.minimum(starts, self.size))] - base, starts)


def _row_starts(values: Ints, packing: Packing) -> Ints:
    """The start of each row that starts within `values`, and of the next."""
    if packing.row_bos is None:
        return np.arange(0, len(values) + packing.length, packing.length)
    places, runs, at = _BosPlaces(values, packing), [], 0
    while (hit := int(places.next_hit(np.array([at]))[0])) < len(values):
        runs.append(np.arange(at, hit + 1, places.step))
        at = hit + packing.length
    return np.concatenate([*runs, np.arange(at, max(len(values), at) + places.step, places.step)])


@dataclass(frozen=True)
class _Phases:
    """For each place in a span at which its first row could start: its rows, and how many have their own BOS."""

    rows: tuple[int, ...]
    hits: tuple[int, ...]
    last_is_hit: tuple[bool, ...]


def _phases(packing: Packing, task: tuple[Corpus, int]) -> _Phases:
    corpus, size = task
    places = _BosPlaces(Ragged.from_arrow(corpus.read(corpus.spans[0])[corpus.column]).values[:size], packing)
    at = np.arange(min(packing.length, size))
    rows, hits = np.zeros_like(at), np.zeros_like(at)
    while (going := (found := places.next_hit(at)) < size).any():
        rows[going] += (found - at)[going] // places.step + 1
        hits += going
        at[going] = found[going] + packing.length
    rest = -(np.minimum(at - size, 0) // places.step)
    return _Phases(tuple((rows + rest).tolist()), tuple(hits.tolist()), tuple((rest == 0).tolist()))


@dataclass(frozen=True)
class ConcatJob(Job):
    corpus: Corpus  # its own spans, and those after them that its last row reaches into
    own: int
    entry: int  # where its first row starts
    rows: int  # that are full
    has_tail: bool
    kept: int  # tokens from here on are dropped
    packing: Packing

    @property
    def size(self) -> int:
        return self.rows * self.packing.length

    def _slices(self) -> Iterator[tuple[pa.Table, int, bool]]:
        """Few enough rows to stay in the processor's cache, their position, and whether they are this job's own."""
        for number, (span, position) in enumerate(zip(self.corpus.spans, self.corpus.starts.tolist(), strict=False)):
            table = self.corpus.read(span)
            offsets = offsets_of(lengths_of(table[self.corpus.column]))
            cuts = {0, len(table), *np.searchsorted(offsets, np.arange(0, offsets[-1], _SLICE_TOKENS)).tolist()}
            for start, stop in pairwise(sorted(cuts)):
                yield table.slice(start, stop - start), position + int(offsets[start]), number < self.own
            del table

    def outputs(self) -> Iterator[Output]:
        held, at, done = np.empty(0, self.corpus.dtype), self.entry, 0
        for table, position, is_own in self._slices():
            if not (is_own or self.has_tail or done < self.rows):
                break
            documents = Ragged.from_arrow(table[self.corpus.column])
            stream = documents.values[max(at - position, 0) : max(self.kept - position, 0)]
            stream = stream if is_own else stream[: self.packing.length]
            stream = np.concatenate([held, stream]) if len(held) else stream
            starts = _row_starts(stream, self.packing)
            full = min(int(np.searchsorted(starts, len(stream), "right")) - 1, self.rows - done)
            traced = None
            if self.packing.traces and is_own:
                offsets, inserted = (
                    documents.offsets + position - at,
                    starts[:-1][np.diff(starts) < self.packing.length],
                )
                traced = self._origins(table, offsets, inserted, self.kept - at, done * self.packing.length)
            yield Output(self._rows(stream, starts[: full + 1]), traced)
            held, at, done = stream[starts[full] :].copy(), at + int(starts[full]), done + full
        if self.has_tail:
            yield Output(self._tail(held))

    def _table(self, values: Ints, length: int) -> pa.Table:
        return table_of({self.corpus.column or "": Ragged(values, np.arange(0, len(values) + 1, length)).to_arrow()})

    def _rows(self, stream: Ints, starts: Ints) -> pa.Table:
        length, bos = self.packing.length, self.packing.row_bos
        if bos is None:
            return self._table(stream[: starts[-1]], length)
        sizes = np.diff(starts)
        fills = np.tile([bos, COPY], len(sizes))
        return self._table(
            assemble(stream, np.repeat(starts[:-1], 2), interleave(length - sizes, sizes), fills), length
        )

    def _tail(self, held: Ints) -> pa.Table:
        packing = self.packing
        row = held if packing.row_bos in (None, held[0]) else np.insert(held, 0, packing.row_bos)
        if packing.tail == "pad":
            row = np.pad(row, (0, packing.length - len(row)), constant_values=packing.pad or 0)
        return self._table(row, len(row))

    def _origins(self, table: pa.Table, offsets: Ints, inserted: Ints, kept: int, base: int) -> pa.Table:
        """A document's pieces end where a BOS was put into it."""
        count = int((offsets[:-1] < kept).sum() + ((offsets[:-1] == kept) & (offsets[1:] == kept)).sum())
        starts, stops = offsets[:count], np.minimum(offsets[1 : count + 1], kept)
        inside = inserted[(inserted >= offsets[0]) & (inserted < (stops[-1] if count else offsets[0]))]
        cuts = np.sort(np.concatenate([starts, inside[~np.isin(inside, starts)]]))
        pieces = 1 + np.maximum(np.searchsorted(inside, stops) - np.searchsorted(inside, starts, "right"), 0)
        places = base + cuts + np.searchsorted(inserted, cuts, "right")
        sizes = np.diff(np.append(cuts, stops[-1:]))
        return origins.trace(table.slice(0, count), self.corpus.column, places, sizes, offsets_of(pieces))


def plan(corpus: Corpus, packing: Packing, job_size: int, most: int | None, stages: Stages, name: str) -> Layout:
    length, total = packing.length, min(corpus.tokens, most or corpus.tokens)
    bounds, tail_has_bos = np.minimum(corpus.starts, total), False
    first_rows = -(-bounds // length)  # of each span, and the count of all, a last short one included
    entries = first_rows * length
    if packing.row_bos is not None:
        tasks = [(corpus.of([span]), size) for span, size in zip(corpus.spans, np.diff(bounds).tolist(), strict=True)]
        found = stages.map(f"Placing BOS/{name}", partial(_phases, packing), tasks, _Phases)
        for at, phases in enumerate(found):
            phase, rows, hits = int(entries[at] - bounds[at]), 0, 0
            if phase < len(phases.rows):
                rows, hits, tail_has_bos = phases.rows[phase], phases.hits[phase], not phases.last_is_hit[phase]
            first_rows[at + 1], entries[at + 1] = first_rows[at] + rows, entries[at] + rows * (length - 1) + hits
    started, missing = int(first_rows[-1]), int(entries[-1]) - total
    full, keeps_tail = started - (missing > 0), missing > 0 and packing.tail != "drop"
    lost = length - missing - tail_has_bos if missing and not keeps_tail else 0
    jobs: list[Job] = []
    for group in corpus.groups(job_size, [span.counts.tokens + 8 * span.counts.rows for span in corpus.spans]):
        base, first, stop = int(corpus.starts[group.start]), int(first_rows[group.start]), int(first_rows[group.stop])
        reach = int(np.searchsorted(corpus.starts[:-1], min(entries[group.stop], total - lost)))
        near = corpus.pick(range(group.start, max(reach, group.stop) if stop > first else group.stop))
        rows, has_tail = min(stop, full) - min(first, full), keeps_tail and first <= full < stop
        entry = int(entries[group.start]) - base
        jobs.append(ConcatJob(near, len(group), entry, rows, has_tail, total - lost - base, packing))
    padding = missing if keeps_tail and packing.tail == "pad" else 0
    row_bos = started * length - int(entries[-1]) - (tail_has_bos and lost > 0)
    added, dropped = {"row_bos": row_bos, "padding": padding}, {"tail": lost, "past_max_tokens": corpus.tokens - total}
    return Layout(jobs, full + keeps_tail, added, dropped, padding)
