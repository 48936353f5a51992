"""Opens litdata datasets. Each has an `index.json` that lists its chunks and says how their items are stored."""

import json
import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from tokenbale._base import limits
from tokenbale._base.errors import RESTORE, DataError
from tokenbale._base.reading import ReadOptions
from tokenbale._model import records
from tokenbale._model.parts import TOKENS, Source
from tokenbale._storage import storage
from tokenbale._storage.storage import File
from tokenbale.converters.base import Claim, Listing
from tokenbale.converters.litdata import frames
from tokenbale.converters.litdata.chunk import Chunk, field_of
from tokenbale.converters.shared.files import claims
from tokenbale.converters.shared.files.layouts import Layout
from tokenbale.converters.shared.files.splits import splits_by_name
from tokenbale.converters.shared.tables.unify import unify

INDEX = "index.json"
_CHUNK_NAME = re.compile(r"chunk-\d+-\d+[^/]*\.bin")
_WRITE_AGAIN = "Write it again with litdata, with each item a one-dimensional array of ids or a flat dict that has one."


@dataclass(frozen=True)
class _Entry:
    filename: str
    chunk_bytes: int
    chunk_size: int  # items
    dim: int | None = None  # tokens


@dataclass(frozen=True)
class _Config:
    data_format: tuple[str, ...] | None
    data_spec: str | None = None
    compression: str | None = None
    compression_level: str | None = None
    encryption: Any = None
    item_loader: str | None = None


@dataclass(frozen=True)
class _Index:
    chunks: tuple[_Entry, ...]
    config: _Config


def claim(listing: Listing) -> Claim:
    indexes = [file for file in listing.files if storage.name(file.path) == INDEX and _is_index(file)]
    folders = {storage.parent(index.path) for index in indexes}
    chunks = [file for file in listing.files if _CHUNK_NAME.fullmatch(storage.name(file.path))]
    if not indexes and not (chunks and _is_chunk(chunks[0])):
        return Claim()
    if not listing.is_folder:
        beside = (listing.find(storage.join(storage.parent(file.path), INDEX)) for file in chunks)
        indexes = list(dict.fromkeys([*indexes, *filter(None, beside)]))
    renamed = [file for file in listing.with_suffix(".bin") if storage.parent(file.path) in folders]
    return Claim(tuple(dict.fromkeys([*chunks, *renamed])), tuple(indexes), "index")


def _is_index(file: File) -> bool:
    """Whether this index lists chunks. litdata also writes one beside Parquet files, which are read as Parquet."""
    start = claims.first_bytes(file)
    return bool(re.search(rb'"chunks"\s*:', start)) and b'.parquet"' not in start


def _is_chunk(file: File) -> bool:
    if file.path.endswith(".zstd.bin"):
        return True
    start = claims.first_bytes(file, 8)
    count, first_offset = np.frombuffer(start.ljust(8, b"\0"), "<u4").tolist()
    return start == frames.MAGIC or bool(first_offset == 4 * (count + 2))


def open_source(listing: Listing, options: ReadOptions) -> Source:
    layout = Layout("litdata", listing.root)
    layout.indexes = list(listing.claim.companions if listing.claim else ())
    named = set(listing.data)
    chunks: dict[File, Chunk] = {}
    for index in layout.indexes:
        is_whole = listing.is_folder or index in listing.files  # or else the user named only some chunks
        try:
            for entry, path, items in _entries(index):
                file = listing.find(path)
                if file is None and is_whole:
                    layout.missing.append(path)
                    layout.problems.append(DataError(path, f"{INDEX} lists this file, and it is missing", RESTORE))
                elif file and (is_whole or file in named):
                    chunks[file] = _chunk(file, entry, items, layout)
        except DataError as error:
            layout.problems.append(error)
    _report_unlisted([file for file in listing.data if file not in chunks], layout)
    layout.splits = splits_by_name(listing, list(chunks), layout.notes, "datasets")
    schema = unify([chunk.schema for chunk in chunks.values()] or [pa.schema({TOKENS: pa.list_(pa.int32())})])
    parts = {
        split: [replace(chunks[file], schema=schema) for file in files if chunks[file].items]
        for split, files in layout.splits.items()
    }
    counts = [chunks[file].tokens for file in layout.files]
    return layout.source(schema, parts, tokens=None if None in counts else sum(filter(None, counts)))


def _report_unlisted(files: list[File], layout: Layout) -> None:
    """Report the chunks that no index lists.

    A chunk that an index leaves out is a stray. A folder of chunks without any index is an error.
    """
    indexed = {storage.parent(index.path) for index in layout.indexes}
    layout.strays += [file.path for file in files if storage.parent(file.path) in indexed]
    for folder in dict.fromkeys(storage.parent(file.path) for file in files):
        if folder not in indexed:
            layout.missing.append(storage.join(folder, INDEX))
            problem = "this file is missing, and only it says how the chunks beside it are stored"
            layout.problems.append(DataError(layout.missing[-1], problem, "Copy it from where you got it."))


@dataclass(frozen=True)
class _Items:
    """How the items of one dataset are stored."""

    values: tuple[tuple[str, str], ...]
    has_sizes: bool
    is_compressed: bool


def _entries(file: File) -> list[tuple[_Entry, str, _Items]]:
    """Each chunk that an index lists: its entry, its path, and how its items are stored."""
    try:
        index = records.load(_Index, records.read_json(file, RESTORE))
        names = _value_names(index.config)
        for entry in index.chunks:
            if not storage.stays_inside(entry.filename):
                raise ValueError(f"{entry.filename!r} lies outside the dataset's folder")
            if min(entry.chunk_bytes, entry.chunk_size) < 0 or entry.chunk_bytes > limits.SHARD_BYTES:
                raise ValueError(f"{entry.filename!r} has an impossible size")
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise DataError(file.path, f"it is not a valid litdata index ({error})", RESTORE) from None
    if not index.chunks:
        return []
    config, formats = index.config, index.config.data_format or ()
    if config.encryption:
        raise DataError(file.path, "its chunks are encrypted", "Write them again without encryption.")
    if config.compression and config.compression_level not in (None, "chunk", "batch"):
        problem = f"its chunks are compressed by {config.compression_level!r}, which tokenbale does not read"
        raise DataError(file.path, problem, 'Write them again with compression_level="chunk", or uncompressed.')
    if len(names) != len(formats) or not any(name.startswith("no_header_") for name in formats):
        raise DataError(file.path, "its items are not arrays of token ids", _WRITE_AGAIN)
    # Early versions do not record the loader. There, only chunks of bare ids count their tokens.
    is_bare = config.item_loader == "TokensLoader" or any(entry.dim is not None for entry in index.chunks)
    if is_bare and len(names) > 1:
        raise DataError(file.path, "TokensLoader kept only the first value of each item", _WRITE_AGAIN)
    is_compressed = bool(config.compression) and config.compression_level != "batch"  # batches lie inside a plain file
    items = _Items(tuple(zip(names, formats, strict=True)), not is_bare, is_compressed)
    return [(entry, storage.join(storage.parent(file.path), entry.filename), items) for entry in index.chunks]


def _value_names(config: _Config) -> list[str]:
    """The column names of an item that is one array or a flat dict, and none for any other shape."""
    if config.data_spec is None:
        return [TOKENS]
    _, tree = json.loads(config.data_spec)
    if tree["type"] is None:
        return [TOKENS]
    if tree["type"] != "builtins.dict" or any(child["type"] for child in tree["children_spec"]):
        return []
    return list(dict.fromkeys(map(str, json.loads(tree["context"]))))


def _chunk(file: File, entry: _Entry, items: _Items, layout: Layout) -> Chunk:
    if not items.is_compressed and file.size != entry.chunk_bytes:
        problem = f"it has {file.size:,} bytes, but {INDEX} lists {entry.chunk_bytes:,}"
        layout.problems.append(DataError(file.path, problem, RESTORE))
    schema = pa.schema(field_of(name, data_format) for name, data_format in items.values)
    return Chunk(
        file, schema, entry.chunk_size, entry.chunk_bytes, items.is_compressed, items.values, items.has_sizes, entry.dim
    )
