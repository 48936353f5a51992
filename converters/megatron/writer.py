"""Writes Megatron `.bin/.idx` pairs, with one sequence for each document."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from tokenbale._base.errors import DataError
from tokenbale._model.config import Config, Shard
from tokenbale._model.parts import Part
from tokenbale._storage import storage
from tokenbale._storage.storage import File
from tokenbale.converters.base import Create, Place, Writer
from tokenbale.converters.megatron.index import open_pair, write_index
from tokenbale.converters.shared.ids import flat


@dataclass(frozen=True)
class MegatronWriter(Writer):
    name = "megatron"
    default_shard_size = 1 << 30
    dtypes = ("uint8", "int16", "uint16", "int32", "int64")

    @classmethod
    def dtype_for_vocabulary(cls, largest_id: int) -> str:
        if largest_id + 1 < 65_500:
            return "uint16"
        return "int32" if largest_id < 1 << 31 else "int64"

    @property
    def needs_little_memory(self) -> bool:
        return True

    def write(self, tables: Iterator[pa.Table], create: Create) -> dict[str, Any]:
        with create(".bin") as file:
            lengths = flat.write_ids(tables, self.column, self.token_dtype, file)
        with create(".idx") as file:
            write_index(file, lengths, self.token_dtype.name)
        return {}

    def stem(self, place: Place) -> str:
        return f"{place.folder}shard_{place.index:05d}"

    def usage(self, config: Config, folder: str) -> list[str]:
        flags = {"train": "--train-data-path", "validation": "--valid-data-path", "test": "--test-data-path"}
        lines = []
        for name, split in config.splits.items():
            prefixes = (shlex.quote(storage.join(folder, shard.files[0].path[:-4])) for shard in split.shards)
            flag = flags.get(name, f"# {name}:") if len(config.splits) > 1 else "--data-path"
            lines.append(" ".join([flag, *prefixes]))  # bare prefixes are weighted by their size
        return lines

    def reopen(self, files: tuple[File, ...], shard: Shard) -> Sequence[Part]:
        if len(files) != 2:
            raise DataError(files[0].path, "the manifest does not list a pair for it", "Restore the manifest.")
        return open_pair(files[1], files[0], []).parts()
