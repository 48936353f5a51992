"""Arrow's fast path gives the same rows and the same errors as the standard library's reader."""

import csv
import random

import pytest

from support.corpora import read_table
from tokenbale._base import skips
from tokenbale._storage import storage
from tokenbale.converters.csv import reader

PIECES = [
    "a",
    "word",
    "\u00e9",
    '"',
    '""',
    ",",
    ",",
    "\n",
    "\n",
    "\r\n",
    "\r",
    " ",
    "\u3000",
    "\x1c",
    "\ufeff",
    "\udcff",
]


def parsed(path, batch_bytes, **dialect):
    part = reader.CsvFile(storage.stat(str(path)), True, reader.Dialect(**dialect), (), None)
    with skips.collecting() as skipped:
        return [row for table, _ in part.parse(batch_bytes) for row in table.to_pylist()], skipped


def random_file(rng, width):
    def field():
        text = "".join(rng.choices(PIECES, k=rng.randrange(4)))
        if rng.random() < 0.9:
            text = text.replace("\udcff", "")
        if rng.random() < 0.95 and set(text) & set('",\r\n'):
            return '"' + text.replace('"', '""') + '"'
        return text

    rows = [",".join(field() for _ in range(width)) for _ in range(rng.randrange(12))]
    return "\n".join([",".join("xyz"[:width]), *rows]) + rng.choice(["", "\n"])


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_NONE])
def test_both_parsers_agree_on_sound_and_broken_files(quoting, tmp_path, monkeypatch):
    rng, path = random.Random(0), tmp_path / "a.csv"
    for _ in range(300):
        path.write_bytes(random_file(rng, rng.randint(1, 3)).encode(errors="surrogateescape"))
        fast = parsed(path, rng.choice([4, 16, 1000]), quoting=quoting)
        with monkeypatch.context() as patch:
            patch.setattr(reader, "parse_block", lambda *_: None)
            assert fast == parsed(path, 1000, quoting=quoting), path.read_bytes()


def test_a_file_from_the_csv_module_needs_python_only_for_its_first_row(tmp_path, monkeypatch):
    rows = [{"id": f"{n:03}", "text": f'He said "{n}",\nand left.' if n % 2 else "NA"} for n in range(500)]
    with open(tmp_path / "a.csv", "w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, ["id", "text"])
        writer.writeheader()
        writer.writerows(rows)
    monkeypatch.delattr(reader, "_rows_until")
    assert parsed(tmp_path / "a.csv", 200) == (rows, [])
    assert read_table(tmp_path / "a.csv").to_pylist() == rows
