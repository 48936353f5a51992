"""--append skips the files that the dataset already has, and refuses one that has changed."""

import gzip
import os
import shutil

import numpy as np
import pytest

import tokenbale
from support.corpora import read_rows, write_jsonl
from tokenbale import DataError
from tokenbale.converters import formats


def write(path, *tokens):
    return write_jsonl(path, ({"input_ids": [token]} for token in tokens))


@pytest.fixture
def append(tmp_path):
    """Append a source, and return the first id of every row."""

    def run(source, **options):
        run.notes = tokenbale.convert(source, tmp_path / "out", append=True, **options).notes
        return [row[0] for row in read_rows(tmp_path / "out")]

    return run


@pytest.mark.slow
@pytest.mark.parametrize("with_manifest", [True, False])
@pytest.mark.parametrize("to", [name for name in formats.writable() if name != "nanogpt"])
def test_a_source_of_any_format_may_grow(to, with_manifest, append, tmp_path):
    options = {"input_dtype": "uint16"} if to == "olmo" and not with_manifest else {}
    for night in range(2):
        tokenbale.convert(
            write(tmp_path / f"{night}.jsonl", 10 + night),
            tmp_path / "ours",
            to=to,
            dtype=None if to in ("parquet", "jsonl") else "uint16",
            append=True,
        )
        shutil.copytree(tmp_path / "ours", tmp_path / "source", dirs_exist_ok=True)
        if not with_manifest:
            (tmp_path / "source" / "tokenbale.json").unlink()
        assert append(tmp_path / "source", **options) == append(tmp_path / "source", **options) == [10, 11][: night + 1]


def test_folders_of_text_files_and_of_arrays_may_grow(tmp_path):
    for folder in ("texts", "arrays"):
        (tmp_path / folder).mkdir()
    for number in (2, 1, 3):
        (tmp_path / "texts" / f"{number}.txt").write_text(f"Text {number}.")
        np.save(tmp_path / "arrays" / f"{number}.npy", np.full((1, 4), number, np.uint16))
        for folder in ("texts", "arrays"):
            tokenbale.convert(tmp_path / folder, tmp_path / f"{folder}-out", append=True)
    assert read_rows(tmp_path / "texts-out", column="text") == ["Text 2.", "Text 1.", "Text 3."]
    assert read_rows(tmp_path / "arrays-out") == [[2] * 4, [1] * 4, [3] * 4]


@pytest.mark.parametrize("tokens", [(2,), (1, 2)])
def test_a_file_that_changed_is_an_error_however_it_is_named(tokens, append, tmp_path):
    file = write(tmp_path / "source" / "week1" / "a.jsonl", 1)
    append(tmp_path / "source")
    write(file, *tokens)
    for source in (tmp_path / "source", file.parent, file, f"{tmp_path}/source/*/*.jsonl"):
        with pytest.raises(DataError, match=r"a\.jsonl: it has changed since it was added"):
            append(source)


def test_files_of_one_name_in_other_folders_are_new(append, tmp_path):
    for week in (1, 2):
        write(tmp_path / f"week{week}" / "lang=en" / "part.jsonl", week)
        assert append(tmp_path / f"week{week}") == [1, 2][:week]


def test_a_file_that_was_renamed_or_written_again_is_recognised(append, tmp_path):
    today = write(tmp_path / "source" / "today.jsonl", 1)
    append(today.parent)
    assert append(write(today, 1).parent) == [1]
    today.rename(today.with_name("monday.jsonl"))
    assert append(write(today, 2).parent) == append(today.parent) == [1, 2]


def test_a_change_is_noticed_in_a_folder_that_was_moved(append, tmp_path):
    for name, token in (("a", 1), ("b", 2)):
        write(tmp_path / "source" / f"{name}.jsonl", token)
    append(tmp_path / "source")
    moved = (tmp_path / "source").rename(tmp_path / "moved")
    assert append(moved) == [1, 2]
    write(moved / "b.jsonl", 2, 3)
    with pytest.raises(DataError, match="has changed"):
        append(moved)


def test_a_note_says_that_new_files_took_the_place_of_old_ones(append, tmp_path):
    old = write(tmp_path / "source" / "old.jsonl", 1)
    append(old.parent)
    old.unlink()
    assert append(write(old.with_name("joined.jsonl"), 1, 2).parent) == [1, 1, 2]
    assert any("no longer shows 1 file" in note for note in append.notes)


@pytest.mark.parametrize("content", [b"", b"\n"])
@pytest.mark.parametrize("name", ["1.jsonl", "1.jsonl.gz"])
def test_a_night_may_bring_only_an_empty_file(append, tmp_path, name, content):
    source = write(tmp_path / "source" / "0.jsonl", 1).parent
    append(source)
    (source / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    assert append(source) == append(source) == [1]
    assert f"Skipped 1 empty file, such as {name}." in append.notes
    write(source / "2.jsonl", 2)
    assert append(source) == [1, 2]
    assert tokenbale.verify(tmp_path / "out").ok


def test_an_absolute_glob_of_split_files_is_not_published_and_must_be_given_again(tmp_path):
    source, out = tmp_path / "source", tmp_path / "out"
    write(source / "a.jsonl", 1)
    write(source / "b0.jsonl", 2)
    tokenbale.convert(source, out, split_files=f"test={source}/b*")
    assert "test=.../source/b*" in (out / "README.md").read_text()
    assert str(tmp_path) not in (out / "README.md").read_text() + (out / "tokenbale.json").read_text()
    write(source / "b1.jsonl", 3)
    with pytest.raises(tokenbale.UsageError, match="Give --split-files again"):
        tokenbale.convert(source, out, append=True)
    report = tokenbale.convert(source, out, append=True, split_files=f"test={source}/b*")
    assert {name: split["rows"] for name, split in report.splits.items()} == {"train": 1, "test": 2}
    assert "  test: 1 new row" in str(report).splitlines()


@pytest.mark.parametrize("options", [{"to": "nanogpt"}, {"consumer": "nanogpt"}])
def test_a_format_that_cannot_grow_is_refused_on_the_first_night(append, tmp_path, options):
    with pytest.raises(tokenbale.UsageError, match="one file for each split"):
        append(write(tmp_path / "a.jsonl", 1), **options)
    assert not (tmp_path / "out").exists()


def test_a_file_that_is_only_not_named_is_not_reported_as_gone(append, tmp_path):
    append(write(tmp_path / "a.jsonl", 1))
    assert append(write(tmp_path / "b.jsonl", 2)) == [1, 2]
    assert append.notes == []


def test_a_note_says_that_a_copy_of_an_added_file_is_added_too(append, tmp_path):
    source = write(tmp_path / "source" / "a.jsonl", 1).parent
    append(source)
    write(source / "b.jsonl", 1)
    write(source / "c.jsonl", 2)
    assert append(source) == [1, 1, 2]
    assert any("content of 1 new file" in note and "b.jsonl is a copy of a.jsonl" in note for note in append.notes)


def test_a_file_that_moves_from_train_to_a_held_out_split_is_refused(tmp_path):
    source, out = tmp_path / "source", tmp_path / "out"
    for token, name in enumerate(["train/a.jsonl", "train/b.jsonl", "test/c.jsonl"]):
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        write(source / name, token)
    tokenbale.convert(source, out, append=True)
    (source / "train/b.jsonl").rename(source / "test/b.jsonl")
    with pytest.raises(DataError, match=r"test/b\.jsonl: it was added to the split 'train'"):
        tokenbale.convert(source, out, append=True)
    tokenbale.convert(source, out, overwrite=True)
    assert (read_rows(out, split="train"), read_rows(out, split="test")) == ([[0]], [[1], [2]])


def test_a_file_that_changed_and_kept_its_size_and_time_is_refused(append, tmp_path):
    file = write(tmp_path / "a.jsonl", 1)
    append(file)
    status = file.stat()
    os.utime(write(file, 2), ns=(status.st_atime_ns, status.st_mtime_ns))
    with pytest.raises(DataError, match="it has changed since it was added"):
        append(file)
