"""Documents joined end to end and cut into rows. A job writes the rows that start in its spans."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa

from tokenbale._model.corpus import Corpus
from tokenbale._model.per_token import BOS, PAD, PerToken, Tokens
from tokenbale._model.ragged import COPY, Ints, Ragged, interleave, lengths_of, offsets_of
from tokenbale._model.tables import table_of
from tokenbale._pipeline.planners.base import Job, Output, SplitPlan, SplitTask
from tokenbale._pipeline.planners.packing import SEGMENTS, Packer, is_traced
from tokenbale._pipeline.planners.row_starts import Phases, phases, row_starts
from tokenbale._sources import origins

_SLICE_TOKENS = 1 << 22
# Travels with the tokens while rows are cut, to show where the documents in each row start.
_FIRST, _INSERTED = 1, 2
_STARTS = PerToken("__starts", "other", fill=_INSERTED)


@dataclass(frozen=True)
class Concat(Packer):
    row_bos: int | None = None  # set if each row must start with it
    max_tokens: int | None = None  # of the training split

    def plan(self, split: SplitTask) -> SplitPlan:
        corpus = split.corpus
        length = self.length
        total = split.corpus.tokens
        if split.is_training and self.max_tokens:
            total = min(total, self.max_tokens)
        first_rows, entries, tail_has_bos = self._first_rows(split, total)
        started = int(first_rows[-1])
        missing = int(entries[-1]) - total
        full = started - 1 if missing else started
        keeps_tail = missing > 0 and self.tail != "drop"
        lost = length - missing - tail_has_bos if missing and not keeps_tail else 0
        jobs: list[Job] = []
        weights = [span.counts.tokens + 8 * span.counts.rows for span in corpus.spans]
        for group in corpus.groups(split.job_size, weights):
            base = int(corpus.starts[group.start])
            first = int(first_rows[group.start])
            stop = int(first_rows[group.stop])
            reach = int(np.searchsorted(corpus.starts[:-1], min(entries[group.stop], total - lost)))
            near = corpus.pick(range(group.start, max(reach, group.stop) if stop > first else group.stop))
            rows = min(stop, full) - min(first, full)
            has_tail = keeps_tail and first <= full < stop
            entry = int(entries[group.start]) - base
            jobs.append(ConcatJob(near, len(group), entry, rows, has_tail, total - lost - base, self))
        padding = missing if keeps_tail and self.tail == "pad" else 0
        row_bos = started * length - int(entries[-1])
        if tail_has_bos and lost:
            row_bos -= 1
        added = {"row_bos": row_bos, "padding": padding}
        dropped = {"tail": lost, "past_max_tokens": corpus.tokens - total}
        return SplitPlan(jobs, full + 1 if keeps_tail else full, added, dropped, 0 if self.has_segments else padding)

    def _first_rows(self, split: SplitTask, total: int) -> tuple[Ints, Ints, bool]:
        """The number and the position of the first row that starts in each span, and whether the last row gets a BOS.

        Both arrays end with one more entry, for the row after the last one.
        """
        corpus = split.corpus
        length = self.length
        bounds = np.minimum(corpus.starts, total)
        tail_has_bos = False
        first_rows = -(-bounds // length)
        entries = first_rows * length
        if self.row_bos is None:
            return first_rows, entries, False
        tasks = [(corpus.of([span]), size) for span, size in zip(corpus.spans, np.diff(bounds).tolist(), strict=True)]
        found = split.stages.map(f"Placing BOS/{split.name}", partial(phases, length, self.row_bos), tasks, Phases)
        for at, cuts in enumerate(found):
            phase = int(entries[at] - bounds[at])
            rows = 0
            hits = 0
            if phase < len(cuts.rows):
                rows = cuts.rows[phase]
                hits = cuts.hits[phase]
                tail_has_bos = not cuts.last_is_hit[phase]
            first_rows[at + 1], entries[at + 1] = first_rows[at] + rows, entries[at] + rows * (length - 1) + hits
        return first_rows, entries, tail_has_bos


@dataclass(frozen=True)
class ConcatJob(Job):
    corpus: Corpus  # its own spans, and the later ones that its last row reaches into
    own: int  # how many of the spans are its own
    entry: int  # where its first row starts
    rows: int  # how many full rows it writes
    has_tail: bool
    kept: int  # tokens from this position on are dropped
    packer: Concat

    @property
    def size(self) -> int:
        return self.rows * self.packer.length

    def outputs(self) -> Iterator[Output]:
        length = self.packer.length
        held, at, done = self.corpus.no_tokens, self.entry, 0  # `held` starts the next row, at position `at`
        for table, position, is_own in self._slices():
            if not (is_own or self.has_tail or done < self.rows):
                break
            tokens, offsets = self._tokens_of(table)
            stream = tokens[max(at - position, 0) : max(self.kept - position, 0)]
            if not is_own:
                stream = stream[:length]
            missing = length - len(held)
            if len(held) and self.packer.row_bos is None and len(stream) >= missing and done < self.rows:
                # Finish the held row by itself, so that the rest of the slice need not be copied.
                yield Output(self._table(Tokens.join([held, stream[:missing]]), length))
                stream = stream[missing:]
                at = at + length
                done = done + 1
            elif len(held):
                stream = Tokens.join([held, stream])
            starts = row_starts(stream.ids, length, self.packer.row_bos)
            full = min(int(np.searchsorted(starts, len(stream), "right")) - 1, self.rows - done)
            traced = None
            if is_own and is_traced(self.corpus):
                inserted = starts[:-1][np.diff(starts) < length]
                traced = self._origins(table, offsets + position - at, inserted, self.kept - at, done * length)
            yield Output(self._full_rows(stream, starts[: full + 1]), traced)
            held = Tokens.join([stream[starts[full] :]])  # a copy, so that the slice can be freed
            at, done = at + int(starts[full]), done + full
        if self.has_tail:
            yield Output(self._tail(held))

    def _slices(self) -> Iterator[tuple[pa.Table, int, bool]]:
        """Few enough rows to stay in the processor's cache, their position, and whether they are this job's own."""
        for number, (span, position) in enumerate(zip(self.corpus.spans, self.corpus.starts.tolist(), strict=False)):
            is_own = number < self.own
            table = self.corpus.read(span) if is_own else self.corpus.read_start(span, self.packer.length)
            offsets = offsets_of(lengths_of(table[self.corpus.column]))
            cuts = {0, len(table), *np.searchsorted(offsets, np.arange(0, offsets[-1], _SLICE_TOKENS)).tolist()}
            for start, stop in pairwise(sorted(cuts)):
                yield table.slice(start, stop - start), position + int(offsets[start]), is_own
            del table

    def _tokens_of(self, table: pa.Table) -> tuple[Tokens, Ints]:
        tokens, offsets = self.corpus.tokens_of(table)
        if self.packer.has_segments or any(item.meaning == "positions" for item in tokens.others):
            starts = np.zeros(len(tokens), np.uint8)
            starts[offsets[offsets < len(tokens)]] = _FIRST
            tokens = Tokens(tokens.ids, {**tokens.others, _STARTS: starts})
        return tokens, offsets

    def _full_rows(self, stream: Tokens, starts: Ints) -> pa.Table:
        length, bos = self.packer.length, self.packer.row_bos
        if bos is None:
            return self._table(stream[: starts[-1]], length)
        sizes = np.diff(starts)
        kinds = np.tile([BOS, COPY], len(sizes))
        return self._table(
            stream.assemble(np.repeat(starts[:-1], 2), interleave(length - sizes, sizes), kinds, bos=bos), length
        )

    def _tail(self, held: Tokens) -> pa.Table:
        packer = self.packer
        bos = 0 if packer.row_bos in (None, held.ids[0]) else 1
        padding = packer.length - bos - len(held) if packer.tail == "pad" else 0
        sizes, kinds = np.array([bos, len(held), padding]), np.array([BOS, COPY, PAD])
        row = held.assemble(np.zeros(3, np.int64), sizes, kinds, bos=packer.row_bos, pad=packer.pad)
        return self._table(row, len(row), padding)

    def _table(self, tokens: Tokens, length: int, padding: int = 0) -> pa.Table:
        """The tokens as rows of this length. The last `padding` of them pad the last row."""
        offsets = np.arange(0, len(tokens) + 1, length)
        if _STARTS not in tokens.others:
            return tokens.table(self.corpus.column, offsets)
        others = dict(tokens.others)
        flags = others.pop(_STARTS)
        firsts = np.flatnonzero(flags == _FIRST)
        firsts = firsts[flags[firsts - 1] != _INSERTED]  # a row's BOS belongs to the document after it
        cuts = np.union1d(np.append(firsts, len(tokens) - padding), offsets[:-1])
        sizes = np.diff(cuts)
        positioned = Tokens(tokens.ids, others).with_positions(
            np.append(sizes, padding), np.arange(len(cuts)) == len(sizes)
        )
        segments = Ragged(sizes.astype(np.int32), np.append(np.searchsorted(cuts, offsets[:-1]), len(sizes)))
        return table_of(
            {**positioned.columns(self.corpus.column, offsets), SEGMENTS.name: segments.to_arrow(SEGMENTS.type)}
        )

    def _origins(self, table: pa.Table, offsets: Ints, inserted: Ints, kept: int, base: int) -> pa.Table:
        """Where each document went. A document is split into pieces wherever a row's BOS was put into it."""
        count = int((offsets[:-1] < kept).sum() + ((offsets[:-1] == kept) & (offsets[1:] == kept)).sum())
        starts, stops = offsets[:count], np.minimum(offsets[1 : count + 1], kept)
        inside = inserted[(inserted >= offsets[0]) & (inserted < (stops[-1] if count else offsets[0]))]
        cuts = np.sort(np.concatenate([starts, inside[~np.isin(inside, starts)]])) if len(inside) else starts
        pieces = 1 + np.maximum(np.searchsorted(inside, stops) - np.searchsorted(inside, starts, "right"), 0)
        places = base + cuts + np.searchsorted(inserted, cuts, "right")
        sizes = np.diff(np.append(cuts, stops[-1:]))
        return origins.trace(self.corpus, table.slice(0, count), places, sizes, offsets_of(pieces))
