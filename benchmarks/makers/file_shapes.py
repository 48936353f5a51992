"""The rows of a JSON Lines file, stored in other shapes: file_shapes.py OUT SOURCE"""

import csv
import gzip
import json
import math
import sys
from pathlib import Path

import zstandard

SHORT_LINES, SHORT_LENGTH = 5000, 200


def write_folder(folder, lines, count):
    folder.mkdir()
    step = math.ceil(len(lines) / count)
    for number, start in enumerate(range(0, len(lines), step)):
        (folder / f"part-{number:04}.jsonl").write_bytes(b"".join(lines[start : start + step]))


def main(out, source):
    out.mkdir()
    data = source.read_bytes()
    lines = data.splitlines(keepends=True)
    rows = [json.loads(line) for line in lines]
    write_folder(out / "eight", lines, 8)
    (out / "one.jsonl.gz").write_bytes(gzip.compress(data, 6))
    (out / "one.jsonl.zst").write_bytes(zstandard.compress(data))
    with open(out / "one.csv", "w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)

    # Short lines are the hard case, because nearly all the time then goes to handling files.
    short = [json.dumps({**row, "text": row["text"][:SHORT_LENGTH]}).encode() + b"\n" for row in rows[:SHORT_LINES]]
    write_folder(out / "one-line-files", short, len(short))
    (out / "lines.jsonl").write_bytes(b"".join(short))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
