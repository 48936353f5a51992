"""Inputs for the census benchmark: census.py OUT tokenizers GPT2 COUNT, or census.py OUT models

`tokenizers` are GPT-2 and rearrangements of it, each of 3 MB and with a vocabulary of its own. `models` is a
census with as many rows as the published one.
"""

import json
import random
import sys
from pathlib import Path

import pyarrow.parquet as pq

from tokenbale._census.building.rows import hub_columns, models_table
from tokenbale._tokenizers.census_schema import SCHEMAS

MODELS, BATCH = 423_650, 10_000


def tokenizers(out, gpt2, count):
    document = json.loads(Path(gpt2, "tokenizer.json").read_text(encoding="utf-8"))
    tokens = sorted(document["model"]["vocab"], key=document["model"]["vocab"].get)
    filler = [f"<|reserved token number {number:012d}|>" for number in range(36_000)]
    for number in range(int(count)):
        merged = tokens[256:-1]
        if number:  # as in real vocabularies, an id's neighbours are about as common as it is
            pick = random.Random(number)
            merged = [token for _, token in sorted(enumerate(merged), key=lambda item: item[0] + 400 * pick.random())]
        document["model"]["vocab"] = {
            token: at for at, token in enumerate([*tokens[:256], *merged, tokens[-1], *filler])
        }
        (folder := Path(out, f"model-{number}")).mkdir(parents=True)
        (folder / "tokenizer.json").write_text(json.dumps(document, ensure_ascii=False), encoding="utf-8")


def models(out):
    pick = random.Random(0)
    words = [pick.randbytes(3).hex() for _ in range(5000)]

    def row(number):
        info = {"author": f"user{number % 9999}", "downloads": number, "pipeline_tag": "text-generation"}
        info |= {"tags": pick.choices(words, k=9), "createdAt": "2024-01-01T00:00:00Z", "cardData": {"license": "mit"}}
        key = int(24_798 ** pick.random())
        shape = {
            "hash": f"{key:064x}",
            "vocab_hash": f"{key // 2:064x}",
            "tokenizer_id": key,
            "vocab_size": 30_000 + key,
        }
        card = " ".join(pick.choices(words, k=400))
        return {"id": f"user/model{number}", "model_type": "BPE", "card": card, **hub_columns(info), **shape}

    Path(out).mkdir()
    with pq.ParquetWriter(f"{out}/models.parquet", SCHEMAS["models"], compression="zstd") as writer:
        for start in range(0, MODELS, BATCH):
            writer.write_table(models_table([row(number) for number in range(start, min(start + BATCH, MODELS))]))
    pq.write_table(SCHEMAS["tokenizers"].empty_table(), f"{out}/tokenizers.parquet")
    configs = "".join(f"- {{config_name: {name}, data_files: {name}.parquet}}\n" for name in SCHEMAS)
    Path(out, "README.md").write_text(f"---\nconfigs:\n{configs}---\n")


if __name__ == "__main__":
    {"tokenizers": tokenizers, "models": models}[sys.argv[2]](sys.argv[1], *sys.argv[3:])
