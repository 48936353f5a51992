"""`--dry-run`: what a run would write, from its plan."""

import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tokenbale._execution.executors import run_all
from tokenbale._model.manifest import DEFAULT_CONFIG, Ledger
from tokenbale._options.options import Options
from tokenbale._pipeline.output.destination import Destination
from tokenbale._pipeline.output.record import ledger_of
from tokenbale._pipeline.plan import Plan, check_early, make_plan, require_rows
from tokenbale._pipeline.planners.jobs import Job
from tokenbale._pipeline.resolve import rules
from tokenbale._pipeline.resolve.intake import Intake, take_in
from tokenbale._pipeline.run import run_id, stages_in
from tokenbale._storage import storage


@dataclass(frozen=True)
class Forecast:
    intake: Intake
    plan: Plan
    rows: dict[str, int]  # by split
    ledger: Ledger


def forecast(verb: str, locations: Sequence[str], folder: str, options: Options) -> Forecast:
    """The plan of a run, with scratch files in a temporary folder or in `--work-dir`."""
    options = rules.settled(verb, options, len(locations))
    intake = take_in(verb, locations, options)
    destination = Destination(storage.absolute(folder), options.config or DEFAULT_CONFIG, options)
    destination.require_apart([item.source for item in intake.inputs], locations)
    destination.require_room()
    check_early(intake)
    if (
        options.shuffle
        and options.strategy == "concat"
        and not (options.max_tokens or options.weights or options.bos_at != "document")
    ):
        intake = replace(intake, options=replace(options, shuffle=False))  # the counts are the same
    with tempfile.TemporaryDirectory(prefix="tokenbale-") as temporary:
        work = storage.absolute(options.work_dir or temporary)
        with stages_in(work, f"dry-{run_id(intake)}", options) as stages:
            plan = make_plan(intake, stages)
            counted = {
                name: run_all(stages.executor, "Counting", _count, layout.jobs, None, "jobs")
                for name, layout in plan.layouts.items()
                if layout.rows is None
            }
        stages.clear()
    rows = {
        name: layout.rows or sum(item[0] for item in counted.get(name, ())) for name, layout in plan.layouts.items()
    }
    require_rows(intake, plan, dict(rows))
    every = [item for items in counted.values() for item in items]
    ledger = ledger_of(plan, [item[1] for item in every], [item[2] for item in every])
    return Forecast(replace(intake, options=options), plan, rows, ledger)


def _count(job: Job) -> tuple[int, Counter[str], Counter[str]]:
    rows, added, dropped = 0, Counter[str](), Counter[str]()
    for output in job.outputs():
        rows += output.rows.num_rows
        added.update(output.added)
        dropped.update(output.dropped)
    return rows, added, dropped
