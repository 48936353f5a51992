"""244M tokens in eight zstd shards, four folders and a merged index, by the real MDSWriter: mds.py OUT POOL

A third argument is a larger vocabulary. The documents are then the same, with their ids spread over it as uint32.
"""

import torch_shim  # noqa: F401

# isort: split
import random
import sys
import uuid

import numpy as np
from streaming.base.format.mds import MDSWriter
from streaming.base.util import merge_index

FOLDER_BYTES = 2 * 2**26 - 3_000_000
BYTES_BESIDE_TOKENS = 36 + 15
GPT2_LARGEST_ID = 50256


def main(out, pool_path, vocabulary=None):
    pool = np.load(pool_path)
    if vocabulary:
        pool = (pool.astype(np.int64) * (int(vocabulary) - 1) // GPT2_LARGEST_ID).astype(np.uint32)
    columns = {"id": "str", "input_ids": f"ndarray:{pool.dtype}"}
    cuts, names = np.random.default_rng(0), random.Random(0)
    for folder in range(4):
        with MDSWriter(out=f"{out}/tulu_flan_{folder:04d}", columns=columns, compression="zstd") as writer:
            written = 0
            while written < FOLDER_BYTES:
                length = int(min(8191, max(8, cuts.lognormal(5.3, 1.0))))
                start = int(cuts.integers(0, len(pool) - length))
                writer.write({"id": str(uuid.UUID(int=names.getrandbits(128))), "input_ids": pool[start:][:length]})
                written += 2 * length + BYTES_BESIDE_TOKENS
    merge_index(out, keep_local=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
