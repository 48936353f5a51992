"""A folder can come from anyone. Its manifest and its journal must never cost the user a file."""

import json
from dataclasses import replace

import pytest

import tokenbale
from support.corpora import random_documents, read_rows, write_jsonl, write_parquet
from tokenbale import DataError, UsageError
from tokenbale._model.config import StoredFile
from tokenbale._model.manifest import read_manifest

DOCUMENTS = random_documents(20)


@pytest.fixture
def source(tmp_path):
    return write_parquet(tmp_path / "source", DOCUMENTS)


@pytest.fixture
def out(source, tmp_path):
    tokenbale.convert(source, tmp_path / "out")
    return tmp_path / "out"


def leave_journal(folder, moves=None, removals=()):
    (folder / ".tokenbale").mkdir(exist_ok=True, parents=True)
    (folder / ".tokenbale/commit.json").write_text(json.dumps({"moves": moves or {}, "removals": list(removals)}))


@pytest.mark.parametrize("way", ["glob", "file", "link to the file", "link to the folder"])
def test_a_destination_that_holds_a_file_of_the_source_is_refused(way, out, tmp_path):
    (shard,) = out.glob("data/*.parquet")
    (tmp_path / "links").mkdir()
    (tmp_path / "links/shard.parquet").symlink_to(shard)
    (tmp_path / "alias").symlink_to(out)
    given = {
        "glob": f"{tmp_path}/o*/data/*.parquet",
        "file": shard,
        "link to the file": tmp_path / "links",
        "link to the folder": tmp_path / "alias/data",
    }[way]
    with pytest.raises(UsageError, match="overlaps the source"):
        tokenbale.pack(given, out, eos=0, length=8, overwrite=True)
    assert read_rows(out) == DOCUMENTS


@pytest.mark.parametrize("path", ["../precious.txt", "link/precious.txt", "notes.txt"])
def test_a_journal_deletes_no_file_that_tokenbale_did_not_write(path, source, out, tmp_path):
    (out / "link").symlink_to(tmp_path)
    precious = out / path
    precious.write_text("mine")
    leave_journal(out, removals=[path])
    try:
        tokenbale.convert(source, out, overwrite=True)
    except DataError as error:
        assert "outside the folder" in str(error)
    assert precious.read_text() == "mine"


@pytest.mark.parametrize("target", ["../precious.txt", "link/precious.txt", "notes.txt"])
def test_a_journal_replaces_no_file_that_tokenbale_did_not_write(target, source, out, tmp_path):
    (out / "link").symlink_to(tmp_path)
    precious = out / target
    precious.write_text("mine")
    leave_journal(out, moves={".tokenbale/staged": target})
    (out / ".tokenbale/staged").write_text("theirs")
    with pytest.raises(DataError):
        tokenbale.convert(source, out, overwrite=True)
    assert precious.read_text() == "mine"


def test_an_overwrite_keeps_a_users_file_that_the_manifest_lists(source, out):
    (out / "notes.txt").write_text("mine")
    manifest = read_manifest(str(out))
    forged = replace(manifest.configs[0], indexes=(StoredFile("notes.txt", 4, "0" * 64),))
    (out / "tokenbale.json").write_bytes(manifest.with_config(forged).dump())
    tokenbale.pack(source, out, eos=0, length=8, overwrite=True)
    assert (out / "notes.txt").read_text() == "mine"
    assert len(list(out.glob("data/*.parquet"))) == 1


def test_a_data_folder_that_is_a_link_is_not_written_through(source, tmp_path):
    elsewhere = write_jsonl(tmp_path / "elsewhere/mine.jsonl", [{"a": 1}]).parent
    tokenbale.convert(source, tmp_path / "out", config="first")
    (tmp_path / "out/data").symlink_to(elsewhere)
    with pytest.raises(DataError):
        tokenbale.convert(source, tmp_path / "out")
    assert [path.name for path in elsewhere.iterdir()] == ["mine.jsonl"]


def test_the_benchmark_of_decontaminate_is_not_overwritten(out, tmp_path):
    other = write_parquet(tmp_path / "other", random_documents(5, seed=1))
    with pytest.raises(UsageError, match=r"--decontaminate reads the dataset in .*out, which this run would delete"):
        tokenbale.convert(other, out, decontaminate=out, overwrite=True)
    assert read_rows(out) == DOCUMENTS


def test_scratch_files_never_land_in_a_source(tmp_path):
    write_jsonl(tmp_path / "text/a.jsonl", [{"input_ids": [1]}])
    with pytest.raises(UsageError, match="--work-dir would put scratch files into"):
        tokenbale.convert(tmp_path / "text", tmp_path / "out", work_dir=tmp_path)
    assert [path.name for path in (tmp_path / "text").iterdir()] == ["a.jsonl"]


@pytest.mark.parametrize("name", ["list.csv", "list.parquet", "list.jsonl"])
def test_an_empty_list_of_dropped_documents_is_replaced_and_a_users_one_line_is_not(source, tmp_path, name):
    for _ in range(2):
        assert tokenbale.convert(source, tmp_path / "out", dedup=True, dropped=tmp_path / name, overwrite=True).ok
    (tmp_path / name).write_text("mine\n")
    with pytest.raises(UsageError, match="is no list of dropped documents"):
        tokenbale.convert(source, tmp_path / "out", dedup=True, dropped=tmp_path / name, overwrite=True)
    assert (tmp_path / name).read_text() == "mine\n"
