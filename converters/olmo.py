"""OLMo-core's files: ids without a header, a `.csv.gz` of where each row starts and ends, and a loss mask.

This module reads the files that we write. `npy.py` reads those of dolma and open-instruct, which are laid out alike.
"""

import gzip
import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from tokenbale._base.errors import RESTORE, DataError
from tokenbale._base.reading import ReadOptions
from tokenbale._model.config import Config, Shard
from tokenbale._model.parts import Part, Source
from tokenbale._model.ragged import Ints, Ragged, from_numpy, offsets_of
from tokenbale._storage import storage
from tokenbale._storage.storage import File
from tokenbale.converters import npy
from tokenbale.converters.base import Claim, Create, Format, Listing, Place, Writer
from tokenbale.converters.shared.files.splits import splits_by_name
from tokenbale.converters.shared.ids import flat, masks
from tokenbale.converters.shared.ids.flat import LOSS, Flat
from tokenbale.converters.shared.tables import json_values

IDS, ROWS, MASK = ".token_ids.npy", ".token_ids.csv.gz", ".labels_mask.npy"
_CSV_BYTES_FOR_A_ROW = 64  # more than it takes, so that a shard of tiny rows has a CSV of bounded size


@dataclass(frozen=True)
class OlmoWriter(Writer):
    name = "olmo"
    default_shard_size = 1 << 28
    dtypes = ("uint8", "uint16", "uint32", "uint64")
    takes_mask = True

    @classmethod
    def dtype_for_vocabulary(cls, largest_id: int) -> str:
        """OLMo-core assumes the narrowest unsigned type that holds the vocabulary."""
        return next(name for name in cls.dtypes if largest_id <= np.iinfo(name).max)

    def stores(self) -> list[str]:
        return masks.ids_and_mask(self)

    def row_sizes(self, table: pa.Table) -> Ints:
        return np.maximum(super().row_sizes(table.select([self.column])), _CSV_BYTES_FOR_A_ROW)

    def write(self, tables: Iterator[pa.Table], create: Create) -> dict[str, Any]:
        lengths = []
        with ExitStack() as stack:
            ids_file = stack.enter_context(create(IDS))
            mask_file = stack.enter_context(create(MASK)) if LOSS.name in self.schema.names else None
            for table in tables:
                rows = Ragged.from_arrow(table[self.column])
                ids_file.write(np.ascontiguousarray(rows.values, self.token_dtype).data)
                lengths.append(rows.lengths)
                if mask_file:
                    mask_file.write(masks.flags_of(table, self.column).data)
        with create(ROWS) as file:
            _write_bounds(file, offsets_of(np.concatenate(lengths)))
        return {}

    def stem(self, place: Place) -> str:
        return f"{place.folder}part-{place.index:05d}"

    def usage(self, config: Config, folder: str) -> list[str]:
        start = storage.join(storage.parent(storage.join(folder, config.shards[0].files[0].path)), "part-*")
        lines = ["NumpyFSLDatasetConfig(", f"    paths=[{json.dumps(start + IDS)}],"]
        if LOSS.name in self.schema.names:
            lines.append(f"    label_mask_paths=[{json.dumps(start + MASK)}],")
        return [
            *lines,
            "    expand_glob=True,",
            f"    dtype=NumpyDatasetDType.{self.token_dtype.name},",
            f"    sequence_length={config.row_length or 'SEQUENCE_LENGTH'},",
            "    tokenizer=TOKENIZER_CONFIG,",
            ")",
        ]

    def reopen(self, files: tuple[File, ...], shard: Shard) -> Sequence[Part]:
        ids, rows, mask = (next((file for file in files if file.path.endswith(end)), None) for end in (IDS, ROWS, MASK))
        if ids is None or rows is None:
            raise DataError(files[0].path, "the manifest does not list both its ids and its .csv.gz", RESTORE)
        return npy.open_dolma(ids, rows, mask, self.token_dtype.name, []).parts()


def _write_bounds(file: BinaryIO, offsets: Ints) -> None:
    """Writes a line `start,end` for each row."""
    texts = from_numpy(offsets).cast(pa.large_string())
    with gzip.GzipFile("", "wb", 1, file, mtime=0) as stream:
        stream.write(json_values.content_of(json_values.join(texts[:-1], ",", texts[1:], "\n")))


def claim(listing: Listing) -> Claim:
    return Claim(tuple(listing.with_suffix(IDS)), tuple(listing.with_suffix(ROWS, MASK)), "index")


def _stem_of(file: File) -> str:
    return next(file.path[: -len(suffix)] for suffix in (IDS, ROWS, MASK) if file.path.lower().endswith(suffix))


def _open(listing: Listing, dtype: str | None, has_masks: bool, notes: list[str], any_file: File) -> Flat:
    stem = _stem_of(any_file)
    mask = flat.required(listing, stem + MASK) if has_masks else listing.find(stem + MASK)
    return npy.open_dolma(flat.required(listing, stem + IDS), flat.required(listing, stem + ROWS), mask, dtype, notes)


def open_source(listing: Listing, options: ReadOptions) -> Source:
    notes: list[str] = []
    shards = {_stem_of(file): file for file in (*listing.with_suffix(ROWS, MASK), *listing.with_suffix(IDS))}
    splits = splits_by_name(listing, [shards[stem] for stem in sorted(shards, key=storage.natural)], notes)
    open_one = partial(_open, listing, options.input_dtype, bool(listing.with_suffix(MASK)), notes)
    opened = {split: flat.open_each(open_one, files) for split, files in splits.items()}
    return flat.source_of("olmo", listing, opened, options, notes)


FORMAT = Format("olmo", "OLMo-core", claim, open_source, OlmoWriter)
