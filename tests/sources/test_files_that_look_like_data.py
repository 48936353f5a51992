"""Indexes, lists and arrays that a format could read, and that are not the corpus."""

import json

import numpy as np
import pytest

import tokenbale
from support.layouts import ignored, make, notes, read
from tokenbale import DataError


def test_the_offsets_of_a_bin_file_are_not_read_in_its_place(tmp_path):
    make(tmp_path, "train.bin", {"train.offsets.npy": np.arange(100)})
    with pytest.raises(DataError, match=r"train\.bin: it belongs to train\.offsets\.npy"):
        read(tmp_path)
    assert read(tmp_path, input_format="raw") == {"train": ["train.bin"]}


def test_a_large_side_array_does_not_outweigh_another_format(tmp_path):
    make(tmp_path, "a.jsonl", {"doc_ids.npy": np.arange(100_000)})
    assert read(tmp_path) == {"train": ["a.jsonl"]}


def test_a_list_of_urls_is_not_read_as_documents(tmp_path):
    make(tmp_path, "a.jsonl", {"urls.json": ["one", "two"]})
    assert read(tmp_path) == {"train": ["a.jsonl"]}


def test_half_floats_and_utf16_text_are_not_ids(tmp_path):
    weights = np.random.default_rng(0).normal(0, 0.02, 4000)
    contents = {
        "float16": (weights.astype("<f2").tobytes(), "floating-point"),
        "bfloat16": (weights.astype("<f4").view("<u2")[1::2].tobytes(), "floating-point"),
        "text": (("some words " * 50).encode("utf-16"), "holds text"),
    }
    for name, (content, problem) in contents.items():
        with pytest.raises(DataError, match=problem):
            read(make(tmp_path / name, {"train.bin": content}))


def test_a_note_says_that_pairs_of_two_json_keys_are_joined(tmp_path):
    make(tmp_path, "a_text_document.pair", "a_title_document.pair")
    assert "Both a_text_document and a_title_document are read" in notes(tmp_path)


def test_the_index_of_json_shards_is_obeyed(tmp_path):
    make(tmp_path, "shard.00000.json", "shard.00001.json", {"shard.00000.json.meta": b"\1\0\0\0"})
    shard = tmp_path / "shard.00000.json"
    entry = {"format": "json", "raw_data": {"basename": shard.name, "bytes": shard.stat().st_size}, "zip_data": None}
    (tmp_path / "index.json").write_text(json.dumps({"shards": [entry], "version": 2}))
    assert read(tmp_path) == {"train": ["shard.00000.json"]}
    assert ignored(tmp_path)["shard.00001.json"] == "index.json does not name it for reading"
    shard.write_text("")
    with pytest.raises(DataError, match="it has 0 bytes"):
        tokenbale.convert(tmp_path, tmp_path.parent / "never")
    shard.unlink()
    with pytest.raises(DataError, match="it is missing"):
        read(tmp_path)


def test_a_file_with_other_columns_gets_a_note(tmp_path):
    make(tmp_path, "a.jsonl", {"scores.jsonl": {"score": 1}})
    assert notes(tmp_path).startswith("scores.jsonl has none of the first file's columns")


def test_files_of_one_guessed_type_share_a_note(tmp_path):
    text = notes(make(tmp_path, "0.bin", "1.bin", "2.bin"))
    assert text.count("read as uint16") == 1 and "The same type was found for 2 other files." in text
