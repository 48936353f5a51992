"""Read a shuffled epoch in batches of 256 with another loader, on one core: shuffled_batches.py SRC OUT LOADER

It prints the tokens and the seconds as JSON. The time starts after the imports. These loaders give only the ids.
"""

import itertools
import json
import os
import sys
import time

os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])

SOURCE, OUT, LOADER = sys.argv[1:]
BATCH_SIZE = 256


def streaming():
    import torch_shim  # noqa: F401

    # isort: split
    import numpy as np
    from streaming.base.dataset import StreamingDataset

    def batches():
        rows = iter(StreamingDataset(remote=SOURCE, local=OUT, batch_size=BATCH_SIZE, shuffle=True))
        while batch := list(itertools.islice(rows, BATCH_SIZE)):
            yield np.concatenate([row["input_ids"] for row in batch])

    return batches


def datasets():
    from datasets import load_dataset

    def batches():
        stream = load_dataset(SOURCE, split="train", streaming=True, cache_dir=OUT).with_format("numpy")
        return (batch["input_ids"] for batch in stream.shuffle(seed=1, buffer_size=10_000).iter(BATCH_SIZE))

    return batches


def litdata():
    from litdata import StreamingDataLoader, StreamingDataset, TokensLoader

    def batches():
        dataset = StreamingDataset(SOURCE, item_loader=TokensLoader(block_size=1024), shuffle=True, seed=1)
        return (batch.numpy() for batch in StreamingDataLoader(dataset, batch_size=BATCH_SIZE))

    return batches


read = {"streaming": streaming, "datasets": datasets, "litdata": litdata}[LOADER]()
started = time.perf_counter()
tokens = sum(batch.size for batch in read())
print(json.dumps({"tokens": tokens, "seconds": time.perf_counter() - started}))
