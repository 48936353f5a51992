"""An MDS corpus as one Parquet file, by the real reader and pyarrow: parquet.py OUT CORPUS"""

import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

sys.path.append(str(Path(__file__).resolve().parents[1] / "baselines"))
from real_mds import open_shard, shards_of

OUT, CORPUS = sys.argv[1:]

rows = []
for shard in shards_of(CORPUS):
    with open_shard(CORPUS, shard) as reader:
        rows += [reader[row] for row in range(len(reader))]
schema = pa.schema({"id": pa.string(), "input_ids": pa.list_(pa.int32())})
pq.write_table(pa.Table.from_pylist(rows, schema), OUT, row_group_size=10_000, compression="zstd")
