"""Rows that keep documents apart: best-fit, and one document a row."""

from bisect import bisect_left, insort
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa

from tokenbale._model import tables
from tokenbale._model.corpus import Corpus, Window
from tokenbale._model.per_token import PAD, Tokens
from tokenbale._model.permutation import Permutation
from tokenbale._model.ragged import COPY, Ints, Ragged, offsets_of, ramp, row_sums
from tokenbale._pipeline.planners.base import Job, Output, SplitPlan, SplitTask
from tokenbale._pipeline.planners.packing import SEGMENTS, Packer
from tokenbale._sources import origins


def window_tokens(length: int) -> int:
    """Best-fit chooses among the documents that start within so many tokens."""
    return max(1 << 24, length * 2048)


def best_fit(sizes: Ints, length: int) -> Ints:
    """Each piece's row: longest first, into the fullest row that has room.

    Pieces of one size and rows of one room are placed together, so the loop runs over sizes and not over pieces.
    """
    order = np.argsort(-sizes, kind="stable")
    rooms = [length]  # those that some row has, in order
    rows_with: dict[int, list[range]] = {length: [range(len(sizes))]}
    placed = []  # first row, rows, pieces in each
    distinct, counts = np.unique(sizes, return_counts=True)
    for size, count in zip(distinct[::-1].tolist(), counts[::-1].tolist(), strict=True):
        while count:
            at = bisect_left(rooms, size)
            room = rooms[at]
            each = min(room // size, count)
            rows = rows_with[room].pop()
            used = rows[: count // each]
            if len(used) < len(rows):
                rows_with[room].append(rows[len(used) :])
            elif not rows_with[room]:
                del rows_with[room], rooms[at]
            left = room - size * each
            if left:
                if left not in rows_with:
                    insort(rooms, left)
                rows_with.setdefault(left, []).append(used)
            placed.append((used.start, len(used), each))
            count -= len(used) * each
    firsts, counts, pieces = np.array(placed, np.int64).reshape(-1, 3).T
    assigned = np.empty(len(sizes), np.int64)
    assigned[order] = np.repeat(np.repeat(firsts, counts) + ramp(counts), np.repeat(pieces, counts))
    return assigned


def _rows(
    corpus: Corpus, tokens: Tokens, starts: Ints, sizes: Ints, rows: Ints, packer: Packer
) -> tuple[pa.Table, Ints, int]:
    """Put each piece of `tokens` into its row. Returns the rows, each piece's position in them, and the padding."""
    count = int(rows.max(initial=-1)) + 1
    order = np.argsort(rows, kind="stable")
    segments = Ragged.from_lengths(sizes[order].astype(np.int32), np.bincount(rows, minlength=count))
    used = row_sums(segments.values, segments.offsets)
    padding = packer.length - used if packer.tail == "pad" else np.zeros_like(used)
    order = np.argsort(np.concatenate([rows, np.arange(count)]), kind="stable")  # a row's padding comes last
    every_size = np.concatenate([sizes, padding])[order]
    kinds = np.where(order < len(sizes), COPY, PAD)
    joined = tokens.assemble(np.concatenate([starts, padding])[order], every_size, kinds, pad=packer.pad)
    columns = joined.with_positions(every_size, kinds == PAD).columns(corpus.column, offsets_of(used + padding))
    places = np.empty(len(order), np.int64)
    places[order] = offsets_of(every_size)[:-1]
    table = tables.table_of({**columns, SEGMENTS.name: segments.to_arrow(SEGMENTS.type)})
    return table, places[: len(sizes)], int(padding.sum())


@dataclass(frozen=True)
class BestFit(Packer):
    seed: int = 0  # of the rows' order

    def window_size(self, corpus: Corpus) -> int:
        """Labels and masks make a token several times as large in memory, so a window then holds fewer."""
        return window_tokens(self.length) // (4 if corpus.per_token else 1)

    def plan(self, split: SplitTask) -> SplitPlan:
        corpus = split.corpus
        step = self.window_size(split.corpus)
        windows = corpus.tokens // step + 1  # an empty last document starts at the very end
        count = min(-(-corpus.tokens // split.job_size) or 1, windows)
        cuts = [windows * number // count * step for number in range(count + 1)]
        return SplitPlan([BestFitJob(corpus.window(*pair), self) for pair in pairwise(cuts)])


@dataclass(frozen=True)
class Single(Packer):
    def plan(self, split: SplitTask) -> SplitPlan:
        return SplitPlan([SingleJob(split.corpus.pick(group), self) for group in split.corpus.groups(split.job_size)])


@dataclass(frozen=True)
class BestFitJob(Job):
    window: Window
    packer: BestFit

    @property
    def size(self) -> int:
        return self.window.stop - self.window.start

    def _batches(self) -> Iterator[tuple[int, pa.Table]]:
        held, current = list[pa.Table](), 0
        for table, positions in self.window.rows():
            numbers = positions // self.packer.window_size(self.window.near)
            for start, stop in pairwise([*np.flatnonzero(np.diff(numbers, prepend=-1)).tolist(), len(numbers)]):
                if held and numbers[start] != current:
                    yield current, tables.concat(held)
                    held = []
                held.append(table.slice(start, stop - start))
                current = int(numbers[start])
        if held:
            yield current, tables.concat(held)

    def outputs(self) -> Iterator[Output]:
        length = self.packer.length
        corpus = self.window.near
        written = 0
        for number, table in self._batches():
            tokens, offsets = corpus.tokens_of(table)
            pieces = -(-np.diff(offsets) // length)
            starts = np.repeat(offsets[:-1], pieces) + ramp(pieces) * length
            sizes = np.minimum(np.repeat(offsets[1:], pieces) - starts, length)
            fitted = best_fit(sizes, length)
            # Otherwise the rows come out ordered by length.
            fitted = Permutation(int(fitted.max(initial=0)) + 1, self.packer.seed, f"rows {number}")(fitted)
            rows, places, padding = _rows(corpus, tokens, starts, sizes, fitted, self.packer)
            yield Output(
                rows, origins.trace(corpus, table, places + written, sizes, offsets_of(pieces)), {"padding": padding}
            )
            written += len(tokens) + padding


@dataclass(frozen=True)
class SingleJob(Job):
    corpus: Corpus
    packer: Single

    @property
    def size(self) -> int:
        return self.corpus.tokens

    def outputs(self) -> Iterator[Output]:
        length = self.packer.length
        corpus = self.corpus
        written = 0
        for table in map(corpus.read, corpus.spans):
            tokens, offsets = corpus.tokens_of(table)
            lengths = np.diff(offsets)
            kept = np.flatnonzero(lengths >= (length if self.packer.tail == "drop" else 1))
            sizes = np.minimum(lengths[kept], length)
            whole = int(lengths[kept].sum())
            numbers = np.arange(len(kept) + 1)
            rows, places, padding = _rows(corpus, tokens, offsets[kept], sizes, numbers[:-1], self.packer)
            traced = origins.trace(corpus, tables.take(table, kept), places + written, sizes, numbers)
            dropped = {"short_documents": len(tokens) - whole, "truncated": whole - int(sizes.sum())}
            yield Output(rows, traced, {"padding": padding}, dropped)
            written += int(sizes.sum()) + padding
