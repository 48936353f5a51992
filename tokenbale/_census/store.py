"""What a crawl has found so far, in SQLite: it outlasts a kill, and keeps 400,000 models out of memory."""

import json
import os
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import zstandard

from tokenbale._base import limits
from tokenbale._census.rows import models_table
from tokenbale._model.parts import Part
from tokenbale._model.ragged import offsets_of
from tokenbale._tokenizers.census_schema import MODELS, SCHEMAS, TOKENIZERS

_TABLES = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS files (sha256 TEXT PRIMARY KEY, shape TEXT);
CREATE TABLE IF NOT EXISTS tokenizers (key TEXT PRIMARY KEY, size INTEGER, row BLOB);
CREATE TABLE IF NOT EXISTS models (key TEXT PRIMARY KEY, size INTEGER, row BLOB);
"""
_PART_BYTES = limits.PART_BYTES // 4


class Store:
    """`tokenizers` and `models` hold the rows that are not yet published, by hash and by id."""

    def __init__(self, path: str) -> None:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        self.path, self._lock = path, threading.Lock()
        self._database = sqlite3.connect(path, check_same_thread=False, isolation_level=None)
        self._database.executescript(_TABLES)

    def close(self) -> None:
        self._database.close()

    def _ask(self, statement: str, *values: object) -> list[Any]:
        with self._lock:
            return self._database.execute(statement, values).fetchall()

    def shape_of(self, sha256: str) -> dict[str, Any] | None:
        return next((json.loads(row[0]) for row in self._ask("SELECT shape FROM files WHERE sha256 = ?", sha256)), None)

    def add_file(self, sha256: str, shape: dict[str, Any]) -> None:
        self._ask("INSERT OR REPLACE INTO files VALUES (?, ?)", sha256, json.dumps(shape))

    def put(self, table: str, key: str, row: dict[str, Any]) -> None:
        data = json.dumps(row).encode()
        update = "ON CONFLICT (key) DO UPDATE SET size = excluded.size, row = excluded.row"
        self._ask(f"INSERT INTO {table} VALUES (?, ?, ?) {update}", key, len(data), zstandard.compress(data, 1))

    def get(self, table: str, key: str) -> dict[str, Any] | None:
        return next((_row(row[0]) for row in self._ask(f"SELECT row FROM {table} WHERE key = ?", key)), None)

    def has(self, table: str, key: str) -> bool:
        return bool(self._ask(f"SELECT 1 FROM {table} WHERE key = ?", key))

    def drop(self, table: str, key: str) -> None:
        self._ask(f"DELETE FROM {table} WHERE key = ?", key)

    def sizes(self, table: str) -> dict[str, int]:
        """By key, in the order of their arrival."""
        return dict(self._ask(f"SELECT key, size FROM {table} ORDER BY rowid"))

    def forget_rows(self) -> None:
        for table in (MODELS, TOKENIZERS):
            self._ask(f"DELETE FROM {table}")
        self._ask("VACUUM")

    def parts(self, table: str, keys: list[str], ids: dict[str, int]) -> Iterator["NewRows"]:
        sizes = self.sizes(table)
        ends = offsets_of([sizes[key] for key in keys])
        cuts = {0, len(keys), *np.searchsorted(ends, np.arange(0, ends[-1], _PART_BYTES)).tolist()}
        return (NewRows(self.path, table, tuple(keys[start:stop]), ids) for start, stop in pairwise(sorted(cuts)))


def _row(blob: bytes) -> dict[str, Any]:
    return dict(json.loads(zstandard.decompress(blob)))


@dataclass(frozen=True)
class NewRows(Part):
    path: str
    table: str
    keys: tuple[str, ...]
    ids: dict[str, int]  # each hash's tokenizer_id

    @property
    def where(self) -> str:
        return self.path

    @property
    def rows(self) -> int:
        return len(self.keys)

    def read(self, columns: Sequence[str]) -> pa.Table:
        with closing(sqlite3.connect(self.path)) as database:
            found = (
                database.execute(f"SELECT row FROM {self.table} WHERE key = ?", (key,)).fetchone() for key in self.keys
            )
            rows = [(row := _row(item[0])) | {"tokenizer_id": self.ids[row["hash"]]} for item in found]
        table = models_table(rows) if self.table == MODELS else pa.Table.from_pylist(rows, SCHEMAS[TOKENIZERS])
        return table.select(list(columns))
