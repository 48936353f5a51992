"""MDS output. What MDS has no encoding for, such as a struct or a null, is stored as `json`."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import zstandard

from tokenbale._base import limits
from tokenbale._base.errors import DataError, UsageError
from tokenbale._base.names import DTYPES
from tokenbale._model import records
from tokenbale._model.columns import JSON_TEXT, is_text, mark
from tokenbale._model.config import Config, Shard
from tokenbale._model.folder import MANIFEST
from tokenbale._model.parts import Part
from tokenbale._model.ragged import Ints, Ragged, gather, is_list, lengths_of
from tokenbale._storage import storage
from tokenbale._storage.storage import File
from tokenbale.converters.base import ZSTD, Create, Place, WriteOptions, Writer
from tokenbale.converters.mds.columns import ENCODING, SHAPE_OF, Encoding, binary_array, dtype_name
from tokenbale.converters.mds.index import HASHES, INDEX, Data, Entry
from tokenbale.converters.mds.part import ShardPart
from tokenbale.converters.shared.tables import json_values

# On token ids, level 1 with a larger table comes within 1% of level 3's size, in three quarters of its time.
_TUNED = {"window_log": 21, "hash_log": 17, "min_match": 6}
_JOIN_BYTES = 1 << 20  # samples are put together in runs that stay in the processor's cache


@dataclass(frozen=True)
class MdsWriter(Writer):
    name = "mds"
    default_shard_size = 1 << 26
    dtypes = DTYPES
    needs_tokens = False

    @classmethod
    def check_options(cls, options: WriteOptions) -> None:
        if not re.fullmatch(f"none|{ZSTD}", options.compression or "zstd"):
            raise UsageError(f"--compression {options.compression}: MDS takes none, zstd or zstd:1 to zstd:22.")
        if unknown := {name.lower() for name in options.hashes} - HASHES.keys():
            raise UsageError(f"--hashes {min(unknown)}: MDS knows {', '.join(HASHES)}.")
        if (options.shard_size or 0) > limits.SHARD_BYTES:
            raise UsageError("--shard-size: an MDS shard stays below 4 GiB, since its offsets have 32 bits.")

    @classmethod
    def dtype_for_vocabulary(cls, largest_id: int) -> str:
        if largest_id < 1 << 16:
            return "uint16"
        return "int32" if largest_id < 1 << 31 else "uint32"

    @classmethod
    def usual_dtype(cls, largest_id: int | None, *, new_rows: bool, tokenizer_named: bool) -> str | None:
        if largest_id is None or not (new_rows or tokenizer_named):
            return None  # MDS declares its types, so a plain copy can keep any
        return cls.dtype_for_vocabulary(largest_id)

    def stores(self) -> list[str]:
        return list(self.schema.names)

    @cached_property
    def _shape_columns(self) -> dict[str, str]:
        """The columns that hold the shapes of arrays, by the name of the column of arrays."""
        owners = {mark(field, SHAPE_OF): field.name for field in self.schema if field.name not in self.with_nulls}
        return {
            field.name: owners[field.name]
            for field in self.schema
            if field.name in owners and self._encoding(field).is_array and not self._encoding(field).shape
        }

    @cached_property
    def _columns(self) -> dict[str, Encoding]:
        names = sorted(set(self.schema.names) - set(self._shape_columns.values()))
        return {name: self._encoding(self.schema.field(name)) for name in names}

    def _encoding(self, field: pa.Field) -> Encoding:
        kind, marked = field.type, mark(field, ENCODING)
        if field.name in self.with_nulls:
            return Encoding.parse("json")
        original = Encoding.parse(marked) if marked else None
        if original and not original.refusal and original.field("", dtype_name(kind)).type == kind:
            return original
        dtype = dtype_name(kind.value_type) if is_list(kind) else None
        if dtype:
            length = f":{kind.list_size}" if getattr(kind, "list_size", 0) > 0 else ""
            return Encoding.parse(f"ndarray:{dtype}{length}")
        if is_text(kind):
            return Encoding.parse("json" if mark(field, JSON_TEXT) else "str")
        if pa.types.is_binary(kind) or pa.types.is_large_binary(kind):
            return Encoding.parse("bytes")
        return Encoding.parse("int" if kind == pa.int64() else dtype_name(kind) or "json")

    @cached_property
    def _header(self) -> dict[str, Any]:
        return {
            "column_encodings": [encoding.name for encoding in self._columns.values()],
            "column_names": list(self._columns),
            "column_sizes": [encoding.size for encoding in self._columns.values()],
            "compression": None if self.compression == "none" else self.compression or "zstd",
            "format": "mds",
            "hashes": sorted({name.lower() for name in self.hashes}),
            "size_limit": self.shard_size,
            "version": 2,
        }

    @property
    def needs_little_memory(self) -> bool:
        return self.shard_size <= limits.PART_BYTES

    @property
    def shard_overhead(self) -> int:
        return 8 + len(json.dumps(self._header))

    def row_sizes(self, table: pa.Table) -> Ints:
        sizes = np.full(table.num_rows, 4, np.int64)
        for name, encoding in self._columns.items():
            if encoding.size is not None:
                sizes += encoding.size
            elif encoding.is_array:
                shapes, steps = self._shapes(table, name)
                sizes += 5 + (shapes.lengths << steps) + lengths_of(table[name]) * np.dtype(encoding.dtype).itemsize
            else:
                sizes += 4 + lengths_of(self._body(table, name))
        return sizes

    def _shapes(self, table: pa.Table, name: str) -> tuple[Ragged, Ints]:
        """The shape of each array, and a step for it: each number of the shape takes `1 << step` bytes."""
        if name in self._shape_columns:
            shapes = Ragged.from_arrow(table[self._shape_columns[name]])
            largest = np.maximum.reduceat(np.append(shapes.values, 0), shapes.offsets[:-1])
            largest[shapes.lengths == 0] = 0
        else:
            largest = lengths_of(table[name])
            shapes = Ragged(largest, np.arange(table.num_rows + 1))
        return shapes, (largest >= 1 << 8).astype(np.int64) + (largest >= 1 << 16) + (largest >= 1 << 32)

    def _shape_headers(self, table: pa.Table, name: str) -> pa.Array:
        shapes, steps = self._shapes(table, name)
        starts = 8 * np.arange(len(shapes.values))
        stops = starts + np.repeat(1 << steps, shapes.lengths)
        sizes = gather(shapes.values.astype("<u8").view(np.uint8), starts, stops)
        heads = binary_array((shapes.lengths << 2 | steps).astype(np.uint8), np.ones(len(shapes), np.int64))
        return _joined([heads, binary_array(sizes, shapes.lengths << steps)])

    def _body(self, table: pa.Table, name: str) -> pa.Array:
        encoding, column = self._columns[name], table[name]
        if encoding.name in ("json", "str_int"):
            column = json_values.encode_column(column, self.schema.field(name))
        elif encoding.name == "str_float":
            column = json_values.float_texts(column.combine_chunks())
        elif encoding.dtype:
            numbers = column.combine_chunks() if column.num_chunks != 1 else column.chunk(0)
            counts = lengths_of(numbers) if encoding.is_array else np.ones(len(numbers), np.int64)
            values = _values(numbers.flatten() if encoding.is_array else numbers).astype(encoding.dtype, copy=False)
            return binary_array(values, counts * values.itemsize)
        column = column.cast(pa.large_binary())
        return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column

    def _pieces(self, table: pa.Table) -> list[pa.Array]:
        """Arrays of bytes that make each row's sample when its values in them are joined."""
        pieces, sizes = [], []
        for name, encoding in self._columns.items():
            cell = [self._body(table, name)]
            if encoding.size is None:
                if encoding.is_array:
                    cell.insert(0, self._shape_headers(table, name))
                sizes.append(sum(map(lengths_of, cell)))
            pieces += cell
        words = np.stack(sizes, axis=1).astype("<u4") if sizes else np.empty(0, "<u4")
        return [binary_array(words.ravel(), np.full(table.num_rows, 4 * len(sizes))), *pieces]

    def _shard(self, tables: Iterator[pa.Table]) -> tuple[pa.Buffer, int]:
        """The bytes of a shard that holds these rows, and its count of samples."""
        runs = [self._pieces(table) for table in tables if table.num_rows]
        samples = sum(len(pieces[0]) for pieces in runs)
        # A run at a time, because offsets of 64 bits for millions of tiny samples would outweigh the samples.
        end = self.shard_overhead + 4 * samples
        words = [np.array([samples, end], "<u4")]
        for pieces in runs:
            ends = end + np.cumsum(sum(map(lengths_of, pieces)))
            end = int(ends[-1])
            limits.check_size("MDS output", "a shard", end, limits.SHARD_BYTES, "Split the longest rows.")
            words.append(ends.astype("<u4"))
        data = pa.allocate_buffer(end)
        step = max(samples * _JOIN_BYTES // end, 1)
        with pa.FixedSizeBufferWriter(data) as stream:
            for part in (*words, json.dumps(self._header).encode()):
                stream.write(part)
            for pieces in runs:
                for at in range(0, len(pieces[0]), step):
                    stream.write(json_values.content_of(_joined([piece.slice(at, step) for piece in pieces])))
        return data, samples

    def write(self, tables: Iterator[pa.Table], create: Create) -> dict[str, Any]:
        # zstd is much faster on one buffer than on a stream, and then states the size, which the real reader needs.
        data, samples = self._shard(tables)
        details = {**self._header, "samples": samples, "raw_data": self._data(data), "zip_data": None}
        if compression := self._header["compression"]:
            level = compression.partition(":")[2]
            tuning = {} if level else _TUNED
            settings = zstandard.ZstdCompressionParameters.from_level(int(level or 1), write_checksum=True, **tuning)
            data = zstandard.ZstdCompressor(compression_params=settings).compress(data)
            details["zip_data"] = self._data(data)
        with create(".mds.zstd" if compression else ".mds") as file:
            file.write(data)
        return details

    def _data(self, data: pa.Buffer | bytes) -> dict[str, Any]:
        return asdict(Data("", len(data), {name: HASHES[name](data).hexdigest() for name in self._header["hashes"]}))

    def stem(self, place: Place) -> str:
        return f"{place.folder}shard.{place.index:05d}-{place.stamp}"

    def indexes(self, config: Config) -> dict[str, bytes]:
        return {
            storage.join(storage.parent(split.shards[0].files[0].path), INDEX): json.dumps(
                {"shards": [_named(shard) for shard in split.shards], "version": 2}, sort_keys=True
            ).encode()
            for split in config.splits.values()
        }

    def usage(self, config: Config, folder: str) -> list[str]:
        path = storage.parent(storage.join(folder, config.shards[0].files[0].path))
        # Given only `local`, the real reader unpacks each shard beside its compressed file.
        return [f"StreamingDataset(remote={json.dumps(path)}, local=CACHE_FOLDER, batch_size=1)"]

    def reopen(self, files: tuple[File, ...], shard: Shard) -> Sequence[Part]:
        try:
            entry = records.load(Entry, _named(shard))
            entry.check()
        except (ValueError, KeyError, TypeError) as error:
            problem = f"the manifest's record of this shard is damaged ({error})"
            raise DataError(files[0].path, problem, f"Copy {MANIFEST} again from where you got it.") from None
        fields = [encoding.field(name) for name, encoding in entry.columns.items()]
        fields += [field for field in self.schema if field.name not in entry.columns]
        return ShardPart.whole(files[0], pa.schema(fields), entry, "zstd" if entry.zip_data else None).cut()


def _named(shard: Shard) -> dict[str, Any]:
    name, entry = storage.name(shard.files[0].path), shard.details
    return entry | {
        "raw_data": entry["raw_data"] | {"basename": name.removesuffix(".zstd")},
        "zip_data": entry["zip_data"] | {"basename": name} if entry["zip_data"] else None,
    }


def _values(numbers: pa.Array) -> Ints:
    dtype = np.dtype(dtype_name(numbers.type))
    if not len(numbers):
        return np.empty(0, dtype)
    return np.frombuffer(numbers.buffers()[1], dtype, len(numbers), numbers.offset * dtype.itemsize)


def _joined(pieces: Sequence[pa.Array]) -> pa.Array:
    return pc.binary_join_element_wise(*pieces, json_values.scalar("", pa.large_binary()))
