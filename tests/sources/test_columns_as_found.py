"""Columns whose type differs between sources, or that `datasets` has no type for."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tokenbale
from support.corpora import read_rows, write_jsonl
from support.tokenizers import write_tokenizer
from tokenbale import UsageError


@pytest.mark.parametrize(("to", "expected"), [("parquet", ["7", "a"]), ("jsonl", [7, "a"])])
def test_ids_of_two_types_gain_no_quotes(to, expected, tmp_path):
    sources = [write_jsonl(tmp_path / f"{name}.jsonl", [{"id": name, "input_ids": [1]}]) for name in (7, "a")]
    tokenbale.convert(sources, tmp_path / "out", to=to)
    (file,) = (tmp_path / "out").rglob(f"*.{to}")
    if to == "parquet":
        assert read_rows(file, column="id") == expected
    else:
        assert [json.loads(line)["id"] for line in file.read_text().splitlines()] == expected


@pytest.mark.parametrize("streaming", [False, True])
def test_a_map_column_loads_as_keys_and_values(streaming, tmp_path):
    headers = pa.array([[("k", "v")]], pa.map_(pa.string(), pa.string()))
    pq.write_table(pa.table({"text": ["a"], "headers": headers}), tmp_path / "a.parquet")
    rows = tokenbale.load(tmp_path / "a.parquet", split="train", streaming=streaming, cache_dir=str(tmp_path / "cache"))
    assert list(rows) == [{"text": "a", "headers": [{"key": "k", "value": "v"}]}]


@pytest.mark.parametrize("streaming", [False, True])
def test_a_stream_and_a_full_load_obey_the_same_options(streaming, tmp_path):
    source = write_jsonl(tmp_path / "a.jsonl", [{"input_ids": [1, 2], "email": "a@example.org"}])
    usual = {"split": "train", "streaming": streaming, "cache_dir": str(tmp_path / "cache")}
    assert list(tokenbale.load(source, drop_columns="Email", **usual)) == [{"input_ids": [1, 2]}]
    with pytest.raises(tokenbale.TokenbaleError, match="nope"):
        list(tokenbale.load(source, column="nope", **usual))


def test_ids_from_a_column_of_any_name_get_a_note(tmp_path):
    source = write_jsonl(tmp_path / "a.jsonl", [{"name": "a", "data": [5, 6]}])
    report = tokenbale.pack(source, tmp_path / "out", eos=9, tail="keep")
    assert read_rows(tmp_path / "out") == [[5, 6, 9]]
    assert any("The column 'data' of a.jsonl was read as token ids" in note for note in report.notes)


@pytest.mark.parametrize(
    "record", [{"body": "Hello there", "pages": [1, 2]}, {"tokens": ["EU", "rejects"], "ner_tags": [3, 0]}]
)
def test_small_numbers_beside_strings_are_not_taken_for_a_tokenizers_ids(record, tmp_path):
    tokenizer = write_tokenizer(tmp_path / "tokenizer", size=2000)
    with pytest.raises(UsageError, match="too small to be ids"):
        tokenbale.pack(write_jsonl(tmp_path / "a.jsonl", [record]), tmp_path / "out", tokenizer=tokenizer)
    source = write_jsonl(tmp_path / "b.jsonl", [{"name": "a", "data": [5, 600]}])
    tokenbale.pack(source, tmp_path / "out", tokenizer=tokenizer, eos=9, tail="keep")
    assert read_rows(tmp_path / "out") == [[5, 600, 9]]
