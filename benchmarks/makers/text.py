"""90 MB of real text from Debian's documentation and dictionary, as JSON Lines: text.py OUT"""

import gzip
import json
import sys
from pathlib import Path

LINUX = Path("/usr/share/doc/linux-doc-6.1")
PYTHON = Path("/usr/share/doc/python3.11/html/_sources")
DICTIONARY = Path("/usr/share/dictd/gcide.dict.dz")


def unzipped(path):
    return gzip.decompress(path.read_bytes()).decode("utf-8", "replace")


def pieces(text, size):
    return [text[start : start + size] for start in range(0, len(text), size)]


def main(out):
    if not all(path.exists() for path in (LINUX, PYTHON, DICTIONARY)):
        sys.exit(
            "The text comes from three Debian 12 packages: apt-get install python3.11-doc linux-doc-6.1 dict-gcide"
        )
    pages = (path for path in sorted(LINUX.rglob("*")) if path.name.endswith((".rst.gz", ".txt.gz", ".yaml.gz")))
    texts = [unzipped(path) for path in pages if path.is_file()]
    texts += [path.read_text(encoding="utf-8") for path in sorted(PYTHON.rglob("*.txt"))]
    texts += pieces(unzipped(DICTIONARY), 4000)
    with open(out, "w", encoding="utf-8") as lines:
        for number, text in enumerate(piece for whole in texts for piece in pieces(whole, 20_000)):
            lines.write(json.dumps({"id": str(number), "text": text}) + "\n")


if __name__ == "__main__":
    main(sys.argv[1])
