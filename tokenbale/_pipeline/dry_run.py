"""`--dry-run`: what a run would write, from the same spec and the same plan."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial

from tokenbale._execution.executors import run_all
from tokenbale._model.config import Ledger
from tokenbale._model.per_token import count_trained, meaning_of, says_what_is_trained
from tokenbale._model.tally import total_if_known
from tokenbale._pipeline.output import dropped_list, replacing
from tokenbale._pipeline.plan import Plan, make_plan, require_rows
from tokenbale._pipeline.planners.base import Job
from tokenbale._pipeline.resolve.appending import NothingNew
from tokenbale._pipeline.resolve.request import Request
from tokenbale._pipeline.run import (
    Outcome,
    already_done,
    destination_of,
    list_dropped_again,
    nothing_new,
    passing_stages,
    require_room,
    spec_for,
)
from tokenbale._pipeline.spec import Role, RunSpec


@dataclass(frozen=True)
class Forecast:
    spec: RunSpec
    plan: Plan
    rows: dict[str, int]  # by split
    ledger: Ledger
    notes: tuple[str, ...]
    trained_tokens: int | None = None  # where the rows have labels or a loss mask

    @property
    def size(self) -> int:
        """The output's bytes before compression."""
        width = self.plan.writer.token_dtype.itemsize if self.spec.column else 0
        return self.ledger.written * width + self.plan.taken.other_bytes

    @property
    def shards(self) -> int:
        jobs = [job.size for split in self.plan.splits.values() for job in split.jobs if job.size]
        return sum(-(-self.size * size // sum(jobs) // self.plan.writer.shard_size) for size in jobs)

    @property
    def scratch_size(self) -> int:
        """The bytes of scratch files. A shuffle and a text cache each hold about one copy of the output."""
        has_text = self.spec.tokenizes or any(item.source.parsed for item in self.spec.sources)
        is_copied = any(step.copies_corpus for step in self.spec.steps)
        return self.size * (int(has_text) + int(is_copied))


@dataclass(frozen=True)
class _JobCounts:
    rows: int
    added: Counter[str]  # tokens, by reason
    dropped: Counter[str]
    trained: int | None  # tokens; None where the rows have no labels or mask


def dry_run(request: Request, folder: str) -> Forecast | Outcome:
    """The forecast of a run, or the dataset if the run would find it complete. Scratch files are removed again."""
    destination = destination_of(request, folder)
    try:
        spec = spec_for(request, destination)
    except NothingNew as found:
        return nothing_new(destination, found)
    done = None if destination.overwrite else already_done(spec, destination)
    if done:
        list_dropped_again(spec, destination)
        return done
    require_room(spec, destination)
    has_labels = _has_labels(spec)  # only the finished rows show how many tokens are trained
    counting = replace(spec, steps=tuple(step for step in spec.steps if has_labels or step.changes_counts))
    count = partial(_count, spec.column if has_labels else None)
    with passing_stages(spec) as stages:
        plan = make_plan(counting, stages)
        counted = {
            name: run_all(stages.executor, "Counting", count, split.jobs, None, "jobs")
            for name, split in plan.splits.items()
            if split.rows is None or has_labels
        }
        dropped_list.write_list(spec, plan)
    rows = {name: split.rows or sum(item.rows for item in counted.get(name, ())) for name, split in plan.splits.items()}
    require_rows(spec, plan, rows)
    every = [item for items in counted.values() for item in items]
    ledger = plan.ledger([item.added for item in every], [item.dropped for item in every])
    replaced = None if spec.earlier else destination.manifest.get(destination.config)
    notes = (*plan.notes, *replacing.on_moved_documents(replaced, spec.recipe, plan.sources))
    trained = total_if_known([item.trained for item in every if item.rows])
    return Forecast(spec, plan, rows, ledger, notes, trained)


def _has_labels(spec: RunSpec) -> bool:
    """Whether the output can have a column that says which tokens are trained."""
    meanings = [item.meaning for item in spec.per_token] + [
        meaning_of(field)
        for source in spec.sources
        for field in source.source.schema
        if source.roles[field.name] is Role.PER_DOCUMENT
    ]
    return spec.column is not None and any(map(says_what_is_trained, meanings))


def _count(column: str | None, job: Job) -> _JobCounts:
    """Make a job's rows and count them. Trained tokens are counted only if `column` names the token column."""
    rows, added, dropped = 0, Counter[str](), Counter[str]()
    trained: int | None = 0
    for output in job.outputs():
        rows += output.rows.num_rows
        added.update(output.added)
        dropped.update(output.dropped)
        if output.rows.num_rows and trained is not None:
            trained = total_if_known([trained, count_trained(output.rows, column)])
    return _JobCounts(rows, added, dropped, trained)
