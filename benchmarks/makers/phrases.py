"""10,000 phrases of 4 to 12 words, one on each line: phrases.py OUT TEXT FIRST

Half are cut from the text. The other half have the same kind of words in reverse order, so they hardly ever occur.
"""

import json
import random
import sys
from pathlib import Path


def main(out, text, first):
    lines, choices, phrases = Path(text).read_bytes().splitlines(), random.Random(0), {first: None}
    while len(phrases) < 10_000:
        words, count = json.loads(choices.choice(lines))["text"].split(), choices.randint(4, 12)
        if len(words) > count:
            some = words[choices.randrange(len(words) - count) :][:count]
            phrases[" ".join(some if len(phrases) % 2 else reversed(some))] = None
    Path(out).write_text("".join(f"{phrase}\n" for phrase in phrases), encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
