"""Put together a source from all the rows of a damaged dataset that are sound."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from tokenbale._base.errors import DataError
from tokenbale._base.reading import ReadOptions
from tokenbale._checks.reading.dataset import try_to_open
from tokenbale._checks.repair import foreign, stored
from tokenbale._execution.executors import Threads, run_all
from tokenbale._model.manifest import Config, Split
from tokenbale._model.parts import Part, Source
from tokenbale._sources.opening import ORPHANED, listing_of, manifest_of, sidecars_of
from tokenbale._storage import storage
from tokenbale.converters.base import Listing
from tokenbale.converters.shared.repair import UNLISTED, Attempt, Loss
from tokenbale.converters.shared.unify import conform, unify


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

    def read(self, columns: Sequence[str]) -> pa.Table:
        table = self.inner.read([name for name in columns if name in self.own_columns] or self.own_columns[:1])
        return conform(table, pa.schema(map(self.schema.field, columns)), self.where)


def config_names(location: str, options: ReadOptions) -> tuple[str, ...]:
    opened = try_to_open(location, replace(options, on_error="skip"))
    return opened.configs if isinstance(opened, Source) else ()


def sound_rows(location: str, options: ReadOptions, workers: int | None) -> tuple[Source, list[Loss]]:
    """Check every file of one config. Return a source of the rows that are sound, and what is lost."""
    listing = listing_of(location)
    manifest_of(listing, location)  # without a sound one, our configs, sidecars and formats cannot be told apart
    opened = try_to_open(location, replace(options, on_error="skip"))
    source = opened if isinstance(opened, Source) else None
    config, lost = None, list[Loss]()
    if source and source.config:
        plan = stored.plan(source, source.config, options)
        config, lost = stored.without_damaged_records(source.root, source.config)
    elif source and source.parsed:  # the run that reads it skips the broken lines, and lists them
        lost = [Loss(problem.where, problem.problem) for problem in source.problems]
        return replace(source, problems=(), strays=()), lost + _unread_files(listing, source, set())
    else:
        plan = foreign.plan(listing, opened, options)

    results = {
        name: run_all(Threads(workers), "Checking", Attempt.run, attempts, None, "files")
        for name, attempts in plan.splits.items()
    }
    all_results = [saved for items in results.values() for saved in items]
    lost_rows = [loss for saved in all_results for loss in saved.lost]
    tried = {attempt.file for attempts in plan.splits.values() for attempt in attempts}
    lost += [*plan.lost, *lost_rows, *_unread_files(listing, source, tried)]
    schemas = [schema for saved in all_results for _, schema in saved.parts]
    if not schemas:
        reason = lost[0].reason if lost else "it holds none"
        raise NothingSound(listing.root, f"no row can be saved ({reason})", "Copy it again from its origin.")

    schema = config.schema if config else unify(schemas)
    splits: dict[str, tuple[Part, ...]] = {
        name: tuple(_Widened(part, tuple(own.names), schema) for saved in items for part, own in saved.parts)
        for name, items in results.items()
    }
    rows_are, notes = None, [note for saved in all_results for note in saved.notes]
    if source and source.format == plan.format:  # otherwise it was opened as something that it is not
        rows_are, notes = source.rows_are, [*source.notes, *notes]
    sound = Source(
        plan.format,
        listing.root,
        schema,
        splits,
        listing.files,
        rows_are=rows_are,
        notes=tuple(dict.fromkeys(notes)),
        config=_without_positions(config) if config and lost_rows else config,
        label=storage.name(storage.absolute(location)),
        made_with=repr((options.eos, options.input_dtype, options.input_config)),
    )
    return sound, lost


def _without_positions(config: Config) -> Config:
    """Forget where documents and padding lie in the rows, which is no longer true once rows are lost."""
    has_padding = config.untracked_padding or any(split.tail_padding for split in config.splits.values())
    splits = {name: Split(split.shards) for name, split in config.splits.items()}
    return replace(config, splits=splits, row_length=None, untracked_padding=has_padding)


def _unread_files(listing: Listing, source: Source | None, tried: set[str]) -> list[Loss]:
    strays = source.strays if source else ()
    lost = [Loss(path, UNLISTED) for path in strays if path not in tried]
    if not (source and source.config) and sidecars_of(listing):
        lost.append(Loss(listing.root, f"its sidecars are not read: {ORPHANED}"))
    return lost
