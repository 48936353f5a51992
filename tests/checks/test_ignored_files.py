"""`inspect` and `verify` account for every file."""

import pytest

import tokenbale
from support.corpora import random_documents, write_parquet


@pytest.fixture
def folder(tmp_path):
    source = write_parquet(tmp_path / "source", random_documents(10))
    (source / "plot.png").write_bytes(b"\x89PNG")
    return source


@pytest.mark.parametrize("verb", [tokenbale.inspect, tokenbale.verify])
def test_one_line_counts_the_ignored_files(verb, folder):
    (folder / "run.sh").write_text("ls\n")
    report = verb(folder)
    (line,) = (line for line in str(report).splitlines() if "gnored" in line)
    assert [entry["path"] for entry in report.ignored] == ["plot.png", "run.sh"]
    assert line.startswith(f"Ignored 2 files, such as plot.png ({report.ignored[0]['reason']}).")


def test_files_lists_the_role_of_each_file_and_reads_no_row(folder):
    report = tokenbale.inspect(folder, files=True)
    roles = [(entry["path"], entry["role"], entry["split"]) for entry in report.inventory]
    assert (sorted(roles), report.read) == ([("part-0.parquet", "data", "train"), ("plot.png", "ignored", None)], None)
    assert "data files  part-0.parquet (split train)\n  ignored     plot.png (" in str(report)


def test_verify_does_not_call_the_files_of_a_config_ignored(folder, tmp_path):
    for config in ("one", "two"):
        tokenbale.convert(folder, tmp_path / "ours", config=config)
    assert tokenbale.verify(tmp_path / "ours").ignored == []
