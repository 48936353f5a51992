"""One run of `pack`, `convert` or `unpack`: take in, plan, write and commit."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

import pyarrow as pa
import zstandard

from tokenbale._base import limits, skips
from tokenbale._base.errors import CHANGED, DataError, TokenbaleError, Unfinished
from tokenbale._execution.executors import Threads
from tokenbale._execution.stages import Stages
from tokenbale._execution.starting import executor_for
from tokenbale._model import records
from tokenbale._model.manifest import CARD, DEFAULT_CONFIG, WORK, Config
from tokenbale._model.parts import Source
from tokenbale._options.options import Options
from tokenbale._pipeline.output.destination import Destination
from tokenbale._pipeline.output.record import config_of
from tokenbale._pipeline.output.staging import Publication
from tokenbale._pipeline.output.write import WriteTask, Written, write_job
from tokenbale._pipeline.plan import Plan, check_early, make_plan, require_rows
from tokenbale._pipeline.resolve import rules
from tokenbale._pipeline.resolve.intake import Intake, take_in
from tokenbale._pipeline.resolve.recipe import recipe_of
from tokenbale._storage import remote, storage
from tokenbale._storage.retry import Unreachable
from tokenbale._version import VERSION
from tokenbale.cards.render import check_card


@dataclass(frozen=True)
class Outcome:
    config: Config
    options: Options
    skipped: tuple[skips.Skip, ...] = ()
    was_complete: bool = False


def run_id(intake: Intake) -> str:
    """Everything that the output's bytes depend on."""
    tokenizers = [intake.tokenizer, *(item.decoder for item in intake.inputs), intake.record]
    versions = (
        VERSION,
        pa.__version__,
        zstandard.ZSTD_VERSION,
        intake.tokenizes and intake.tokenizer and intake.tokenizer.library_version,
    )
    files = [
        (item.source.files, list(item.source.splits), item.source.label, item.source.made_with)
        for item in intake.inputs
    ]
    # Only `eos` means something else where its default is spelled out.
    recipe = {
        name: value for name, value in recipe_of(intake).items() if name == "eos" or value != getattr(Options, name)
    }
    return records.fingerprint(intake.verb, recipe, files, tokenizers, versions)


@contextmanager
def stages_in(work: str, run: str, options: Options) -> Iterator[Stages]:
    with executor_for(options.workers, options.ray) as executor:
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
                if not (destination.is_committing or destination.is_claimed_by_another(run)):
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
        except (TokenbaleError, OSError) as error:
            if options.task and (destination.is_committing or destination.finished(run)):
                raise Unfinished("Task 0 published the dataset meanwhile. Run this task once more.") from None
            is_bad_input = isinstance(error, TokenbaleError | FileNotFoundError)
            if claimed and is_bad_input and not (options.task or destination.is_committing):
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
        try:
            plan = make_plan(intake, stages)
            results = _write(intake, plan, stages, staging)
        except DataError as error:
            if not isinstance(error, Unreachable):
                _require_unchanged(intake, stages)  # a likelier cause than the damage that it led to
            raise
    require_rows(intake, plan, {name: sum(len(item.shards) for item in items) for name, items in results.items()})
    if options.task and options.task[0]:
        raise Unfinished("Every stage is done, and task 0 publishes the dataset. Run every task again.")
    _require_unchanged(intake, stages)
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


def _require_unchanged(intake: Intake, stages: Stages) -> None:
    """What was made from a file that changed is deleted, since the file may be put back as it was."""
    files = [file for item in intake.inputs for file in item.source.files]
    try:
        with ThreadPoolExecutor(16 if any(storage.is_remote(file.path) for file in files) else 1) as pool:
            list(pool.map(storage.require_unchanged, files))
    except DataError as error:
        if error.cure == CHANGED:
            stages.discard()
        raise
