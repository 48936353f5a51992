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


def shuffled_stream():
    from datasets import config, load_dataset

    config.SLEEP_TIME_ON_THREADS_SHUTDOWN = 0  # a pause of seconds at the end of an epoch, which is no work

    def stream():
        opened = load_dataset(SOURCE, split="train", streaming=True, cache_dir=OUT).with_format("numpy")
        return opened.shuffle(seed=1, buffer_size=10_000)

    return stream


def datasets_by_row():
    """As torch's DataLoader and transformers' Trainer read a stream."""
    import numpy as np

    stream = shuffled_stream()

    def batches():
        rows = iter(stream())
        while batch := list(itertools.islice(rows, BATCH_SIZE)):
            yield np.stack([row["input_ids"] for row in batch])

    return batches


def datasets_by_batch():
    """The quickest way: the rows stay in Arrow until a batch is whole."""
    stream = shuffled_stream()
    return lambda: (batch["input_ids"] for batch in stream().iter(BATCH_SIZE))


def litdata():
    from litdata import StreamingDataLoader, StreamingDataset, TokensLoader

    def batches():
        dataset = StreamingDataset(SOURCE, item_loader=TokensLoader(block_size=1024), shuffle=True, seed=1)
        return (batch.numpy() for batch in StreamingDataLoader(dataset, batch_size=BATCH_SIZE))

    return batches


read = {loader.__name__: loader for loader in (streaming, datasets_by_row, datasets_by_batch, litdata)}[LOADER]()
started = time.perf_counter()
tokens = sum(batch.size for batch in read())
print(json.dumps({"tokens": tokens, "seconds": time.perf_counter() - started}))
