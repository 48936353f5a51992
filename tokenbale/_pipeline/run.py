"""One run of `pack`, `convert` or `unpack`: resolve, plan, write and commit."""

import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

from tokenbale._base import limits, skips
from tokenbale._base.errors import CHANGED, DataError, TokenbaleError, Unfinished, UsageError
from tokenbale._execution.executors import Threads
from tokenbale._execution.stages import Stages
from tokenbale._execution.starting import executor_for
from tokenbale._model import records
from tokenbale._model.config import DEFAULT_CONFIG, Config, Ledger
from tokenbale._model.folder import CARD, WORK
from tokenbale._model.parts import Source
from tokenbale._pipeline import inputs
from tokenbale._pipeline.output import dropped_list, replacing
from tokenbale._pipeline.output.destination import Destination, done_stamp
from tokenbale._pipeline.output.record import read_in_full, whole_config, written_config
from tokenbale._pipeline.output.staging import Staging
from tokenbale._pipeline.output.write import WriteTask, Written, write_job
from tokenbale._pipeline.plan import Plan, make_plan, require_rows
from tokenbale._pipeline.resolve.appending import NothingNew
from tokenbale._pipeline.resolve.request import Request
from tokenbale._pipeline.resolve.run_spec import resolve
from tokenbale._pipeline.spec import Execution, RunSpec
from tokenbale._storage import downloads, remote, storage
from tokenbale._storage.retry import Unreachable
from tokenbale.cards.details import CardDetails
from tokenbale.cards.render import check_card


@dataclass(frozen=True)
class Extras:
    """What a caller adds to the commit of a run."""

    amend: Callable[[Config], Config] | None = None  # changes the manifest's record before it is published
    card: CardDetails | None = None
    files: Mapping[str, bytes] = field(default_factory=dict)


@dataclass(frozen=True)
class Outcome:
    config: Config
    sources: Sequence[Source]
    notes: tuple[str, ...]
    added: Config | None = None  # the new rows alone, where the run appended
    skipped: tuple[skips.Skip, ...] = ()
    report: dict[str, Any] = field(default_factory=dict)  # the steps' own keys
    was_complete: bool = False


def destination_of(request: Request, folder: str) -> Destination:
    options = request.options
    remote.require_writable(storage.absolute(folder))
    return Destination(
        storage.absolute(folder),
        options.config or DEFAULT_CONFIG,
        config_is_named=bool(options.config),
        overwrite=options.overwrite,
        is_shared=bool(options.task),
    )


def spec_for(request: Request, destination: Destination) -> RunSpec:
    """Resolve the request, and check that its sources lie apart from the destination. May raise `NothingNew`."""
    old = destination.manifest.get(destination.config) if request.options.append else None
    if request.options.append and old is None and destination.manifest.configs and not destination.config_is_named:
        names = ", ".join(config.name for config in destination.manifest.configs)
        raise UsageError(f"--append: the dataset has no default config. Give --config with one of: {names}.")
    spec = resolve(request, appends_to=(destination.folder, old) if old else None)
    destination.require_apart(
        [(item.location, item.source) for item in spec.sources if item.location], spec.execution.work_dir
    )
    return spec


def already_done(spec: RunSpec, destination: Destination) -> Outcome | None:
    config = destination.finished(spec.identity)
    if config is None:
        return None
    return Outcome(config, [item.source for item in spec.sources], config.notes, was_complete=True)


def nothing_new(destination: Destination, found: NothingNew) -> Outcome:
    config = destination.manifest.get(destination.config)
    assert config
    added = replace(config, splits={}, sources=(), ledger=Ledger(0, 0, 0, 0), trained_tokens=None)
    return Outcome(config, found.sources, tuple(found.notes), added, was_complete=True)


def require_room(spec: RunSpec, destination: Destination) -> None:
    destination.require_room(spec.output.format, is_append=spec.earlier is not None)
    if spec.earlier is None:
        for step in spec.steps:
            for flag, paths in step.files_read.items():
                destination.require_kept(flag, paths)
    check_card(destination.path(CARD))
    dropped_list.require_free(spec, destination.folder)


def list_dropped_again(spec: RunSpec, destination: Destination) -> None:
    """Write the list of `--dropped` for a dataset that is complete already."""
    if spec.output.dropped_list:
        dropped_list.require_free(spec, destination.folder)
        with passing_stages(spec) as stages:
            dropped_list.write_list(spec, make_plan(spec, stages))


@contextmanager
def stages_in(work: str, name: str, execution: Execution) -> Iterator[Stages]:
    with executor_for(execution.workers, execution.ray) as executor:
        executor.require_shared(work)
        yield Stages(storage.join(work, f"run-{name}"), storage.join(work, "text"), executor, execution.task)


@contextmanager
def passing_stages(spec: RunSpec) -> Iterator[Stages]:
    """Stages whose scratch files lie outside the destination, and are removed afterwards."""
    with tempfile.TemporaryDirectory(prefix="tokenbale-") as temporary:
        work = spec.execution.work_dir or storage.absolute(temporary)
        with stages_in(work, f"dry-{spec.identity}", spec.execution) as stages:
            yield replace(stages, is_resumable=bool(spec.execution.work_dir))
        stages.clear()


def run(request: Request, folder: str, extras: Extras | None = None) -> Outcome:
    destination = destination_of(request, folder)
    task = request.options.task
    with destination.locked():
        resumed = destination.is_committing
        if resumed and task and task[0]:
            raise Unfinished("Task 0 is publishing the dataset. Run every task again until they exit with 0.")
        destination.finish_commit()
        try:
            spec = spec_for(request, destination)
        except NothingNew as found:
            return replace(nothing_new(destination, found), was_complete=not resumed)
        claimed = False
        try:
            done = already_done(spec, destination) if resumed or task or not destination.overwrite else None
            if done:
                if not (destination.is_committing or destination.is_claimed_by_another(spec.identity)):
                    destination.clear()  # what a task began while task 0 was publishing
                if not (resumed or task):
                    list_dropped_again(spec, destination)
                return replace(done, was_complete=not resumed)
            require_room(spec, destination)
            destination.claim(spec.identity, is_append=spec.earlier is not None)
            claimed = True
            return _carry_out(spec, destination, extras or Extras())
        except Unfinished:
            raise
        except (TokenbaleError, OSError) as error:
            if task and (destination.is_committing or destination.finished(spec.identity)):
                raise Unfinished("Task 0 published the dataset meanwhile. Run this task once more.") from None
            is_bad_input = isinstance(error, TokenbaleError | FileNotFoundError)
            if claimed and is_bad_input and not (task or destination.is_committing):
                _give_up(destination)
            raise


def _give_up(destination: Destination) -> None:
    """Free the folder after bad input. Costly work, such as tokenized text, is kept for the corrected run."""
    destination.release()
    if sum(file.size for file in destination.work_files()) < limits.PART_BYTES:
        destination.clear()
        storage.remove_empty_folders(destination.path(WORK))


def _carry_out(spec: RunSpec, destination: Destination, extras: Extras) -> Outcome:
    execution = spec.execution
    sources = [item.source for item in spec.sources]
    staging = Staging(destination, destination.path(WORK, f"run-{spec.identity}", "staged"))
    # A work folder may serve several destinations, and receipts name the files that are staged in one of them.
    name = records.fingerprint(spec.identity, destination.folder) if execution.work_dir else spec.identity
    memo = inputs.read_memo(destination.folder, destination.config)
    work = execution.work_dir or destination.path(WORK)
    with stages_in(work, name, execution) as stages, _downloading_once(sources, work):
        if execution.work_dir:
            stages.executor.require_shared(destination.path(WORK))
        try:
            # With `--task`, another process reads the rows next.
            may_hold = not execution.task and not any(step.needs_memory for step in spec.steps)
            plan = make_plan(spec, stages, held_bytes=limits.HELD_BYTES if may_hold else 0)
            results = _write(spec, plan, stages, staging.folder)
            whole = list(read_in_full(spec, plan).values())
            contents = inputs.contents_of(whole, [file for source in whole for file in source.files], memo, stages)
        except DataError as error:
            if not isinstance(error, Unreachable):
                _require_unchanged(sources, stages)  # a likelier cause than the damage that it led to
            raise
    require_rows(spec, plan, {name: sum(len(item.shards) for item in items) for name, items in results.items()})
    if execution.task and execution.task[0]:
        raise Unfinished("Every stage is done, and task 0 publishes the dataset. Run every task again.")
    _require_unchanged(sources, stages)
    written = written_config(spec, plan, results, contents, staging)
    config = whole_config(spec, plan, written, results, staging)
    config = extras.amend(config) if extras.amend else config
    replaced = None if spec.earlier else destination.manifest.get(config.name)
    warnings = [
        *replacing.on_moved_documents(replaced, spec.recipe, config.sources),
        *replacing.on_derived_configs(destination.manifest.with_config(config), config.name),
    ]
    memo = (memo if spec.earlier else {}) | inputs.memo_of(contents)
    dropped_list.write_list(spec, plan)
    done = done_stamp(spec.identity, config) + records.dump(memo)
    destination.commit(staging.journal(config, done, extras.card, extras.files))
    stages.clear()
    return Outcome(
        config, sources, (*config.notes, *warnings), written if spec.earlier else None, plan.skipped, plan.report
    )


def _downloading_once(sources: Sequence[Source], work: str) -> AbstractContextManager[None]:
    """Keep what is downloaded in the work folder, if that is on a local disk."""
    sizes = {file.path: file.size for source in sources for file in source.files if storage.is_remote(file.path)}
    return downloads.keeping(sizes, work) if sizes and not storage.is_remote(work) else nullcontext()


def _write(spec: RunSpec, plan: Plan, stages: Stages, staging: str) -> dict[str, list[Written]]:
    jobs = [job for split in plan.splits.values() for job in split.jobs]
    is_remote = any(storage.is_remote(item.source.root) for item in spec.sources) or storage.is_remote(stages.folder)
    workers = Threads(spec.execution.workers).workers
    reads_ahead = is_remote or len(jobs) < workers
    threads = 1 if spec.execution.ray else max(workers // max(len(jobs), 1), 1)
    for_example = plan.splits["train"].jobs if "train" in plan.splits else jobs  # the first gives the card's example
    for_trainer = spec.output.trainer is not None
    tasks = []
    for at, job in enumerate(jobs):
        keeps_example = bool(for_example) and job is for_example[0]
        stem = f"{staging}/{at}"
        tasks.append(WriteTask(job, plan.writer, plan.schema, stem, reads_ahead, keeps_example, for_trainer, threads))
    unit = "tokens" if spec.column else "rows"
    results = iter(stages.map("Writing", write_job, tasks, Written, sizes=[job.size for job in jobs], unit=unit))
    return {name: [next(results) for _ in split.jobs] for name, split in plan.splits.items()}


def _require_unchanged(sources: Sequence[Source], stages: Stages) -> None:
    """Refuse a source that changed during the run, and delete what was made from it: it may be put back as it was."""
    files = [file for source in sources for file in source.files]
    try:
        with ThreadPoolExecutor(16 if any(storage.is_remote(file.path) for file in files) else 1) as pool:
            list(pool.map(storage.require_unchanged, files))
    except DataError as error:
        if error.cure == CHANGED:
            stages.discard()
        raise
