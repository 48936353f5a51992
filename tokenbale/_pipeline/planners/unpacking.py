"""Packed rows back to documents: by our sidecar, by `seq_lengths`, or at a separator."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from tokenbale._base.errors import DataError
from tokenbale._execution.stages import Stages
from tokenbale._model import separators
from tokenbale._model.columns import SEQ_LENGTHS
from tokenbale._model.corpus import ADDED_BOS, ADDED_EOS, MARKS, Corpus, Window
from tokenbale._model.manifest import Origins
from tokenbale._model.ragged import Ints, Ragged, gather, offsets_of, to_numpy
from tokenbale._model.tables import table_of
from tokenbale._pipeline.planners.jobs import Job, Layout, Output
from tokenbale._sources import origins
from tokenbale._sources.stored import HashedFile, hashed_file

FILLING = "padding_and_row_bos"


@dataclass(frozen=True)
class TracedJob(Job):
    window: Window
    file: HashedFile
    base: int
    own: int  # packed tokens that it answers for in the ledger

    @property
    def size(self) -> int:
        return self.own

    def outputs(self) -> Iterator[Output]:
        unclaimed = self.own
        for table in origins.read(self.file):
            pieces, sizes = Ragged.from_arrow(table[origins.STARTS]), Ragged.from_arrow(table[origins.SIZES]).values
            starts = (pieces.values + self.base)[sizes > 0]
            stops = starts + sizes[sizes > 0]
            low, high = (int(starts.min()), int(stops.max())) if len(starts) else (self.base, self.base)
            if len(values := self.window.values(low, high)) != high - low:
                raise DataError(
                    self.file.file.path, "it names tokens that the rows do not hold", "Restore the dataset."
                )
            marks = to_numpy(table[MARKS])
            whole = Ragged(gather(values, starts - low, stops - low), offsets_of(sizes)[pieces.offsets])
            rows = table.append_column(self.window.near.column, separators.remove(whole, marks).to_arrow())
            removed = {"eos": int((marks & ADDED_EOS > 0).sum()), "bos": int((marks & ADDED_BOS > 0).sum())}
            yield Output(rows, dropped=removed | {FILLING: unclaimed - len(whole.values)})
            unclaimed = 0


def plan_traced(corpus: Corpus, root: str, files: tuple[Origins, ...], length: int) -> Layout:
    jobs: list[Job] = [
        TracedJob(
            corpus.window(max(item.start - length, 0), item.stop + length),
            hashed_file(root, item.file),
            item.start,
            item.stop - item.start,
        )
        for item in files
    ]
    return Layout(jobs)


@dataclass(frozen=True)
class Separator:
    id: int
    ends: bool  # its document; otherwise it starts it

    def cuts(self, values: Ints) -> Ints:
        return np.flatnonzero(values == self.id) + self.ends


def _documents(column: str | None, values: Ints, cuts: Ints) -> Output:
    offsets = np.unique(np.concatenate([[0], cuts, [len(values)]]))
    return Output(table_of({column or "": Ragged(values, offsets).to_arrow()}))


@dataclass(frozen=True)
class RowsJob(Job):
    """Each row is split by itself."""

    corpus: Corpus
    separator: Separator | None  # None where rows have `seq_lengths`

    @property
    def size(self) -> int:
        return self.corpus.tokens

    def outputs(self) -> Iterator[Output]:
        for table in map(self.corpus.read, self.corpus.spans):
            rows = Ragged.from_arrow(table[self.corpus.column])
            if self.separator:
                cuts = np.concatenate([rows.offsets, self.separator.cuts(rows.values)])
            else:
                cuts = offsets_of(Ragged.from_arrow(table[SEQ_LENGTHS]).values)
            yield _documents(self.corpus.column, rows.values, cuts)


@dataclass(frozen=True)
class StreamJob(Job):
    """Documents are joined across the ends of rows."""

    window: Window
    stretches: tuple[int, ...]  # each starts and ends with a document
    separator: Separator

    @property
    def size(self) -> int:
        return self.stretches[-1] - self.stretches[0]

    def outputs(self) -> Iterator[Output]:
        for start, stop in pairwise(self.stretches):
            values = self.window.values(start, stop)
            yield _documents(self.window.near.column, values, self.separator.cuts(values))


def _last_cut(separator: Separator, corpus: Corpus) -> int:
    """Or -1."""
    return int(separator.cuts(Ragged.from_arrow(corpus.read(corpus.spans[0])[corpus.column]).values).max(initial=-1))


def plan_split(
    corpus: Corpus, separator: Separator | None, in_order: bool, job_size: int, stages: Stages, name: str
) -> Layout:
    groups = corpus.groups(job_size)
    if separator is None:
        return Layout([RowsJob(corpus.pick(group), None) for group in groups])
    tasks = [corpus.of([span]) for span in corpus.spans]
    last = np.array(stages.map(f"Finding separators/{name}", partial(_last_cut, separator), tasks, int))
    if (last < 0).all():
        cure = "Give the id that separates its documents with --eos; `tokenbale inspect` shows what the rows hold."
        raise DataError(corpus.spans[0].part.where, f"id {separator.id} occurs nowhere in the rows", cure)
    if not in_order:
        note = (
            "The rows may have been shuffled, so documents were not joined across their ends: the first and last "
            "piece of a row may be fragments. If the rows are in order, give --in-order."
        )
        return Layout([RowsJob(corpus.pick(group), separator) for group in groups], notes=(note,))
    cuts = np.maximum.accumulate(np.append(0, np.where(last < 0, 0, corpus.starts[:-1] + last)))
    cuts[-1] = corpus.tokens
    stretches = [tuple(np.unique(cuts[group.start : group.stop + 1]).tolist()) for group in groups]
    return Layout([StreamJob(corpus.window(item[0], item[-1]), item, separator) for item in stretches if item[1:]])
