"""The local copy of what a run downloads."""

import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

import tokenbale
from support.paths import ROOT
from tokenbale._base import limits
from tokenbale._storage import buckets, downloads, storage

URL = "memory://downloads/file"
DATA = bytes(range(251)) * 40


@pytest.fixture
def fetched(monkeypatch):
    """The URL and the size of each download."""
    found, read = [], buckets.read

    def counted(url, start, stop):
        data = read(url, start, stop)
        found.append((url, len(data)))
        return data

    monkeypatch.setattr(buckets, "read", counted)
    yield found
    storage.remove([file.path for file in storage.walk("memory://downloads")], up_to="memory://downloads")


@pytest.mark.parametrize("free", [10**9, 8000, 0])
def test_any_ranges_read_the_same_with_any_room(tmp_path, monkeypatch, fetched, free):
    storage.write(URL, DATA)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free))
    random = np.random.default_rng(0)
    with downloads.keeping({URL: len(DATA)}, str(tmp_path)):
        for start, size in random.integers(0, [11_000, 500], (100, 2)).tolist():
            assert storage.read(URL, start, start + size).to_pybytes() == DATA[start : start + size]
        assert storage.read(URL).to_pybytes() == DATA
    assert (sum(size for _, size in fetched) == len(DATA)) == (free == 10**9)
    assert not list(tmp_path.iterdir())


def test_threads_that_want_the_same_bytes_share_one_download(tmp_path, monkeypatch, fetched):
    storage.write(URL, DATA)
    read = buckets.read
    monkeypatch.setattr(buckets, "read", lambda *request: time.sleep(0.02) or read(*request))
    with downloads.keeping({URL: len(DATA)}, str(tmp_path)), ThreadPoolExecutor(8) as pool:
        starts = range(0, 8000, 1000)
        assert list(pool.map(lambda start: storage.read(URL, start).to_pybytes(), starts)) == [
            DATA[at:] for at in starts
        ]
    assert sum(size for _, size in fetched) == len(DATA)


def test_a_file_is_downloaded_again_after_the_run(tmp_path, fetched):
    storage.write(URL, DATA)
    with downloads.keeping({URL: len(DATA)}, str(tmp_path)):
        storage.read(URL)
    storage.write(URL, b"new")
    assert storage.read(URL).to_pybytes() == b"new"


def test_a_run_downloads_our_own_shards_once(tmp_path, monkeypatch, fetched):
    monkeypatch.setattr(limits, "HELD_BYTES", 0)
    source = "memory://downloads/source"
    tokenbale.convert(ROOT / "examples" / "mds", source, to="mds")
    fetched.clear()
    report = tokenbale.pack(source, tmp_path / "remote", eos=50256, workers=1)
    shards = {file.path: file.size for file in storage.walk(source) if file.path.endswith(".zstd")}
    assert sum(size for url, size in fetched if url in shards) == sum(shards.values()) > 0
    assert report["ledger"] == tokenbale.pack(ROOT / "examples" / "mds", tmp_path / "local", eos=50256)["ledger"]
