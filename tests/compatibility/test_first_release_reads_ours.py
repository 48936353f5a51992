"""Release 0.1.0, taken from git, reads what we write today. It refuses only format version 2, and says why."""

import json
import os
import subprocess
import sys

import pytest

import tokenbale
from support.corpora import FORMATS, read_rows, write_jsonl
from support.curation import EOS, OVERLAP, benchmark, records, write_records
from support.paths import ROOT

pytestmark = pytest.mark.slow

COMMIT = "2fbe540"


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """Run a command of the release, and return its report."""
    folder = tmp_path_factory.mktemp("release")
    words = ["git", "archive", COMMIT, "tokenbale", "builders", "cards", "converters"]
    archive = subprocess.run(words, cwd=ROOT, capture_output=True, check=False)
    if archive.returncode:
        pytest.skip("this copy of the repository does not have the release's commit")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)

    def run(*words):
        command = [sys.executable, "-m", "tokenbale", *map(str, words), "--json"]
        environment = os.environ | {"PYTHONPATH": str(folder)}
        return json.loads(subprocess.run(command, cwd=folder, env=environment, capture_output=True, check=False).stdout)

    return run


def test_it_refuses_padding_between_rows(released):
    report = released("inspect", ROOT / "tests" / "stored" / "v2" / "parquet")
    assert "format version 2" in report["error"]
    assert "Upgrade tokenbale" in report["error"]


@pytest.mark.parametrize(
    ("to", "packing"),
    [
        *((to, {}) for to in FORMATS),
        ("parquet", {"length": 16}),
        ("megatron", {"length": 16, "tail": "keep"}),
        ("mds", {"length": 64, "strategy": "best-fit"}),
    ],
    ids=str,
)
def test_it_reads_a_filtered_dataset_that_has_grown(to, packing, released, tmp_path):
    file = write_jsonl(tmp_path / "benchmark.jsonl", ({"input_ids": ids} for ids in benchmark(0)))
    options = {"where": "score > 0", "dedup": True, "decontaminate": file, "overlap": OVERLAP, "drop_repetitive": True}
    options |= {"holdout": "test=0.3", "holdout_by": "content", "eos": EOS, "to": to, "append": True}
    verb, out = tokenbale.pack if packing else tokenbale.convert, tmp_path / "out"
    for night in range(2):
        verb(
            write_records(tmp_path / f"{night}.parquet", records(night, 40, f"night{night}")), out, **options, **packing
        )
    report = released("verify", out)
    assert (report["ok"], report.get("findings")) == (True, [])
    command = "unpack" if packing else "convert"
    assert released(command, out, "-o", tmp_path / "theirs")["ok"]
    getattr(tokenbale, command)(out, tmp_path / "ours")
    assert read_rows(tmp_path / "theirs") == read_rows(tmp_path / "ours")
