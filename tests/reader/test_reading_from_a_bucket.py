"""`open_rows` on a real S3 server."""

import pickle

import pytest

import tokenbale
from support.batches import plain
from support.corpora import random_documents, write_parquet
from support.s3 import S3
from tokenbale._storage import storage

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with S3(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return write_parquet(tmp_path_factory.mktemp("bucket") / "docs", random_documents(150), files=3)


def seen(rows):
    batches = pickle.loads(pickle.dumps(rows)).batches(8, seed=2, rank=1, world_size=2)
    return list(map(plain, batches)), batches.documents(3), plain(rows[17])


@pytest.mark.parametrize("target", ["parquet", "mds", "megatron"])
def test_a_bucket_gives_what_a_folder_gives(s3, source, tmp_path, target):
    url = s3.folder()
    for folder in (url, tmp_path / "local"):
        tokenbale.pack(source, folder, eos=0, length=16, to=target, shard_size=4000)
    remote, local = tokenbale.open_rows(url), tokenbale.open_rows(tmp_path / "local")
    assert seen(remote) == seen(local)
    assert remote.batches(8).fingerprint == local.batches(8).fingerprint


def test_documents_in_a_bucket_are_packed_on_the_fly(s3, source):
    url = f"{s3.folder()}/docs"
    for file in source.iterdir():
        storage.write(f"{url}/{file.name}", file.read_bytes())
    assert seen(tokenbale.open_rows(url, eos=0, length=16)) == seen(tokenbale.open_rows(source, eos=0, length=16))


@pytest.mark.parametrize("is_open", [True, False])
def test_a_changed_object_is_named(s3, source, is_open):
    url = s3.folder()
    tokenbale.pack(source, url, eos=0, length=16, to="megatron")
    rows = tokenbale.open_rows(url)
    (shard,) = storage.glob(f"{url}/**/*.bin")
    storage.write(shard.path, bytes(shard.size))
    with pytest.raises(tokenbale.DataError, match=shard.path):
        (rows if is_open else tokenbale.open_rows(url)).batches(8)[0]
