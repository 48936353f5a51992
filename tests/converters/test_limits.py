"""Hostile sizes and mutated files are refused quickly, with our own errors."""

import gzip
import json
import os
import random
import re
import runpy
import subprocess
import sys

import pytest

import tokenbale
from support.corpora import run_command, write_parquet
from support.paths import ROOT

FUZZ = ROOT / "fuzz"
targets = runpy.run_path(str(FUZZ / "targets.py"))
ODD_VALUES = [b"-1", b"0", b"1e400", b"9" * 30, b"null", b"[]", b"{}", b'""', b'"../x"', b"true", b'"\\ud800"', b"0.5"]


def mutated(data, pick):
    if data.startswith(b"{") and pick.random() < 0.7:
        match = pick.choice(list(re.finditer(rb'"[^"]*"(?!:)(?=[,\]}\s])|\d+|null', data)))
        return data[: match.start()] + pick.choice(ODD_VALUES) + data[match.end() :]
    at = pick.randrange(len(data))
    return (
        data[:at]
        + pick.choice([b"", b"\0", b"\xff", b"\xff\xff\xff\x7f", pick.randbytes(2)])
        + data[at + pick.choice([1, 1, 4]) :]
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", targets["TARGETS"])
def test_a_mutated_file_is_read_or_refused_with_our_own_error(name):
    pick, seed = random.Random(0), targets["prepared"](name)[2]
    assert targets["read"](name, seed)
    assert {targets["read"](name, mutated(seed, pick)) for _ in range(600)} >= {False}


@pytest.mark.slow
@pytest.mark.parametrize("name", targets["TARGETS"])
def test_a_short_seeded_run_of_the_fuzzer(name, tmp_path):
    # Its memory limit reads a peak that a direct child would inherit from pytest.
    command = ["sh", "-c", '"$@"; exit $?', "sh", sys.executable, FUZZ / "run.py", name, "-seed=1", "-runs=4000"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, check=False)
    assert (done.returncode, b"Done 4000" in done.stderr) == (0, True), done.stderr[-3000:]


def sparse(path, size, start=b""):
    with open(path, "wb") as file:
        file.write(start)
        file.truncate(size)


def huge_index(folder):
    sparse(folder / "index.json", 3 << 30, b'{"shards": ')


def huge_shard(folder):
    entry = {
        "column_names": ["a"],
        "column_encodings": ["str"],
        "column_sizes": [None],
        "compression": None,
        "samples": 1,
    }
    entry["raw_data"] = {"basename": "a.mds", "bytes": 5 << 30, "hashes": {}}
    (folder / "index.json").write_text(json.dumps({"version": 2, "shards": [entry]}))
    sparse(folder / "a.mds", 5 << 30)


def huge_row(folder):
    sparse(folder / "a.ds", 4 << 30)
    (folder / "a.ds.index").write_bytes((2 << 30).to_bytes(8, "little"))


def deep_manifest(folder):
    (folder / "fast_llm_config.yaml").write_text("{type: slice, dataset: " * 100 + "{}" + "}" * 100)


def huge_document(folder):
    sparse(folder / "a.txt", 3 << 30)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap is Linux's")
@pytest.mark.parametrize("make", [huge_index, huge_shard, huge_row, deep_manifest, huge_document])
def test_input_past_a_limit_is_refused_under_a_memory_cap(make, tmp_path):
    import resource

    (tmp_path / "in").mkdir()
    make(tmp_path / "in")
    done = run_command(
        "convert",
        tmp_path / "in",
        "-o",
        tmp_path / "out",
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # each thread reserves memory
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30)),
    )
    assert (done.returncode, "past the limit" in done.stderr) == (1, True), done.stderr


def test_a_compressed_list_of_documents_is_refused_once_it_expands_past_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr("tokenbale._base.limits.INDEX_BYTES", 1000)
    (tmp_path / "a.npy").write_bytes(bytes(64))
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"0,0\n" * 1000 + b"0,32\n"))
    (finding,) = tokenbale.verify(tmp_path).findings
    assert finding["problem"] == "the list of documents has 4,005 bytes, past the limit of 1,000"


def test_a_manifest_from_a_newer_version_says_to_upgrade(tmp_path):
    tokenbale.convert(write_parquet(tmp_path / "in", [[1]]), tmp_path / "out")
    (tmp_path / "out" / "tokenbale.json").write_text('{"format_version": 3}')
    with pytest.raises(tokenbale.DataError, match=r"format version 3.*Upgrade tokenbale"):
        tokenbale.inspect(tmp_path / "out")
