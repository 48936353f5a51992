"""`repair` of a folder whose tokenbale.json is damaged saves the shards, and keeps configs and splits apart."""

import json
import os

import pytest

import tokenbale
from support.corpora import flat, random_documents, read_rows, write_parquet

EOS = 50256
DOCUMENTS = [[*row, EOS] for row in random_documents(100)]


def written(tmp_path, to, **options):
    source = write_parquet(tmp_path / "source", DOCUMENTS)
    tokenbale.convert(source, tmp_path / "ours [1]", to=to, shard_size=2000, **options)
    return tmp_path / "ours [1]"


@pytest.mark.slow
@pytest.mark.parametrize("to", ["parquet", "jsonl", "mds", "megatron", "fast-llm", "datatrove", "llmc"])
def test_every_config_and_split_keeps_its_own_rows(to, tmp_path):
    folder = written(tmp_path, to, holdout="unseen=0.3")
    tokenbale.pack(folder, folder, to=to, config="packed", eos=EOS, length=16)
    places = [(config, split) for config in ("default", "packed") for split in ("train", "unseen")]
    before = [read_rows(folder, split, input_config=config) for config, split in places]
    os.truncate(folder / "tokenbale.json", 100)
    report = tokenbale.repair(folder, saved := tmp_path / "saved")
    after = [read_rows(saved, split, input_config=config) for config, split in places]
    if to == "llmc":  # only its sidecars had the rows' boundaries
        before, after = list(map(flat, before)), list(map(flat, after))
    assert after == before
    assert (report.lost[0]["file"], tokenbale.verify(saved).format) == ("tokenbale.json", to)


def test_the_card_shows_that_a_shard_is_missing(tmp_path):
    folder = written(tmp_path, "megatron")
    rows = len(read_rows(folder / "shard_00000.bin"))
    for name in ("shard_00000.bin", "shard_00000.idx"):
        (folder / name).unlink()
    (folder / "tokenbale.json").write_text("")
    lost = {loss["file"]: loss["reason"] for loss in tokenbale.repair(folder, tmp_path / "saved").lost}
    assert lost["README.md"] == f"it counts 100 rows in split 'train', and the copy has {100 - rows}"
    assert read_rows(tmp_path / "saved") == DOCUMENTS[rows:]


@pytest.mark.parametrize("to", ["parquet", "mds", "megatron"])
def test_one_folder_of_shards_needs_no_card(to, tmp_path):
    folder = written(tmp_path, to)
    (folder / "README.md").unlink()
    (folder / "tokenbale.json").write_text("{")
    tokenbale.repair(folder, tmp_path / "saved")
    assert read_rows(tmp_path / "saved") == DOCUMENTS


def test_without_the_card_several_folders_are_not_guessed_at(tmp_path):
    folder = written(tmp_path, "megatron", holdout="unseen=0.3")
    held_out = read_rows(folder, "unseen")
    (folder / "README.md").unlink()
    (folder / "tokenbale.json").write_text("{")
    with pytest.raises(tokenbale.DataError, match="Repair each folder of shards separately"):
        tokenbale.repair(folder, tmp_path / "saved")
    tokenbale.repair(folder / "unseen", tmp_path / "saved")
    assert read_rows(tmp_path / "saved") == held_out


def test_a_manifest_of_a_newer_release_is_not_taken_for_damage(tmp_path):
    folder = written(tmp_path, "parquet")
    (folder / "tokenbale.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(tokenbale.DataError, match="Upgrade tokenbale"):
        tokenbale.repair(folder, tmp_path / "saved")
