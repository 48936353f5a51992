"""`--dry-run`: what a run would write, from the same spec and the same plan."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial

from tokenbale._execution.executors import run_all
from tokenbale._model.manifest import Ledger
from tokenbale._model.per_token import trained_flags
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
from tokenbale._pipeline.spec import RunSpec
from tokenbale._pipeline.steps.shuffle import Shuffle


@dataclass(frozen=True)
class Forecast:
    spec: RunSpec
    plan: Plan
    rows: dict[str, int]  # by split
    ledger: Ledger
    notes: tuple[str, ...]
    trained_tokens: int | None = None  # counted only for conversations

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
        """A shuffle and a text cache each hold about one copy of the output."""
        has_text = self.spec.tokenizes or any(item.source.parsed for item in self.spec.sources)
        return self.size * sum([has_text, any(isinstance(step, Shuffle) for step in self.spec.steps)])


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
    # Conversations have to be tokenized anyway, so it costs little more to make their rows and look at the labels.
    has_chat = any(source.chat for source in spec.sources)
    counting = replace(spec, steps=tuple(step for step in spec.steps if has_chat or step.changes_counts))
    count = partial(_count, spec.column if has_chat else None)
    with passing_stages(spec) as stages:
        plan = make_plan(counting, stages)
        counted = {
            name: run_all(stages.executor, "Counting", count, split.jobs, None, "jobs")
            for name, split in plan.splits.items()
            if split.rows is None or has_chat
        }
        dropped_list.write_list(spec, plan)
    rows = {name: split.rows or sum(item[0] for item in counted.get(name, ())) for name, split in plan.splits.items()}
    require_rows(spec, plan, rows)
    every = [item for items in counted.values() for item in items]
    ledger = plan.ledger([item[1] for item in every], [item[2] for item in every])
    replaced = None if spec.earlier else destination.manifest.get(destination.config)
    notes = (*plan.notes, *replacing.on_moved_documents(replaced, spec.recipe, plan.sources))
    trained = [item[3] for item in every if item[3] is not None]
    return Forecast(spec, plan, rows, ledger, notes, sum(trained) if trained else None)


def _count(column: str | None, job: Job) -> tuple[int, Counter[str], Counter[str], int | None]:
    """A job's rows, the tokens that it adds and drops, and how many tokens of `column` are trained."""
    rows, added, dropped, trained = 0, Counter[str](), Counter[str](), None
    for output in job.outputs():
        rows += output.rows.num_rows
        added.update(output.added)
        dropped.update(output.dropped)
        flags = trained_flags(output.rows, column) if column else None
        if flags is not None:
            trained = (trained or 0) + int(flags.sum())
    return rows, added, dropped, trained
