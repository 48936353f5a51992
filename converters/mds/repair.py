"""Saving rows from damaged MDS shards. Each shard has its own header, so none needs the index."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa

from tokenbale._base import limits
from tokenbale._base.errors import DataError
from tokenbale._base.reading import ReadOptions
from tokenbale._model.parts import Part, Source
from tokenbale._storage import storage
from tokenbale._storage.storage import File
from tokenbale.converters.base import Listing
from tokenbale.converters.mds import reader
from tokenbale.converters.mds.index import Data, Entry, read_index
from tokenbale.converters.mds.part import ShardPart
from tokenbale.converters.mds.schemas import schema_of
from tokenbale.converters.mds.shard import Shard, WrongHash, codec_of, read_start
from tokenbale.converters.shared.files.splits import splits_by_name
from tokenbale.converters.shared.repair import (
    Attempt,
    DamagedShard,
    Loss,
    Plan,
    RecoveredRows,
    Repair,
    Saved,
    sound_runs,
)

_NO_INDEX = "There is no index that lists the shards. So tokenbale cannot tell whether the last shards are missing."
_NUMBERED = re.compile(r"(.*/shard\.)(\d{5})\.mds")


class MdsRepair(Repair):
    def claims(self, listing: Listing, opened: Source | DataError) -> bool:
        if isinstance(opened, Source):
            return opened.format == "mds"
        return bool(reader.claim(listing).files)

    def plan(self, listing: Listing, opened: Source | DataError, options: ReadOptions) -> Plan:
        """Take the shards in the order of the index, as far as there is one, and then the others by name."""
        attempts = {File(attempt.file, 0, ""): attempt for attempt in _attempts(listing, options)}
        has_top_index = any(storage.parent(index.path) == listing.root for index in reader.top_indexes(listing))
        splits = splits_by_name(listing, list(attempts), [], "merged" if has_top_index else "datasets")
        return Plan("mds", {name: [attempts[file] for file in files] for name, files in splits.items()})

    def recover(self, damaged: DamagedShard, options: ReadOptions, saved: Saved) -> RecoveredRows | None:
        if not damaged.is_cut_short:
            return None
        found = Saved(lost=saved.lost)
        _save_shard(damaged.data, None, options, found, rows=damaged.shard.tally.rows)
        parts: list[tuple[Part, int]] = []
        for part, own in found.parts:
            assert isinstance(part, ShardPart)
            schema = pa.schema([*own, *(field for field in damaged.config.schema if field.name not in own.names)])
            parts.append((replace(part, schema=schema), part.run.start))
        return RecoveredRows(parts)


REPAIR = MdsRepair()


def _attempts(listing: Listing, options: ReadOptions) -> Iterator[Attempt]:
    files = {file.path.rpartition(".mds")[0] + ".mds": file for file in reader.distinct_shards(listing)}
    listed = dict(_listed_shards(listing))
    for path, entry in listed.items():
        if path in files:
            yield Attempt(files[path].path, partial(_save_shard, files[path], entry, options))
        else:
            yield Attempt.hopeless(Loss(path, "it is missing", 0, entry.samples))
    for path, file in files.items():
        if path in listed:
            continue
        attempt = Attempt(file.path, partial(_save_shard, file, None, options))
        if listed:
            attempt = attempt.noting_unlisted(storage.relative(file.path, listing.root))
        elif listing.is_folder:
            attempt = replace(attempt, note=_NO_INDEX)
        yield attempt
    if listing.is_folder and not listed:
        for path in _gaps(files):
            yield Attempt.hopeless(Loss(path, "it is missing: the other shards' numbers have a gap here"))


def _listed_shards(listing: Listing) -> Iterator[tuple[str, Entry]]:
    """The shards that the topmost readable indexes list."""
    for index in reader.top_indexes(listing):
        folder = storage.parent(index.path)
        try:
            entries = [entry for entry in read_index(index) if isinstance(entry, Entry)]
        except DataError:
            below = (file for file in listing.files if file != index and file.path.startswith(folder + "/"))
            yield from _listed_shards(replace(listing, files=tuple(below)))
        else:
            yield from ((storage.join(folder, entry.raw_data.basename), entry) for entry in entries)


def _gaps(paths: Collection[str]) -> Iterator[str]:
    """The shards that must be missing, because shards with higher numbers exist."""
    numbers = defaultdict(set)
    for match in filter(None, map(_NUMBERED.fullmatch, paths)):
        numbers[match[1]].add(int(match[2]))
    for start, present in numbers.items():
        yield from (f"{start}{number:05d}.mds" for number in range(max(present)) if number not in present)


@dataclass(frozen=True, repr=False)
class ShardRows(ShardPart):
    """Rows of a shard that is not sound as a whole."""

    def shard(self) -> Shard:
        return _readable_start(self.file, self.entry).only(self.run)


def _readable_start(file: File, entry: Entry) -> Shard:
    return Shard.parse(read_start(file, codec_of(file), entry.raw_data.bytes, up_to_damage=True), file.path)


def _save_shard(file: File, listed: Entry | None, options: ReadOptions, saved: Saved, rows: int | None = None) -> None:
    """Save a shard's sound rows. Its own header counts for more than the index, but the index's hashes must hold."""
    try:
        entry = reader.own_entry(file)
    except DataError:
        count = listed.samples if listed else rows
        saved.lost.append(Loss(file.path, "it is damaged or cut short within its first block", 0, count))
        return
    codec, stored = codec_of(file), None
    if listed:
        stored = listed.zip_data if codec else listed.raw_data
        if stored and stored.bytes == file.size and (stored.hashes or listed.raw_data.hashes):
            entry = replace(entry, raw_data=replace(entry.raw_data, hashes=listed.raw_data.hashes))
            if codec:
                entry = replace(entry, zip_data=listed.zip_data)
    schema = schema_of(ShardPart.whole(file, pa.schema([]), entry, codec), options, saved.notes)
    try:
        Shard.read(file, codec, entry)
    except DataError as error:
        # A failed hash or checksum does not say which rows are wrong, so none can be trusted.
        if isinstance(error, WrongHash) or (codec and not _is_cut_short(file, entry, stored)):
            saved.lost.append(Loss(file.path, error.problem, 0, entry.samples))
            return
    runs = sound_runs(range(entry.samples), partial(_check_cells, _readable_start(file, entry)), file.path, saved)
    saved.parts += [(ShardRows(file, schema, entry, codec, run), schema) for run in runs]


def _check_cells(shard: Shard, run: range) -> None:
    for cells in shard.only(run).cells().values():
        if cells.encoding.is_array:
            cells.arrays(None)
        elif cells.encoding.name in ("str", "json"):
            cells.plain(pa.string())


def _is_cut_short(file: File, entry: Entry, stored: Data | None) -> bool:
    """Whether a compressed shard is too short, and decompressing it fails for that reason."""
    if stored and stored.bytes <= file.size:
        return False
    if not stored and len(_readable_start(file, entry).data) >= entry.raw_data.bytes:
        return False
    try:
        read_start(file, codec_of(file), limits.SHARD_BYTES)
    except DataError as error:
        return "truncated" in error.problem.lower()
    return False
