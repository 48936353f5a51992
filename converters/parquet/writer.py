"""Parquet output: zstd, page checksums, a page index and row groups that the Hub's viewer accepts."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO

import pyarrow as pa

from tokenbale._base import limits
from tokenbale._base.errors import UsageError
from tokenbale._base.names import DTYPES
from tokenbale._model import features
from tokenbale._model.ragged import is_integer_list
from tokenbale._model.tables import Grouper, regroup
from tokenbale.converters.base import ZSTD, Create, Place, WriteOptions, Writer
from tokenbale.converters.parquet.pages import PageWriter
from tokenbale.converters.shared.tables.unify import conform

GROUP_BYTES = 64 * limits.MIB
_LEVEL = 1


class ParquetSink:
    """Any table to Parquet through pyarrow. The bytes depend on the rows and the calls of `flush` alone."""

    def __init__(self, file: BinaryIO, schema: pa.Schema, level: int | None = _LEVEL, **encoding: Any) -> None:
        import pyarrow.parquet as pq

        self._schema, self._grouper = schema, Grouper(GROUP_BYTES // 2, schema)
        self._writer = pq.ParquetWriter(
            file,
            features.stating(schema),
            compression="none" if level is None else "zstd",
            compression_level=level,
            write_page_checksum=True,
            write_page_index=True,
            **encoding,
        )

    def __enter__(self) -> "ParquetSink":
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        try:
            if failure is None:
                self.flush()
        finally:
            self._writer.close()

    def add(self, table: pa.Table) -> None:
        for group in self._grouper.add(table):
            self._write(group)

    def flush(self) -> None:
        """End the row group here."""
        for group in self._grouper.flush():
            self._write(group)

    def _write(self, group: pa.Table) -> None:
        self._writer.write_table(conform(group, self._schema, "Parquet output").combine_chunks(), group.num_rows)


@dataclass(frozen=True)
class ParquetWriter(Writer):
    name = "parquet"
    default_shard_size = 10**9
    dtypes = DTYPES
    needs_tokens = False

    @classmethod
    def check_options(cls, options: WriteOptions) -> None:
        if options.hashes:
            raise UsageError("--hashes is for --to mds. Parquet pages carry checksums, and the manifest has sha256s.")
        _level(options.compression)

    @classmethod
    def usual_dtype(cls, largest_id: int | None, *, new_rows: bool, tokenizer_named: bool) -> str | None:
        return "int32" if new_rows else None  # the convention on the Hub

    def stores(self) -> list[str]:
        return list(self.schema.names)

    @property
    def _writes_own_pages(self) -> bool:
        return self.dense and all(_is_int32_list(field) for field in self.schema)

    @property
    def needs_little_memory(self) -> bool:
        return self._writes_own_pages

    def write(self, tables: Iterator[pa.Table], create: Create) -> dict[str, Any]:
        level = _level(self.compression)
        with create(".parquet") as file:
            if self._writes_own_pages:
                pages = PageWriter(file, self.schema, level, self.threads)
                for group in regroup(tables, GROUP_BYTES, self.schema):
                    pages.write_group(group)
                pages.close()
            else:
                with ParquetSink(file, self.schema, level) as sink:
                    for table in tables:
                        sink.add(table)
        return {}

    def stem(self, place: Place) -> str:
        return place.hub_stem


def _is_int32_list(field: pa.Field) -> bool:
    kind = field.type
    return is_integer_list(kind) and kind.value_type == pa.int32() and field.nullable and kind.value_field.nullable


def _level(compression: str | None) -> int | None:
    match = re.fullmatch(f"none|{ZSTD}", compression or "zstd")
    if not match:
        raise UsageError(
            f"--compression {shlex.quote(str(compression))}: Parquet takes none, zstd or zstd:1 to zstd:22."
        )
    return None if compression == "none" else int(match[1] or _LEVEL)
