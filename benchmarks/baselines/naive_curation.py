"""Count the documents that each filter should drop, one document at a time: naive_curation.py PAIRS QUESTIONS GPT2"""

import json
import sys
from pathlib import Path

import numpy as np
import tokenizers

EOS, OVERLAP, HEADER_BYTES = 50256, 13, 34


def documents(folder):
    for index in sorted(Path(folder).rglob("*.idx")):
        count = int(np.fromfile(index, "<u8", 1, offset=18)[0])
        ends = np.cumsum(np.fromfile(index, "<i4", count, offset=HEADER_BYTES))
        for ids in np.split(np.fromfile(index.with_suffix(".bin"), np.uint16), ends[:-1]):
            yield (ids[:-1] if ids[-1] == EOS else ids).tobytes()


def runs(ids):
    return (ids[start : start + 2 * OVERLAP] for start in range(0, len(ids) - 2 * OVERLAP + 1, 2))


def forbidden_runs(questions, model):
    tokenizer = tokenizers.Tokenizer.from_file(f"{model}/tokenizer.json")
    tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
    found = set()
    for line in Path(questions).read_text(encoding="utf-8").splitlines():
        text = json.loads(line)["text"]
        plain, spaced = (tokenizer.encode(item, add_special_tokens=False).ids for item in (text, " " + text))
        found.update(runs(np.array(plain, np.uint16).tobytes()))
        if len(plain) >= OVERLAP and plain[-OVERLAP:] != spaced[-OVERLAP:]:
            found.update(runs(np.array(spaced, np.uint16).tobytes()))
    return found


def main(pairs, questions, model):
    forbidden, seen = forbidden_runs(questions, model), set()
    counts = dict.fromkeys(("filtered", "duplicate", "contaminated"), 0)
    for ids in documents(pairs):
        counts["filtered"] += not 50 <= len(ids) // 2 <= 8000
        counts["duplicate"] += ids in seen
        counts["contaminated"] += not forbidden.isdisjoint(runs(ids))
        seen.add(ids)
    print(json.dumps(counts))


if __name__ == "__main__":
    main(*sys.argv[1:])
