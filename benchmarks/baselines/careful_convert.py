"""The real readers and writers, row by row, with a process a core: careful_convert.py SRC OUT MODE

`megatron` turns MDS into .bin/.idx pairs, and `mds` turns those pairs into zstd MDS.
"""

import torch_shim  # noqa: F401

# isort: split
import multiprocessing
import os
import sys
from pathlib import Path

import numpy as np
from megatron.core.datasets.indexed_dataset import IndexedDataset, IndexedDatasetBuilder
from real_mds import open_shard, shards_of
from streaming.base.format.mds import MDSWriter

SOURCE, OUT, MODE = sys.argv[1:]


def to_megatron(number, shard):
    with open_shard(SOURCE, shard) as reader:
        builder = IndexedDatasetBuilder(f"{OUT}/{number:05d}.bin", np.uint16)
        for row in range(len(reader)):
            ids = reader[row]["input_ids"]
            builder.add_document(ids, [len(ids)])
        builder.finalize(f"{OUT}/{number:05d}.idx")
        return len(reader)


def to_mds(index):
    dataset = IndexedDataset(str(index.with_suffix("")))
    with MDSWriter(out=f"{OUT}/{index.stem}", columns={"input_ids": "ndarray:uint16"}, compression="zstd") as writer:
        for row in range(len(dataset)):
            writer.write({"input_ids": dataset[row]})
    return len(dataset)


os.makedirs(OUT)
with multiprocessing.get_context("fork").Pool(2) as pool:
    if MODE == "megatron":
        print(sum(pool.starmap(to_megatron, enumerate(shards_of(SOURCE)), 1)))
    else:
        print(sum(pool.map(to_mds, sorted(Path(SOURCE).glob("*.idx")), 1)))
