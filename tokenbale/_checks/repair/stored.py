"""Plan the repair of a dataset that tokenbale wrote. A file whose hash fails is not used, unless it is cut short."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from tokenbale._base.errors import DataError
from tokenbale._base.reading import ReadOptions
from tokenbale._model.config import Config, Shard, StoredFile
from tokenbale._model.parts import Part, Source
from tokenbale._sources.hashed_files import HashedFile, hashed_file
from tokenbale._sources.stored import StoredPart, writer_of
from tokenbale._storage import storage
from tokenbale.converters import formats
from tokenbale.converters.shared.repair import (
    Attempt,
    DamagedShard,
    Loss,
    Plan,
    RecoveredRows,
    Saved,
    repair_of,
    save_whole_part,
    with_first_rows,
)


def plan(source: Source, config: Config, options: ReadOptions) -> Plan:
    parts = defaultdict(list)
    for part in source.parts:
        parts[part.where].append(part)

    def attempt(shard: Shard) -> Attempt:
        path = storage.join(source.root, shard.files[0].path)
        return Attempt(path, partial(_save_shard, source.root, config, shard, parts[path], options))

    return Plan(source.format, {name: list(map(attempt, split.shards)) for name, split in config.splits.items()})


def without_damaged_records(root: str, config: Config) -> tuple[Config, list[Loss]]:
    """Take the copy of the tokenizer and the origins out of the config if their files are damaged."""
    lost = []
    tokenizer = config.tokenizer
    if tokenizer and tokenizer.file and not _if_sound(root, tokenizer.file):
        path = storage.join(root, tokenizer.file.path)
        lost.append(Loss(path, "the copy of the tokenizer is missing or has changed"))
        config = replace(config, tokenizer=replace(tokenizer, file=None))
    damaged = [file for file in config.origins_files if not _if_sound(root, file)]
    if damaged:
        reason = "it is missing or has changed, so the rows' documents and their other columns are no longer known"
        lost += [Loss(storage.join(root, file.path), reason) for file in damaged]
        config = replace(config, splits={name: replace(split, origins=()) for name, split in config.splits.items()})
    return config, lost


def _if_sound(root: str, stored: StoredFile) -> HashedFile | None:
    try:
        file = hashed_file(root, stored)
        file.check()
    except DataError:
        return None
    return file


def _save_shard(
    root: str, config: Config, shard: Shard, opened: Sequence[Part], options: ReadOptions, saved: Saved
) -> None:
    files = [_if_sound(root, file) for file in shard.files]
    sidecar = _if_sound(root, shard.sidecar) if shard.sidecar else None
    if opened and all(files) and (sidecar or not shard.sidecar):
        for part in opened:
            save_whole_part(part, config.schema, saved)
        return
    path = storage.join(root, shard.files[0].path)
    recovered = _recover(path, config, shard, files, options, saved)
    if recovered is None:
        saved.lost.append(Loss(path, "it or a file beside it is missing or has changed", 0, shard.tally.rows))
        return
    if not recovered.match_sidecar:
        sidecar = None
    writer = writer_of(config)
    schema = config.schema if sidecar else writer.schema
    for part, first_row in recovered.parts:
        saved.parts.append((StoredPart((part,), first_row, part.rows or 0, (), sidecar, writer, schema), schema))
    if recovered.parts and config.sidecar_columns and not sidecar:
        names = ", ".join(config.sidecar_columns)
        saved.lost.append(Loss(path, f"its saved rows lack {names}, which its sidecar held"))


def _recover(
    path: str, config: Config, shard: Shard, files: Sequence[HashedFile | None], options: ReadOptions, saved: Saved
) -> RecoveredRows | None:
    """Read a shard's rows without its sidecar, as far as its own files allow."""
    writer = writer_of(config)
    sound_files = tuple(item.file if item else None for item in files)
    damaged = [stored.path for stored, file in zip(shard.files, files, strict=True) if file is None]
    if writer.keeps_boundaries and all(name.endswith(writer.optional_suffixes) for name in damaged):
        return RecoveredRows(with_first_rows(writer.reopen(tuple(filter(None, sound_files)), shard)))
    data, repair = storage.stat(path), repair_of(formats.get(config.format))
    if data is None or repair is None:
        return None
    dtype = writer.token_dtype.name if writer.needs_tokens else None
    return repair.recover(DamagedShard(config, shard, data, sound_files, dtype), options, saved)
