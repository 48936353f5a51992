"""Datasets as format version 1 wrote them. These files never change, and every release must open them whole."""

import pytest

import tokenbale
from support.corpora import read_table
from support.paths import ROOT

V1 = ROOT / "tests" / "stored" / "v1"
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
