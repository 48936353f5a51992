"""Writes JSON Lines, and reads such shards back."""

import gzip
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import zstandard

from tokenbale._base.errors import RESTORE, DataError, UsageError
from tokenbale._base.names import DTYPES
from tokenbale._model.columns import JSON_TEXT, mark
from tokenbale._model.config import Config, Shard
from tokenbale._model.parts import Part
from tokenbale._model.ragged import is_list
from tokenbale._model.tables import regroup
from tokenbale._storage.storage import File
from tokenbale.converters.base import ZSTD, Create, Place, WriteOptions, Writer
from tokenbale.converters.jsonl.reader import blocks
from tokenbale.converters.shared.tables import json_values
from tokenbale.converters.shared.tables.parsed import BATCH_BYTES
from tokenbale.converters.shared.tables.typed_tables import TypedPart

_EXTENSIONS = {"none": ".jsonl", "gz": ".jsonl.gz", "zstd": ".jsonl.zst"}
NOT_FINITE = "not_finite"  # in the details of a shard: the columns that hold NaN or infinity


@dataclass(frozen=True, repr=False)
class TypedLines(TypedPart):
    """A shard that we wrote, read back in the types that the manifest records."""

    def stored(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        fields = [self.schema.field(name) for name in columns]
        as_json = [field for field in fields if mark(field, JSON_TEXT)]
        typed = pa.schema([field for field in fields if not mark(field, JSON_TEXT)])
        for block, _ in blocks(self.file, 0, None, BATCH_BYTES):
            try:
                arrays = json_values.parse_lines(pa.py_buffer(block), typed).columns if len(typed) else []
                records = [json.loads(line) for line in block.splitlines()] if as_json else []
                arrays += [_json_texts([record[field.name] for record in records]) for field in as_json]
            except (ValueError, KeyError) as error:
                raise DataError(self.where, f"it does not hold what the manifest lists ({error})", RESTORE) from None
            yield pa.Table.from_arrays(arrays, schema=pa.schema([*typed, *as_json]))


def _json_texts(values: list[Any]) -> pa.Array:
    return pa.array([None if value is None else json.dumps(value, ensure_ascii=False) for value in values], pa.string())


@dataclass(frozen=True)
class JsonlWriter(Writer):
    name = "jsonl"
    default_shard_size = 1 << 27
    dtypes = DTYPES
    has_typed_columns = False
    needs_tokens = False

    @classmethod
    def check_options(cls, options: WriteOptions) -> None:
        if options.hashes or not re.fullmatch(f"none|gz|{ZSTD}", options.compression or "none"):
            raise UsageError("JSON Lines takes --compression none, gz, zstd or zstd:1 to zstd:22, and no --hashes.")

    @classmethod
    def usual_dtype(cls, largest_id: int | None, *, new_rows: bool, tokenizer_named: bool) -> str | None:
        return "int32" if new_rows else None  # the convention on the Hub

    def stores(self) -> list[str]:
        return list(self.schema.names)

    def write(self, tables: Iterator[pa.Table], create: Create) -> dict[str, Any]:
        codec = (self.compression or "none").partition(":")[0]
        not_finite = set()
        with create(_EXTENSIONS[codec]) as file, self._compressed(file) as stream:
            for table in regroup(tables, BATCH_BYTES):
                members = {field.name: self._texts(table, field) for field in self.schema}
                stream.write(json_values.content_of(json_values.join(json_values.objects(members, len(table)), "\n")))
                not_finite |= {name for name in table.column_names if not all(map(_is_finite, table[name].chunks))}
        return {NOT_FINITE: sorted(not_finite)} if not_finite else {}

    def caveats(self, config: Config) -> list[str]:
        names = ", ".join(sorted({name for shard in config.shards for name in shard.details.get(NOT_FINITE, ())}))
        if not names:
            return []
        return [
            f"These columns hold NaN or infinity: {names}. JSON has no such values, so strict readers such as "
            "load_dataset refuse the files. tokenbale and Python's json read them. Parquet can hold them."
        ]

    @staticmethod
    def _texts(table: pa.Table, field: pa.Field) -> pa.Array:
        texts = json_values.encode_column(table[field.name], field)
        return pc.replace_substring_regex(texts, "[\r\n]", " ") if mark(field, JSON_TEXT) else texts

    def _compressed(self, file: BinaryIO) -> Any:
        codec, _, level = (self.compression or "none").partition(":")
        if codec == "zstd":
            return zstandard.ZstdCompressor(int(level or 3), write_checksum=True).stream_writer(file, closefd=False)
        return gzip.GzipFile("", "wb", 6, file, mtime=0) if codec == "gz" else nullcontext(file)

    def stem(self, place: Place) -> str:
        return place.hub_stem

    def reopen(self, files: tuple[File, ...], shard: Shard) -> Sequence[Part]:
        return [TypedLines(files[0], self.schema)]


def _is_finite(array: pa.Array) -> bool:
    if pa.types.is_struct(array.type):
        return all(map(_is_finite, array.flatten()))
    if is_list(array.type):
        return _is_finite(array.flatten())
    return not pa.types.is_floating(array.type) or pc.all(pc.is_finite(array.cast(pa.float64()))).as_py() is not False
