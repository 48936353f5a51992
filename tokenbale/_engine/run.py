"""One run of `pack`, `convert` or `unpack`: take in, plan, write and commit."""

import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace

import pyarrow as pa
import zstandard

from tokenbale._core import limits, records, remote, skips, storage
from tokenbale._core.corpus import CHANGED
from tokenbale._core.errors import DataError, TokenbaleError, Unfinished
from tokenbale._core.executors import Threads, executor_for, run_all
from tokenbale._core.manifest import CARD, DEFAULT_CONFIG, WORK, Config, Ledger
from tokenbale._core.options import Options
from tokenbale._core.parts import Source
from tokenbale._core.stages import Stages
from tokenbale._engine import rules
from tokenbale._engine.destination import Destination
from tokenbale._engine.intake import Intake, take_in
from tokenbale._engine.plan import Plan, check_early, make_plan, require_rows
from tokenbale._engine.publication import Publication
from tokenbale._engine.recipe import recipe_of
from tokenbale._engine.record import config_of, ledger_of
from tokenbale._engine.write import WriteTask, Written, write_job
from tokenbale._planning.jobs import Job
from tokenbale._version import VERSION
from tokenbale.cards.render import check_card


@dataclass(frozen=True)
class Outcome:
    config: Config
    options: Options
    skipped: tuple[skips.Skip, ...] = ()
    was_complete: bool = False


@dataclass(frozen=True)
class Forecast:
    intake: Intake
    plan: Plan
    rows: dict[str, int]  # by split
    ledger: Ledger


def run_id(intake: Intake) -> str:
    """Everything that the output's bytes depend on."""
    tokenizers = [intake.tokenizer, *(item.decoder for item in intake.inputs), intake.record]
    versions = (
        VERSION,
        pa.__version__,
        zstandard.ZSTD_VERSION,
        intake.tokenizes and intake.tokenizer and intake.tokenizer.library_version,
    )
    files = [(item.source.files, list(item.source.splits), item.source.label) for item in intake.inputs]
    return records.fingerprint(intake.verb, recipe_of(intake), files, tokenizers, versions)


@contextmanager
def stages_in(work: str, run: str, options: Options) -> Iterator[Stages]:
    with executor_for(options) as executor:
        executor.require_shared(work)
        yield Stages(storage.join(work, f"run-{run}"), storage.join(work, "text"), executor, options.task)


def run(
    verb: str,
    locations: Sequence[str | Source],
    folder: str,
    options: Options,
    finish: Callable[[Config], Config] | None = None,
) -> Outcome:
    """`finish` may amend the manifest's record before it is published."""
    options = rules.settled(verb, options, len(locations))
    destination = Destination(storage.absolute(folder), options.config or DEFAULT_CONFIG, options)
    remote.require_writable(destination.folder)
    with destination.locked():
        if resumed := destination.is_committing:
            if options.task and options.task[0]:
                raise Unfinished("Task 0 is publishing the dataset. Run every task again until they exit with 0.")
            destination.finish_commit()
        intake = take_in(verb, locations, options)
        destination.require_apart([item.source for item in intake.inputs], locations)
        run = run_id(intake)
        claimed = False
        try:
            if (resumed or options.task or not options.overwrite) and (config := destination.finished(run)):
                if not destination.is_committing and destination.holds_claim(run):
                    destination.clear()  # what a task began while task 0 was publishing
                return Outcome(config, options, was_complete=not resumed)
            destination.require_room()
            check_card(destination.path(CARD))
            check_early(intake)
            destination.claim(run)
            claimed = True
            return _carry_out(intake, destination, run, finish)
        except Unfinished:
            raise
        except (TokenbaleError, FileNotFoundError):
            if options.task and (destination.is_committing or destination.finished(run)):
                raise Unfinished("Task 0 published the dataset meanwhile. Run this task once more.") from None
            if claimed and not (options.task or destination.is_committing):
                _give_up(destination)
            raise


def _give_up(destination: Destination) -> None:
    """After bad input, costly work such as tokenized text is kept for the corrected run."""
    destination.release()
    if sum(file.size for file in destination.work_files()) < limits.PART_BYTES:
        destination.clear()


def _carry_out(
    intake: Intake, destination: Destination, run: str, finish: Callable[[Config], Config] | None
) -> Outcome:
    options = intake.options
    work = storage.absolute(options.work_dir) if options.work_dir else destination.path(WORK)
    staging = destination.path(WORK, f"run-{run}", "staged")
    # Receipts name the files staged in one destination.
    with stages_in(work, records.fingerprint(run, destination.folder) if options.work_dir else run, options) as stages:
        if options.work_dir:
            stages.executor.require_shared(destination.path(WORK))
        plan = make_plan(intake, stages)
        results = _write(intake, plan, stages, staging)
    require_rows(intake, plan, {name: sum(len(item.shards) for item in items) for name, items in results.items()})
    if options.task and options.task[0]:
        raise Unfinished("Every stage is done, and task 0 publishes the dataset. Run every task again.")
    _require_unchanged(intake)
    publication = Publication(destination, staging)
    config = config_of(intake, plan, results, publication)
    config = finish(config) if finish else config
    destination.commit(publication.journal(config, run))
    stages.clear()
    return Outcome(config, options, plan.skipped)


def _write(intake: Intake, plan: Plan, stages: Stages, staging: str) -> dict[str, list[Written]]:
    jobs = [job for layout in plan.layouts.values() for job in layout.jobs]
    is_remote = any(storage.is_remote(item.source.root) for item in intake.inputs) or storage.is_remote(stages.folder)
    reads_ahead = is_remote or len(jobs) < Threads(intake.options.workers).workers
    tasks = [WriteTask(job, plan.writer, plan.schema, f"{staging}/{at}", reads_ahead) for at, job in enumerate(jobs)]
    unit = "tokens" if intake.column else "rows"
    results = iter(stages.map("Writing", write_job, tasks, Written, sizes=[job.size for job in jobs], unit=unit))
    return {name: [next(results) for _ in layout.jobs] for name, layout in plan.layouts.items()}


def _require_unchanged(intake: Intake) -> None:
    files = [file for item in intake.inputs for file in item.source.files if not file.path.startswith("hf://")]
    with ThreadPoolExecutor(16 if any(storage.is_remote(file.path) for file in files) else 1) as pool:
        for file, now in zip(files, pool.map(storage.stat, [file.path for file in files]), strict=True):
            if now != file:
                raise DataError(file.path, "it is not as it was when the run began", CHANGED)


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
