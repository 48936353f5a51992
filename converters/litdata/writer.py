"""Writes chunks for litdata's `TokensLoader`, with one item for each row."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from tokenbale._base.errors import UsageError
from tokenbale._model import records
from tokenbale._model.config import Config, Shard
from tokenbale._model.parts import TOKENS, Part
from tokenbale._model.ragged import Ints, Ragged, lengths_of, offsets_of
from tokenbale._storage import storage
from tokenbale._storage.storage import File
from tokenbale.converters.base import Create, Place, WriteOptions, Writer
from tokenbale.converters.litdata.chunk import TENSOR_CODES, Chunk, field_of
from tokenbale.converters.litdata.reader import INDEX

_ONE_ARRAY = json.dumps([1, {"type": None, "context": None, "children_spec": []}])  # the shape of each item


@dataclass(frozen=True)
class LitdataWriter(Writer):
    name = "litdata"
    default_shard_size = 1 << 26
    dtypes = ("uint8", "int16", "uint16", "int32", "int64")

    @classmethod
    def check_options(cls, options: WriteOptions) -> None:
        super().check_options(options)
        if (options.shard_size or 0) >= 1 << 32:
            raise UsageError("--shard-size: a litdata chunk must stay below 4 GiB, because its offsets have 32 bits.")

    @classmethod
    def dtype_for_vocabulary(cls, largest_id: int) -> str:
        return "int32" if largest_id < 1 << 31 else "int64"  # an embedding layer takes no narrower tensor

    @property
    def shard_overhead(self) -> int:
        return 8

    def row_sizes(self, table: pa.Table) -> Ints:
        return lengths_of(table[self.column]) * self.token_dtype.itemsize + 4

    @property
    def _data_format(self) -> str:
        return f"no_header_tensor:{TENSOR_CODES[self.token_dtype.name]}"

    def write(self, tables: Iterator[pa.Table], create: Create) -> dict[str, Any]:
        pieces = [Ragged.from_arrow(table[self.column]) for table in tables]  # the header needs every length first
        lengths = np.concatenate([rows.lengths for rows in pieces])
        offsets = offsets_of(lengths) * self.token_dtype.itemsize + 4 * (len(lengths) + 2)
        with create(".bin") as file:
            file.write(np.append(len(lengths), offsets).astype("<u4").data)
            for rows in pieces:
                file.write(np.ascontiguousarray(rows.values, self.token_dtype).data)
        return {}

    def stem(self, place: Place) -> str:
        return f"{place.folder}chunk-0-{place.index}-{place.stamp}"

    def indexes(self, config: Config) -> dict[str, bytes]:
        settings = {
            "chunk_bytes": self.shard_size or self.default_shard_size,
            "chunk_size": None,
            "compression": None,
            "data_format": [self._data_format],
            "data_spec": _ONE_ARRAY,
            "encryption": None,
            "item_loader": "TokensLoader",
        }
        files = {}
        for split in config.splits.values():
            chunks = [
                {
                    "chunk_bytes": shard.files[0].size,
                    "chunk_size": shard.tally.rows,
                    "dim": shard.tally.tokens,
                    "filename": storage.name(shard.files[0].path),
                }
                for shard in split.shards
            ]
            # litdata clears its cache of a remote dataset when `updated_at` changes.
            index = {"chunks": chunks, "config": settings, "updated_at": records.fingerprint(split.shards)}
            for shard in split.shards[:1]:
                files[storage.join(storage.parent(shard.files[0].path), INDEX)] = records.dump(index)
        return files

    def caveats(self, config: Config) -> list[str]:
        if config.tally.shortest == config.tally.longest:
            return []
        return [
            "The rows differ in length. litdata's TokensLoader cuts blocks across rows, and drops the incomplete "
            "block at the end of each chunk. To choose the cuts yourself, run `tokenbale pack`."
        ]

    def usage(self, config: Config, folder: str) -> list[str]:
        path = storage.parent(storage.join(folder, config.shards[0].files[0].path))
        size = config.row_length or "BLOCK_SIZE"
        return [f"litdata.StreamingDataset({json.dumps(path)}, item_loader=litdata.TokensLoader(block_size={size}))"]

    def reopen(self, files: tuple[File, ...], shard: Shard) -> Sequence[Part]:
        schema, values = pa.schema([field_of(TOKENS, self._data_format)]), ((TOKENS, self._data_format),)
        return [Chunk(files[0], schema, shard.tally.rows, files[0].size, False, values, False, shard.tally.tokens)]
