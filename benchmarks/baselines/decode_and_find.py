"""Count a phrase by turning every document of an MDS corpus into bytes: decode_and_find.py SRC GPT2 PHRASE

It uses no code of tokenbale, so its count also checks ours.
"""

import json
import re
import sys
from pathlib import Path

import numpy as np
import zstandard


def vocabulary_of(gpt2):
    """The bytes of each id. GPT-2 writes each unprintable byte as a character from U+0100 on."""
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    others = [byte for byte in range(256) if byte not in printable]
    byte_of = {chr(byte): byte for byte in printable} | {chr(256 + at): byte for at, byte in enumerate(others)}
    ids = json.loads(Path(gpt2, "tokenizer.json").read_bytes())["model"]["vocab"]
    return np.array([bytes(map(byte_of.get, token)) for token in sorted(ids, key=ids.get)], object)


def documents(source):
    """A sample has two sizes, an id, and then the tokens after their shape."""
    for shard in json.loads(Path(source, "index.json").read_text())["shards"]:
        raw = zstandard.decompress(Path(source, shard["zip_data"]["basename"]).read_bytes())
        for start in np.frombuffer(raw, "<u4", shard["samples"], 4).tolist():
            tokens_at = start + 8 + int.from_bytes(raw[start : start + 4], "little")
            size, shape_bytes = int.from_bytes(raw[start + 4 : start + 8], "little"), 1 + (1 << (raw[tokens_at] & 3))
            yield np.frombuffer(raw, "<u2", (size - shape_bytes) // 2, tokens_at + shape_bytes)


def main(source, gpt2, phrase):
    vocabulary, first, rest = vocabulary_of(gpt2), phrase.encode()[:1], phrase.encode()[1:]
    pattern = re.compile(re.escape(first) + b"(?=" + re.escape(rest) + b")")
    print(sum(len(pattern.findall(b"".join(vocabulary[ids].tolist()))) for ids in documents(source)))


if __name__ == "__main__":
    main(*sys.argv[1:])
