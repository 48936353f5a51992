"""How to save the rows of a dataset that we wrote. No file whose hash fails is believed, unless it is cut short."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa

from tokenbale._base.errors import DataError
from tokenbale._base.reading import ReadOptions
from tokenbale._model.manifest import Config, Shard, StoredFile
from tokenbale._model.parts import TOKENS, Part, Source
from tokenbale._model.ragged import Ragged, offsets_of
from tokenbale._model.tally import Tally
from tokenbale._sources.stored import HashedFile, StoredPart, hashed_file, writer_of
from tokenbale._storage import storage
from tokenbale._storage.storage import File
from tokenbale.converters.datatrove import METADATA
from tokenbale.converters.mds.reader import ShardPart
from tokenbale.converters.shared import salvage
from tokenbale.converters.shared.flat import Even, Flat, FlatPart, Numbers
from tokenbale.converters.shared.salvage import Loss, Saved, Steps

Placed = list[tuple[Part, int]]  # each with its first row in the shard


def steps(source: Source, config: Config, options: ReadOptions) -> Steps:
    parts = defaultdict(list)
    for part in source.parts:
        parts[part.where].append(part)
    return {
        name: [
            (item.path, partial(item.save, parts[item.path]))
            for item in (_StoredShard(source.root, config, shard, options) for shard in split.shards)
        ]
        for name, split in config.splits.items()
    }


def with_sound_records(root: str, config: Config) -> tuple[Config, list[Loss]]:
    """The config without a damaged copy of its tokenizer, or damaged origins."""
    lost = []
    if (record := config.tokenizer) and record.file and not _sound(root, record.file):
        lost.append(Loss(storage.join(root, record.file.path), "the copy of the tokenizer is missing or has changed"))
        config = replace(config, tokenizer=replace(record, file=None))
    if damaged := [file for file in config.origins_files if not _sound(root, file)]:
        reason = "it is missing or has changed, so the rows' documents and their other columns are no longer known"
        lost += [Loss(storage.join(root, file.path), reason) for file in damaged]
        config = replace(config, splits={name: replace(split, origins=()) for name, split in config.splits.items()})
    return config, lost


def _sound(root: str, stored: StoredFile) -> HashedFile | None:
    with suppress(DataError):
        (file := hashed_file(root, stored)).check()
        return file
    return None


def _end_to_end(parts: Sequence[Part]) -> Placed:
    return list(zip(parts, offsets_of([part.rows or 0 for part in parts]).tolist(), strict=False))


@dataclass(frozen=True)
class _StoredShard:
    root: str
    config: Config
    shard: Shard
    options: ReadOptions

    @property
    def path(self) -> str:
        return storage.join(self.root, self.shard.files[0].path)

    def save(self, opened: Sequence[Part], saved: Saved) -> None:
        shard, writer = self.shard, writer_of(self.config)
        files = [_sound(self.root, file) for file in shard.files]
        needed = [file for file, stored in zip(files, shard.files, strict=True) if not stored.path.endswith(METADATA)]
        sidecar = _sound(self.root, shard.sidecar) if shard.sidecar else None
        data = storage.stat(self.path)
        cut = data if data and data.size < shard.files[0].size else None
        is_pair, placed = self.config.format in ("megatron", "fast-llm"), Placed()
        if all(files) and opened and (sidecar or not shard.sidecar):
            for part in opened:
                salvage.save_part(part, self.config.schema, saved)
        elif all(needed) and writer.keeps_boundaries:
            placed = _end_to_end(writer.reopen(tuple(file.file for file in files if file), shard))
        elif cut and self.config.format == "mds":
            placed = self._of_cut_mds(cut, saved)
        elif cut and is_pair and files[-1]:
            salvage.save_pair(files[-1].file, cut, found := Saved(lost=saved.lost))
            placed = [(part, part.first) for part, _ in found.parts if isinstance(part, FlatPart)]
        elif data and is_pair and (cut or files[0]):
            placed, is_exact = self._without_index(data, saved)
            sidecar = sidecar if is_exact else None
        else:
            saved.lost.append(Loss(self.path, "it or a file beside it is missing or has changed", 0, shard.tally.rows))
        schema = self.config.schema if sidecar else writer.schema
        saved.parts += [
            (StoredPart((part,), first, part.rows or 0, (), sidecar, writer, schema), schema) for part, first in placed
        ]
        if placed and not sidecar and (beside := ", ".join(self.config.sidecar_columns)):
            saved.lost.append(Loss(self.path, f"its saved rows lack {beside}, which its sidecar held"))

    def _of_cut_mds(self, file: File, saved: Saved) -> Placed:
        salvage.save_shard(file, None, self.options, found := Saved(lost=saved.lost), rows=self.shard.tally.rows)
        placed = Placed()
        for part, own in found.parts:
            assert isinstance(part, ShardPart)
            schema = pa.schema([*own, *(field for field in self.config.schema if field.name not in own.names)])
            placed.append((replace(part, schema=schema), part.run.start))
        return placed

    def _without_index(self, data: File, saved: Saved) -> tuple[Placed, bool]:
        """The rows of a `.bin`, and whether the manifest's tally proves them to be those that were written."""
        tally, dtype = self.shard.tally, writer_of(self.config).token_dtype
        ids = Numbers(data, 0, dtype.name, data.size // dtype.itemsize)
        parts: Sequence[Part] = Flat(ids, Even(tally.longest or 1, ids.count), (data,)).parts()
        if not (is_exact := self._are_its_rows(parts)):
            eos = self.options.eos if isinstance(self.options.eos, int) else self.config.separators.eos
            options = replace(self.options, eos="auto" if eos is None else eos, input_dtype=dtype.name)
            salvage.save_bare(data, options, found := Saved(lost=saved.lost))
            is_exact = self._are_its_rows(parts := [part for part, _ in found.parts])
        if not (is_exact or self.config.sidecar_columns):
            saved.lost.append(Loss(data.path, "its rows are cut at EOS, which does not give the rows that it had"))
        return _end_to_end(parts), is_exact

    def _are_its_rows(self, parts: Sequence[Part]) -> bool:
        tally, found = self.shard.tally, (Ragged.from_arrow(part.read([TOKENS]).column(0)) for part in parts)
        return sum(part.rows or 0 for part in parts) == tally.rows and Tally.total(map(Tally.of, found)) == tally
