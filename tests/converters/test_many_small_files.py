"""Small files are parsed together. They give the same rows and name the same places as they do alone."""

import gzip
import json

import pytest

import tokenbale
from support.corpora import read_rows, read_table
from tokenbale import DataError
from tokenbale.converters.shared.tables import parsed

ROWS = [{"id": f"row {n}", "input_ids": [n, 7]} for n in range(70)]
STYLES = {
    "plain": (".jsonl", lambda row: json.dumps(row).encode() + b"\n"),
    "no last line break": (".jsonl", lambda row: json.dumps(row).encode()),
    "bom and crlf": (".jsonl", lambda row: parsed.BOM + json.dumps(row).encode() + b"\r\n\r\n"),
    "gzip": (".jsonl.gz", lambda row: gzip.compress(json.dumps(row).encode())),
    "indented": (".json", lambda row: json.dumps(row, indent=2).encode()),
}


def write_files(folder, rows=ROWS, style="plain"):
    extension, encode = STYLES[style]
    folder.mkdir(parents=True)
    for number, row in enumerate(rows):
        (folder / f"part-{number}{extension}").write_bytes(encode(row))
    return folder


@pytest.mark.parametrize("style", STYLES)
def test_the_rows_keep_their_order_and_need_one_scratch_file(style, tmp_path):
    tokenbale.convert(write_files(tmp_path / "in", style=style), tmp_path / "out", work_dir=tmp_path / "work")
    assert read_table(tmp_path / "out").to_pylist() == ROWS
    assert len(list((tmp_path / "work").rglob("*.arrow"))) == 1


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"input_ids": [1]}\n{"input_ids": [', r"part-40.jsonl, line 2: it is not valid JSON"),
        ('\n{"input_ids": [-5]}', r"part-40.jsonl, line 2: id -5 is negative"),
        ('{"other": 1}', r"part-40.jsonl, line 1: this record and those after it have no 'input_ids'"),
    ],
)
def test_an_error_names_the_file_and_the_line(content, cause, tmp_path):
    (write_files(tmp_path / "in") / "part-40.jsonl").write_text(content)
    with pytest.raises(DataError, match=cause):
        tokenbale.convert(tmp_path / "in", tmp_path / "out")


def test_each_skipped_record_is_listed_once(tmp_path):
    source = write_files(tmp_path / "in")
    (source / "part-10.jsonl").write_text("{broken\n")
    (source / "part-40.jsonl").write_text('{"input_ids": "no ids"}\n{"input_ids": [1]}\n')
    report = tokenbale.convert(source, tmp_path / "out", on_error="skip")
    assert [skip["where"].rpartition("/")[2] for skip in report.skipped] == [
        "part-10.jsonl, line 1",
        "part-40.jsonl, line 1",
    ]
    assert report.rows == 69


def test_a_condition_sees_the_partition_of_each_file(tmp_path):
    write_files(tmp_path / "in" / "lang=en", ROWS[:40])
    write_files(tmp_path / "in" / "lang=fr", ROWS[40:])
    tokenbale.convert(tmp_path / "in", tmp_path / "out", where="lang = 'fr'")
    assert read_table(tmp_path / "out").to_pylist() == ROWS[40:]


def test_a_condition_sees_the_partition_of_each_text_file(tmp_path):
    for language in ("en", "fr"):
        (tmp_path / "in" / f"lang={language}").mkdir(parents=True)
        (tmp_path / "in" / f"lang={language}" / "a.txt").write_text(language)
    tokenbale.convert(tmp_path / "in", tmp_path / "out", where="lang = 'fr'")
    assert read_rows(tmp_path / "out", column="text") == ["fr"]


def test_parsing_ahead_lists_the_same_skips_in_the_same_order(tmp_path, monkeypatch):
    monkeypatch.setattr(parsed, "BATCH_BYTES", 100)
    monkeypatch.setattr(parsed, "_SAMPLE_BYTES", 40)
    lines = [("{broken", '{"input_ids": "x"}', '{"input_ids": [1]}')[n % 3] for n in range(2, 60)]
    (tmp_path / "a.jsonl").write_text("\n".join(['{"input_ids": [1]}'] * 5 + lines))
    alone, ahead = (
        tokenbale.convert(tmp_path / "a.jsonl", tmp_path / f"out-{count}", on_error="skip", workers=count)
        for count in (1, 2)
    )
    assert (ahead.skipped, ahead.digest) == (alone.skipped, alone.digest)
    assert len(ahead.skipped) == 38
