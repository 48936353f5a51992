"""Whenever a run dies, readers see the old dataset, the new one or an error, and a rerun gives the same bytes."""

import errno
import itertools
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time

import datasets
import pytest

import tokenbale
from support.corpora import (
    FORMATS,
    published,
    random_documents,
    read_rows,
    run_command,
    write_jsonl,
    write_parquet,
)
from support.killing import Launcher
from tokenbale import DataError, UsageError
from tokenbale._pipeline import run as engine
from tokenbale._storage import storage

EOS = 50256
CELLS = [*itertools.product(("pack", "convert", "unpack"), FORMATS), ("repair", "mds"), ("repair", "megatron")]


@pytest.fixture
def source(tmp_path):
    return write_parquet(tmp_path / "source", random_documents(200), files=2)


@pytest.fixture(scope="module")
def launcher():
    with Launcher() as running:
        yield running


def commands(verb, to, folder):
    """An old and a new command, without their destination."""
    made = []
    for seed in (1, 2):
        source = write_parquet(folder / f"source{seed}", random_documents(120 + 80 * seed, seed=seed), files=2)
        if verb == "unpack":
            source = tokenbale.pack(source, folder / f"packed{seed}", eos=EOS, length=16).destination
        elif verb == "repair":
            source = tokenbale.convert(source, folder / f"other{seed}", to=to).destination
        options = {"pack": ["--eos", EOS, "--length", 16, "--shuffle"], "repair": []}.get(verb, [])
        made.append([verb, source, *options, *(["--to", to] if verb != "repair" else []), "--overwrite", "-o"])
    return made


def seen_by_its_own_reader(out, to):
    """The files that the card or the index names, or None where a reader would stop with an error."""
    try:
        if to == "mds":
            names = [shard["zip_data"]["basename"] for shard in json.loads((out / "index.json").read_text())["shards"]]
        elif to == "fast-llm":
            listed = json.loads((out / "fast_llm_dataset.json").read_text())["datasets"]
            names = [item["prefix"] + ending for item in listed for ending in (".bin", ".idx")]
        else:
            names = [
                os.path.relpath(path, out)
                for path in datasets.load_dataset_builder(str(out)).config.data_files["train"]
            ]
        return [(out / name).read_bytes() for name in names]
    except FileNotFoundError:
        return None


class Trial:
    def __init__(self, launcher, verb, to, folder):
        self.launcher, self.to, self.out = launcher, to, folder / "out"
        old, self.command = commands(verb, to, folder)
        self.states = {"old": folder / "old", "new": folder / "new"}
        assert launcher.run(*old, self.states["old"]) == 0  # first, since it waits for the launcher to start
        started = time.monotonic()
        assert launcher.run(*self.command, self.states["new"]) == 0
        self.seconds = time.monotonic() - started
        self.rows = [read_rows(state) for state in self.states.values()]
        self.has_index = to in ("parquet", "jsonl", "mds", "fast-llm")
        self.views = [seen_by_its_own_reader(state, to) for state in self.states.values() if self.has_index]

    def survives(self, overwriting, **death):
        """Whether the process was killed. Either way, what it left is checked and finished."""
        shutil.rmtree(self.out, ignore_errors=True)
        if overwriting:
            shutil.copytree(self.states["old"], self.out)
        status = self.launcher.run(*self.command, self.out, "--workers", 2, **death)
        assert status in (0, -signal.SIGKILL)
        try:
            assert read_rows(self.out) in self.rows
        except DataError as error:
            assert not overwriting or "in the middle" in str(error)
        if self.has_index and self.out.exists():
            assert seen_by_its_own_reader(self.out, self.to) in self.views + [None] * (not overwriting)
        assert self.launcher.run(*self.command, self.out, "--workers", 1) == 0
        assert published(self.out) == published(self.states["new"])
        assert [path.name for path in (self.out / ".tokenbale").rglob("*") if path.is_file()] == ["done-default"]
        return status == -signal.SIGKILL


@pytest.mark.slow
@pytest.mark.parametrize(("verb", "to"), CELLS)
def test_a_kill_at_every_step_and_at_random_moments(verb, to, launcher, tmp_path, record_property):
    trial, pick = Trial(launcher, verb, to, tmp_path), random.Random(0)
    steps = 0
    for overwriting in (False, True):
        steps += next(step for step in itertools.count() if not trial.survives(overwriting, step=step))
    moments = 0
    while moments < 9:
        if trial.survives(moments % 2, after=(delay := pick.uniform(0, trial.seconds))):
            moments += 1
        else:
            trial.seconds = delay  # a run can be over by then
    record_property("kills", [steps, moments])
    assert steps > 20


@pytest.mark.slow
def test_a_census_survives_a_kill_at_every_step(launcher, bpe, tmp_path):
    assert launcher.run("census", bpe, "-o", tmp_path / "whole") == 0
    for step in itertools.count():
        status = launcher.run("census", bpe, "-o", out := tmp_path / str(step), step=step)
        assert launcher.run("census", bpe, "-o", out) == 0
        assert published(out) == published(tmp_path / "whole")
        if status == 0:
            break
    assert step > 10


def failing_job(monkeypatch, error, number=2):
    """Make one write task fail, and list the tasks that run."""
    real, calls = engine.write_job, []

    def write_job(task):
        calls.append(task.stem)
        if len(calls) == number and error:
            raise error
        return real(task)

    monkeypatch.setattr(engine, "write_job", write_job)
    return calls


@pytest.mark.slow
@pytest.mark.usefixtures("small_parts")
@pytest.mark.parametrize(
    "error", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left"), MemoryError()], ids=repr
)
def test_a_rerun_does_only_the_unfinished_work(error, tmp_path, monkeypatch):
    source = write_parquet(tmp_path / "source", random_documents(200), files=8)
    options = {"eos": EOS, "length": 16}
    calls = failing_job(monkeypatch, error, 4)
    with pytest.raises(type(error)):
        tokenbale.pack(source, tmp_path / "out", workers=1, **options)
    with pytest.raises(DataError, match="unfinished run"):
        tokenbale.inspect(tmp_path / "out")
    with pytest.raises(UsageError, match=r"unfinished run with other options.*--overwrite"):
        tokenbale.pack(source, tmp_path / "out", eos=EOS, length=17)
    first = len(calls)
    tokenbale.pack(source, tmp_path / "out", workers=3, **options)
    assert calls[3] in calls[first:]
    assert not set(calls[:3]) & set(calls[first:])
    tokenbale.pack(source, tmp_path / "whole", **options)
    assert published(tmp_path / "out") == published(tmp_path / "whole")


@pytest.mark.parametrize("same_counts", [False, True])
def test_a_source_that_changes_between_scan_and_write_is_noticed(same_counts, source, tmp_path, monkeypatch):
    real = engine.make_plan

    def plan_then_change(*arguments, **keywords):
        plan = real(*arguments, **keywords)
        rows = [[1] * len(row) for row in read_rows(source)] if same_counts else random_documents(200, seed=1)
        write_parquet(source, rows, files=2)
        os.utime(source / "part-0.parquet", (1, 1))  # some file systems keep coarse times
        return plan

    monkeypatch.setattr(engine, "make_plan", plan_then_change)
    with pytest.raises(DataError, match="changed during the run"):
        tokenbale.pack(source, tmp_path / "out", eos=EOS, length=16)
    assert not (tmp_path / "out").exists()


def test_work_on_a_source_that_was_swapped_and_put_back_is_not_used(tmp_path, monkeypatch):
    source, real = write_jsonl(tmp_path / "rows.jsonl", [{"input_ids": [1, 2]}]), engine.make_plan
    options = {"work_dir": tmp_path / "work"}

    def swap_then_plan(*arguments, **keywords):
        source.rename(tmp_path / "original")
        write_jsonl(source, [{"input_ids": [7, 7, 7]}])
        with monkeypatch.context() as patch:  # as if it were swapped in the middle of a read
            patch.setattr(storage, "require_unchanged", lambda file: None)
            return real(*arguments, **keywords)

    with monkeypatch.context() as patch, pytest.raises(DataError, match="changed during the run"):
        patch.setattr(engine, "make_plan", swap_then_plan)
        tokenbale.convert(source, tmp_path / "out", **options)
    (tmp_path / "original").replace(source)
    tokenbale.convert(source, tmp_path / "out", **options)
    assert read_rows(tmp_path / "out") == [[1, 2]]


def test_a_second_run_on_one_destination_is_refused_while_the_first_lives(source, tmp_path, monkeypatch):
    real, seen = storage.move, []

    def move(*paths, **options):
        if not seen:
            seen.append(run_command("convert", source, "-o", tmp_path / "out", "--overwrite"))
        real(*paths, **options)

    monkeypatch.setattr(storage, "move", move)
    tokenbale.pack(source, tmp_path / "out", eos=EOS, length=16)
    assert (seen[0].returncode, "another run is writing here" in seen[0].stderr) == (1, True)
    assert tokenbale.verify(tmp_path / "out").ok


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX limits and signals")
def test_a_disk_that_refuses_a_write_gets_one_line_and_the_run_resumes(source, tmp_path):
    import resource

    words = ("pack", source, "-o", tmp_path / "out", "--eos", EOS, "--length", 16)
    uncached = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}  # Python would keep a .pyc that the limit cut short
    done = run_command(*words, env=uncached, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000)))
    assert (done.returncode, done.stderr.count("\n"), "smaller --shard-size" in done.stderr) == (1, 1, True), (
        done.stderr
    )
    assert published(tmp_path / "out") == {}
    assert run_command(*words).returncode == 0


CTRL_C = """
import os, signal, sys, time
from tokenbale._base import progress
from tokenbale._pipeline import run
from tokenbale.cli import main

def write_job(task):
    os.kill(os.getpid(), signal.SIGINT)
    while True:
        progress.advance()
        time.sleep(0.01)

signal.signal(signal.SIGINT, signal.default_int_handler)
run.write_job = write_job
sys.exit(main(sys.argv[1:]))
"""


def test_ctrl_c_stops_a_running_task_with_one_line_and_the_run_resumes(source, tmp_path):
    words = ["pack", source, "-o", tmp_path / "out", "--eos", str(EOS)]
    done = subprocess.run(
        [sys.executable, "-c", CTRL_C, *words], capture_output=True, text=True, timeout=120, check=False
    )
    assert (done.returncode, done.stderr) == (130, "tokenbale: stopped. Run the same command again to continue.\n")
    assert run_command(*words).returncode == 0


def stop_in_the_commit(monkeypatch, *arguments, **options):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(storage, "move", lambda *paths, **options: 1 / 0)
        tokenbale.convert(*arguments, **options)


def test_a_run_resumes_through_another_path_to_its_folder(source, tmp_path, monkeypatch):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to(tmp_path / "real")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(engine, "written_config", lambda *arguments: 1 / 0)
        tokenbale.convert(source, tmp_path / "real" / "out")
    tokenbale.convert(source, tmp_path / "link" / "out")
    assert read_rows(tmp_path / "real" / "out") == read_rows(source)


def test_a_commit_whose_work_is_gone_deletes_nothing(source, tmp_path, monkeypatch):
    tokenbale.convert(source, out := tmp_path / "out")
    before = published(out)
    stop_in_the_commit(monkeypatch, source, out, shuffle=True, overwrite=True)
    shutil.rmtree(next(out.glob(".tokenbale/run-*")))
    with pytest.raises(DataError, match="cannot be finished"):
        tokenbale.convert(source, out, shuffle=True, overwrite=True)
    assert published(out) == before


def test_clearing_up_touches_no_file_of_the_users(source, tmp_path):
    (tmp_path / "out" / ".tokenbale").mkdir(parents=True)
    (tmp_path / "out" / ".tokenbale" / "text").symlink_to(source)
    before = published(source)
    tokenbale.convert(source, tmp_path / "out")
    assert published(source) == before
    inside = shutil.copytree(source, tmp_path / "other" / ".tokenbale" / "source")
    with pytest.raises(UsageError, match="overlaps"):
        tokenbale.convert(inside, tmp_path / "other")
    for work in (source / "work", tmp_path / "new" / "work", tmp_path / "new"):
        with pytest.raises(UsageError, match="--work-dir lies inside"):
            tokenbale.convert(source, tmp_path / "new", work_dir=work)
