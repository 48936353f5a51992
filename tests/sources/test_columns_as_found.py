"""Columns whose type differs between sources, or that `datasets` has no type for."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tokenbale
from support.corpora import read_rows, write_jsonl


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
