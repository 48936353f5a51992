"""What `repair` keeps of a dataset beyond its ids: columns, names, order and splits."""

import json
import os
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

import tokenbale
from support import damage
from support.corpora import flat, random_documents, read_rows, read_table

EOS = 50256
DOCUMENTS = [[*row, EOS] for row in random_documents(120)]


def written(folder, documents=DOCUMENTS, **options):
    """A dataset of ours in several shards, whose token column has another name than usual."""
    table = pa.table(
        {
            "id": [str(number) for number in range(len(documents))],
            "tokens": pa.array(documents, pa.list_(pa.uint16())),
            "meta": [{"number": number} for number in range(len(documents))],
        }
    )
    pq.write_table(table, folder / "source.parquet")
    tokenbale.convert(folder / "source.parquet", folder / "ours", shard_size=2000, **options)
    return folder / "ours", table


@pytest.mark.parametrize(("to", "ending"), [("megatron", "bin"), ("fast-llm", "bin"), ("mds", "mds")])
def test_the_whole_rows_of_a_cut_shard_keep_every_column(to, ending, tmp_path):
    folder, table = written(tmp_path, to=to, compression="none")
    shard = sorted(folder.glob(f"*.{ending}"))[1]
    os.truncate(shard, shard.stat().st_size - 300)
    (loss,) = tokenbale.repair(folder, tmp_path / "saved").lost
    saved = read_table(tmp_path / "saved")
    assert (loss["first_row"] > 0, len(saved) + loss["rows"]) == (True, len(table))
    assert saved.equals(table.take([int(name) for name in saved["id"].to_pylist()]))


@pytest.mark.parametrize("harm", [os.remove, lambda path: damage.flip(path, 40), lambda path: os.truncate(path, 50)])
def test_a_rebuilt_idx_that_matches_the_manifest_loses_nothing(harm, tmp_path):
    folder, table = written(tmp_path, to="megatron", eos=EOS)
    harm(folder / "shard_00001.idx")
    assert tokenbale.repair(folder, tmp_path / "saved").lost == []
    assert read_table(tmp_path / "saved").equals(table)


def test_a_rebuilt_idx_of_packed_rows_has_those_rows(tmp_path):
    source, _ = written(tmp_path)
    packed = tokenbale.pack(source, tmp_path / "packed", to="megatron", eos=EOS, length=50, tail="keep")
    (tmp_path / "packed" / "shard_00000.idx").unlink()
    report = tokenbale.repair(tmp_path / "packed", tmp_path / "saved", eos=EOS, input_dtype="uint16")
    assert (report.lost, report.digest) == ([], packed.digest)
    tokenbale.unpack(tmp_path / "saved", tmp_path / "documents")
    assert read_rows(tmp_path / "documents") == DOCUMENTS


def test_rows_that_eos_cuts_otherwise_get_no_other_rows_columns(tmp_path):
    documents = [[1, EOS, 2, EOS], [3], [4, EOS], *DOCUMENTS]  # as many rows, with other boundaries
    folder, _ = written(tmp_path, documents, to="megatron")
    (folder / "shard_00000.idx").unlink()
    (loss,) = tokenbale.repair(folder, tmp_path / "saved", eos=EOS).lost
    saved = read_table(tmp_path / "saved")
    assert "lack id, meta" in loss["reason"]
    assert saved.slice(0, 3).to_pydict() == {
        "id": [None] * 3,
        "tokens": [[1, EOS], [2, EOS], [3, 4, EOS]],
        "meta": [None] * 3,
    }
    assert flat(saved["tokens"].to_pylist()) == flat(documents)


def test_a_changed_bin_is_not_saved_because_its_idx_is_lost(tmp_path):
    folder, table = written(tmp_path, to="megatron")
    (folder / "shard_00000.idx").unlink()
    damage.flip(folder / "shard_00000.bin", 0)
    (loss,) = tokenbale.repair(folder, tmp_path / "saved", eos=EOS, input_dtype="uint16").lost
    assert read_table(tmp_path / "saved").equals(table.slice(loss["rows"]))


@pytest.fixture
def pairs(tmp_path):
    """Three pairs of 40 documents, named a, b and c."""
    (folder := tmp_path / "pairs").mkdir()
    for number, name in enumerate("abc"):
        (own := tmp_path / name).mkdir()
        ours, _ = written(own, DOCUMENTS[40 * number :][:40], to="megatron")
        for ending in ("bin", "idx"):
            (ours / f"shard_00000.{ending}").rename(folder / f"{name}.{ending}")
    return folder


def leaf(name):
    return {"type": "memmap", "path": name}


def test_fast_llm_pairs_keep_their_manifests_order(pairs, tmp_path):
    (pairs / "fast_llm_dataset.json").write_text(json.dumps({"datasets": [{"prefix": name} for name in "cb"]}))
    os.truncate(pairs / "c.bin", (pairs / "c.bin").stat().st_size - 2)
    report = tokenbale.repair(pairs, tmp_path / "saved")
    assert read_rows(tmp_path / "saved") == DOCUMENTS[80:-1] + DOCUMENTS[40:80] + DOCUMENTS[:40]
    assert "a.bin" in " ".join(report.notes)


def test_fast_llm_splits_stay_apart(pairs, tmp_path):
    training = {"type": "concatenated", "datasets": [leaf("c"), leaf("a")]}
    (pairs / "fast_llm_config_training.yaml").write_text(yaml.dump(training))
    (pairs / "fast_llm_config_validation.yaml").write_text(yaml.dump(leaf("b")))
    (pairs / "b.idx").unlink()
    assert tokenbale.repair(pairs, tmp_path / "saved", eos=EOS, input_dtype="uint16").lost == []
    assert read_rows(tmp_path / "saved", "train") == DOCUMENTS[80:] + DOCUMENTS[:40]
    assert read_rows(tmp_path / "saved", "validation") == DOCUMENTS[40:80]


def test_fast_llm_slices_are_kept_or_said_to_be_lost(pairs, tmp_path):
    for name, begin, end in (("training", 0, 0.75), ("validation", 0.75, 1)):
        whole = {"type": "concatenated", "datasets": list(map(leaf, "abc"))}
        tree = {"type": "slice", "dataset": whole, "begin": begin, "end": end}
        (pairs / f"fast_llm_config_{name}.yaml").write_text(yaml.dump(tree))
    assert tokenbale.repair(pairs, tmp_path / "sound").lost == []
    assert read_rows(tmp_path / "sound", "validation") == DOCUMENTS[90:]
    (pairs / "b.idx").unlink()
    report = tokenbale.repair(pairs, tmp_path / "saved", eos=EOS, input_dtype="uint16")
    assert "slices" in report.lost[0]["reason"]
    assert read_rows(tmp_path / "saved") == DOCUMENTS


@pytest.mark.parametrize("ending", ["sidecar", "origins", "tokenizer"])
def test_a_damaged_sidecar_costs_no_token(ending, bpe, tmp_path):
    source, _ = written(tmp_path, [[1 + token % 90 for token in row] for row in DOCUMENTS])
    write = tokenbale.pack if ending == "origins" else tokenbale.convert
    report = write(source, tmp_path / "out", to="megatron", tokenizer=bpe)
    damage.flip(next(tmp_path.glob(f"out/sidecars/*/*.{ending}")), 9)
    repaired = tokenbale.repair(tmp_path / "out", tmp_path / "saved")
    assert (repaired.digest, len(repaired.lost)) == (report.digest, 1)
    assert tokenbale.verify(tmp_path / "saved").ok


def test_a_sound_pair_with_fewer_documents_than_listed_is_a_loss(pairs, tmp_path):
    listed = [{"prefix": name, "num_documents": 40 + (name == "b")} for name in "abc"]
    (pairs / "fast_llm_dataset.json").write_text(json.dumps({"datasets": listed}))
    report = tokenbale.repair(pairs, tmp_path / "saved")
    assert (report.rows, [loss["file"] for loss in report.lost]) == (120, ["b.bin"])


def test_every_config_is_repaired_or_listed(tmp_path):
    folder, table = written(tmp_path, config="documents")
    for name in ("halved", "gone"):
        tokenbale.pack(folder, folder, config=name, eos=EOS, length=16, shard_size=4000)
    rows = read_rows(folder, input_config="halved")
    for file in (*folder.glob("gone/*"), min(folder.glob("halved/*"))):
        os.truncate(file, 100)
    report = tokenbale.repair(folder, saved := tmp_path / "saved")
    assert tokenbale.verify(saved).configs == ["documents", "halved"]
    assert read_table(saved).equals(table)
    assert read_rows(saved, input_config="halved") == rows[report.lost[0]["rows"] :]
    assert "config 'gone'" in report.lost[1]["reason"]


def test_a_ds_file_without_its_index_is_split_at_eos_or_left_out(tmp_path):
    folder, _ = written(tmp_path, to="datatrove")
    for name in ("tokenbale.json", "README.md", "00000.ds.index"):
        (folder / name).unlink()
    shutil.rmtree(folder / "sidecars")
    assert tokenbale.repair(folder, tmp_path / "split", eos=EOS).lost == []
    assert read_rows(tmp_path / "split") == DOCUMENTS
    report = tokenbale.repair(folder, tmp_path / "less")
    assert [loss["file"] for loss in report.lost] == ["00000.ds"]
    assert read_rows(tmp_path / "less") == DOCUMENTS[-report.rows :] != DOCUMENTS


def test_a_cut_line_is_a_loss(tmp_path):
    (tmp_path / "rows.jsonl").write_text('{"input_ids": [1]}\n{"input_ids": [2')
    (loss,) = tokenbale.repair(tmp_path / "rows.jsonl", tmp_path / "saved").lost
    assert (loss["file"], loss["reason"][:7]) == ("rows.jsonl", "line 2:")


def test_a_repair_with_another_eos_is_another_run(pairs, tmp_path):
    (pairs / "a.idx").unlink()
    tokenbale.repair(pairs, tmp_path / "saved", eos=DOCUMENTS[0][0], input_dtype="uint16")
    with pytest.raises(tokenbale.UsageError, match="--overwrite"):
        tokenbale.repair(pairs, tmp_path / "saved", eos=EOS, input_dtype="uint16")


@pytest.mark.parametrize("to", ["megatron", "fast-llm", "mds", "llmc"])
def test_the_sidecars_of_a_lost_manifest_are_a_loss(to, tmp_path):
    folder, _ = written(tmp_path, to=to)
    (folder / "tokenbale.json").unlink()
    report = tokenbale.repair(folder, tmp_path / "saved")
    has_sidecars = to != "mds"
    assert report.tokens == len(flat(DOCUMENTS))
    assert sum("sidecars" in loss["reason"] for loss in report.lost) == len(report.lost) == has_sidecars
    assert ("Sidecars" in " ".join(tokenbale.verify(folder).notes)) == has_sidecars


def test_a_missing_mds_shard_is_found_without_the_top_index(tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
        ours, _ = written(tmp_path / name, to="mds", compression="none")
        index = json.loads((ours / "index.json").read_text())
        (folder := tmp_path / "theirs" / name).mkdir(parents=True)
        for number, shard in enumerate(index["shards"]):
            (ours / shard["raw_data"]["basename"]).rename(folder / f"shard.{number:05d}.mds")
            shard["raw_data"]["basename"] = f"shard.{number:05d}.mds"
        (folder / "index.json").write_text(json.dumps(index))
    (tmp_path / "theirs" / "index.json").write_text('{"shards": [')
    (folder / "shard.00001.mds").unlink()
    (loss,) = tokenbale.repair(tmp_path / "theirs", tmp_path / "saved").lost
    assert (loss["file"], loss["rows"]) == ("b/shard.00001.mds", index["shards"][1]["samples"])
    (folder / "index.json").unlink()
    report = tokenbale.repair(folder, tmp_path / "by name")
    assert [loss["file"] for loss in report.lost] == ["shard.00001.mds"]
    assert "cannot tell whether the last shards" in " ".join(report.notes)


def test_files_that_nothing_lists_are_losses(pairs, tmp_path):
    ours, table = written(tmp_path)
    pq.write_table(table, ours / "data" / "extra.parquet")
    assert [loss["file"] for loss in tokenbale.repair(ours, tmp_path / "1").lost] == ["data/extra.parquet"]
    (theirs := tmp_path / "theirs" / "data").mkdir(parents=True)
    for path in (theirs / "train-00000-of-00001.parquet", theirs.parent / "more.parquet"):
        pq.write_table(table, path)
    assert [loss["file"] for loss in tokenbale.repair(theirs.parent, tmp_path / "2").lost] == ["more.parquet"]
    (pairs / "data").mkdir()
    for ending in ("bin", "idx"):
        (pairs / f"a.{ending}").rename(pairs / f"data/train-00000-of-00001.{ending}")
    assert [loss["file"] for loss in tokenbale.repair(pairs, tmp_path / "3").lost] == ["b.bin", "c.bin"]


def test_a_blends_weights_are_said_to_stay_behind(pairs, tmp_path):
    tree = {"type": "blended", "datasets": list(map(leaf, "abc")), "weights": [0.1, 0.1, 0.8]}
    (pairs / "fast_llm_config.yaml").write_text(yaml.dump(tree))
    assert "weights" in " ".join(tokenbale.repair(pairs, tmp_path / "saved").notes)


@pytest.mark.parametrize("harm", [os.remove, lambda path: path.write_text("other|4\n7\n")])
def test_datatrove_metadata_costs_no_row(harm, tmp_path):
    folder, table = written(tmp_path, to="datatrove")
    harm(folder / "00001.ds.metadata")
    assert tokenbale.repair(folder, tmp_path / "saved").lost == []
    assert read_table(tmp_path / "saved").equals(table)


@pytest.mark.parametrize("to", ["megatron", "fast-llm", "datatrove", "llmc"])
def test_best_fit_rows_keep_their_format_and_lengths(to, tmp_path):
    source, _ = written(tmp_path)
    tokenbale.pack(source, packed := tmp_path / "packed", to=to, eos=EOS, length=64, strategy="best-fit", config="fit")
    report = tokenbale.repair(packed, saved := tmp_path / "saved", input_config="fit")
    assert (report.format, read_table(saved).equals(read_table(packed))) == (to, True)
    assert "--input-config fit" in (saved / "README.md").read_text()


def test_split_files_places_repaired_pairs(pairs, tmp_path):
    (pairs / "b.idx").unlink()
    options = {"eos": EOS, "input_dtype": "uint16", "split_files": ["train=[ac].*", "test=b.*"]}
    assert tokenbale.repair(pairs, tmp_path / "saved", **options).lost == []
    assert read_rows(tmp_path / "saved", "train") == DOCUMENTS[:40] + DOCUMENTS[80:]
    assert read_rows(tmp_path / "saved", "test") == DOCUMENTS[40:80]


def test_what_was_lost_is_counted_in_the_manifest(tmp_path):
    folder, _ = written(tmp_path, to="megatron")
    os.truncate(folder / "shard_00000.bin", 100)
    report = tokenbale.repair(folder, tmp_path / "saved")
    (config,) = json.loads((tmp_path / "saved" / "tokenbale.json").read_text())["configs"]
    assert config["repair"] == {
        "lost_rows": report.lost[0]["rows"],
        "lost_tokens": len(flat(DOCUMENTS)) - report.tokens,
    }
