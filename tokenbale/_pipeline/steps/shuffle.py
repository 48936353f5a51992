"""A global shuffle in two passes: each task sorts its rows into a run file, and a bucket gathers its share of each."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace

import numpy as np
import pyarrow as pa

from tokenbale._base import limits, progress
from tokenbale._base.errors import UsageError
from tokenbale._base.quantities import show_size
from tokenbale._execution import spill
from tokenbale._execution.stages import Scratch, Stages
from tokenbale._model import tables
from tokenbale._model.corpus import Corpus, Counts, Span
from tokenbale._model.parts import Part
from tokenbale._model.permutation import Permutation
from tokenbale._model.ragged import from_numpy, offsets_of, to_numpy
from tokenbale._pipeline.steps.base import Selection, Step, StepResult, joined
from tokenbale._storage import storage

_PLACE = "__place"
_FIELDS = 2 + len(astuple(Counts()))  # a run ends with these numbers for each bucket: its bytes, then its counts
_MOST_BYTES = 1 << 40  # range reads grow as the square of the size


@dataclass(frozen=True)
class _Run:
    scratch: tuple[Scratch, ...]


@dataclass(frozen=True)
class _Sorting:
    corpus: Corpus
    first_row: int
    permutation: Permutation
    bucket_rows: int
    path: str


def _write_run(task: _Sorting) -> _Run:
    table = tables.concat([task.corpus.read(span) for span in task.corpus.spans])
    places = task.permutation(np.arange(table.num_rows) + task.first_row)
    counts = Counts.by_row(table, task.corpus.column)
    table = table.append_column(_PLACE, from_numpy(places)).combine_chunks()
    order = np.argsort(places)
    buckets = -(-task.permutation.size // task.bucket_rows)
    ends = offsets_of(np.bincount(places // task.bucket_rows, minlength=buckets))
    footer = np.zeros((buckets, _FIELDS), np.int64)
    with storage.create(task.path) as file:
        for bucket in np.flatnonzero(np.diff(ends)).tolist():
            rows = order[ends[bucket] : ends[bucket + 1]]
            start = file.tell()
            spill.write_table(file, tables.take(table, rows))
            footer[bucket] = [start, file.tell(), *counts[:, rows].sum(axis=1)]
        file.write(footer.data)
        size = file.tell()
    progress.advance(task.corpus.counts.rows, task.corpus.tokens)
    return _Run((Scratch(task.path, size),))


@dataclass(frozen=True)
class Bucket(Part):
    runs: tuple[Scratch, ...]
    from_end: int  # where its entry lies in each run

    @property
    def where(self) -> str:
        return storage.parent(self.runs[0].path)

    def read(self, columns: Sequence[str]) -> pa.Table:
        pieces = []
        for run in self.runs:
            at = run.size - self.from_end
            start, stop = np.frombuffer(storage.read(run.path, at, at + 16), np.int64).tolist()
            if stop:
                pieces.append(spill.from_bytes(storage.read(run.path, start, stop)))
        table = tables.concat(pieces)
        return tables.take(table.select(list(columns)), np.argsort(to_numpy(table[_PLACE])))


def scratch_bytes(corpus: Corpus) -> int:
    counts = corpus.counts
    return counts.tokens * (corpus.dtype.itemsize if corpus.column else 0) + counts.other_bytes + 32 * counts.rows


@dataclass(frozen=True)
class Shuffle(Step):
    seed: int
    each_source_alone: bool  # in the training split, because a mix follows
    fresh_tokens: tuple[int, ...] = ()  # if set, each corpus is shuffled anew until it has this many training tokens
    order_matters: bool = True  # for the counts of what later steps and the planner make

    copies_corpus = True

    @property
    def changes_counts(self) -> bool:
        return self.order_matters

    def run(self, selection: Selection, stages: Stages) -> StepResult:
        splits: dict[str, tuple[Corpus, ...]] = {}
        for name, corpora in selection.splits.items():
            if name != selection.training:
                splits[name] = (shuffled(joined(corpora), self.seed, name, stages),)
        name = selection.training
        if name not in selection.splits:
            return StepResult(selection.with_splits(splits))
        if self.each_source_alone:
            corpora = selection.splits[name]
            training = tuple(
                self._epochs(joined([item]), at, f"{name} {at}", stages) for at, item in enumerate(corpora)
            )
        else:
            training = (self._epochs(joined(selection.splits[name]), 0, name, stages),)
        return StepResult(replace(selection.with_splits({**splits, name: training}), merged_from=selection.offered))

    def _epochs(self, corpus: Corpus, number: int, purpose: str, stages: Stages) -> Corpus:
        count = -(-self.fresh_tokens[number] // corpus.tokens) if self.fresh_tokens and corpus.tokens else 1
        purposes = [purpose, *(f"{purpose} epoch {epoch}" for epoch in range(1, count))]
        return joined([shuffled(corpus, self.seed, item, stages) for item in purposes])


def shuffled(corpus: Corpus, seed: int, purpose: str, stages: Stages) -> Corpus:
    name = f"Shuffling/{purpose}"
    size = scratch_bytes(corpus)
    rows = corpus.counts.rows
    if not rows:
        return corpus
    if size > _MOST_BYTES:
        raise UsageError(
            f"--shuffle takes up to {show_size(_MOST_BYTES)} at once, and this is {show_size(size)}. "
            "Give the corpus as several sources with --weights: each is shuffled alone, and they are interleaved."
        )
    stages.require_space(name, size)
    bucket_rows = max(1, rows * limits.PART_BYTES // size)
    permutation = Permutation(rows, seed, purpose)
    groups = corpus.groups(limits.PART_BYTES * 3 // 2, [scratch_bytes(corpus.of([span])) for span in corpus.spans])
    tasks = [
        _Sorting(
            corpus.pick(group),
            int(corpus.first_rows[group.start]),
            permutation,
            bucket_rows,
            stages.path(f"{name}/{group.start}.run"),
        )
        for group in groups
    ]
    sizes = [task.corpus.counts.rows for task in tasks]
    runs = tuple(run.scratch[0] for run in stages.map(name, _write_run, tasks, _Run, sizes=sizes, unit="rows"))
    totals = np.zeros((-(-rows // bucket_rows), _FIELDS), np.int64)
    for run in runs:
        totals += np.frombuffer(storage.read(run.path, run.size - totals.nbytes), np.int64).reshape(totals.shape)
    counts = [Counts(*numbers) for numbers in totals[:, 2:].tolist()]
    counts[0] = replace(counts[0], padding=corpus.counts.padding)
    return corpus.of(Span(Bucket(runs, (len(counts) - at) * _FIELDS * 8), item) for at, item in enumerate(counts))
