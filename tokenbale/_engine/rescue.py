"""A source made of all that is sound in a damaged dataset."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa

from tokenbale._core import storage
from tokenbale._core.errors import DataError
from tokenbale._core.executors import Threads, run_all
from tokenbale._core.manifest import Split
from tokenbale._core.options import Options
from tokenbale._core.parts import Part, Source
from tokenbale._core.storage import File
from tokenbale._engine.survey import readable_columns
from tokenbale.converters import layouts, mds, megatron, salvage
from tokenbale.converters.base import Listing
from tokenbale.converters.flat import companion
from tokenbale.converters.mds_index import Entry, read_index
from tokenbale.converters.salvage import Loss, Saved
from tokenbale.converters.sources import listing_of, open_source
from tokenbale.converters.stored import StoredPart
from tokenbale.converters.unify import conform, unify

Step = Callable[[Saved], None]
Steps = dict[str, list[tuple[str, Step]]]  # by split: a file, and how to save its rows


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


def rescue(location: str, options: Options) -> tuple[Source, list[Loss]]:
    listing, source, failure = listing_of(location), None, None
    try:
        source = open_source(location, replace(options, on_error="skip"))
    except DataError as error:
        failure = error
    lost: list[Loss] = []
    if source and source.config:
        format, steps = source.format, _stored_steps(source, options)
    elif mds.recognise(listing):
        format, steps = "mds", _shard_steps(listing, options)
    elif megatron.prefixes_of(listing) and (source is None or source.format in ("megatron", "fast-llm", "raw")):
        format, steps = (
            "fast-llm" if source and source.format == "fast-llm" else "megatron",
            _pair_steps(listing, source, options),
        )
    elif source is None:
        assert failure
        raise failure
    elif source.parsed:
        return replace(source, problems=()), [Loss(item.where, item.problem) for item in source.problems]
    else:
        format, lost = source.format, [Loss(item.where, item.problem) for item in source.problems]
        steps = {
            name: [(p.where, partial(_save_part, source, p)) for p in parts] for name, parts in source.splits.items()
        }
    found = {
        name: run_all(Threads(options.workers), "Checking", _attempt, items, None, "files")
        for name, items in steps.items()
    }
    every = [saved for items in found.values() for saved in items]
    lost += [loss for saved in every for loss in saved.lost]
    if not (schemas := [schema for saved in every for _, schema in saved.parts]):
        raise DataError(
            listing.root,
            f"no row can be saved ({lost[0].reason if lost else 'it holds none'})",
            "Copy it again from its origin.",
        )
    schema = unify(schemas)
    splits: dict[str, tuple[Part, ...]] = {
        name: tuple(_Widened(part, tuple(own.names), schema) for s in items for part, own in s.parts)
        for name, items in found.items()
    }
    config = source.config if source else None
    if config and lost:  # positions in the rows no longer hold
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
    )
    notes = tuple(dict.fromkeys(note for saved in every for note in saved.notes))
    return replace(rescued, rows_are=source.rows_are if source and source.format != "raw" else None, notes=notes), lost


def _attempt(task: tuple[str, Step]) -> Saved:
    saved = Saved()
    try:
        task[1](saved)
    except DataError as error:
        return Saved(lost=[Loss(task[0], error.problem)])
    return saved


def _lose(loss: Loss, saved: Saved) -> None:
    saved.lost.append(loss)


def _save_part(source: Source, part: Part, saved: Saved) -> None:
    names = readable_columns(source)
    try:
        part.read(names)
        saved.parts.append((part, pa.schema(map(source.schema.field, names))))
    except DataError as error:
        saved.lost.append(Loss(part.where, error.problem, getattr(part, "first", getattr(part, "start", 0)), part.rows))


def _stored_steps(source: Source, options: Options) -> Steps:
    """Our own shards are kept where their hashes hold, and salvaged where they are merely cut short."""
    assert source.config
    steps: Steps = {}
    for name, split in source.config.splits.items():
        for shard in split.shards:
            path = storage.join(source.root, shard.files[0].path)
            parts = [p for p in source.splits[name] if isinstance(p, StoredPart) and p.files[0].file.path == path]
            file, index = storage.stat(path), storage.stat(path[:-4] + ".idx")
            is_cut = file is not None and file.size < shard.files[0].size
            found: list[Step] = [partial(_save_part, source, part) for part in parts]
            salvaging: Step | None = None
            if not parts and file and is_cut and source.format == "mds":
                salvaging = partial(salvage.save_shard, file, None, options, rows=shard.tally.rows)
            elif not parts and file and path.endswith(".bin") and source.format != "llmc" and (is_cut or not index):
                salvaging = partial(_save_bin, file, index, options)
            if salvaging:
                found = [salvaging]
                if beside := ", ".join(source.config.sidecar_columns):
                    found.append(partial(_lose, Loss(path, f"its saved rows lack {beside}, which its sidecar held")))
            elif not parts:
                reason = "it or a file beside it is missing or has changed"
                found = [partial(_lose, Loss(path, reason, 0, shard.tally.rows))]
            steps.setdefault(name, []).extend((path, step) for step in found)
    return steps


def _listed_shards(listing: Listing) -> Iterator[tuple[str, Entry]]:
    for index in mds.top_indexes(listing):
        with suppress(DataError):
            entries = [entry for entry in read_index(index) if isinstance(entry, Entry)]
            yield from ((storage.join(storage.parent(index.path), entry.raw_data.basename), entry) for entry in entries)


def _shard_steps(listing: Listing, options: Options) -> Steps:
    """Shards in the order of the index, as far as there is one, and then the others by name."""
    files = {file.path.rpartition(".mds")[0] + ".mds": file for file in mds.distinct_shards(listing)}
    listed: dict[str, Entry | None] = dict(_listed_shards(listing))
    steps: dict[File, Step] = {}
    for path, entry in (listed | dict.fromkeys(path for path in files if path not in listed)).items():
        if file := files.get(path):
            steps[file] = partial(salvage.save_shard, file, entry, options)
        elif entry:
            steps[File(path, 0, "")] = partial(_lose, Loss(path, "it is missing", 0, entry.samples))
    splits = layouts.splits_by_folder(listing, list(steps))
    is_merged = any(storage.parent(index.path) == listing.root for index in mds.top_indexes(listing))
    return {
        name: [(f.path, steps[f]) for f in items]
        for name, items in ({"train": list(steps)} if is_merged else splits).items()
    }


def _pair_steps(listing: Listing, source: Source | None, options: Options) -> Steps:
    prefixes = megatron.prefixes_of(listing)
    order = {file.path[:-4]: at for at, file in enumerate(source.files if source and not source.problems else ())}
    steps: Steps = {}
    for name, files in layouts.splits_by_name(listing, list(prefixes.values()), []).items():
        for prefix in sorted((file.path[:-4] for file in files), key=lambda prefix: order.get(prefix, 0)):
            data, index = companion(listing, f"{prefix}.bin"), companion(listing, f"{prefix}.idx")
            step = (
                partial(_save_bin, data, index, options)
                if data
                else partial(_lose, Loss(f"{prefix}.bin", "it is missing"))
            )
            steps.setdefault(name, []).append((f"{prefix}.bin", step))
    absent = (path for path in (source.missing if source else ()) if path[:-4] not in prefixes)
    steps.setdefault("train", []).extend((path, partial(_lose, Loss(path, "it is missing"))) for path in absent)
    return steps


def _save_bin(data: File, index: File | None, options: Options, saved: Saved) -> None:
    try:
        if index:
            return salvage.save_pair(index, data, saved)
    except DataError:
        if not (options.input_dtype and isinstance(options.eos, int)):
            raise
    return salvage.save_bare(data, options, saved)
