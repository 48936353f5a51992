"""Count the tokens that the real StreamingDataset delivers in batches of 256: streaming_dataset.py SRC OUT"""

import torch_shim  # noqa: F401

# isort: split
import itertools
import sys

from streaming.base.dataset import StreamingDataset

SOURCE, OUT = sys.argv[1:]

rows, tokens = iter(StreamingDataset(remote=SOURCE, local=OUT, batch_size=256)), 0
while batch := list(itertools.islice(rows, 256)):
    tokens += sum(len(row["input_ids"]) for row in batch)
print(tokens)
