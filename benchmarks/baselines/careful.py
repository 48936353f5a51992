"""What a careful engineer writes to pack MDS: careful.py SRC OUT

The real reader, NumPy and pyarrow's defaults, with a process a core. It loses a tail in every shard.
"""

import multiprocessing
import os
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from real_mds import open_shard, shards_of

SOURCE, OUT = sys.argv[1:]
EOS = np.array([50256], np.uint16)


def pack(number, shard):
    pieces = []
    with open_shard(SOURCE, shard) as reader:
        for row in range(len(reader)):
            pieces += [reader[row]["input_ids"], EOS]
    tokens = np.concatenate(pieces).astype(np.int32)
    rows = pa.FixedSizeListArray.from_arrays(tokens[: len(tokens) // 1024 * 1024], 1024)
    pq.write_table(pa.table({"input_ids": rows}), f"{OUT}/{number:05d}.parquet")
    return len(rows)


os.makedirs(OUT)
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(sum(pool.starmap(pack, enumerate(shards_of(SOURCE)), 1)))
