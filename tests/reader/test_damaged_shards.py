import os
import re

import numpy as np
import pytest

import tokenbale
from support.batches import plain
from support.corpora import FORMATS, random_documents, write_parquet
from tokenbale._model.manifest import read_manifest


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return write_parquet(tmp_path_factory.mktemp("damage") / "docs", random_documents(150, vocabulary=50))


def pack(source, folder, **options):
    """The paths of the shards' main files."""
    tokenbale.pack(source, folder, eos=0, length=16, workers=1, **{"shard_size": 4000} | options)
    return [folder / shard.files[0].path for shard in read_manifest(str(folder)).configs[0].shards]


def flip(path, place):
    """Change one bit, and keep the file's size and time."""
    before, data = path.stat(), bytearray(path.read_bytes())
    data[place] ^= 1
    path.write_bytes(data)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def read_all(folder, **options):
    return list(map(plain, tokenbale.open_rows(folder, **options).batches(1)))


@pytest.mark.parametrize("target", [*FORMATS, "raw mds"])
def test_one_changed_bit_is_found_and_its_shard_named(source, tmp_path, target):
    options = {"to": "mds", "compression": "none"} if target == "raw mds" else {"to": target}
    shard = pack(source, tmp_path / "out", **options)[0]
    read_all(tmp_path / "out")
    flip(shard, shard.stat().st_size // 2)
    with pytest.raises(tokenbale.DataError, match=re.escape(shard.name)):
        read_all(tmp_path / "out")
    with pytest.raises(tokenbale.DataError, match=re.escape(shard.name)):
        list(tokenbale.open_rows(tmp_path / "out"))


@pytest.mark.slow
def test_no_changed_byte_of_a_parquet_file_gives_other_rows(source, tmp_path):
    (shard,) = pack(source, tmp_path / "out", shard_size=None)
    sound, size = shard.read_bytes(), shard.stat().st_size
    expected = plain(tokenbale.open_rows(tmp_path / "out").batches(150)[0])
    for place in (*range(200), *range(size - 600, size)):
        shard.write_bytes(sound[:place] + bytes([sound[place] ^ 1 << place % 8]) + sound[place + 1 :])
        try:
            assert plain(tokenbale.open_rows(tmp_path / "out").batches(150)[0]) == expected
        except tokenbale.DataError as error:
            assert shard.name in str(error)


def test_swapped_shards_of_one_size_are_found(tmp_path):
    documents = write_parquet(tmp_path / "docs", np.random.default_rng(0).integers(1, 50_000, (200, 15)).tolist())
    shards = pack(documents, tmp_path / "out", compression="none", input_rows="documents")
    first, second = shards[0].read_bytes(), shards[1].read_bytes()
    assert len(first) == len(second)
    shards[0].write_bytes(second)
    shards[1].write_bytes(first)
    with pytest.raises(tokenbale.DataError, match=f"{shards[0].name}: its sha256"):
        read_all(tmp_path / "out")


@pytest.mark.parametrize("target", ["parquet", "megatron"])
@pytest.mark.parametrize("change", [os.remove, lambda path: path.write_bytes(path.read_bytes()[:-2])])
def test_a_shard_that_changes_after_opening_is_named(source, tmp_path, target, change):
    shard = pack(source, tmp_path / "out", to=target)[-1]
    rows = tokenbale.open_rows(tmp_path / "out")
    change(shard)
    with pytest.raises(tokenbale.DataError, match=f"{shard.name}: it has changed"):
        rows[-1]
    with pytest.raises(tokenbale.DataError, match=shard.name):
        tokenbale.open_rows(tmp_path / "out")


def test_a_foreign_index_that_changes_after_opening_is_named(source, tmp_path):
    index = pack(source, tmp_path / "out", to="megatron")[0].with_suffix(".idx")
    (tmp_path / "out" / "tokenbale.json").unlink()
    rows = tokenbale.open_rows(tmp_path / "out", eos=0)
    os.utime(index, (0, 0))
    with pytest.raises(tokenbale.DataError, match=index.name):
        rows[0]


def test_a_file_is_hashed_once_on_a_machine_and_one_with_checksums_never(source, tmp_path, monkeypatch):
    from tokenbale._reader import hashes

    for target in ("parquet", "mds", "megatron"):
        pack(source, tmp_path / target, to=target, shard_size=None)
    hashed, real = [], hashes.sha256_of
    monkeypatch.setattr(hashes, "sha256_of", lambda path: hashed.append(path) or real(path))
    read_all(tmp_path / "megatron", hash_files=False)
    assert hashed == []
    for target in ("parquet", "mds", "megatron") * 2:
        hashes._sha256.cache_clear()  # as in a new process
        read_all(tmp_path / target)
    assert [path[-4:] for path in hashed] == [".bin", ".idx"]
