"""The `index.json` of an MDS folder, as checked data."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import xxhash

from tokenbale._base import limits
from tokenbale._base.errors import DataError
from tokenbale._model import records
from tokenbale._storage import storage
from tokenbale._storage.storage import File
from tokenbale.converters.mds.columns import Encoding

INDEX = "index.json"
REBUILD = "Copy it again from where you got it, or rebuild it from the shards with `tokenbale repair`."
CODECS = {"zstd": "zstd", "gz": "gzip", "bz2": "bz2", "br": "brotli", "snappy": "snappy"}  # MDS's name: Arrow's

_HASHLIB = "blake2b blake2s md5 sha1 sha224 sha256 sha384 sha512 sha3_224 sha3_256 sha3_384 sha3_512"
_XXHASH = "xxh32 xxh64 xxh128 xxh3_64 xxh3_128"
HASHES: dict[str, Callable[[Any], Any]] = {
    **{name: getattr(hashlib, name) for name in _HASHLIB.split()},
    **{name: getattr(xxhash, name) for name in _XXHASH.split()},
}


@dataclass(frozen=True)
class Data:
    basename: str
    bytes: int
    hashes: dict[str, str]


@dataclass(frozen=True)
class Header:
    """What a shard says of itself, and its index entry repeats."""

    column_names: tuple[str, ...]
    column_encodings: tuple[str, ...]
    column_sizes: tuple[int | None, ...]
    compression: str | None

    @cached_property
    def columns(self) -> dict[str, Encoding]:
        return dict(zip(self.column_names, map(Encoding.parse, self.column_encodings), strict=True))

    @property
    def layout(self) -> list[tuple[str, str, int | None]]:
        return list(zip(self.column_names, self.column_encodings, self.column_sizes, strict=True))

    def check(self) -> None:
        """Raise ValueError if the columns or the compression make no sense."""
        if not 0 < len(self.columns) == len(self.column_names) == len(self.column_sizes):
            raise ValueError("its column names repeat, or do not match their sizes")
        for (name, encoding), size in zip(self.columns.items(), self.column_sizes, strict=True):
            name.encode()
            if encoding.size != size and not (encoding.refusal and 0 <= (size or 0) < 1 << 32):
                raise ValueError(f"column {name!r} is {encoding.name}, which does not have {size} bytes")
        if self.compression and self.compression.partition(":")[0] not in CODECS:
            raise ValueError(f"its compression {self.compression!r} is none of {', '.join(CODECS)}")


@dataclass(frozen=True)
class Entry(Header):
    samples: int
    raw_data: Data
    zip_data: Data | None = None

    @property
    def listed(self) -> list[Data]:
        return [self.raw_data, *([self.zip_data] if self.zip_data else [])]

    def check(self) -> None:
        super().check()
        if self.zip_data and not self.compression:
            raise ValueError("it lists a compressed file and no compression")
        if not 0 <= 4 * self.samples <= self.raw_data.bytes - 8:
            raise ValueError(f"{self.samples:,} samples cannot lie in {self.raw_data.bytes:,} bytes")
        for data in self.listed:
            data.basename.encode()
            if not storage.stays_inside(data.basename):
                raise ValueError(f"{data.basename!r} lies outside the dataset's folder")
            if data.bytes > limits.SHARD_BYTES:
                raise ValueError(f"it has {data.bytes:,} bytes, past the limit of {limits.SHARD_BYTES:,}")
            if unknown := data.hashes.keys() - HASHES.keys():
                raise ValueError(f"it lists the unknown hash {min(unknown)!r}")


def read_index(file: File) -> list[Entry | DataError]:
    """Each shard's entry, or what is wrong with it."""
    index = records.read_json(file, REBUILD)
    if not isinstance(index, dict) or not isinstance(index.get("shards"), list) or index.get("version") != 2:
        raise DataError(file.path, "it is not an MDS index of version 2 with a list of `shards`", REBUILD)
    return [_entry(value, f"{file.path}, shard {number}") for number, value in enumerate(index["shards"])]


def _entry(value: Any, where: str) -> Entry | DataError:
    if isinstance(value, dict) and value.get("format", "mds") != "mds":
        fix = "To read the shards without this index, name them with a glob, such as 'shard.*.csv'."
        return DataError(where, f"its format is {value['format']!r}, not 'mds'", fix)
    try:
        entry = records.load(Entry, value)
        entry.check()
    except ValueError as error:
        return DataError(where, str(error), REBUILD)
    return entry
