import datasets
import pytest

import tokenbale
from support.corpora import read_rows
from support.layouts import ignored, make, merge_indexes, notes, read


def test_save_to_disk_and_hub_folders_keep_their_splits(tmp_path):
    splits = {"train": [[1, 2], [3]], "test": [[4]]}
    saved = datasets.DatasetDict({k: datasets.Dataset.from_dict({"input_ids": v}) for k, v in splits.items()})
    saved.save_to_disk(tmp_path / "saved")
    for name, split in saved.items():
        split.to_parquet(tmp_path / "hub" / "data" / f"{name}-00000-of-00001.parquet")
    for source in ("saved", "hub"):
        tokenbale.convert(tmp_path / source, out := tmp_path / f"{source}-out", to="mds")
        assert {name: read_rows(out, name) for name in splits} == splits


FORMATS = ("jsonl", "parquet", "arrow", "csv", "txt", "npy", "bin", "llmc", "ds", "pair", "mds")
LAYOUTS = {
    "by file": {"train": ["train"], "validation": ["val"], "test": ["test"]},
    "a folder and files": {"train": ["train/00", "train/01"], "validation": ["val"], "test": ["test"]},
    "deep": {"train": ["de/v1/train/0", "en/v1/train/0"], "validation": ["de/v1/dev/0", "en/v1/Valid/0"]},
    "with other words": {"train": ["train_small/0"], "validation": ["val_small/0"]},
    "partitions": {
        "train": ["split=train/l=en/0"],
        "validation": ["split=val/l=en/0"],
        "extra": ["split=extra/l=en/0"],
    },
    "partitions under any key": {"train": ["part=train/0"], "test": ["part=test/0"]},
    "a value that is no split": {"train": ["domain=dev/0", "domain=news/0"]},
    "in a folder named for training": {"train": ["training_data/train"], "validation": ["training_data/val"]},
    "in runs named like tests": {"train": ["test_a/train", "test_b/train"], "validation": ["test_b/val"]},
    "a benchmark's own train": {"train": ["train/0"], "test": ["eval/train/0"]},
    "a test set that was saved as train": {"test": ["test/train"]},
    "a trial run in a folder named test": {"train": ["test/train"], "validation": ["test/val"]},
    "a topic inside train": {"train": ["train/unit_test_code", "train/web"], "test": ["test/web"]},
    "joined words": {"train": ["StoriesTrain"], "validation": ["StoriesValid"], "test": ["testdata"]},
    "joined words that are no split": {"train": ["News", "WebDev"]},
    "words within words": {"train": ["contest", "devices", "interval", "latest"]},
    "other names for held-out data": {"train": ["trainset"], "test": ["testset"], "holdout": ["held_out"]},
}


@pytest.mark.parametrize("extension", FORMATS)
def test_one_rule_finds_the_splits_of_every_format(extension, tmp_path):
    for title, layout in LAYOUTS.items():
        expected = {split: [f"{stem}.{extension}" for stem in stems] for split, stems in layout.items()}
        folder = make(tmp_path / title, *(name for names in expected.values() for name in names))
        assert read(folder) == expected, title


def test_datasets_beside_train_keep_their_own_names(tmp_path):
    make(tmp_path, "train.mds", "train_small.mds", "val.mds", "val_small.mds")
    assert read(tmp_path) == {
        "train": ["train.mds"],
        "validation": ["val.mds"],
        "train_small": ["train_small.mds"],
        "val_small": ["val_small.mds"],
    }


def test_a_merged_index_is_one_split_unless_it_merged_splits(tmp_path):
    topics = make(tmp_path / "topics", "web.mds", "unit_test_code.mds")
    merge_indexes(topics, "web", "unit_test_code")
    assert read(topics) == {"train": ["web.mds", "unit_test_code.mds"]}
    assert "held-out data: unit_test_code/shard.00000.mds" in notes(topics)
    splits = make(tmp_path / "splits", "train.mds", "val.mds")
    merge_indexes(splits, "train", "val")
    assert read(splits) == {"train": ["train.mds"], "validation": ["val.mds"]}


def test_a_file_extension_may_name_the_split(tmp_path):
    make(tmp_path, {"web.jsonl.train": '{"text": "a"}', "web.jsonl.test": '{"text": "b"}'})
    assert read(tmp_path) == {"train": ["a"], "test": ["b"]}


@pytest.mark.parametrize("extension", ["jsonl", "pair"])
def test_the_file_that_the_splits_were_cut_from_is_read_only_if_asked_for(extension, tmp_path):
    whole, train, test = names = [f"{stem}.{extension}" for stem in ("full", "train", "test")]
    assert read(make(tmp_path, *names)) == {"train": [train], "test": [test]}
    assert "Left out full." in notes(tmp_path)
    assert read(tmp_path, split_files=("train=full*",)) == {"train": [whole]}


def test_titles_of_documents_name_no_splits(tmp_path):
    names = ["Apple.txt", "Dev.txt", "Pear.txt", "Plum.txt", "test results.txt"]
    assert read(make(tmp_path, *names)) == {"train": names}
    assert "held-out data: Dev.txt, test results.txt" in notes(tmp_path)


@pytest.mark.parametrize("extension", ["jsonl", "parquet", "pair", "ds", "bin"])
def test_a_glob_says_that_it_reads_held_out_files_as_train(extension, tmp_path):
    make(tmp_path, f"train.{extension}", f"val.{extension}")
    assert read(tmp_path / "*") == {"train": [f"train.{extension}", f"val.{extension}"]}
    assert "held-out data: val." in notes(tmp_path / "*")
    assert "held-out" not in notes(tmp_path / "train*")


@pytest.mark.parametrize("extension", FORMATS)
def test_split_files_overrides_the_names(extension, tmp_path):
    a, b, test = names = [f"{stem}.{extension}" for stem in ("a", "sub/b", "test_1")]
    make(tmp_path, *names)
    assert read(tmp_path, split_files=("dev=sub",)) == {"train": [a], "test": [test], "dev": [b]}
    assert read(tmp_path, split_files=("train=*", "dev=b*")) == {"train": [a, test], "dev": [b]}
    assert read(tmp_path, split_files=("train=a*", f"train={tmp_path}/sub/*")) == {"train": [a, b]}
    assert set(ignored(tmp_path, split_files=("train=a*",)).values()) == {"no glob of --split-files matches it"}
    assert "held-out" not in notes(tmp_path, split_files=("train=*",))


def test_split_files_overrides_a_card_and_a_blend(tmp_path):
    card = "---\nconfigs:\n- config_name: default\n  data_files: a.jsonl\n---\n"
    folder = make(tmp_path / "card", "a.jsonl", "b.jsonl", {"README.md": card})
    assert read(folder, split_files=("test=b.jsonl",)) == {"train": ["a.jsonl"], "test": ["b.jsonl"]}
    manifest = {"datasets": [{"prefix": "a"}, {"prefix": "b"}]}
    folder = make(tmp_path / "blend", "a.pair", "b.pair", {"blend.txt": "1 a 1 b", "fast_llm_dataset.json": manifest})
    for source in (folder, folder / "blend.txt"):
        assert read(source, split_files=("test=b",)) == {"train": ["a.pair"], "test": ["b.pair"]}


@pytest.mark.parametrize(
    ("split_files", "said"),
    [
        ("test=c*", "matches no data file"),
        ("train=c*", "matches no data file"),
        (["test=a*", "dev=*"], "in both test and dev"),
        ("a.jsonl", "expected a split's name and a glob"),
    ],
)
def test_split_files_that_cannot_be_obeyed_is_refused(split_files, said, tmp_path):
    with pytest.raises(tokenbale.UsageError, match=said):
        tokenbale.convert(make(tmp_path / "in", "a.jsonl", "b.jsonl"), tmp_path / "out", split_files=split_files)


def test_a_run_takes_split_files_as_a_mapping_and_does_not_reuse_other_splits(tmp_path):
    folder, out = make(tmp_path / "in", "a.jsonl", "b.jsonl", "c.jsonl"), tmp_path / "out"
    tokenbale.convert(folder, out, split_files={"test": "c*"})
    assert read(out) == {"train": ["a.jsonl", "b.jsonl"], "test": ["c.jsonl"]}
    tokenbale.convert(folder, out, split_files={"test": ["b*", "c*"]}, overwrite=True)
    assert read(out) == {"train": ["a.jsonl"], "test": ["b.jsonl", "c.jsonl"]}
    with pytest.raises(tokenbale.UsageError, match=r"recorded in its tokenbale\.json"):
        tokenbale.inspect(out, split_files="dev=*")


@pytest.mark.parametrize("line_break", ["\r\n", "\r"])
def test_a_card_is_obeyed_or_refused_however_it_was_saved(line_break, tmp_path):
    card = "---\nconfigs:\n- data_files: {train: a.jsonl, test: b.jsonl}\n---\n".replace("\n", line_break)
    make(tmp_path, "a.jsonl", "b.jsonl", {"README.md": card.encode("utf-8-sig")})
    assert read(tmp_path) == {"train": ["a.jsonl"], "test": ["b.jsonl"]}
    with pytest.raises(tokenbale.DataError, match="it is UTF-16"):
        read(make(tmp_path, {"README.md": card.encode("utf-16")}))


def test_a_glob_of_split_files_need_match_in_only_one_source(tmp_path):
    make(tmp_path, "a.jsonl", "b.jsonl")
    tokenbale.convert([tmp_path / "a.jsonl", tmp_path / "b.jsonl"], tmp_path / "out", split_files="test=b.jsonl")
    assert read(tmp_path / "out") == {"train": ["a.jsonl"], "test": ["b.jsonl"]}


def test_a_card_that_puts_a_file_in_two_splits_is_obeyed_with_a_note(tmp_path):
    card = "---\nconfigs:\n- config_name: default\n  data_files: {train: '*.jsonl', test: b.jsonl}\n---\n"
    make(tmp_path, "a.jsonl", "b.jsonl", {"README.md": card})
    assert read(tmp_path) == {"train": ["a.jsonl", "b.jsonl"], "test": ["b.jsonl"]}
    assert "both train and test, so train holds them too: b.jsonl" in notes(tmp_path)
    assert read(tmp_path, split_files=("test=b.jsonl",)) == {"train": ["a.jsonl"], "test": ["b.jsonl"]}


def test_fast_llm_split_manifests_win_over_its_json_manifest(tmp_path):
    manifests = {
        "fast_llm_dataset.json": {"datasets": [{"prefix": "a"}, {"prefix": "b"}]},
        "fast_llm_config_training.yaml": "{type: memmap, path: a}",
        "fast_llm_config_validation.yaml": "{type: memmap, path: b}",
    }
    assert read(make(tmp_path, "a.pair", "b.pair", manifests)) == {"train": ["a.pair"], "validation": ["b.pair"]}


def test_shards_that_we_added_to_are_one_series(tmp_path):
    names = [f"data/train-0000{number}-of-0000{total}-0123abcd.parquet" for number, total in ((0, 1), (1, 3), (2, 3))]
    assert read(make(tmp_path, *names)) == {"train": names}
    (tmp_path / names[2]).unlink()
    with pytest.raises(tokenbale.DataError, match="not one series"):
        read(tmp_path)
