"""The functions of `storage` on a real S3 server."""

import os
import random

import pytest

import tokenbale
from support.paths import ROOT
from support.s3 import READER_KEY, READER_SECRET, S3
from tokenbale._base.errors import DataError, UsageError
from tokenbale._base.limits import MIB
from tokenbale._storage import storage

pytestmark = pytest.mark.slow

NAMES = ["a.bin", "part-2.txt", "part-10.txt", "sub/deep/b.txt", ".work/c.txt", "sub/.d.txt", "é +%20#?&=[1].txt"]
SAMPLE = ROOT / "examples" / "mds"


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with S3(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture
def both(s3, tmp_path):
    """A folder on disk and one in the bucket, with the same files."""
    folders = str(tmp_path), s3.folder()
    for folder in folders:
        for name in NAMES:
            storage.write(f"{folder}/{name}", name.encode() * 3)
        storage.write(f"{folder}/empty", b"")
    return folders


@pytest.fixture
def account(monkeypatch):
    import s3fs

    def use(key, secret):
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", key)
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", secret)
        s3fs.S3FileSystem.clear_instance_cache()

    yield use
    s3fs.S3FileSystem.clear_instance_cache()


def listed(files, folder):
    return [(storage.relative(file.path, folder), file.size) for file in files]


def test_a_bucket_lists_as_a_folder_does(both):
    def listings(folder):
        walks = [storage.walk(folder + tail) for tail in ("", "/sub", "/su", "/absent", "/a.bin")]
        globs = [storage.glob(f"{folder}/{tail}") for tail in ("*.txt", "**/*.txt", "part-?.txt", "*/*/*", "no/*")]
        return [listed(files, folder) for files in (*walks, *globs, storage.walk(folder, hidden=True))]

    assert listings(both[1]) == listings(both[0])
    assert len(listings(both[1])[-1]) == len(NAMES) + 1


def test_a_file_is_the_same_whether_listed_or_asked_for(both):
    files = storage.walk(both[1], hidden=True)
    assert [storage.stat(file.path) for file in files] == files
    assert [storage.stat(path) for path in (both[1], both[1] + "/sub", both[1] + "/a", "s3://corpora")] == [None] * 4


@pytest.mark.parametrize("name", ["a.bin", "empty", NAMES[-1]])
def test_ranges_read_as_on_disk(both, name):
    for start, stop in [(0, None), (3, None), (2, 7), (4, 4), (7, 2), (10, 999), (15, None), (15, 20), (999, None)]:
        local, remote = (storage.read(f"{folder}/{name}", start, stop) for folder in both)
        assert remote == local, (start, stop)


def test_an_absent_file_raises_as_on_disk(s3):
    for action in (storage.read, storage.open_file, lambda path: storage.read(path, 3, 3)):
        with pytest.raises(FileNotFoundError):
            action(s3.folder() + "/absent")


def test_moves_and_removals_touch_only_the_named_files(s3, both):
    for folder in both:
        storage.move(f"{folder}/{NAMES[-1]}", f"{folder}/new/moved")
        storage.move(f"{folder}/part-2.txt", f"{folder}/a.bin")
        storage.remove([f"{folder}/{name}" for name in ("part-*", "absent", "empty")], up_to=folder)
        storage.remove([f"{folder}/absent"], up_to=folder)
    on_disk = {
        name: storage.read(f"{both[0]}/{name}") for name, _ in listed(storage.walk(both[0], hidden=True), both[0])
    }
    assert s3.files(both[1]) == {name: data.to_pybytes() for name, data in on_disk.items()}
    assert "part-10.txt" in on_disk


def test_a_failed_write_publishes_nothing(s3):
    folder = s3.folder({"old": b"old"})
    for name in ("old", "new"):
        with pytest.raises(ZeroDivisionError), storage.create(f"{folder}/{name}") as file:
            file.write(b"half" * MIB)
            raise ZeroDivisionError
    assert s3.files(folder) == {"old": b"old"}


def test_a_file_of_many_parts_arrives_whole_and_streams_back(s3):
    folder, data = s3.folder(), random.Random(0).randbytes(50 * MIB + 17)
    storage.write(f"{folder}/staged", data)
    storage.move(f"{folder}/staged", f"{folder}/large")
    assert s3.files(folder) == {"large": data}
    with storage.open_file(f"{folder}/large") as file:
        assert b"".join(iter(lambda: file.read(MIB - 1), b"")) == data


def test_changes_by_another_process_are_seen_at_once(s3):
    folder = s3.folder({"a": b"one"})
    before = storage.walk(folder)
    for name in "ab":
        s3.client.put_object(Bucket="corpora", Key=f"{storage.name(folder)}/{name}", Body=b"two")
    assert [storage.name(file.path) for file in storage.walk(folder)] == ["a", "b"]
    assert storage.stat(f"{folder}/a").version != before[0].version


def test_over_a_thousand_keys_are_all_listed_and_all_removed(s3):
    names = [f"part-{number}" for number in range(1100)]
    folder = s3.folder(dict.fromkeys(names, b"x"))
    files = storage.walk(folder)
    assert [storage.name(file.path) for file in files] == names
    assert storage.glob(f"{folder}/part-*") == files
    storage.remove([file.path for file in files[1:]], up_to=folder)
    assert list(s3.files(folder)) == ["part-0"]


def test_a_misnamed_bucket_is_named_and_never_created(s3):
    for action in (storage.walk, storage.read, lambda path: tokenbale.pack(SAMPLE, path, eos=0)):
        with pytest.raises(DataError, match="the bucket does not exist"):
            action("s3://misnamed/folder/file")
    assert [bucket["Name"] for bucket in s3.client.list_buckets()["Buckets"]] == ["corpora"]
    with pytest.raises(UsageError, match="wildcard in the bucket's name"):
        storage.glob("s3://corp*/file")


@pytest.mark.parametrize("secret", ["dummy-wrong-secret", ""], ids=["wrong", "absent"])
def test_refused_credentials_name_the_variables_and_not_their_values(s3, account, secret):
    folder = s3.folder({"file": b"x"})
    account(secret and os.environ["AWS_ACCESS_KEY_ID"], secret)
    for action in (storage.stat, storage.walk, storage.read, lambda path: storage.write(path, b"x")):
        with pytest.raises(DataError, match=r"access was refused.*AWS_ACCESS_KEY_ID") as caught:
            action(f"{folder}/file")
        assert "dummy" not in str(caught.value).lower()


def test_a_reader_is_told_that_it_cannot_write_or_delete(s3, account):
    folder = s3.folder({"a": b"1", "b": b"2"})
    account(READER_KEY, READER_SECRET)
    paths = [file.path for file in storage.walk(folder)]
    with pytest.raises(DataError, match="access was refused"):
        storage.write(paths[0], b"3")
    for some in (paths, paths[:1]):
        with pytest.raises(DataError, match="refused"):
            storage.remove(some, up_to=folder)
    assert s3.files(folder) == {"a": b"1", "b": b"2"}
