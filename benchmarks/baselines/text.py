"""Text to GPT-2 rows: text.py SRC OUT MODE TOKENIZER_FOLDER

`bare` only reads and tokenizes. `recipe` is the usual one: `datasets.map` twice, then `to_parquet`.
"""

import itertools
import json
import sys
import tempfile

from tokenizers import Tokenizer

SOURCE, OUT, MODE, FOLDER = sys.argv[1:]
LOADED = {}


def tokenizer():
    if not LOADED:
        LOADED["gpt2"] = Tokenizer.from_file(f"{FOLDER}/tokenizer.json").compile()
    return LOADED["gpt2"]


def bare():
    with open(SOURCE, encoding="utf-8") as lines:
        texts = [json.loads(line)["text"] for line in lines]
    batches = (tokenizer().encode_batch(texts[start : start + 1000]) for start in range(0, len(texts), 1000))
    return sum(len(each) for batch in batches for each in batch)


def tokenize(batch):
    # The sum is quicker than unpacking.
    return {"input_ids": [each.ids + [50256] for each in tokenizer().encode_batch(batch["text"])]}  # noqa: RUF005


def chunk(batch):
    ids = list(itertools.chain.from_iterable(batch["input_ids"]))
    return {"input_ids": [ids[start : start + 1024] for start in range(0, len(ids) - 1023, 1024)]}


def recipe():
    import datasets

    datasets.disable_progress_bars()
    with tempfile.TemporaryDirectory() as cache:
        texts = datasets.load_dataset("json", data_files=SOURCE, split="train", cache_dir=cache)
        documents = texts.map(tokenize, batched=True, num_proc=2, remove_columns=texts.column_names)
        rows = documents.map(chunk, batched=True, num_proc=2)
        rows.to_parquet(f"{OUT}/rows.parquet")
        return len(rows)


if __name__ == "__main__":
    print(bare() if MODE == "bare" else recipe())
