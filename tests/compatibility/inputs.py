"""The small inputs of the compatibility tests. Changing them changes every recorded result."""

import csv
import gzip
import json
import random
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from support.tokenizers import sample_texts, write_tokenizer

EOS, BOS, PAD = 999, 998, 0
PROJECT = Path(__file__).resolve().parents[2]


def documents(count, seed):
    """Lists of 1 to 40 ids. Python promises that `random()` gives the same numbers in every version."""
    draw = random.Random(seed).random
    return [[1 + int(draw() * 250) for _ in range(1 + int(draw() * 40))] for _ in range(count)]


def write_ids(path, rows, column="input_ids", dtype="uint16", **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    names = [f"{path.parent.name}-{path.stem}-{number}" for number in range(len(rows))]
    ids = pa.array(rows, pa.list_(pa.type_for_alias(dtype)))
    pq.write_table(pa.table({"id": names, column: ids, **columns}), path)


def write_inputs(folder):
    _write_token_inputs(folder)
    _write_text_inputs(folder)
    write_tokenizer(folder / "bpe", merges=60)
    write_tokenizer(folder / "other-bpe", merges=30, seed=1)
    write_tokenizer(folder / "wordpiece", "WordPiece")
    shutil.copytree(PROJECT / "examples" / "mds", folder / "mds")


def _write_token_inputs(folder):
    for number in range(3):
        write_ids(folder / "web" / f"part-{number}.parquet", documents(20, number))
    write_ids(folder / "code" / "part-0.parquet", documents(25, 3))
    write_ids(folder / "wide" / "part-0.parquet", [*documents(9, 4), [70_000, 1]], "tokens", "int64")
    write_ids(folder / "splits" / "train.parquet", documents(30, 5))
    write_ids(folder / "splits" / "validation.parquet", documents(10, 6))
    write_ids(
        folder / "edges" / "part-0.parquet", [[], [EOS], [BOS, 1, EOS], [1, EOS, 2], [7] * 31, [8] * 32, [9] * 99]
    )

    rows = documents(12, 7)
    labels = [[-100, *row[1:]] for row in rows]
    write_ids(folder / "labelled" / "part-0.parquet", rows, labels=labels, score=[row[0] / 4 for row in rows])

    # Rows that another tool packed, and ids with no row boundaries at all.
    stream = [token for row in documents(30, 8) for token in (*row, EOS)]
    rows = [stream[start : start + 32] for start in range(0, len(stream) - 31, 32)]
    write_ids(folder / "foreign" / "part-0.parquet", rows)
    write_ids(folder / "pieces" / "part-0.parquet", rows, seq_lengths=[[10, 22]] * len(rows))
    bos_stream = [token for row in documents(30, 9) for token in (BOS, *row)]
    write_ids(folder / "bos-rows" / "part-0.parquet", [bos_stream[start : start + 32] for start in range(0, 320, 32)])
    np.array(stream, "<u2").tofile(folder / "stream.bin")
    np.save(folder / "matrix.npy", np.array(rows, "<u2"))


def _write_text_inputs(folder):
    texts = [*sample_texts(24, seed=1, longest=20), "", "Grüße, 世界!", "a <|endoftext|> b"]
    records = [{"id": f"t{number}", "text": text, "meta": {"n": number}} for number, text in enumerate(texts)]
    lines = [json.dumps(record) + "\n" for record in records]
    (folder / "texts.jsonl").write_bytes("".join(lines).encode())
    (folder / "texts.jsonl.gz").write_bytes(gzip.compress("".join(lines).encode(), mtime=0))
    (folder / "broken.jsonl").write_bytes("".join([*lines[:3], '{"text": \n', *lines[3:]]).encode())
    with open(folder / "texts.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("title", "body"), *((f"t{n}", text) for n, text in enumerate(texts))])
    (folder / "notes").mkdir()
    for number, text in enumerate(texts[:11]):
        (folder / "notes" / f"{number}.txt").write_bytes(text.encode())
