"""A source made of all that is sound in a damaged dataset."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from tokenbale._base.errors import DataError
from tokenbale._base.reading import ReadOptions
from tokenbale._checks.repair import rescue_foreign, rescue_stored
from tokenbale._execution.executors import Threads, run_all
from tokenbale._model.manifest import Split
from tokenbale._model.parts import Part, Source
from tokenbale._sources.opening import ORPHANED, listing_of, manifest_of, open_source, sidecars_of
from tokenbale._storage import storage
from tokenbale.converters.base import Listing
from tokenbale.converters.fast_llm import reader as fast_llm
from tokenbale.converters.mds import reader as mds
from tokenbale.converters.megatron import reader as megatron
from tokenbale.converters.shared.salvage import Loss, Saved, Step
from tokenbale.converters.shared.unify import conform, unify


@dataclass(frozen=True)
class _Widened(Part):
    inner: Part
    own: tuple[str, ...]
    schema: pa.Schema

    @property
    def where(self) -> str:
        return self.inner.where

    def read(self, columns: Sequence[str]) -> pa.Table:
        table = self.inner.read([name for name in columns if name in self.own] or self.own[:1])
        return conform(table, pa.schema(map(self.schema.field, columns)), self.where)


class NothingSound(DataError):
    pass


def configs_of(location: str, options: ReadOptions) -> tuple[str, ...]:
    try:
        return open_source(location, replace(options, on_error="skip")).configs
    except DataError:
        return ()


def rescue(location: str, options: ReadOptions, workers: int | None) -> tuple[Source, list[Loss]]:
    listing, source, failure = listing_of(location), None, None
    manifest_of(listing, location)  # without a sound one, our configs, sidecars and formats cannot be told apart
    try:
        source = open_source(location, replace(options, on_error="skip"))
    except DataError as error:
        failure = error
    config, lost = source.config if source else None, list[Loss]()
    if source and config:
        format, steps = source.format, rescue_stored.steps(source, config, options)
        config, lost = rescue_stored.with_sound_records(source.root, config)
    elif mds.recognise(listing):
        format, steps = "mds", rescue_foreign.shard_steps(listing, options)
    elif source and source.format == "fast-llm":
        format, steps = source.format, rescue_foreign.fast_llm_steps(listing, options)
    elif megatron.prefixes_of(listing) and (source is None or source.format in ("megatron", "raw")):
        format, steps = "megatron", rescue_foreign.pair_steps(listing, options)
        lost = [Loss(failure.where, failure.problem)] if failure and fast_llm.recognise(listing) else []
    elif source is None:
        assert failure
        raise failure
    elif source.parsed:
        lost = [Loss(item.where, item.problem) for item in source.problems]
        return replace(source, problems=(), strays=()), lost + _left_behind(listing, source, set())
    else:
        format, steps = source.format, rescue_foreign.part_steps(source, options)
    found = {
        name: run_all(Threads(workers), "Checking", _attempt, items, None, "files") for name, items in steps.items()
    }
    every = [saved for items in found.values() for saved in items]
    lost += [loss for saved in every for loss in saved.lost]
    lost += _left_behind(listing, source, {path for items in steps.values() for path, _ in items})
    if not (schemas := [schema for saved in every for _, schema in saved.parts]):
        raise NothingSound(
            listing.root,
            f"no row can be saved ({lost[0].reason if lost else 'it holds none'})",
            "Copy it again from its origin.",
        )
    schema = config.schema if config else unify(schemas)
    splits: dict[str, tuple[Part, ...]] = {
        name: tuple(_Widened(part, tuple(own.names), schema) for s in items for part, own in s.parts)
        for name, items in found.items()
    }
    if config and any(saved.lost for saved in every):  # positions in the rows no longer hold
        untracked = config.untracked_padding or any(split.tail_padding for split in config.splits.values())
        bare = {name: Split(split.shards) for name, split in config.splits.items()}
        config = replace(config, splits=bare, row_length=None, untracked_padding=untracked)
    rescued = Source(
        format,
        listing.root,
        schema,
        splits,
        listing.files,
        config=config,
        label=storage.name(storage.absolute(location)),
        made_with=repr((options.eos, options.input_dtype, options.input_config)),
    )
    opened = source if source and source.format == format else rescued  # a `.bin` without its index opens as raw ids
    notes = tuple(dict.fromkeys([*opened.notes, *(note for saved in every for note in saved.notes)]))
    return replace(rescued, rows_are=opened.rows_are, notes=notes), lost


def _left_behind(listing: Listing, source: Source | None, tried: set[str]) -> list[Loss]:
    lost = [Loss(path, rescue_foreign.UNLISTED) for path in (source.strays if source else ()) if path not in tried]
    if not (source and source.config) and sidecars_of(listing):
        lost.append(Loss(listing.root, f"its sidecars are not read: {ORPHANED}"))
    return lost


def _attempt(task: tuple[str, Step]) -> Saved:
    saved = Saved()
    try:
        task[1](saved)
    except DataError as error:
        return Saved(lost=[Loss(task[0], error.problem)])
    return saved
