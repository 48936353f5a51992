"""Held-out data that only a card, a partition or an unusual word points to."""

import pyarrow as pa
import pyarrow.parquet as pq

import tokenbale
from support.corpora import read_rows, write_jsonl
from support.layouts import ignored, make, notes, read

SPLITS = "configs:\n- config_name: default\n  data_files: {train: a.jsonl, test_sft: b.jsonl}\n"


def test_the_card_of_a_sub_folder_keeps_its_held_out_files_out_of_train(tmp_path):
    make(tmp_path, {"one/README.md": f"---\n{SPLITS}---\n"}, "one/a.jsonl", "one/b.jsonl", "two/b.jsonl")
    assert read(tmp_path) == {"train": ["one/a.jsonl", "two/b.jsonl"], "test": ["one/b.jsonl"]}


def test_a_header_in_a_file_of_its_own_is_obeyed(tmp_path):
    make(tmp_path, {".huggingface.yaml": SPLITS}, "a.jsonl", "b.jsonl")
    assert read(tmp_path) == {"train": ["a.jsonl"], "test_sft": ["b.jsonl"]}
    assert ignored(tmp_path) == {}


def test_a_glob_in_the_card_that_reads_a_test_file_as_train_gets_a_note(tmp_path):
    card = "---\nconfigs:\n- config_name: default\n  data_files: '*.jsonl'\n---\n"
    make(tmp_path, {"README.md": card}, "train.jsonl", "test.jsonl")
    assert read(tmp_path) == {"train": ["test.jsonl", "train.jsonl"]}
    assert "the name suggests held-out data: test.jsonl." in notes(tmp_path)


def test_partitions_by_a_flag_and_short_words(tmp_path):
    layouts = [
        {"train": ["is_test=false/0.parquet"], "test": ["is_test=true/0.parquet"]},
        {"train": ["is_train=1/0.parquet"], "holdout": ["is_train=0/0.parquet"]},
        {"train": ["trn.jsonl"], "validation": ["vali.jsonl"], "test": ["devtest.jsonl", "tst.jsonl"]},
    ]
    for number, layout in enumerate(layouts):
        assert read(make(tmp_path / str(number), *(name for names in layout.values() for name in names))) == layout


def test_a_note_says_that_variants_of_train_are_joined(tmp_path):
    assert "one split train: train_gen, train_sft." in notes(make(tmp_path / "a", "train_sft.jsonl", "train_gen.jsonl"))
    assert notes(make(tmp_path / "b", "train_0.jsonl", "train_1.jsonl")) == ""


def test_a_partition_value_with_a_space_names_its_split(tmp_path):
    table = pa.table({"input_ids": [[1], [2]], "set": ["train", "Test set"]})
    pq.write_to_dataset(table, tmp_path, partition_cols=["set"])
    assert (read_rows(tmp_path, "train"), read_rows(tmp_path, "test")) == ([[1]], [[2]])


def test_a_link_to_a_held_out_file_is_not_said_to_be_read_as_train(tmp_path):
    for token, name in enumerate(["train", "test"]):
        write_jsonl(tmp_path / f"source/{name}.jsonl", [{"input_ids": [token]}])
    (tmp_path / "source/a.jsonl").symlink_to("test.jsonl")
    assert "read as train" not in " ".join(tokenbale.convert(tmp_path / "source", tmp_path / "out").notes)
    assert read_rows(tmp_path / "out", "train") == [[0]]
