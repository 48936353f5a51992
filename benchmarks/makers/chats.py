"""Conversations of one to four exchanges, cut from real text, as JSON Lines: chats.py OUT TEXTS COUNT"""

import json
import random
import sys


def main(out, texts, count):
    with open(texts, encoding="utf-8") as lines:
        documents = [" ".join(json.loads(line)["text"].split()) for line in lines]
    # Mostly plain text, so that every conversation fits a row of 4,096 tokens.
    documents = [text for text in documents if len(text) > 2000 and text.isascii()]
    chance = random.Random(0)

    def message(role, longest):
        text, size = chance.choice(documents), chance.randint(20, longest)
        start = chance.randrange(len(text) - size)
        return {"role": role, "content": text[start : start + size]}

    with open(out, "w", encoding="utf-8") as lines:
        for _ in range(int(count)):
            messages = [message("system", 150)] if chance.random() < 0.3 else []
            for _ in range(chance.randint(1, 4)):
                messages += [message("user", 250), message("assistant", 800)]
            lines.write(json.dumps({"messages": messages}) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
