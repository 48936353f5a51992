"""The sha256 of packed rows as uint16: naive.py SRC, for MDS by the naive packer or for Parquet as it stands."""

import hashlib
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from real_mds import open_shard, shards_of

EOS = np.uint16(50256).tobytes()
ROW_BYTES = 2 * 1024


def naive_rows(source):
    pending = b""
    for shard in shards_of(source):
        with open_shard(source, shard) as reader:
            for row in range(len(reader)):
                document = reader[row]["input_ids"].tobytes()
                pending += document if document.endswith(EOS) else document + EOS
                while len(pending) >= ROW_BYTES:
                    yield pending[:ROW_BYTES]
                    pending = pending[ROW_BYTES:]


def stored_rows(folder):
    for path in sorted(folder.glob("data/*.parquet")):
        for batch in pq.ParquetFile(path, page_checksum_verification=True).iter_batches(4096):
            ids = batch["input_ids"].flatten().cast("uint16").to_numpy()
            yield ids.reshape(len(batch), 1024)


folder, digest = Path(sys.argv[1]), hashlib.sha256()
for rows in naive_rows(folder) if (folder / "index.json").exists() else stored_rows(folder):
    digest.update(rows)
print(digest.hexdigest())
