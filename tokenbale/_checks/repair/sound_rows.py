"""Put together a source from all the rows of a damaged dataset that are sound."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from tokenbale._base.errors import DataError
from tokenbale._base.reading import ReadOptions
from tokenbale._checks.reading.dataset import is_empty, try_to_open
from tokenbale._checks.repair import foreign, stored
from tokenbale._checks.repair.damaged_manifest import DamagedManifest
from tokenbale._execution.executors import Threads, run_all
from tokenbale._model.config import Config, RepairRecord, Split
from tokenbale._model.parts import Part, Source
from tokenbale._sources.opening import ORPHANED, listing_of, manifest_of, sidecars_of
from tokenbale._storage import storage
from tokenbale.converters.base import Listing
from tokenbale.converters.shared.repair import UNLISTED, Attempt, Loss, Plan, Saved
from tokenbale.converters.shared.tables.unify import conform, unify


class NothingSound(DataError):
    """No row of a config can be saved."""


@dataclass(frozen=True)
class _Widened(Part):
    """A part that is read with the schema of the whole dataset. The columns that it lacks are null."""

    inner: Part
    own_columns: tuple[str, ...]
    schema: pa.Schema

    @property
    def where(self) -> str:
        return self.inner.where

    @property
    def rows(self) -> int | None:
        return self.inner.rows

    def read(self, columns: Sequence[str]) -> pa.Table:
        own = set(self.own_columns)
        table = self.inner.read([name for name in columns if name in own] or self.own_columns[:1])
        return conform(table, pa.schema(map(self.schema.field, columns)), self.where)


@dataclass(frozen=True)
class SoundRows:
    source: Source  # the rows that can be saved
    lost: list[Loss]
    record: RepairRecord  # how much is lost, for the manifest


def config_names(location: str, options: ReadOptions) -> tuple[str, ...]:
    damaged = DamagedManifest.find(listing_of(location))
    if damaged:
        return damaged.config_names
    opened = try_to_open(location, replace(options, on_error="skip"))
    return opened.configs if isinstance(opened, Source) else ()


def sound_rows(location: str, options: ReadOptions, workers: int | None) -> SoundRows:
    """Check every file of one config, and find the rows that can be saved."""
    listing = replace(listing_of(location), split_files=options.split_files)
    damaged = DamagedManifest.find(listing)
    options = replace(options, on_error="skip", ignores_manifest=damaged is not None)
    if damaged is None:
        manifest_of(listing, location)  # refuses a folder whose files a run is replacing
    plan, source = _plan(location, listing, damaged, options)
    saved_rows = None
    if plan is None:
        assert source
        lost = [Loss(problem.where, problem.problem) for problem in source.problems]
        lost += _unread_files(listing, source, set())
        sound, record = replace(source, problems=(), strays=()), RepairRecord(None, None)
    else:
        results = {
            name: run_all(Threads(workers), "Checking", Attempt.run, attempts, None, "files")
            for name, attempts in plan.splits.items()
        }
        sound, lost = _join(listing, plan, results, source)
        made_with = repr((options.eos, options.input_dtype, options.input_config, options.split_files))
        sound = replace(sound, label=storage.name(storage.absolute(location)), made_with=made_with)
        record = _record(lost)
        if sound.rows_are != "stream" and all(part.rows is not None for part in sound.parts):
            saved_rows = {name: sum(part.rows or 0 for part in parts) for name, parts in sound.splits.items()}
    if damaged:
        lost, record = [*damaged.losses(options.input_config, saved_rows), *lost], RepairRecord(None, None)
    return SoundRows(sound, lost, record)


def _plan(
    location: str, listing: Listing, damaged: DamagedManifest | None, options: ReadOptions
) -> tuple[Plan | None, Source | None]:
    """The plan, and the source as far as it can be opened.

    Text formats need no plan: the run that copies them skips their broken lines, and lists those.
    """
    if damaged and damaged.needs_plan:
        return damaged.plan(options)
    opened = try_to_open(location, options)
    if isinstance(opened, DataError):
        return foreign.plan(listing, opened, options), None
    if opened.config:
        plan = stored.plan(opened, opened.config, options)
        config, plan.lost = stored.without_damaged_records(opened.root, opened.config)
        return plan, replace(opened, config=config)
    return (None if opened.parsed else foreign.plan(listing, opened, options)), opened


def _join(
    listing: Listing, plan: Plan, results: dict[str, list[Saved]], source: Source | None
) -> tuple[Source, list[Loss]]:
    """Make one source of the parts that were saved, and one list of the losses."""
    all_results = [saved for items in results.values() for saved in items]
    lost_rows = [loss for saved in all_results for loss in saved.lost]
    tried = {attempt.file for attempts in plan.splits.values() for attempt in attempts}
    lost = [*plan.lost, *lost_rows, *_unread_files(listing, source, tried)]
    schemas = [schema for saved in all_results for _, schema in saved.parts]
    if not schemas:
        reason = lost[0].reason if lost else "it holds none"
        raise NothingSound(listing.root, f"no row can be saved ({reason})", "Copy it again from where you got it.")
    config = source.config if source else None
    if config and lost_rows:
        config = _without_positions(config)
    schema = config.schema if config else unify(schemas)
    splits: dict[str, tuple[Part, ...]] = {
        name: tuple(_Widened(part, tuple(own.names), schema) for saved in items for part, own in saved.parts)
        for name, items in results.items()
    }
    rows_are, notes = None, [note for saved in all_results for note in saved.notes]
    if source and source.format == plan.format:  # otherwise it was opened as something that it is not
        rows_are, notes = source.rows_are, [*source.notes, *notes]
    joined = Source(plan.format, listing.root, schema, splits, listing.files, rows_are=rows_are, config=config)
    # A file that a usual run ignores, such as an unlisted shard, may have been saved or listed as lost.
    inventory = source.inventory if source and source.root == listing.root else ()
    reported = {storage.relative(path, listing.root) for path in (*tried, *(loss.file for loss in lost))}
    inventory = tuple(entry for entry in inventory if entry.role != "ignored" or entry.path not in reported)
    return replace(joined, notes=tuple(dict.fromkeys(notes)), inventory=inventory), lost


def _record(lost: list[Loss]) -> RepairRecord:
    if not lost:
        return RepairRecord(lost_rows=0, lost_tokens=0)
    counts = [loss.rows for loss in lost if loss.rows is not None]
    return RepairRecord(lost_rows=sum(counts) if len(counts) == len(lost) else None, lost_tokens=None)


def _without_positions(config: Config) -> Config:
    """Forget where documents and padding lie in the rows, which is no longer true once rows are lost."""
    has_padding = config.untracked_padding or any(split.padded_rows for split in config.splits.values())
    splits = {name: Split(split.shards) for name, split in config.splits.items()}
    return replace(config, splits=splits, row_length=None, untracked_padding=has_padding)


def _unread_files(listing: Listing, source: Source | None, tried: set[str]) -> list[Loss]:
    strays = source.strays if source else ()
    lost = [Loss(path, "it is empty" if is_empty(path) else UNLISTED) for path in strays if path not in tried]
    if not (source and source.config) and sidecars_of(listing):
        lost.append(Loss(listing.root, f"its sidecars are not read: {ORPHANED}"))
    return lost
