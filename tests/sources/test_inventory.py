import json
import os
from pathlib import Path

import pytest

import tokenbale
from support.layouts import ignored, make, notes, opened, read
from tokenbale import DataError

FORMATS = ("jsonl", "parquet", "csv", "txt", "npy", "bin", "llmc", "ds", "pair")


def entries(source):
    return {entry.path: entry.split or entry.reason or entry.role for entry in source.inventory}


def test_each_file_is_data_or_a_companion_or_ignored_for_a_reason(tmp_path):
    make(tmp_path, "train.pair", "val.pair", "train.jsonl", {"README.md": "", ".git/HEAD": "", "run.sh": "true"})
    assert entries(opened(tmp_path)) == {
        "train.bin": "train",
        "val.bin": "validation",
        "train.idx": "companion",
        "val.idx": "companion",
        "README.md": "companion",
        ".git/": "it is hidden",
        "run.sh": "it is not in a format that tokenbale reads",
        "train.jsonl": "it is in the format jsonl, and the corpus is read as megatron",
    }


@pytest.mark.parametrize("to", ["parquet", "mds", "megatron", "fast-llm", "datatrove", "llmc", "jsonl"])
def test_nothing_that_we_wrote_is_ignored_but_other_configs(to, tmp_path):
    source, out = make(tmp_path / "in", "train.csv", "a.jsonl", "b.jsonl") / "*.jsonl", tmp_path / "out"
    tokenbale.pack(source, out, to=to, eos=0, length=4)
    assert ignored(out) == {}
    tokenbale.pack(source, out, to=to, eos=0, length=8, config="long")
    assert set(ignored(out).values()) == {"it belongs to the config 'long'"}


@pytest.mark.parametrize("extension", ["jsonl", "pair", "mds"])
def test_the_files_of_other_splits_are_ignored_under_input_split(extension, tmp_path):
    source = opened(make(tmp_path, f"train.{extension}", f"val.{extension}"), input_split="validation")
    assert [entry.split for entry in source.inventory if entry.role == "data"] == ["validation"]
    assert {entry.reason for entry in source.ignored} == {"it is in the split 'train', and --input-split names another"}


def test_the_card_lists_files_whatever_their_names(tmp_path):
    card = "---\nlicense: mit\nlanguage: [en, no]\nconfigs:\n- config_name: default\n  data_files: data/*\n---\n"
    names = ["data/city.json", "data/index.json", "data/state.json"]
    make(tmp_path, *names, "extra.json", {"README.md": card, "data/dataset_info.json": {}})
    assert read(tmp_path) == {"train": names}
    assert ignored(tmp_path) == {
        "extra.json": "the card does not list it",
        "data/dataset_info.json": "it describes the dataset",
    }
    assert (opened(tmp_path).license, opened(tmp_path).language) == (("mit",), ("en", "no"))


def test_partition_keys_are_kept_and_are_no_columns(tmp_path):
    name = "lang=en%2Dus/year=__HIVE_DEFAULT_PARTITION__/0.parquet"
    source = opened(make(tmp_path, name))
    assert source.partitions == {str(tmp_path / name): {"lang": "en-us", "year": None}}
    assert source.schema.names == ["input_ids"]


@pytest.mark.parametrize("extension", [*FORMATS, "mds"])
def test_a_file_that_links_reach_twice_is_read_once(extension, tmp_path):
    links = {"latest": Path("v1"), "v1/self": Path("."), "up": Path("..")}
    folder = make(tmp_path / "in", f"v1/a.{extension}", links)
    assert read(folder) == read(folder / "**") == {"train": [f"v1/a.{extension}"]}
    assert any("is the same file as v1/a" in reason for reason in ignored(folder).values())


def test_linked_shards_that_one_index_lists_are_all_read(tmp_path):
    folder = make(tmp_path, "v1/a.mds", {"latest": Path("v1")}) / "v1/a"
    index = json.loads((folder / "index.json").read_text())
    (first,) = index["shards"]
    os.link(folder / first["raw_data"]["basename"], folder / "again.mds")
    index["shards"].append({**first, "raw_data": {**first["raw_data"], "basename": "again.mds"}})
    (folder / "index.json").write_text(json.dumps(index))
    assert read(folder) == read(tmp_path) == {"train": ["v1/a.mds", "v1/a.mds"]}


def test_a_held_out_link_takes_its_file_out_of_train(tmp_path):
    make(tmp_path, "all/0.jsonl", "all/1.jsonl", {"val/0.jsonl": Path("../all/1.jsonl")})
    os.link(tmp_path / "all/0.jsonl", tmp_path / "all/hard.jsonl")
    assert read(tmp_path) == {"train": ["all/0.jsonl"], "validation": ["all/1.jsonl"]}


def test_links_between_folders_cannot_multiply_without_end(tmp_path):
    links = {f"{level}/{side}": Path(f"../{level + 1}") for level in range(20) for side in "ab"}
    assert read(make(tmp_path, "20/a.jsonl", links)) == {"train": ["20/a.jsonl"]}


@pytest.mark.parametrize("name", ["part-1/b.jsonl", "b.jsonl.gz", "val", "part-1"])
def test_a_dead_link_to_data_is_an_error(name, tmp_path):
    make(tmp_path, "part-0/a.jsonl", {name: Path("/unmounted/b")})
    for source in (tmp_path, tmp_path / "**"):
        with pytest.raises(DataError, match=f"{name}: it is a dead link to /unmounted/b"):
            opened(source)


def test_a_dead_link_to_something_else_is_ignored(tmp_path):
    make(tmp_path, "a.jsonl", {"latest.log": Path("gone")})
    assert ignored(tmp_path) == {"latest.log": "it is a dead link to gone"}


def test_a_pipe_is_refused_as_such(tmp_path):
    os.mkfifo(make(tmp_path, "a.jsonl") / "b.jsonl")
    for source in (tmp_path, tmp_path / "b.jsonl"):
        with pytest.raises(DataError, match=r"b\.jsonl: it is a pipe.*regular file"):
            opened(source)


@pytest.mark.parametrize("extension", ["jsonl", "parquet", "arrow", "csv", "npy", "bin", "llmc", "ds", "pair"])
def test_an_empty_file_among_the_shards_is_harmless(extension, tmp_path):
    suffixes = {"llmc": ["bin"], "pair": ["bin", "idx"]}.get(extension, [extension])
    make(tmp_path, f"1.{extension}", {f"0.{suffix}": b"" for suffix in suffixes})
    assert read(tmp_path) == {"train": [f"1.{extension}"]}
    assert f"0.{suffixes[0]}" in ignored(tmp_path) or f"empty: 0.{extension}" in notes(tmp_path)


def test_an_emptied_shard_of_a_numbered_series_is_damage(tmp_path):
    make(tmp_path, "a-0-of-2.parquet", {"a-1-of-2.parquet": b""})
    with pytest.raises(DataError, match=r"missing: a-1-of-2\.parquet"):
        opened(tmp_path)


def test_brackets_in_the_name_of_a_folder_are_no_pattern(tmp_path, monkeypatch):
    make(tmp_path, "run[1]/t/a.jsonl", "run1/t/b.jsonl", "run[1]/t/.c.jsonl")
    monkeypatch.chdir(tmp_path / "run[1]")
    assert read("t/*.jsonl") == read(tmp_path / "run[1]/*/a.jsonl") == {"train": ["run[1]/t/a.jsonl"]}
    assert read("t/.*") == {"train": ["run[1]/t/.c.jsonl"]}
    assert read("../run[0-9]/t") == {"train": ["run1/t/b.jsonl"]}
