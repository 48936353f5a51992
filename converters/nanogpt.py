"""nanoGPT's `train.bin` and `val.bin`: uint16 ids, with one file for each split.

nanoGPT keeps no boundaries, so we add `train.ends`, which holds the end of each row as a uint64.
A `.bin` without that file is read by `raw.py`.
"""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from tokenbale._base.errors import RESTORE, DataError, UsageError
from tokenbale._base.reading import ReadOptions
from tokenbale._model.config import Config, Shard
from tokenbale._model.parts import Part, Source
from tokenbale._model.ragged import Ragged
from tokenbale._storage import storage
from tokenbale._storage.storage import File
from tokenbale.converters.base import Claim, Create, Format, Listing, Place, WriteOptions, Writer
from tokenbale.converters.datatrove import Ends
from tokenbale.converters.shared.files.splits import splits_by_name
from tokenbale.converters.shared.ids import flat
from tokenbale.converters.shared.ids.flat import Flat, Missing, Numbers

_ENDS = ".ends"


def _path_of(file: File, extension: str) -> str:
    return file.path.rpartition(".")[0] + extension


def claim(listing: Listing) -> Claim:
    ids = listing.with_suffix(".bin")
    ends = listing.with_suffix(_ENDS)
    if not listing.is_folder and len(ids) <= 3:
        ends = list(filter(None, (listing.find(_path_of(file, _ENDS)) for file in ids)))
    return Claim(tuple(ids), tuple(ends), "index") if ends else Claim()


def _open_files(ids: File, ends: File) -> Flat:
    index = Ends(Numbers(ends, 0, "<i8", ends.size // 8), None)
    count = index.ends.at(index.rows - 1) if index.rows else 0
    if ends.size % 8 or ids.size != 2 * count:
        problem = f"it has {ids.size:,} bytes, and {storage.name(ends.path)} lists {count:,} ids of 2 bytes"
        raise DataError(ids.path, problem, RESTORE)
    return Flat(Numbers(ids, 0, "uint16", count), index, (ids, ends))


def _open(listing: Listing, either: File) -> Flat:
    files = []
    for extension in (".bin", _ENDS):
        file = listing.find(_path_of(either, extension))
        if file is None:
            fix = "Copy it from where you got it. To read a .bin as one stream of ids, give --input-format raw."
            raise Missing(_path_of(either, extension), "this file is missing", fix)
        files.append(file)
    return _open_files(*files)


def open_source(listing: Listing, options: ReadOptions) -> Source:
    notes: list[str] = []
    pairs = {_path_of(file, ""): file for file in (*listing.with_suffix(_ENDS), *listing.with_suffix(".bin"))}
    splits = splits_by_name(listing, list(pairs.values()), notes)
    opened = {split: flat.open_each(partial(_open, listing), files) for split, files in splits.items()}
    return flat.source_of("nanogpt", listing, opened, options, notes)


@dataclass(frozen=True)
class NanogptWriter(Writer):
    name = "nanogpt"
    default_shard_size = 1 << 50
    has_one_shard = True
    dtypes = ("uint16",)

    @classmethod
    def check_options(cls, options: WriteOptions) -> None:
        super().check_options(options)
        if options.shard_size:
            raise UsageError("nanoGPT reads one file for each split. Leave out --shard-size.")

    @classmethod
    def dtype_for_vocabulary(cls, largest_id: int) -> str:
        if largest_id >= 1 << 16:
            raise UsageError(
                f"nanoGPT reads ids as uint16, and this vocabulary reaches id {largest_id:,}. "
                "Choose a tokenizer with at most 65,536 tokens, or --to llmc."
            )
        return "uint16"

    def write(self, tables: Iterator[pa.Table], create: Create) -> dict[str, Any]:
        count = 0
        with create(".bin") as ids_file, create(_ENDS) as ends_file:
            for table in tables:
                rows = Ragged.from_arrow(table[self.column])
                ids_file.write(np.ascontiguousarray(rows.values, "<u2").data)
                ends_file.write((count + np.cumsum(rows.lengths)).astype("<u8").data)
                count += len(rows.values)
        return {}

    def stem(self, place: Place) -> str:
        return storage.join(place.config or "", "val" if place.split == "validation" else place.split)

    def indexes(self, config: Config) -> dict[str, bytes]:
        if {"val", "validation"} <= set(config.splits):
            raise UsageError("The splits 'val' and 'validation' would both become val.bin. Rename one of them.")
        return {}

    def usage(self, config: Config, folder: str) -> list[str]:
        path = storage.absolute(storage.parent(storage.join(folder, config.shards[0].files[0].path)))
        return [f"python train.py --dataset={shlex.quote(path)}"]  # an absolute path replaces its folder data/

    def reopen(self, files: tuple[File, ...], shard: Shard) -> Sequence[Part]:
        if len(files) != 2:
            raise DataError(files[0].path, f"the manifest does not list a .bin and an {_ENDS} for it", RESTORE)
        return _open_files(*sorted(files, key=lambda file: file.path)).parts()


FORMAT = Format("nanogpt", "nanoGPT", claim, open_source, NanogptWriter)
