"""Print a digest of every value in a census, as pyarrow reads it: census_digest.py CENSUS"""

import hashlib
import sys
from pathlib import Path

import pyarrow.parquet as pq

digest = hashlib.sha256()
for path in sorted(Path(sys.argv[1]).glob("*/*.parquet")):
    for batch in pq.ParquetFile(path).iter_batches(batch_size=8):
        for row in batch.to_pylist():
            for value in row.values():
                digest.update(str(value).encode() + b"\0")
print(digest.hexdigest())
