"""Rows that keep documents apart: best-fit, and one document a row."""

from bisect import bisect_left, insort
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa

from tokenbale._model import tables
from tokenbale._model.columns import SEQ_LENGTHS
from tokenbale._model.corpus import Corpus, Window
from tokenbale._model.permutation import Permutation
from tokenbale._model.ragged import COPY, Ints, Ragged, assemble, offsets_of, ramp
from tokenbale._pipeline.planners.jobs import Job, Layout, Output, Packing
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
    for negative, count in zip(*(found.tolist() for found in np.unique(-sizes, return_counts=True)), strict=True):
        while count:
            room = rooms[at := bisect_left(rooms, -negative)]
            each = min(room // -negative, count)
            rows = rows_with[room].pop()
            used = rows[: count // each]
            if len(used) < len(rows):
                rows_with[room].append(rows[len(used) :])
            elif not rows_with[room]:
                del rows_with[room], rooms[at]
            if left := room + negative * each:
                if left not in rows_with:
                    insort(rooms, left)
                rows_with.setdefault(left, []).append(used)
            placed.append((used.start, len(used), each))
            count -= len(used) * each
    firsts, counts, pieces = np.array(placed, np.int64).reshape(-1, 3).T
    assigned = np.empty(len(sizes), np.int64)
    assigned[order] = np.repeat(np.repeat(firsts, counts) + ramp(counts), np.repeat(pieces, counts))
    return assigned


def _rows(values: Ints, starts: Ints, sizes: Ints, rows: Ints, packing: Packing) -> tuple[Ragged, Ragged, Ints]:
    """The rows that these pieces make, their pieces' lengths, and where each piece went."""
    count = int(rows.max(initial=-1)) + 1
    order = np.argsort(rows, kind="stable")
    lengths = Ragged.from_lengths(sizes[order].astype(np.int32), np.bincount(rows, minlength=count))
    used = np.diff(offsets_of(lengths.values)[lengths.offsets])
    padding = (packing.length - used) * (packing.tail == "pad")
    order = np.argsort(np.concatenate([rows, np.arange(count)]), kind="stable")  # a row's padding comes last
    every_size = np.concatenate([sizes, padding])[order]
    fills = np.where(order < len(sizes), COPY, packing.pad or 0)
    joined = assemble(values, np.concatenate([starts, padding])[order], every_size, fills)
    places = np.empty(len(order), np.int64)
    places[order] = offsets_of(every_size)[:-1]
    return Ragged.from_lengths(joined, used + padding), lengths, places[: len(sizes)]


def _table(column: str | None, rows: Ragged, lengths: Ragged) -> pa.Table:
    return tables.table_of({column or "": rows.to_arrow(), SEQ_LENGTHS: lengths.to_arrow(pa.list_(pa.int32()))})


@dataclass(frozen=True)
class BestFitJob(Job):
    window: Window
    packing: Packing

    @property
    def size(self) -> int:
        return self.window.stop - self.window.start

    def _batches(self) -> Iterator[tuple[int, pa.Table]]:
        held, current = list[pa.Table](), 0
        for table, positions in self.window.rows():
            numbers = positions // window_tokens(self.packing.length)
            for start, stop in pairwise([*np.flatnonzero(np.diff(numbers, prepend=-1)).tolist(), len(numbers)]):
                if held and numbers[start] != current:
                    yield current, tables.concat(held)
                    held = []
                held.append(table.slice(start, stop - start))
                current = int(numbers[start])
        if held:
            yield current, tables.concat(held)

    def outputs(self) -> Iterator[Output]:
        length, column, written = self.packing.length, self.window.near.column, 0
        for number, table in self._batches():
            documents = Ragged.from_arrow(table[column])
            pieces = -(-documents.lengths // length)
            starts = np.repeat(documents.offsets[:-1], pieces) + ramp(pieces) * length
            sizes = np.minimum(np.repeat(documents.offsets[1:], pieces) - starts, length)
            fitted = best_fit(sizes, length)
            # Otherwise the rows come out ordered by length.
            fitted = Permutation(int(fitted.max(initial=0)) + 1, self.packing.seed, f"rows {number}")(fitted)
            rows, lengths, places = _rows(documents.values, starts, sizes, fitted, self.packing)
            traced = origins.trace(table, column, places + written, sizes, offsets_of(pieces))
            yield Output(_table(column, rows, lengths), traced, {"padding": len(rows.values) - len(documents.values)})
            written += len(rows.values)


@dataclass(frozen=True)
class SingleJob(Job):
    corpus: Corpus
    packing: Packing

    @property
    def size(self) -> int:
        return self.corpus.tokens

    def outputs(self) -> Iterator[Output]:
        length, column, written = self.packing.length, self.corpus.column, 0
        for table in map(self.corpus.read, self.corpus.spans):
            documents = Ragged.from_arrow(table[column])
            kept = np.flatnonzero(documents.lengths >= (length if self.packing.tail == "drop" else 1))
            sizes, whole = np.minimum(documents.lengths[kept], length), int(documents.lengths[kept].sum())
            numbers = np.arange(len(kept) + 1)
            rows, lengths, places = _rows(documents.values, documents.offsets[kept], sizes, numbers[:-1], self.packing)
            traced = origins.trace(tables.take(table, kept), column, places + written, sizes, numbers)
            dropped = {"short_documents": len(documents.values) - whole, "truncated": whole - int(sizes.sum())}
            yield Output(
                _table(column, rows, lengths), traced, {"padding": len(rows.values) - int(sizes.sum())}, dropped
            )
            written += len(rows.values)


def plan_best_fit(corpus: Corpus, packing: Packing, job_size: int) -> Layout:
    step = window_tokens(packing.length)
    windows = corpus.tokens // step + 1  # an empty last document starts at the very end
    count = min(-(-corpus.tokens // job_size) or 1, windows)
    cuts = [windows * number // count * step for number in range(count + 1)]
    return Layout([BestFitJob(corpus.window(*pair), packing) for pair in pairwise(cuts)])


def plan_single(corpus: Corpus, packing: Packing, job_size: int) -> Layout:
    return Layout([SingleJob(corpus.pick(group), packing) for group in corpus.groups(job_size)])
