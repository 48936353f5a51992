"""Files as people save and type them."""

import csv
import gzip
import io
import json
import os
import re
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tokenbale
from support.corpora import read_rows, read_table, write_jsonl
from support.tokenizers import reference_ids
from tokenbale import DataError
from tokenbale._base.quantities import parse_count, parse_size

BOM = b"\xef\xbb\xbf"
TEXTS = ["first, one", 'a "quoted"\nline; two', "caf\u00e9", "2020-01-01"]
LINES = b"".join(json.dumps({"text": text}, ensure_ascii=False).encode() + b"\n" for text in TEXTS)


def sheet(separator, title="text"):
    out = io.StringIO()
    csv.writer(out, delimiter=separator, lineterminator="\n").writerows([("id", title), *enumerate(TEXTS)])
    return out.getvalue().encode()


VARYING = [1, "one", {"a": [1]}, [None]]
SAVED = {
    "bom.jsonl": BOM + LINES,
    "crlf.jsonl": LINES.replace(b"\n", b"\r\n"),
    "blank.jsonl": b"\n" + LINES.replace(b"\n", b"\n \n"),
    "unended.jsonl": LINES.strip(),
    "UPPER.JSONL": LINES.replace(b'"text"', b'"TEXT"'),
    "a b [1] \u00e9/data.ndjson.GZ": gzip.compress(BOM + LINES),
    "array.json": BOM + json.dumps([{"text": text} for text in TEXTS], indent=2).encode(),
    "varying.jsonl": "\n".join(
        json.dumps({"x": x, "text": text}) for x, text in zip(VARYING, TEXTS, strict=True)
    ).encode(),
    "strings.json": json.dumps(TEXTS).encode(),
    "last-separator.csv": sheet(",").replace(b"\n", b",\n").replace(b'"",\n', b'""\n'),
    "comma.csv": sheet(","),
    "excel.CSV": BOM + b"sep=;\r\n" + sheet(";", "Text").replace(b"\n", b"\r\n") + b";\r\n\r\n",
    "semicolon.csv": b"\n" + sheet(";", " text").strip(),
    "spaced.csv": re.sub(rb"(?m)^(id|\d),", rb"\1, ", sheet(",")),
    "tabs.tsv": sheet("\t"),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_saved_gives_the_clean_result(name, bpe, tmp_path):
    (path := tmp_path / "in" / name).parent.mkdir(parents=True)
    path.write_bytes(SAVED[name])
    (path.parent / ".DS_Store").write_bytes(b"\0\1")
    for number, source in enumerate((path, path.parent)):
        tokenbale.convert(source, tmp_path / str(number), tokenizer=bpe, eos="none")
        assert read_rows(tmp_path / str(number)) == reference_ids(bpe, TEXTS)


def test_text_files_are_read_in_natural_order_without_bom_or_crlf(tmp_path):
    for name, data in {"10.TXT": b"ten", "2.txt": BOM + b"t\r\nwo", "1.txt": b"", "README.md": b"no data"}.items():
        (tmp_path / name).write_bytes(data)
    assert read_table(tmp_path).to_pydict() == {"id": ["1.txt", "2.txt", "10.TXT"], "text": ["", "t\nwo", "ten"]}


@pytest.mark.parametrize("data", ["id,text\n1, a\n2,b\n", "id, text\n2,b\n1, a\n"])
def test_a_space_belongs_to_the_value_unless_every_separator_has_one(data, tmp_path):
    (tmp_path / "a.csv").write_text(data)
    assert sorted(read_rows(tmp_path, column="text")) == [" a", "b"]


def test_a_text_with_accents_is_read_in_an_ascii_locale(tmp_path):
    (tmp_path / "a.txt").write_text("caf\u00e9 au lait", encoding="utf-8")
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-m", "tokenbale", "convert", tmp_path / "a.txt", "-o", tmp_path / "out"]
    subprocess.run(command, env=os.environ | locale, check=True)
    assert read_rows(tmp_path / "out", column="text") == ["caf\u00e9 au lait"]


def test_values_beside_the_text_are_not_altered(tmp_path):
    records = [{"when": "2020-01-01", "big": 2**70 + 1, "x": x, "e": {}} for x in VARYING]
    tokenbale.convert(write_jsonl(tmp_path / "in.jsonl", records), tmp_path / "mds", to="mds")
    tokenbale.convert(tmp_path / "mds", tmp_path / "out", to="jsonl")
    (file,) = (tmp_path / "out").rglob("*.jsonl")
    assert list(map(json.loads, file.read_text().splitlines())) == records


def test_null_and_empty_text_are_counted(bpe, tmp_path):
    source = write_jsonl(tmp_path / "in.jsonl", [{"text": "a"}, {"text": None}, {"text": ""}, {"other": 1}])
    report = tokenbale.convert(source, tmp_path / "out", tokenizer=bpe)
    assert (report.rows, "null or empty in 3 records" in str(report)) == (4, True)


BROKEN = {
    "not valid JSON": b'{"text": "cut',
    "not UTF-8": b'{"text": "caf\xe9"}',
    "not an object": b"null",
    "surrogate": b'{"text": "\\udc00"}',
    "is not text": b'{"text": 5}',
    "twice": b'{"text": "a", "text": "b"}',
    "nested past": b'{"text": "a", "x": ' + b"[" * 100_000 + b"]" * 100_000 + b"}",
}


@pytest.mark.parametrize("cause", BROKEN)
def test_a_broken_line_stops_the_run_or_is_listed(cause, bpe, tmp_path, monkeypatch):
    monkeypatch.setattr("tokenbale.converters.jsonl.reader._RANGE_BYTES", 50)
    (source := tmp_path / "in.jsonl").write_bytes(LINES + b"\n" + BROKEN[cause] + b"\n" + LINES)
    with pytest.raises(DataError, match=rf"in\.jsonl, line 6: .*{cause}.*--on-error skip"):
        tokenbale.convert(source, tmp_path / "out", tokenizer=bpe)
    monkeypatch.undo()
    report = tokenbale.convert(source, tmp_path / "out", tokenizer=bpe, on_error="skip")
    assert (report.rows, [skip["where"] for skip in report.skipped]) == (8, [f"{source}, line 6"])


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.jsonl", LINES.decode().encode("utf-16"), "UTF-16"),
        ("a.csv", sheet(",").decode().encode("utf-16"), "UTF-16"),
        ("a.txt", "caf\u00e9".encode("cp1252"), "line 1: it is not UTF-8"),
        ("a.csv", b'id,text\n1,"never closed\n2,lost\n', "line 2: its quotes do not pair"),
        ("a.csv", b"id,text\n1,a,b\n", "line 2: it has 3 fields"),
        ("a.csv", b"My export\n" + sheet(";"), "header row seems to be on line 2"),
        ("a.csv", b"My export,\n,\n" + sheet(","), "header row seems to be on line 3"),
        ("a.csv", b"# made today, by me\n" + sheet(","), "header row seems to be on line 2"),
        ("a.csv", b"My export,,\na,b,c\n", "header row must be the first line"),
        ("a.jsonl.gz", gzip.compress(LINES * 99, mtime=0)[:-20], "cut short"),
        ("a.jsonl", LINES + b'{"text": 5}', "line 5: its 'text' is not text"),
        ("a.jsonl", b"\n\n", "holds no rows"),
    ],
)
def test_an_ambiguous_file_gets_a_message_that_names_the_cause(name, data, cause, bpe, tmp_path):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(DataError, match=cause):
        tokenbale.convert(tmp_path / name, tmp_path / "out", tokenizer=bpe)


@given(texts=st.lists(st.text(max_size=30), min_size=1, max_size=12), size=st.integers(1, 90))
def test_lines_are_read_once_wherever_the_ranges_fall(texts, size, tmp_path, monkeypatch):
    monkeypatch.setattr("tokenbale.converters.jsonl.reader._RANGE_BYTES", size)
    monkeypatch.setattr("tokenbale.converters.shared.tables.parsed.BATCH_BYTES", 7)
    assert read_rows(write_jsonl(tmp_path / "a.jsonl", ({"text": text} for text in texts)), column="text") == texts


@pytest.mark.parametrize("to", ["mds", "fast-llm", "datatrove", "parquet"])
@pytest.mark.parametrize("ours", [True, False])
def test_indexes_and_cards_may_have_a_bom_and_crlf(to, ours, tmp_path):
    tokenbale.convert(write_jsonl(tmp_path / "in.jsonl", [{"input_ids": [1, 2]}]), out := tmp_path / "out", to=to)
    if not ours:
        (out / "tokenbale.json").unlink()
    for path in out.iterdir():
        if path.name in ("tokenbale.json", "README.md") or (
            not ours and path.suffix in (".json", ".yaml", ".metadata")
        ):
            path.write_bytes(BOM + path.read_bytes().replace(b"\n", b"\r\n"))
    assert read_rows(out) == [[1, 2]]
    assert tokenbale.verify(out).findings == []


def test_sizes_read_as_people_type_them():
    assert [*map(parse_count, ("10B", "1_000", "1,000", "2.5m", "1e9", 7))] == [10**10, 1000, 1000, 2_500_000, 10**9, 7]
    assert [*map(parse_size, ("64MB", "64 mib", "1.5GB"))] == [64 * 10**6, 64 << 20, 15 * 10**8]
    with pytest.raises(ValueError, match="whole number"):
        parse_count("1.000")


def test_files_that_a_text_folder_leaves_out_are_named(tmp_path):
    for name in ("a.txt", "b.html"):
        (tmp_path / name).write_text("words")
    assert "leaves out b.html" in tokenbale.inspect(tmp_path).notes[0]


@pytest.mark.parametrize("data", [b"id,text,\n1,a,\n", b"id,text,,\n1,a,,\n", b"id,text\n1,a,\n", b"id,text,\n1,a\n"])
def test_a_separator_at_the_end_of_each_line_makes_no_column(data, tmp_path):
    (tmp_path / "a.csv").write_bytes(data)
    assert read_table(tmp_path / "a.csv").to_pylist() == [{"id": "1", "text": "a"}]


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.jsonl", b'{"text": "fine", "title": "cut \\ud83d"}'),
        ("a.jsonl", b'{"text": "fine", "title": {"in": "caf\xe9"}}'),
        ("a.json", b'[{"text": "fine", "title": "cut \\ud83d"}]'),
        ("a.csv", b"text,title\nfine,caf\xe9"),
    ],
)
def test_invalid_text_in_a_dropped_column_does_not_cost_the_document(name, data, tmp_path):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(DataError, match=r"UTF-8|surrogate"):
        tokenbale.convert(tmp_path / name, tmp_path / "out")
    tokenbale.convert(tmp_path / name, tmp_path / "out", drop_columns="title")
    assert read_table(tmp_path / "out").to_pylist() == [{"text": "fine"}]


def test_a_json_array_of_arrays_holds_token_ids(tmp_path):
    (tmp_path / "a.json").write_text("[[1, 2], [3]]")
    assert read_rows(tmp_path / "a.json") == [[1, 2], [3]]


def test_tool_calls_keep_their_own_json_when_the_run_tokenizes(tmp_path):
    calls = [[{"arguments": {"b": 1, "a": None}}], [{"arguments": {"a": 2, "b": 0.5}}]]
    source = write_jsonl(tmp_path / "a.jsonl", ({"messages": item} for item in calls))
    assert read_rows(source, column="messages", prefers_text=True) == list(map(json.dumps, calls))


def test_a_list_of_strings_named_labels_is_an_ordinary_column(tmp_path):
    source = write_jsonl(tmp_path / "a.jsonl", [{"input_ids": [1, 2], "labels": ["news", "sport"]}])
    tokenbale.pack(source, tmp_path / "packed", eos=0, length=3)
    tokenbale.unpack(tmp_path / "packed", tmp_path / "out")
    assert read_rows(tmp_path / "out", column="labels") == [["news", "sport"]]
