"""MDS folders and shards, read without unpacking anything and without unpickling."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np
import pyarrow as pa

from tokenbale._base import limits
from tokenbale._base.errors import RESTORE, DataError
from tokenbale._base.reading import ReadOptions
from tokenbale._model.columns import TOKEN_NAMES, mark, require_readable
from tokenbale._model.parts import Source
from tokenbale._model.ragged import Ints, gather, is_list
from tokenbale._storage import storage
from tokenbale._storage.storage import File
from tokenbale.converters.base import Listing
from tokenbale.converters.mds.columns import SHAPE_OF, Arrays, Cells, dtype_name, require, shape_field
from tokenbale.converters.mds.index import CODECS, INDEX, Data, Entry, read_index
from tokenbale.converters.mds.sample_reader import read_runs
from tokenbale.converters.mds.shard import Shard, codec_of
from tokenbale.converters.shared import layouts
from tokenbale.converters.shared.typed_tables import TypedPart, shared_schema
from tokenbale.converters.shared.widths import infer_dtype

SHARD_ENDINGS = (".mds", *(f".mds.{codec}" for codec in CODECS))
_SAMPLE_ROWS = 256


@dataclass(frozen=True, repr=False)
class ShardPart(TypedPart):
    entry: Entry
    codec: str | None
    run: range  # of the shard's rows

    @staticmethod
    def whole(file: File, schema: pa.Schema, entry: Entry, codec: str | None) -> "ShardPart":
        return ShardPart(file, schema, entry, codec, range(entry.samples))

    def cut(self) -> list["ShardPart"]:
        """Each row costs memory, so a shard of millions of tiny ones is decoded once for each million."""
        step = limits.PART_ROWS
        return [replace(self, run=self.run[at : at + step]) for at in range(0, self.rows, step)]

    @property
    def rows(self) -> int:
        return len(self.run)

    def locate(self, row: int) -> str:
        return f"{self.where}, row {self.run.start + row}"

    def shard(self) -> Shard:
        return Shard.read(self.file, self.codec, self.entry).only(self.run)

    @property
    def has_checksums(self) -> bool:
        return self.codec is not None

    def read_around(self, columns: Sequence[str], rows: Ints) -> Iterator[tuple[int, pa.Table]]:
        if self.codec or self.entry.raw_data.hashes:
            yield 0, next(self.stored(columns))
            return
        for shard in read_runs(self.file, self.entry, rows + self.run.start):
            part = replace(self, run=range(shard.first, shard.first + len(shard.offsets) - 1))
            yield shard.first - self.run.start, part._table(shard, columns)

    def stored(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        yield self._table(self.shard(), columns)

    def _table(self, shard: Shard, columns: Sequence[str]) -> pa.Table:
        for name in columns:
            require_readable(self.schema.field(name), self.where)
        cells = shard.cells()
        found = [self._column(cells, self.schema.field(name)) for name in columns]
        kept = [item for item in found if item]
        return pa.Table.from_arrays([array for _, array in kept], schema=pa.schema([item for item, _ in kept]))

    def lengths(self, column: str) -> Ints:
        if column not in self.entry.columns or not self.entry.columns[column].is_array:
            return super().lengths(column)
        return self._arrays(self.shard().cells()[column]).counts

    def _column(self, cells: dict[str, Cells], wanted: pa.Field) -> tuple[pa.Field, pa.Array] | None:
        if (owner := mark(wanted, SHAPE_OF)) in cells:
            shapes = cells[owner].arrays(None).shapes
            return None if shapes is None else (wanted, shapes.to_arrow(wanted.type))
        if (column := cells.get(wanted.name)) is None:
            return (wanted, pa.nulls(self.rows, wanted.type))
        own = column.encoding.field(wanted.name, self._dtype(wanted.name))
        return own, column.lists(self._arrays(column), own.type) if is_list(own.type) else column.plain(own.type)

    def _dtype(self, name: str) -> str | None:
        kind = self.schema.field(name).type
        return dtype_name(kind.value_type if is_list(kind) else kind)

    def _arrays(self, cells: Cells) -> Arrays:
        arrays = cells.arrays(self._dtype(cells.name))
        if arrays.shapes is not None and shape_field(cells.name).name not in self.schema.names:
            problem = f"column {cells.name!r} is not flat here, as it is in the first rows"
            require(arrays.shapes.lengths == 1, cells.fault, problem)
        return arrays


@dataclass
class _Found:
    """What the indexes list, and what of it is there."""

    listing: Listing
    entries: list[Entry] = field(default_factory=list)
    parts: list[ShardPart] = field(default_factory=list)
    files: list[File] = field(default_factory=list)
    listed: set[str] = field(default_factory=set)
    missing: list[str] = field(default_factory=list)
    problems: list[DataError] = field(default_factory=list)

    def add_index(self, index: File) -> None:
        self.files.append(index)
        for entry in read_index(index):
            if isinstance(entry, DataError):
                self.problems.append(entry)
            else:
                self.add(entry, storage.parent(index.path))

    def add(self, entry: Entry, folder: str) -> None:
        paths = [storage.join(folder, data.basename) for data in entry.listed]
        if paths[0] in self.listed:
            self.problems.append(DataError(paths[0], "the index lists this shard twice", "Remove one of its entries."))
        self.entries.append(entry)
        self.listed.update(paths)
        present = [(file, data) for path, data in zip(paths, entry.listed, strict=True) if (file := self._find(path))]
        wrong = [_wrong_size(file, data, data is entry.raw_data) for file, data in present if file.size != data.bytes]
        self.problems += wrong
        if not present:
            self.missing.append(paths[-1])
        elif not wrong:
            file, data = present[0]  # the raw one where a cache has both, as the real reader takes it
            codec = None if data is entry.raw_data else CODECS[(entry.compression or "").partition(":")[0]]
            self.files.append(file)
            self.parts.append(ShardPart.whole(file, pa.schema([]), entry, codec))

    def _find(self, path: str) -> File | None:
        return (
            self.listing.find(path)
            or ("/." in storage.relative(path, self.listing.root) and storage.stat(path))
            or None
        )


def _wrong_size(file: File, data: Data, is_raw: bool) -> DataError:
    where = file.path
    if is_raw and file.size < data.bytes:
        try:
            where += f", row {int((Shard.peek(file, None).declared[1:] <= file.size).sum())}"
        except DataError:
            where = file.path
    cut = "it is cut short: " if file.size < data.bytes else ""
    return DataError(where, f"{cut}it has {file.size:,} bytes where the index lists {data.bytes:,}", RESTORE)


def own_entry(file: File) -> Entry:
    """The index entry that a shard implies."""
    shard, name = Shard.peek(file, codec_of(file), 0), storage.name(file.path)
    zipped = Data(name, file.size, {}) if codec_of(file) else None
    raw = Data(name.rpartition(".")[0] if zipped else name, int(shard.declared[-1]), {})
    header = replace(shard.header, compression=name.rpartition(".")[2].lower() if zipped else None)
    return Entry(**vars(header), samples=len(shard.declared) - 1, raw_data=raw, zip_data=zipped)


def distinct_shards(listing: Listing) -> list[File]:
    """The shard files, without the compressed twins of raw ones."""
    files = listing.ending(*SHARD_ENDINGS)
    raw = {file.path for file in files if not codec_of(file)}
    return [file for file in files if not (codec_of(file) and file.path.rpartition(".")[0] in raw)]


def top_indexes(listing: Listing) -> list[File]:
    """The indexes that no other stands above: a merged index already lists its sub-folders' shards."""
    indexes = {storage.parent(file.path): file for file in listing.files if storage.name(file.path).lower() == INDEX}

    def is_top(folder: str) -> bool:
        return not any(folder[: match.start()] in indexes for match in re.finditer("/", folder))

    return [file for folder, file in indexes.items() if is_top(folder)]


def recognise(listing: Listing) -> bool:
    if listing.ending(*SHARD_ENDINGS):
        return True
    return any(b'"shards"' in storage.read(file.path, 0, 4096).to_pybytes() for file in top_indexes(listing)[:1])


def open_source(listing: Listing, options: ReadOptions) -> Source:
    found, indexes = _Found(listing), top_indexes(listing)
    splits: dict[str, range] = {}
    groups: dict[str, list[int]] = defaultdict(list)
    for split, members in layouts.splits_by_folder(listing, indexes).items():
        start = len(found.parts)
        for index in members:
            found.add_index(index)
        splits[split] = range(start, len(found.parts))
    if not indexes and listing.is_folder:
        cure = "If its writer was stopped or the index is lost, `tokenbale repair` rebuilds it from the shards."
        raise DataError(listing.root, f"it holds MDS shards and no {INDEX}", cure)
    if not indexes:
        for file in distinct_shards(listing):
            found.add(own_entry(file), storage.parent(file.path))
        splits = {"train": range(len(found.parts))}
    if found.missing:
        count = f"{len(found.missing):,} of the {len(found.entries):,} shards that the index lists"
        problem = f"this shard is missing: {count} {'are' if found.missing[1:] else 'is'} missing"
        cure = "Copy them from their origin, or read the others by naming their files or with `tokenbale repair`."
        found.problems.insert(0, DataError(found.missing[0], problem, cure))
    notes: list[str] = []
    schema = _schema(found, options, notes)
    parts = [replace(part, schema=schema) for part in found.parts]
    for number, part in enumerate(parts):
        if folder := storage.parent(storage.relative(part.where, listing.root)):
            groups[folder.replace("/", ".")].append(number)
    unlisted = [file.path for file in listing.ending(*SHARD_ENDINGS) if file.path not in found.listed]
    return Source(
        format="mds",
        root=listing.root,
        schema=schema,
        splits={split: tuple(p for at in members for p in parts[at].cut()) for split, members in splits.items()},
        files=tuple(found.files),
        rows=sum(entry.samples for entry in found.entries),
        raw_bytes=sum(entry.raw_data.bytes for entry in found.entries),
        problems=tuple(found.problems),
        missing=tuple(found.missing),
        strays=tuple(unlisted),
        notes=tuple(dict.fromkeys(notes)),
        groups={name: tuple(p for at in members for p in parts[at].cut()) for name, members in groups.items()},
    )


def _schema(found: _Found, options: ReadOptions, notes: list[str]) -> pa.Schema:
    """One schema for each distinct layout, from the first shard that has it."""
    schemas: dict[File, pa.Schema] = {}
    first = {tuple(part.entry.layout): part for part in reversed(found.parts) if part.rows}
    for part in sorted(first.values(), key=found.parts.index):
        schemas[part.file] = schema_of(part, options, notes)
    if not schemas and found.entries:
        return _declared(found.entries[0])
    return shared_schema(schemas, options, found.problems)[0]


def schema_of(part: ShardPart, options: ReadOptions, notes: list[str]) -> pa.Schema:
    try:
        return _fields(part, options, notes)
    except DataError:  # reading the shard reports it, with its hashes and its entry checked
        return _declared(part.entry)


def _declared(entry: Entry) -> pa.Schema:
    return pa.schema([encoding.field(name) for name, encoding in entry.columns.items()])


def _fields(part: ShardPart, options: ReadOptions, notes: list[str]) -> pa.Schema:
    """What the encodings declare, and what only the first rows show: types, shapes and the width of bytes."""
    columns, fields = part.entry.columns, []
    token_names = (options.column.casefold(),) if options.column else TOKEN_NAMES
    ids = [name for name, item in columns.items() if item.name == "bytes" and name.casefold() in token_names]
    untyped = any(item.name in ("ndarray", "str_int") for item in columns.values())
    if not (ids or untyped) and all(item.size or not item.is_array for item in columns.values()):
        return _declared(part.entry)
    shard = Shard.peek(part.file, part.codec, part.rows if untyped else _SAMPLE_ROWS if ids else 1)
    if shard.header.layout != part.entry.layout:
        return _declared(part.entry)
    for name, cells in shard.cells().items():
        dtype = options.input_dtype if name.casefold() in token_names else None
        arrays = cells.arrays(None) if cells.encoding.is_array else None
        if name in ids and not dtype:
            sample = gather(cells.data, cells.starts, cells.stops)
            dtype, evidence = infer_dtype(sample, cells.stops - cells.starts, f"{part.where}, column {name!r}")
            notes.append(evidence)
        elif cells.encoding.name == "str_int":
            dtype = "int64" if (cells.stops - cells.starts <= 18).all() else None
        elif arrays and arrays.dtypes and not dtype:
            dtype = reduce(np.promote_types, map(np.dtype, arrays.dtypes)).name
        fields.append(cells.encoding.field(name, dtype))
        if arrays and arrays.shapes is not None and (arrays.shapes.lengths != 1).any():
            fields.append(shape_field(name))
            notes.append(f"The cells of {name!r} are flattened row by row; {fields[-1].name!r} holds their shapes.")
    if len({item.name for item in fields}) < len(fields):
        return _declared(part.entry)
    return pa.schema(fields)
