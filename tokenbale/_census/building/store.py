"""Keep what a crawl has found so far in SQLite, so that it survives a kill and need not fit in memory."""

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
from tokenbale._census.building.rows import models_table, tokenizer_table
from tokenbale._model.parts import Part
from tokenbale._model.ragged import offsets_of
from tokenbale._tokenizers.census_schema import MODELS, TOKENIZERS

_TABLES = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS files (sha256 TEXT PRIMARY KEY, shape TEXT);
CREATE TABLE IF NOT EXISTS tokenizers (key TEXT PRIMARY KEY, size INTEGER, row BLOB);
CREATE TABLE IF NOT EXISTS models (key TEXT PRIMARY KEY, size INTEGER, row BLOB);
"""
_PART_BYTES = limits.PART_BYTES // 4


@dataclass(frozen=True)
class StoredRow:
    """A compressed row: one line of JSON and, for a tokenizer, the bytes of its large column `model` after it."""

    size: int  # before compression
    data: bytes

    @staticmethod
    def of(row: dict[str, Any]) -> "StoredRow":
        if "model" in row:
            data = b"\n".join([json.dumps(row | {"model": None}).encode(), row["model"]])
        else:
            data = json.dumps(row).encode()
        return StoredRow(len(data), zstandard.compress(data, 1))


class Store:
    """The tables `tokenizers` and `models` hold the rows that are not yet written, by hash and by model id.

    The table `files` remembers each file that was parsed, by the SHA-256 of its bytes.
    """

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

    def columns_of_file(self, sha256: str) -> dict[str, Any] | None:
        """Return the columns of `models` for a file that was parsed before."""
        found = self._ask("SELECT shape FROM files WHERE sha256 = ?", sha256)
        return json.loads(found[0][0]) if found else None

    def add_file(self, sha256: str, columns: dict[str, Any]) -> None:
        self._ask("INSERT OR REPLACE INTO files VALUES (?, ?)", sha256, json.dumps(columns))

    def put(self, table: str, key: str, row: StoredRow) -> None:
        update = "ON CONFLICT (key) DO UPDATE SET size = excluded.size, row = excluded.row"
        self._ask(f"INSERT INTO {table} VALUES (?, ?, ?) {update}", key, row.size, row.data)

    def get(self, table: str, key: str) -> dict[str, Any] | None:
        found = self._ask(f"SELECT row FROM {table} WHERE key = ?", key)
        return _row(found[0][0]) if found else None

    def has(self, table: str, key: str) -> bool:
        return bool(self._ask(f"SELECT 1 FROM {table} WHERE key = ?", key))

    def drop(self, table: str, key: str) -> None:
        self._ask(f"DELETE FROM {table} WHERE key = ?", key)

    def sizes(self, table: str) -> dict[str, int]:
        """Return the size of each row by its key, in the order in which the rows arrived."""
        return dict(self._ask(f"SELECT key, size FROM {table} ORDER BY rowid"))

    def forget_rows(self) -> None:
        for table in (MODELS, TOKENIZERS):
            self._ask(f"DELETE FROM {table}")
        self._ask("VACUUM")

    def parts(self, table: str, keys: list[str], ids: dict[str, int]) -> Iterator["NewRows"]:
        """Return these rows as parts of a source."""
        sizes = self.sizes(table)
        ends = offsets_of([sizes[key] for key in keys])
        cuts = {0, len(keys), *np.searchsorted(ends, np.arange(0, ends[-1], _PART_BYTES)).tolist()}
        return (NewRows(self.path, table, tuple(keys[start:stop]), ids) for start, stop in pairwise(sorted(cuts)))


def _row(blob: bytes) -> dict[str, Any]:
    data = zstandard.decompress(blob)
    end = data.find(b"\n")
    if end < 0:
        return dict(json.loads(data))
    return dict(json.loads(data[:end]), model=memoryview(data)[end + 1 :])


@dataclass(frozen=True)
class NewRows(Part):
    """Some rows of the store, as a part of the table that they will join."""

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
        rows = []
        with closing(sqlite3.connect(self.path)) as database:
            for key in self.keys:
                (blob,) = database.execute(f"SELECT row FROM {self.table} WHERE key = ?", (key,)).fetchone()
                row = _row(blob)
                rows.append(row | {"tokenizer_id": self.ids[row["hash"]]})
        table = models_table(rows) if self.table == MODELS else pa.concat_tables(map(tokenizer_table, rows))
        return table.select(list(columns))
