"""Datasets as each format version wrote them. These files never change, and every release must open them whole."""

import json
import shutil

import pytest

import tokenbale
from support.corpora import read_rows, read_table, write_jsonl
from support.paths import ROOT

V1 = ROOT / "tests" / "stored" / "v1"
V2 = ROOT / "tests" / "stored" / "v2"
RECORDS = read_table(V1 / "texts.jsonl")


@pytest.mark.parametrize("name", ["mds", "megatron", "fast-llm", "datatrove", "llmc", "jsonl"])
def test_documents_open_with_their_columns(name):
    assert tokenbale.verify(V1 / name).findings == []
    assert tokenbale.inspect(V1 / name).digest == "424ce5b0fa974aaea3dbc61db671d8b6"
    assert read_table(V1 / name).select(["id", "meta"]).equals(RECORDS.select(["id", "meta"]))


@pytest.mark.parametrize(
    ("config", "digest"),
    [("concat", "af1ecbec9e528e975d219c53f70a22a7"), ("best-fit", "3c12497950c6a9d0576f7fbc6607179d")],
)
def test_packed_rows_unpack_and_decode_to_their_records(config, digest, tmp_path):
    assert tokenbale.verify(V1 / "parquet", input_config=config).findings == []
    assert tokenbale.inspect(V1 / "parquet", input_config=config).digest == digest
    tokenbale.unpack(V1 / "parquet", tmp_path / "out", input_config=config, decode=True)
    assert read_table(tmp_path / "out").select(RECORDS.column_names).equals(RECORDS)


def test_version_2_places_the_padding_between_its_rows(tmp_path):
    assert json.loads((V2 / "parquet" / "tokenbale.json").read_text())["format_version"] == 2
    assert tokenbale.verify(V2 / "parquet").findings == []
    assert read_rows(V2 / "parquet")[1] == [8, 9, 99, 98, 98, 98, 98, 98]
    tokenbale.pack(V2 / "parquet", tmp_path / "out", length=21)
    assert read_rows(tmp_path / "out") == [[1, 2, 3, 99, 4, 5, 6, 7, 8, 9, 99, 10, 11, 99, *range(12, 18), 99]]


def test_an_append_recognises_the_stored_files_and_documents(tmp_path):
    shutil.copytree(V2, copy := tmp_path / "copy")
    write_jsonl(copy / "nights" / "2.jsonl", ({"id": "new", "input_ids": ids} for ids in ([10, 11], [20], [1, 2, 3])))
    report = tokenbale.pack(copy / "nights", copy / "parquet", append=True)
    assert report.appended["ledger"]["dropped_documents"] == {"duplicate": 2}
    tokenbale.unpack(copy / "parquet", tmp_path / "out")
    assert read_rows(tmp_path / "out", column="id") == ["doc-0", "doc-1", "doc-3", "doc-5", "new"]
