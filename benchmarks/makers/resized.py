"""An MDS corpus of any number of shards, made from the benchmark's: resized.py OUT CORPUS SHARDS

Each holds the samples of one of the eight in a new order. The real writer would take minutes for 81.
"""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import zstandard

SHARDS_IN_FOLDER = 9


def reordered(raw, count, seed):
    offsets = np.frombuffer(raw, "<u4", count + 1, 4).astype(np.int64)
    samples = pa.Array.from_buffers(pa.large_binary(), count, [None, pa.py_buffer(offsets), pa.py_buffer(raw)])
    _, ends, data = samples.take(np.random.default_rng(seed).permutation(count)).buffers()
    moved = (np.frombuffer(ends, np.int64, count + 1) + offsets[0]).astype("<u4")
    return b"".join([raw[:4], moved, raw[4 * (count + 2) : offsets[0]], data[: len(raw) - offsets[0]]])


def main(out, corpus, count):
    originals = json.loads(Path(corpus, "index.json").read_text())["shards"]

    def write(number):
        shard = originals[number % len(originals)]
        raw = zstandard.decompress(Path(corpus, shard["zip_data"]["basename"]).read_bytes())
        name = "part_{:04d}/shard.{:05d}.mds".format(*divmod(number, SHARDS_IN_FOLDER))
        path = Path(out, f"{name}.zstd")
        path.parent.mkdir(parents=True, exist_ok=True)
        size = path.write_bytes(zstandard.compress(reordered(raw, shard["samples"], number)))
        zip_data = {"basename": f"{name}.zstd", "bytes": size, "hashes": {}}
        return {**shard, "raw_data": {**shard["raw_data"], "basename": name}, "zip_data": zip_data}

    with ThreadPoolExecutor(2) as pool:
        shards = list(pool.map(write, range(int(count))))
    Path(out, "index.json").write_text(json.dumps({"version": 2, "shards": shards}))


if __name__ == "__main__":
    main(*sys.argv[1:])
