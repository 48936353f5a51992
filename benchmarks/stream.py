"""Count the tokens that `tokenbale.load` streams as NumPy batches of 256: stream.py SRC"""

import sys

import tokenbale

dataset = tokenbale.load(sys.argv[1], split="train", streaming=True).with_format("numpy")
print(sum(sum(map(len, batch["input_ids"])) for batch in dataset.iter(batch_size=256)))
