"""A `Dataset` of the rows that `pack` would write. Each job of pack's plan is a part, and runs when it is read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np
import pyarrow as pa

from tokenbale._base.errors import DataError
from tokenbale._model import tables
from tokenbale._model.columns import SEQ_LENGTHS
from tokenbale._model.corpus import Corpus
from tokenbale._model.parts import TOKENS, Part, Source
from tokenbale._model.ragged import Ints, lengths_of, offsets_of
from tokenbale._model.tally import Tally
from tokenbale._options.options import Options
from tokenbale._pipeline.in_memory import plan_to_read
from tokenbale._pipeline.plan import Plan, require_rows
from tokenbale._pipeline.planners.concat import ConcatJob
from tokenbale._pipeline.planners.fitting import BestFitJob, SingleJob
from tokenbale._pipeline.planners.packing import SEGMENTS, is_traced
from tokenbale._pipeline.resolve.request import Request
from tokenbale._pipeline.resolve.run_spec import resolve
from tokenbale._pipeline.run import stages_in
from tokenbale._reader.dataset import Dataset
from tokenbale._reader.examples import Conventions
from tokenbale._reader.guard import Guard, guards_of
from tokenbale._reader.hashes import cache_folder
from tokenbale._reader.local import Recent
from tokenbale._reader.opening import content_of, fill_of, warn_of_unknown_ends
from tokenbale._reader.origins import Places, Trace
from tokenbale._reader.store import Store

PackingJob = ConcatJob | BestFitJob | SingleJob

_KEPT_JOBS = 4


@dataclass(frozen=True)
class _Packed(Part):
    job: PackingJob

    @property
    def where(self) -> str:
        return _corpus_of(self.job).spans[0].part.where

    def locate(self, row: int) -> str:
        return f"{self.where}, packed row {row}"

    def batches(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        return (output.rows.select(columns) for output in self.job.outputs())

    def read(self, columns: Sequence[str]) -> pa.Table:
        return tables.concat(list(self.batches(columns)))


@dataclass(frozen=True, eq=False)
class _PlannedTrace(Trace):
    """The origins of rows that are packed on the fly.

    Its shards are the jobs. A job's origins are made by running it again.
    """

    jobs: Sequence[PackingJob]
    _known: Recent[tuple[int, list[Places]]] = field(default_factory=Recent)

    def places(self, starts: Ints, stops: Ints) -> Iterator[Places]:
        edges = self._shard_starts[1].tolist()
        for number in range(len(self.jobs)):
            # A job's first documents may lie in the last row of an earlier job.
            if ((starts < edges[number + 1]) & (stops > edges[number] - self.row_length)).any():
                yield from self._places_of(number, edges[number])

    def _places_of(self, number: int, base: int) -> list[Places]:
        with self._known.locked() as known:
            found = dict(known).get(number)
            if found is None:
                self.store.guards[number].check()
                origins = [output.origins for output in self.jobs[number].outputs() if output.origins is not None]
                found = [Places.of(table, base, table.slice) for table in origins if table.num_rows]
                known[:] = [*known[1 - _KEPT_JOBS :], (number, found)]
        return found


def packed_on_the_fly(source: Source, split: str, options: Options, *, hash_files: bool) -> Dataset:
    only_split = replace(source, splits={split: source.splits[split]})
    spec = resolve(Request("pack", [only_split], options), is_stored=False)
    work = spec.execution.work_dir or cache_folder("packing")
    plan = plan_to_read(spec, work)
    if split not in plan.splits:
        raise DataError(source.label, f"its split {split!r} has no rows", "Check the path and the split.")
    jobs = cast(list[PackingJob], plan.splits[split].jobs)
    with stages_in(work, spec.identity, spec.execution) as stages:
        unknown = [job for job in jobs if not _has_known_rows(job)]
        counted = iter(stages.map("Counting rows", _count, unknown, Tally))
        shards = [_count(job) if _has_known_rows(job) else next(counted) for job in jobs]
    first_rows = offsets_of([shard.rows for shard in shards])
    require_rows(spec, plan, {split: int(first_rows[-1])})

    schema, corpus = plan.schema, _corpus_of(jobs[0])
    if is_traced(corpus) and SEQ_LENGTHS not in schema.names:
        # Batches need the documents' ends, and this column costs less than the origins. A row does not show it.
        jobs, schema = [_with_segments(job) for job in jobs], schema.append(SEGMENTS)
    store = Store([_Packed(job) for job in jobs], _guards(source, split, jobs), first_rows, schema, TOKENS)
    trace = _PlannedTrace(store, shards, [source.label], options.length, jobs) if is_traced(corpus) else None
    conventions = _conventions(plan, split, store, corpus, trace, options)
    warn_of_unknown_ends(source.label, store, conventions, options)
    content, unhashed = content_of(source, split, hash_files=hash_files)
    facts = (content, spec.recipe, plan.schema.names, conventions.eos, conventions.bos, conventions.fill)
    return Dataset(source.label, store, plan.schema.names, conventions, True, facts, unhashed)


def _conventions(
    plan: Plan, split: str, store: Store, corpus: Corpus, trace: Trace | None, options: Options
) -> Conventions:
    separators, padding = plan.separators, plan.splits[split].tail_padding
    return Conventions(
        corpus.dtype,
        fill_of(separators),
        width=options.length,
        trace=trace,
        eos=separators.eos,
        bos=separators.bos if separators.bos_at != "row" else None,
        padded_rows={len(store) - 1: padding} if padding else {},
    )


def _corpus_of(job: PackingJob) -> Corpus:
    """The parts that the job reads."""
    return job.window.near if isinstance(job, BestFitJob) else job.corpus


def _with_segments(job: PackingJob) -> PackingJob:
    return replace(job, packer=replace(job.packer, has_segments=True))  # type: ignore[arg-type]


def _has_known_rows(job: PackingJob) -> bool:
    return isinstance(job, ConcatJob) and not job.has_tail


def _count(job: PackingJob) -> Tally:
    """The job's rows and tokens, and its shortest and longest row."""
    if isinstance(job, ConcatJob) and _has_known_rows(job):
        return Tally(job.rows, job.size, shortest=job.packer.length, longest=job.packer.length)
    lengths = np.concatenate([np.empty(0, np.int64), *(lengths_of(output.rows[TOKENS]) for output in job.outputs())])
    if not len(lengths):
        return Tally()
    return Tally(len(lengths), int(lengths.sum()), shortest=int(lengths.min()), longest=int(lengths.max()))


def _guards(source: Source, split: str, jobs: Sequence[PackingJob]) -> list[Guard]:
    """The files that each job depends on. They need no hash here: a job checks whole parts as it reads them."""
    guards = zip(source.splits[split], guards_of(source, split, hash_files=False), strict=True)
    files = {part.where: guard.files for part, guard in guards}
    found = []
    for job in jobs:
        own = (file for span in _corpus_of(job).spans for file in files.get(span.part.where, source.files))
        found.append(Guard(tuple(dict.fromkeys(own))))
    return found
