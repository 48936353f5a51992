"""Inputs for the filters and for appending: curation.py OUT KIND [INPUT]

`questions` is 10,000 texts of 40 words from docs.jsonl. One in a hundred is left as it is, and the others are shuffled.
`nights` is three Parquet files cut from pool.npy, each with 1% of the corpus's tokens.
`many` is 50 million documents of four tokens, a tenth of which are copies.
"""

import json
import random
import sys
import uuid
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pairs import write_index


def questions(out, documents):
    chance = random.Random(0)
    with open(documents, encoding="utf-8") as lines:
        texts = [words for line in lines if len(words := json.loads(line)["text"].split(" ")) > 80]
    with open(out, "w", encoding="utf-8") as file:
        for number in range(10_000):
            words = chance.choice(texts)
            start = chance.randrange(len(words) - 40)
            chosen = words[start : start + 40] if number % 100 == 0 else chance.sample(words, 40)
            print(json.dumps({"text": " ".join(word.strip() for word in chosen if word.strip()) or "?"}), file=file)


def nights(out, pool_path):
    out.mkdir()
    pool, cuts = np.load(pool_path), np.random.default_rng(1)
    for night in range(3):
        lengths = np.clip(cuts.lognormal(5.3, 1.0, 20_000), 8, 8191).astype(int)
        lengths = lengths[np.cumsum(lengths) <= 2_440_000]
        rows = [
            pool[start:][:length]
            for start, length in zip(cuts.integers(0, len(pool) - 8191, len(lengths)), lengths, strict=True)
        ]
        names = [str(uuid.UUID(bytes=cuts.bytes(16))) for _ in rows]
        pq.write_table(pa.table({"id": names, "input_ids": rows}), out / f"{night}.parquet")


def many(out, files=10, count=5_000_000):
    out.mkdir()
    distinct = files * count * 9 // 10
    for number in range(files):
        keys = (np.arange(count) + number * count) % distinct
        ids = np.stack([keys % 50_000, keys // 50_000, keys % 7, keys % 11], axis=1)
        ids.astype(np.uint16).tofile(out / f"shard_{number}.bin")
        write_index(out / f"shard_{number}", np.full(count, 4))


if __name__ == "__main__":
    {"questions": questions, "nights": nights, "many": many}[sys.argv[2]](Path(sys.argv[1]), *sys.argv[3:])
