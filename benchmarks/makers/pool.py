"""The text as one array of GPT-2 ids, from which the other corpora are cut: pool.py OUT TEXT GPT2"""

import json
import sys
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer


def main(out, text, gpt2):
    texts = [json.loads(line)["text"] for line in Path(text).read_bytes().splitlines()]
    tokenizer = Tokenizer.from_file(f"{gpt2}/tokenizer.json").compile()
    batches = (tokenizer.encode_batch(texts[start : start + 1000]) for start in range(0, len(texts), 1000))
    with open(out, "wb") as file:
        np.save(file, np.concatenate([np.asarray(each.ids, np.uint16) for batch in batches for each in batch]))


if __name__ == "__main__":
    main(*sys.argv[1:])
