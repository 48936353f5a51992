"""Real Megatron `.idx` files over `.bin` files: pairs.py OUT KIND

`one-token` is ten million documents of one token. `sparse` has the counts of a published Fast-LLM corpus of 18 billion
tokens, over files that are one hole each.
"""

import json
import struct
import sys
from pathlib import Path

import numpy as np

UINT16 = 8
# fmt: off
SPARSE = [
    (977215, 916922502), (977215, 904052431), (977215, 916219115), (977214, 902587826), (977214, 905709080),
    (977214, 906086600), (977214, 909908334), (977214, 898870503), (977214, 903145416), (977214, 911440872),
    (977215, 892935076), (977215, 909847636), (977214, 916934907), (977214, 905263412), (977214, 900726865),
    (977214, 912365241), (977214, 903996524), (977214, 911095767), (977214, 899750644), (977214, 901161100),
]
# fmt: on


def write_index(prefix, lengths):
    with open(f"{prefix}.idx", "wb") as file:
        file.write(b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, UINT16, len(lengths), len(lengths) + 1))
        file.write(lengths.astype("<i4"))
        file.write((2 * (np.cumsum(lengths) - lengths)).astype("<i8"))
        file.write(np.arange(len(lengths) + 1, dtype="<i8"))


def one_token(out, random, count=10_000_000):
    write_index(out / "documents", np.ones(count, np.int64))
    random.integers(0, 50256, count, np.uint16).tofile(out / "documents.bin")


def sparse(out, random):
    listed, total = [], sum(tokens for _, tokens in SPARSE)
    for number, (documents, tokens) in enumerate(SPARSE):
        prefix = "shard_{}_{}".format(*divmod(number, 10))
        shares = random.lognormal(0, 1, documents)
        write_index(out / prefix, 1 + random.multinomial(tokens - documents, shares / shares.sum()))
        with open(out / f"{prefix}.bin", "wb") as file:
            file.truncate(2 * tokens)
        listed.append({"prefix": prefix, "num_documents": documents, "num_tokens": tokens, "weight": tokens / total})
    (out / "fast_llm_dataset.json").write_text(json.dumps({"datasets": listed}))


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir()
    {"one-token": one_token, "sparse": sparse}[sys.argv[2]](folder, np.random.default_rng(0))
