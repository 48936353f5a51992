"""llm.c's `.bin` files: a header of 256 int32, then ids without boundaries."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from tokenbale._base.errors import RESTORE, DataError, UsageError
from tokenbale._base.reading import ReadOptions
from tokenbale._model.config import Config
from tokenbale._model.parts import Source
from tokenbale._model.ragged import Ragged
from tokenbale._storage import storage
from tokenbale._storage.storage import File
from tokenbale.converters.base import Claim, Create, Format, Listing, Place, WriteOptions, Writer
from tokenbale.converters.shared.files import claims
from tokenbale.converters.shared.files.splits import splits_by_name
from tokenbale.converters.shared.ids import flat
from tokenbale.converters.shared.ids.flat import Flat, Numbers

_HEADER_BYTES = 1024
_STARTS = {"uint16": (20240520, 1), "uint32": (20240801, 7)}  # magic and version
_EVALUATION = 20240522


def _header(file: File) -> list[int]:
    return list(np.frombuffer(storage.read(file.path, 0, 12).to_pybytes().ljust(12, b"\0"), "<i4").tolist())


def claim(listing: Listing) -> Claim:
    files = listing.with_suffix(".bin")
    magics = {series[0]: (_header(series[0])[0], series) for series in claims.sampled_series(files)}
    token_magics = [magic for magic, _ in _STARTS.values()]
    ruled_out = {
        file: "it holds llm.c evaluation data, not tokens"
        for magic, series in magics.values()
        if magic == _EVALUATION
        for file in series
    }
    # The next files have a say too, in case the first is damaged.
    found = [*(magic for magic, _ in magics.values()), *(_header(file)[0] for file in files[1:3])]
    if not any(magic in token_magics for magic in found):
        return Claim(tuple(ruled_out), evidence="index")  # opening them says what they are
    data = tuple(file for file in files if file not in ruled_out)
    return Claim(data, evidence="index", ruled_out=ruled_out, has_header=True)


def _open(file: File) -> Flat:
    magic, version, count = _header(file)
    if magic == _EVALUATION:
        raise DataError(file.path, "it holds llm.c evaluation data, not tokens", "Name the token files with a glob.")
    dtype = next((name for name, start in _STARTS.items() if start == (magic, version)), None)
    if dtype is None:
        raise DataError(file.path, f"its magic {magic} and version {version} are not llm.c's", RESTORE)
    ids = Numbers(file, _HEADER_BYTES, dtype, count)
    if ids.end != file.size or count < 0:
        raise DataError(file.path, f"it has {file.size:,} bytes, but its header gives {ids.end:,}", RESTORE)
    return Flat.stream(ids)


def open_source(listing: Listing, options: ReadOptions) -> Source:
    notes: list[str] = []
    splits = splits_by_name(listing, listing.data, notes)
    opened = {split: flat.open_each(_open, files) for split, files in splits.items()}
    return flat.source_of("llmc", listing, opened, options, notes)


@dataclass(frozen=True)
class LlmcWriter(Writer):
    name = "llmc"
    default_shard_size = 10**8
    dtypes = tuple(_STARTS)
    keeps_boundaries = False

    @classmethod
    def check_options(cls, options: WriteOptions) -> None:
        super().check_options(options)
        if (options.shard_size or 0) >= 1 << 32:
            raise UsageError("--shard-size: an llm.c file stays below 4 GiB, since its token count has 31 bits.")

    @classmethod
    def dtype_for_vocabulary(cls, largest_id: int) -> str:
        return "uint16" if largest_id < 1 << 16 else "uint32"

    @property
    def shard_overhead(self) -> int:
        return _HEADER_BYTES

    def write(self, tables: Iterator[pa.Table], create: Create) -> dict[str, Any]:
        pieces = [Ragged.from_arrow(table[self.column]).values.astype(self.token_dtype) for table in tables]
        header = np.array([*_STARTS[self.token_dtype.name], sum(map(len, pieces))], "<i4")
        with create(".bin") as file:
            file.write(header.tobytes().ljust(_HEADER_BYTES, b"\0"))
            for piece in pieces:
                file.write(piece.data)
        return {}

    def stem(self, place: Place) -> str:
        return storage.join(place.config or "", f"{place.split}_{place.index:06d}")

    def usage(self, config: Config, folder: str) -> list[str]:
        flags, lines = {"train": "-i", "validation": "-j"}, []
        for name, split in config.splits.items():
            pattern = storage.join(folder, split.shards[0].files[0].path.rpartition("_")[0] + "_*.bin")
            lines.append(f"{flags.get(name, f'# {name}:')} {shlex.quote(pattern)}")
        return lines


FORMAT = Format("llmc", "llm.c", claim, open_source, LlmcWriter)
