"""10,000 texts to look for, as JSON Lines: phrases.py OUT TEXT

Each `phrase` is 4 to 8 words of the text. Each `question` is 60 words in random order, and one in 100 is left in order.
"""

import json
import random
import sys
from pathlib import Path


def main(out, text):
    chance = random.Random(0)
    documents = [json.loads(line)["text"].split() for line in Path(text).read_bytes().splitlines()]
    documents = [words for words in documents if len(words) > 100]
    with open(out, "w", encoding="utf-8") as lines:
        for number in range(10_000):
            words = chance.choice(documents)
            start = chance.randrange(len(words) - 60)
            phrase, question = words[start : start + chance.randint(4, 8)], words[start : start + 60]
            if number % 100:
                chance.shuffle(question)
            lines.write(json.dumps({"phrase": " ".join(phrase), "question": " ".join(question)}) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
