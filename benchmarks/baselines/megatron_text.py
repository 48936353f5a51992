"""Text to .bin/.idx with Megatron's tokenizer and builder: megatron_text.py SRC OUT TOKENIZER_FOLDER

Megatron's package does not hold its tools/preprocess_data.py. This script drives the package as that tool does: worker
processes tokenize one document at a time, and the parent writes. It is spared the import of torch.
"""

import json
import multiprocessing
import sys
from pathlib import Path

import numpy as np
from transformers import AutoTokenizer  # noqa: F401  # before the shim, so that it does not see the false torch

# isort: split
import torch_shim  # noqa: F401

# isort: split
from megatron.core.datasets.indexed_dataset import IndexedDatasetBuilder
from megatron.core.tokenizers.text.libraries.huggingface_tokenizer import HuggingFaceTokenizer

SOURCE, OUT, FOLDER = sys.argv[1:]
TOKENIZER = HuggingFaceTokenizer(FOLDER, use_fast=True, include_special_tokens=True)  # its quickest settings


def document_of(line):
    return [*TOKENIZER.text_to_ids(json.loads(line)["text"]), TOKENIZER.eod]


if __name__ == "__main__":
    Path(OUT).mkdir()
    builder = IndexedDatasetBuilder(f"{OUT}/text.bin", dtype=np.uint16)
    with open(SOURCE, encoding="utf-8") as lines, multiprocessing.Pool(2) as pool:
        for ids in pool.imap(document_of, lines, 32):
            builder.add_document(ids, [len(ids)])
    builder.finalize(f"{OUT}/text.idx")
    print(Path(OUT, "text.bin").stat().st_size // 2)
