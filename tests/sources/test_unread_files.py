import os

import pytest

import tokenbale
from support.corpora import random_documents, read_rows, read_table, write_jsonl, write_parquet

EOS = 50256


DOCUMENTS = random_documents(60)


@pytest.fixture
def packed(tmp_path):
    source = write_parquet(tmp_path / "source", DOCUMENTS, email=["a@example.org"] * 60, source=["wiki"] * 60)
    tokenbale.pack(source, tmp_path / "packed", eos=EOS, length=16, tail="keep")
    return tmp_path / "packed"


def notes(report):
    return " ".join(report.notes)


def test_configs_that_go_unread_are_noted(packed, tmp_path):
    tokenbale.pack(packed, packed, config="short", length=8)
    assert "Only the config 'default' of packed was read" in notes(tokenbale.unpack(packed, tmp_path / "out"))


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("b.jsonl.br", "x", "leaves out b.jsonl.br"),
        ("b.jsonl", "", "empty: b.jsonl"),
        ("lang=en/b.jsonl", "\n", "lang="),
    ],
)
def test_what_a_folder_holds_beside_its_rows_is_noted(name, content, said, tmp_path):
    folder = write_jsonl(tmp_path / "source" / "a.jsonl", [{"input_ids": [1]}]).parent
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_text(content)
    assert said in notes(tokenbale.convert(folder, tmp_path / "out"))
    assert said in notes(tokenbale.verify(folder))


def test_readmes_among_documents_are_noted_and_a_glob_takes_them(tmp_path):
    for name in ("README.md", "a.md", "sub/README.md"):
        write_jsonl(tmp_path / "docs" / name, ["text"])
    assert "leaves out sub/README.md" in notes(tokenbale.convert(tmp_path / "docs", tmp_path / "out"))
    assert read_rows(tmp_path / "docs/**/*.md", column="id") == ["a.md", "sub/README.md"]


@pytest.mark.parametrize("pattern", ["", "*", "**", "**/*.txt"])
def test_licences_among_documents_are_noted_under_any_glob(pattern, tmp_path):
    for name in ("a.txt", "README.md", "sub/LICENSE", "sub/notice.txt"):
        write_jsonl(tmp_path / "docs" / name, ["text"])
    report = tokenbale.convert(tmp_path / "docs" / pattern, tmp_path / "out")
    unread = set() if pattern.endswith(".txt") else {"README.md", "sub/LICENSE", "sub/notice.txt"}
    assert {name for name in ("README.md", "sub/LICENSE", "sub/notice.txt") if name in notes(report)} == unread


def test_documents_named_like_licences_or_not_in_utf8(tmp_path):
    for name in ("Apple.txt", "License.txt", "wiki/Notice.txt", os.fsdecode(b"caf\xe9.txt")):
        write_jsonl(tmp_path / "docs" / name, ["text"])
    report = tokenbale.convert(tmp_path / "docs", tmp_path / "out")
    assert (report.rows, "leaves out License.txt, wiki/Notice.txt" in notes(report)) == (2, True)
    assert len(read_table(tmp_path / "docs/**/*.txt")) == 4
