"""The work on bytes that a job cannot leave out, on two threads: bytes_only.py SRC OUT JOB

It reads, decompresses, compresses, hashes and syncs as many bytes as the job does. It finds no row, checks no id and
makes no digest, so its files are of no use. JOB is `pack`, `megatron`, `mds` or `int32-mds`.
"""

import hashlib
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import zstandard

SOURCE, OUT, JOB = sys.argv[1:]
PAGE_BYTES = 1 << 20
SHARD_BYTES = 1 << 26
# The settings of tokenbale's MDS writer.
MDS = zstandard.ZstdCompressionParameters.from_level(1, write_checksum=True, window_log=21, hash_log=17, min_match=6)


def write(name, pieces):
    digest = hashlib.sha256()
    with open(Path(OUT, name), "wb") as file:
        for piece in pieces:
            file.write(piece)
            digest.update(piece)
        file.flush()
        os.fsync(file.fileno())


def from_shard(numbered):
    number, path = numbered
    with pa.OSFile(str(path)) as file:
        stored = file.read_buffer()
    raw = pa.decompress(stored, zstandard.frame_content_size(stored), "zstd")
    pieces = (raw[start : start + PAGE_BYTES] for start in range(0, len(raw), PAGE_BYTES))
    if JOB == "pack":
        pieces = (zstandard.compress(piece, 1) for piece in pieces)
    write(str(number), pieces)


def to_shard(place):
    path, start, count = place
    ids = np.fromfile(path, np.uint16, count, offset=2 * start)
    if JOB == "int32-mds":
        ids = ids.astype(np.int32)
    write(f"{path.stem}-{start}", [zstandard.ZstdCompressor(compression_params=MDS).compress(ids)])


def places():
    """Each run of ids in the `.bin` files that fills one MDS shard."""
    count = SHARD_BYTES // (4 if JOB == "int32-mds" else 2)
    for path in sorted(Path(SOURCE).rglob("*.bin")):
        for start in range(0, path.stat().st_size // 2, count):
            yield path, start, count


os.makedirs(OUT)
with ThreadPoolExecutor(2) as pool:
    if JOB in ("pack", "megatron"):
        print(len(list(pool.map(from_shard, enumerate(sorted(Path(SOURCE).rglob("*.mds.zstd")))))))
    else:
        print(len(list(pool.map(to_shard, places()))))
