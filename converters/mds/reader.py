"""MDS folders and shards, read without unpacking anything and without unpickling."""

from collections import Counter, defaultdict
from dataclasses import asdict, dataclass, field, replace
from typing import NamedTuple

import pyarrow as pa

from tokenbale._base.errors import RESTORE, DataError
from tokenbale._base.reading import ReadOptions
from tokenbale._model.parts import Source
from tokenbale._storage import storage
from tokenbale._storage.storage import File
from tokenbale.converters.base import Claim, Listing
from tokenbale.converters.listing import SameFile
from tokenbale.converters.mds.index import CODECS, INDEX, Data, Entry, read_index
from tokenbale.converters.mds.part import ShardPart
from tokenbale.converters.mds.schemas import declared_schema, schema_of
from tokenbale.converters.mds.shard import Shard, codec_of
from tokenbale.converters.shared.files import claims
from tokenbale.converters.shared.files.splits import Splits, final_splits, named_splits
from tokenbale.converters.shared.tables.typed_tables import shared_schema

SHARD_EXTENSIONS = (".mds", *(f".mds.{codec}" for codec in CODECS))


class _Listed(NamedTuple):
    """A shard as an index lists it."""

    entry: Entry
    folder: str  # of the index

    @property
    def paths(self) -> list[str]:
        """The path of its raw file, and that of its compressed file if it has one."""
        return [storage.join(self.folder, data.basename) for data in self.entry.listed]


@dataclass
class _Found:
    """What the indexes list, and what of it is there."""

    listing: Listing
    entries: list[Entry] = field(default_factory=list)
    parts: list[ShardPart] = field(default_factory=list)
    files: list[File] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    problems: list[DataError] = field(default_factory=list)

    def read_index(self, index: File) -> dict[File, _Listed]:
        """The shards that an index lists, each under the file to read, or under a stand-in if that is missing."""
        self.files.append(index)
        shards = {}
        for entry in read_index(index):
            if isinstance(entry, DataError):
                self.problems.append(entry)
                continue
            shard = _Listed(entry, storage.parent(index.path))
            file = next(filter(None, map(self.listing.find, shard.paths)), File(shard.paths[-1], 0, ""))
            if file in shards:
                fix = "Remove one of its entries. `merge_index` causes this when folders at two places share a name."
                self.problems.append(DataError(shard.paths[0], "the index lists this shard twice", fix))
            shards[file] = shard
        return shards

    def add(self, entry: Entry, folder: str) -> None:
        paths = _Listed(entry, folder).paths
        self.entries.append(entry)
        files = zip(map(self.listing.find, paths), entry.listed, strict=True)
        present = [(file, data) for file, data in files if file]
        wrong = [_wrong_size(file, data, data is entry.raw_data) for file, data in present if file.size != data.bytes]
        self.problems += wrong
        if not present:
            self.missing.append(paths[-1])
        elif not wrong:
            file, data = present[0]  # the raw one where a cache has both, as the real reader takes it
            codec = None if data is entry.raw_data else CODECS[(entry.compression or "").partition(":")[0]]
            self.files.append(file)
            self.parts.append(ShardPart.whole(file, pa.schema([]), entry, codec))


def _wrong_size(file: File, data: Data, is_raw: bool) -> DataError:
    where = file.path
    if is_raw and file.size < data.bytes:
        try:
            where += f", row {int((Shard.peek(file, None).declared[1:] <= file.size).sum())}"
        except DataError:
            where = file.path
    cut = "it is cut short: " if file.size < data.bytes else ""
    return DataError(where, f"{cut}it has {file.size:,} bytes, but the index lists {data.bytes:,}", RESTORE)


def own_entry(file: File) -> Entry:
    """The index entry that a shard implies."""
    shard, name = Shard.peek(file, codec_of(file), 0), storage.name(file.path)
    zipped = Data(name, file.size, {}) if codec_of(file) else None
    raw = Data(name.rpartition(".")[0] if zipped else name, int(shard.declared[-1]), {})
    header = replace(shard.header, compression=name.rpartition(".")[2].lower() if zipped else None)
    return Entry(**asdict(header), samples=len(shard.declared) - 1, raw_data=raw, zip_data=zipped)


def distinct_shards(listing: Listing) -> list[File]:
    """The shard files, without the compressed twins of raw ones."""
    files = listing.with_suffix(*SHARD_EXTENSIONS)
    raw = {file.path for file in files if not codec_of(file)}
    return [file for file in files if not (codec_of(file) and file.path.rpartition(".")[0] in raw)]


def top_indexes(listing: Listing) -> list[File]:
    """The indexes that no other stands above: a merged index already lists its sub-folders' shards."""
    with_shards = {storage.parent(file.path) for file in listing.with_suffix(*SHARD_EXTENSIONS)}
    indexes = {storage.parent(file.path): file for file in listing.with_suffix(f"/{INDEX}")}
    while True:
        tops = claims.top_folders(indexes)
        foreign = [folder for folder in tops if folder not in with_shards and _is_foreign(indexes[folder])]
        if not foreign:
            return [indexes[folder] for folder in tops]
        for folder in foreign:
            del indexes[folder]


def _is_foreign(index: File) -> bool:
    """Whether an `index.json` with no shards beside it is some other tool's."""
    return b'"shards"' not in claims.first_bytes(index)


def claim(listing: Listing) -> Claim:
    shards = listing.with_suffix(*SHARD_EXTENSIONS)
    folders = tuple(storage.parent(index.path) + "/" for index in top_indexes(listing))
    data = distinct_shards(listing)
    indexes = [file for file in listing.with_suffix(f"/{INDEX}") if file.path.startswith(folders)]
    compressed_twins = sorted(set(shards) - set(data), key=lambda file: file.path)
    return Claim(tuple(data), (*indexes, *compressed_twins), "index")


def _listed_shards(listing: Listing, notes: list[str], found: _Found) -> tuple[Splits, dict[File, _Listed]]:
    """The shards by split, and what the indexes say of each."""
    indexes = top_indexes(listing)
    if not indexes and listing.is_folder:
        fix = "If its writer was stopped or the index is lost, `tokenbale repair` rebuilds it from the shards."
        raise DataError(listing.root, f"it holds MDS shards and no {INDEX}", fix)
    if not indexes:
        listed = {file: _Listed(own_entry(file), storage.parent(file.path)) for file in distinct_shards(listing)}
        return {"train": list(listed)}, listed
    splits: Splits = defaultdict(list)
    listed = {}
    for split, members in named_splits(listing, indexes, notes, "datasets").items():
        splits[split] += []
        for index in members:
            shards = found.read_index(index)
            listed.update(shards)
            inside = replace(listing, root=storage.parent(index.path))
            # An index may have merged the folders of several splits.
            for name, files in named_splits(inside, list(shards), [], "merged").items():
                splits[name if split == "train" else split] += files
    if any(splits.values()) and not splits.get("train"):
        splits.pop("train", None)
    return splits, listed


def _with_listed_links(listing: Listing, listed: dict[File, _Listed]) -> Listing:
    """The listing in which the shards of one index all count as different files, even where they are links to one."""
    same_files, seen = dict(listing.same_files), Counter[object]()
    for file, shard in listed.items():
        if file.path in same_files:
            same = same_files[file.path]
            seen[shard.folder, same.identity] += 1
            same_files[file.path] = SameFile((same.identity, seen[shard.folder, same.identity]), same.is_link)
    return replace(listing, same_files=same_files)


def open_source(listing: Listing, options: ReadOptions) -> Source:
    found = _Found(listing)
    notes: list[str] = []
    shards_by_split, listed = _listed_shards(listing, notes, found)
    splits: dict[str, range] = {}  # each split's places in `found.parts`
    for split, shards in final_splits(_with_listed_links(listing, listed), shards_by_split, notes).items():
        start = len(found.parts)
        for shard in shards:
            found.add(*listed[shard])
        splits[split] = range(start, len(found.parts))
    if found.missing:
        count = f"{len(found.missing):,} of the {len(found.entries):,} shards that the index lists"
        problem = f"this shard is missing: {count} {'are' if len(found.missing) > 1 else 'is'} missing"
        fix = "Copy them from where you got them, or read the others by naming their files or with `tokenbale repair`."
        found.problems.insert(0, DataError(found.missing[0], problem, fix))
    schema = _schema(found, options, notes)
    parts = [replace(part, schema=schema) for part in found.parts]
    groups: dict[str, list[ShardPart]] = defaultdict(list)
    for part in parts:
        folder = storage.parent(listing.relative(part.file))
        if folder:
            groups[folder.replace("/", ".")] += part.cut()
    known = {path for shard in listed.values() for path in shard.paths}
    return Source(
        format="mds",
        root=listing.root,
        schema=schema,
        splits={split: tuple(piece for at in places for piece in parts[at].cut()) for split, places in splits.items()},
        files=tuple(found.files),
        rows=sum(entry.samples for entry in found.entries),
        raw_bytes=sum(entry.raw_data.bytes for entry in found.entries),
        problems=tuple(found.problems),
        missing=tuple(found.missing),
        strays=tuple(file.path for file in listing.with_suffix(*SHARD_EXTENSIONS) if file.path not in known),
        notes=tuple(dict.fromkeys(notes)),
        groups={name: tuple(members) for name, members in groups.items()},
    )


def _schema(found: _Found, options: ReadOptions, notes: list[str]) -> pa.Schema:
    """The schema of all shards. Each distinct set of columns is taken from the first shard that has it."""
    first: dict[object, ShardPart] = {}
    for part in found.parts:
        if part.rows:
            first.setdefault(tuple(part.entry.layout), part)
    if not first and found.entries:
        return declared_schema(found.entries[0])
    schemas = {part.file: schema_of(part, options, notes) for part in first.values()}
    return shared_schema(schemas, options, found.problems)[0]
