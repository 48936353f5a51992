"""What the libraries alone allow for text, on two threads: text_floor.py SRC OUT TOKENIZER_FOLDER

It parses, tokenizes, compresses, hashes and syncs in one pass. It makes no rows, checks nothing and cannot resume.
"""

import hashlib
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.json
import zstandard
from tokenizers import Tokenizer

SOURCE, OUT, FOLDER = sys.argv[1:]
BLOCK_BYTES = 1 << 20
TOKENIZER = Tokenizer.from_file(f"{FOLDER}/tokenizer.json").compile()


def compressed_ids(block):
    options = pyarrow.json.ReadOptions(use_threads=False, block_size=len(block) + 1)
    texts = pyarrow.json.read_json(pa.BufferReader(block), options)["text"].to_pylist()
    rows = [np.from_dlpack(each.ids_dlpack) for each in TOKENIZER.encode_batch(texts)]
    ids = np.concatenate(rows, dtype=np.uint16, casting="unsafe")
    return len(ids), zstandard.compress(ids, 1)


os.makedirs(OUT)
tokens, digest = 0, hashlib.sha256()
with open(SOURCE, "rb") as source, open(f"{OUT}/ids", "wb") as file, ThreadPoolExecutor(2) as pool:
    blocks = (start + source.readline() for start in iter(partial(source.read, BLOCK_BYTES), b""))
    for count, data in pool.map(compressed_ids, blocks):
        tokens += count
        digest.update(data)
        file.write(data)
    file.flush()
    os.fsync(file.fileno())
print(tokens)
