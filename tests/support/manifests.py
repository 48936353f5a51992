"""Manifests for tests of cards, with real Parquet files where a test loads them."""

import hashlib
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq

from tokenbale._core import manifest as m
from tokenbale._core.tally import Tally

TOKENS = pa.schema([("input_ids", pa.list_(pa.int32(), 4))])


def config(name="default", schema=TOKENS, paths=("data/train-0.parquet",), rows=3, **changes):
    tally = Tally(rows, 4 * rows, 1, 9, 4, 4, (0, 0, 0, rows))
    shards = [m.Shard((m.StoredFile(p, 100, hashlib.sha256(ascii(p).encode()).hexdigest()),), tally, 48) for p in paths]
    column = "input_ids" if "input_ids" in schema.names else None
    plain = m.Config(name, "parquet", m.encode_schema(schema), column, {"train": m.Split(tuple(shards))})
    return replace(plain, **{"written_by": "tokenbale 0", **changes})


def manifest(*configs):
    return m.Manifest(m.FORMAT_VERSION, configs or (config(),))


def stored(folder, table, path="data/train-0.parquet", **changes):
    """Write `table` as one Parquet file, and return its config."""
    (folder / path).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, folder / path)
    return config(schema=table.schema, paths=[path], rows=len(table), **changes)
