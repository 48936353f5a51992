"""An append survives a kill at any step, runs as tasks, and makes a push upload only the new files."""

import itertools
import json
import shutil
import signal

import pytest

import tokenbale
from support.corpora import published, read_rows, run_command
from support.curation import EOS, records, run_as_tasks, write_records
from support.hub import Hub
from support.killing import Launcher
from support.s3 import S3
from tokenbale import DataError
from tokenbale._storage import storage

pytestmark = pytest.mark.slow

OPTIONS = {"eos": EOS, "length": 16, "tail": "pad", "dedup": True, "holdout": "test=0.2", "holdout_by": "content"}


def grown_source(folder, **options):
    """A dataset in `old`, and its source with one more file."""
    source = write_records(folder / "source" / "0.parquet", records(0, 40)).parent
    tokenbale.pack(source, folder / "old", **OPTIONS, **options)
    write_records(source / "1.parquet", records(1, 40, "new"))
    return source


@pytest.fixture(scope="module")
def launcher():
    with Launcher() as running:
        yield running


@pytest.mark.parametrize("to", ["parquet", "mds", "megatron"])
def test_a_kill_at_every_step_leaves_the_old_rows_or_the_new_and_adds_nothing_twice(to, launcher, tmp_path):
    source, old, out = grown_source(tmp_path, to=to), tmp_path / "old", tmp_path / "out"
    command, new = ["pack", source, "--append", "--workers", 1, "-o"], shutil.copytree(old, tmp_path / "new")
    assert launcher.run(*command, new) == 0
    states = [read_rows(old), read_rows(new)]
    for step in itertools.count():
        shutil.rmtree(out, ignore_errors=True)
        shutil.copytree(old, out)
        status = launcher.run(*command, out, step=step)
        assert status in (0, -signal.SIGKILL)
        try:
            assert read_rows(out) in states
        except DataError as error:
            assert "in the middle" in str(error)
        assert launcher.run(*command, out) == 0
        assert published(out) == published(new)
        assert [path.name for path in (out / ".tokenbale").rglob("*") if path.is_file()] == ["done-default"]
        if status == 0:
            break
    assert step > 20


def test_the_source_may_grow_again_after_a_kill(launcher, tmp_path):
    for step in itertools.count(step=9):
        source = grown_source(folder := tmp_path / f"{step}")
        status = launcher.run("pack", source, "--append", "-o", folder / "old", step=step)
        write_records(source / "2.parquet", records(2, 40, "later"))
        tokenbale.pack(source, folder / "old", append=True)
        tokenbale.pack(source, folder / "whole", **OPTIONS)
        assert tokenbale.verify(folder / "old").findings == []
        digests = {tokenbale.unpack(folder / name, folder / f"{name}-documents").digest for name in ("old", "whole")}
        assert len(digests) == 1
        if status == 0:
            break


def test_tasks_append_the_same_bytes(tmp_path):
    source = grown_source(tmp_path)
    shutil.copytree(tmp_path / "old", tmp_path / "tasks")
    tokenbale.pack(source, tmp_path / "old", append=True)
    run_as_tasks(tokenbale.pack, source, tmp_path / "tasks", append=True)
    assert published(tmp_path / "tasks") == published(tmp_path / "old")


def test_a_push_uploads_no_old_shard(tmp_path):
    source, out = grown_source(tmp_path), tmp_path / "old"
    with Hub() as hub:

        def push():
            done = run_command("push", out, "user/name", "--json", env=hub.environment(tmp_path / "home"))
            assert done.returncode == 0, done.stderr
            return set(json.loads(done.stdout)["uploaded"])

        before = push()
        tokenbale.pack(source, out, append=True)
        assert {name for name in push() & before if not name.startswith(".card/")} == {"README.md", "tokenbale.json"}
        on_hub = hub.files("user/name")
    for name, data in published(out).items():
        assert name == "README.md" or on_hub[name] == data


def test_a_dataset_in_a_bucket_grows_from_a_bucket(tmp_path):
    source = grown_source(tmp_path)
    tokenbale.pack(source, tmp_path / "old", append=True)
    (tmp_path / "s3").mkdir()
    with S3(tmp_path / "s3") as s3:
        url, out = s3.folder({"0.parquet": (source / "0.parquet").read_bytes()}), s3.folder()
        tokenbale.pack(url, out, **OPTIONS)
        storage.write(f"{url}/1.parquet", (source / "1.parquet").read_bytes())
        digests = [tokenbale.pack(url, out, append=True).digest for _ in range(2)]
        assert digests == [tokenbale.inspect(tmp_path / "old").digest] * 2
        assert tokenbale.verify(out).findings == []
        storage.write(f"{url}/1.parquet", write_records(tmp_path / "other.parquet", records(5, 9)).read_bytes())
        with pytest.raises(DataError, match="has changed"):
            tokenbale.pack(url, out, append=True)
