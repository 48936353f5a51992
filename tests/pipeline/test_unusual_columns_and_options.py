import json

import pytest

import tokenbale
from tokenbale import UsageError


def rows_of(folder):
    return list(tokenbale.load(folder, split="train", streaming=True))


@pytest.fixture
def ids(tmp_path):
    rows = [{"input_ids": [5] * length, "meta": {"weights": [1] * length}} for length in (2, 3)]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return tmp_path / "a.jsonl"


def test_a_column_without_a_name_keeps_its_values(tmp_path):
    (tmp_path / "a.csv").write_text(",text\n0,a\n1,b\n")  # pandas writes its index like this
    tokenbale.convert(tmp_path / "a.csv", tmp_path / "out")
    assert rows_of(tmp_path / "out") == [{"": "0", "text": "a"}, {"": "1", "text": "b"}]


def test_a_per_token_list_inside_a_struct_is_not_shifted(ids, tmp_path):
    with pytest.raises(UsageError, match="--drop-columns meta"):
        tokenbale.convert(ids, tmp_path / "out", bos=1)


def test_naming_a_trainers_own_strategy_changes_nothing(ids, tmp_path):
    tokenbale.pack(ids, tmp_path / "out", eos=0, length=8, consumer="trl", strategy="best-fit")
    assert rows_of(tmp_path / "out") == [{"input_ids": [5, 5, 0, 5, 5, 5, 0], "seq_lengths": [3, 4]}]


def test_an_input_dtype_that_is_not_used_gets_a_note(ids, tmp_path):
    report = tokenbale.convert(ids, tmp_path / "out", input_dtype="uint16")
    assert [note.split(",")[0] for note in report.notes] == ["--input-dtype uint16 was not used for a.jsonl"]


def test_a_file_that_two_sources_hold_gets_a_note(ids, tmp_path):
    (tmp_path / "link.jsonl").symlink_to(ids)
    report = tokenbale.convert([ids, tmp_path / "link.jsonl"], tmp_path / "out")
    assert report.rows == 4
    assert [note.split(",")[0] for note in report.notes] == ["Sources 1 and 2 both hold the file link.jsonl"]
