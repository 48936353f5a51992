"""What the libraries alone allow on two threads: floor.py SRC OUT MODE

One pass, no checks, and a tail lost in every shard. `count` only decodes; `dict` also writes dictionary Parquet.
"""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import zstandard

SOURCE, OUT, MODE = sys.argv[1:]
SCHEMA = pa.schema({"input_ids": pa.list_(pa.int32(), 1024)})
OPTIONS = {"compression": "zstd", "write_statistics": False, "write_page_checksum": True, "write_batch_size": 65536}
GROUP_TOKENS = 2048 * 1024


def decode(shard):
    """The ids and row lengths of a shard whose columns are `id` and `input_ids`."""
    raw = zstandard.ZstdDecompressor().decompress(Path(SOURCE, shard["zip_data"]["basename"]).read_bytes())
    octets, count = np.frombuffer(raw, np.uint8), shard["samples"]
    offsets = np.frombuffer(raw, "<u4", count + 1, 4).astype(np.int64)
    sizes = octets[offsets[:-1, None] + np.arange(8)].copy().view("<u4")
    shapes = offsets[:-1] + 8 + sizes[:, 0]
    starts, stops = shapes + 1 + (1 << (octets[shapes] & 3).astype(np.int64)), offsets[1:]
    cuts = np.stack([starts, stops], 1).ravel()
    spans = pa.Array.from_buffers(pa.large_binary(), 2 * count - 1, [None, pa.py_buffer(cuts), pa.py_buffer(raw)])
    lengths = (stops - starts) // 2
    return np.frombuffer(spans.take(np.arange(0, 2 * count, 2)).buffers()[2], np.uint16, int(lengths.sum())), lengths


def pack(numbered):
    number, shard = numbered
    ids, lengths = decode(shard)
    if MODE == "count":
        return len(ids) // 1024
    tokens = np.insert(ids, np.cumsum(lengths), 50256)
    tokens = tokens[: len(tokens) // 1024 * 1024]
    with pq.ParquetWriter(f"{OUT}/{number:05d}.parquet", SCHEMA, **OPTIONS) as writer:
        for start in range(0, len(tokens), GROUP_TOKENS):
            rows = pa.FixedSizeListArray.from_arrays(tokens[start : start + GROUP_TOKENS].astype(np.int32), 1024)
            writer.write_table(pa.table({"input_ids": rows}, SCHEMA))
    return len(tokens) // 1024


os.makedirs(OUT)
with ThreadPoolExecutor(2) as pool:
    print(sum(pool.map(pack, enumerate(json.loads(Path(SOURCE, "index.json").read_text())["shards"]))))
