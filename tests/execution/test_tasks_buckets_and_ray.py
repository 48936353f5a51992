"""The same bytes from a bucket, from Slurm-like tasks and from a Ray cluster, and plans at full size."""

import json
import os
import random
import subprocess
import sys
import threading
import tracemalloc
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pytest

import tokenbale
from support.corpora import published, random_documents, run_command, write_jsonl, write_parquet
from support.s3 import KEY, S3, SECRET, free_ports
from support.tokenizers import sample_texts
from tokenbale._model.corpus import Corpus, Counts, Span
from tokenbale._pipeline.planners.base import SplitTask
from tokenbale._pipeline.planners.concat import Concat
from tokenbale._storage import storage

EOS = 50256


@pytest.fixture
def texts(tmp_path):
    for number in range(6):
        write_jsonl(
            tmp_path / f"texts/{number}.jsonl", ({"id": number, "text": t} for t in sample_texts(300, seed=number))
        )
    return tmp_path / "texts"


def words_for(texts, bpe):
    return [
        "pack",
        texts,
        "--tokenizer",
        bpe,
        "--length",
        64,
        "--shuffle",
        "--holdout",
        "test=0.1",
        "--shard-size",
        "8KB",
    ]


@pytest.mark.slow
def test_ten_trillion_tokens_are_planned_in_memory_that_follows_the_parts():
    @dataclass(frozen=True)
    class Unread:
        number: int

    def peak(parts, documents):
        tracemalloc.start()
        spans = tuple(Span(Unread(at), Counts(documents, 10**13 // 300_000)) for at in range(parts))
        corpus = Corpus(spans, pa.schema({"input_ids": pa.large_list(pa.uint16())}), "input_ids")
        layout = Concat(1024, "drop").plan(SplitTask("train", corpus, True, 250_000_000, None))
        assert sum(job.rows for job in layout.jobs) == layout.rows == corpus.tokens // 1024
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    assert peak(30_000, 3_000_000) < 1.5 * peak(30_000, 3000)
    assert peak(300_000, 30_000) < 200e6


@pytest.mark.slow
@pytest.mark.parametrize("together", [False, True])
def test_tasks_that_finish_in_any_order_give_the_bytes_of_one_run(together, texts, bpe, tmp_path):
    assert run_command(*words_for(texts, bpe), "-o", tmp_path / "whole").returncode == 0
    words, pick = (
        [sys.executable, "-m", "tokenbale", *map(str, words_for(texts, bpe)), "-o", tmp_path / "out"],
        random.Random(0),
    )
    for _ in range(15):
        started = (subprocess.Popen([*words, "--task", f"{task}/3"]) for task in pick.sample(range(3), 3))
        statuses = {process.wait() for process in (list(started) if together else started)}
        assert statuses <= {0, 3}
        if statuses == {0}:
            break
    assert statuses == {0}
    assert published(tmp_path / "out") == published(tmp_path / "whole")
    assert [path.name for path in tmp_path.glob("out/.tokenbale/**/*") if path.is_file()] == ["done-default"]


@pytest.mark.slow
def test_a_task_whose_folder_goes_as_task_0_publishes_is_told_to_run_again(tmp_path, monkeypatch):
    source = write_parquet(tmp_path / "source", random_documents(10))

    def overtaken(*arguments, **keywords):
        while (status := run_command("convert", source, "-o", tmp_path / "out", "--task", "0/1").returncode) == 3:
            pass
        storage.write(f"{tmp_path}/out/.tokenbale/text/late", b"")
        raise FileExistsError(status)  # as `makedirs` does where a folder is made and removed under it

    with monkeypatch.context() as patch, pytest.raises(tokenbale.Unfinished, match="meanwhile"):
        patch.setattr("tokenbale._pipeline.run.make_plan", overtaken)
        tokenbale.convert(source, tmp_path / "out", task="1/2")
    assert tokenbale.convert(source, tmp_path / "out", task="1/2").rows == 10
    assert not (tmp_path / "out/.tokenbale/text").exists()


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with S3(tmp_path_factory.mktemp("s3")) as server:
        yield server


def visible(files):
    return {name: data for name, data in files.items() if not name.startswith(".")}


def without_source_hashes(files):
    """A source file in a bucket is known by its ETag, and one on a disk by a hash of its bytes."""
    (config,) = json.loads(files["tokenbale.json"])["configs"]
    del config["inputs"], config["sources"][0]["digest"]
    return files | {"tokenbale.json": config}


@pytest.mark.slow
@pytest.mark.parametrize("to", ["parquet", "mds", "megatron"])
def test_every_verb_works_from_bucket_to_bucket(to, s3, texts, bpe, tmp_path):
    options = {"tokenizer": bpe, "length": 64, "shuffle": True, "tail": "keep", "to": to, "shard_size": "40KB"}
    tokenbale.pack(texts, tmp_path / "local", **options)
    tokenbale.pack(s3.folder(texts), packed := s3.folder(), **options)
    assert without_source_hashes(visible(s3.files(packed))) == without_source_hashes(published(tmp_path / "local"))
    assert not any(secret.encode() in data for data in s3.files(packed).values() for secret in (KEY, SECRET))
    assert tokenbale.verify(packed, against=tmp_path / "local").ok
    assert tokenbale.card(packed, check=True).ok
    assert tokenbale.unpack(packed, s3.folder(), decode=True, to="jsonl").rows == 1800
    assert tokenbale.repair(packed, s3.folder()).digest == tokenbale.inspect(tmp_path / "local").digest
    assert len(next(iter(tokenbale.load(packed, split="train", streaming=True)))["input_ids"]) == 64
    tokenbale.census(packed, census := s3.folder())
    assert tokenbale.identify(packed, census=census).verdict == "identified"


@pytest.mark.slow
def test_a_source_of_over_a_thousand_keys_outlasts_a_server_restart(s3, tmp_path):
    documents = random_documents(1100)
    url = s3.folder({f"{at}.jsonl": json.dumps({"input_ids": row}).encode() for at, row in enumerate(documents)})
    out, restarts = s3.folder(), []

    def restart():
        prefix = out.split("/", 3)[3] + "/.tokenbale/text"
        while not (s3.client.list_objects_v2(Bucket="corpora", Prefix=prefix).get("Contents") or done.wait(0.05)):
            pass
        s3.kill()
        restarts.append(not done.is_set())
        s3.start()

    done = threading.Event()
    (thread := threading.Thread(target=restart, daemon=True)).start()
    try:
        report = tokenbale.convert(url, out, workers=8)
    finally:
        done.set()
        thread.join()
    assert restarts == [True]
    assert report.digest == tokenbale.inspect(write_parquet(tmp_path / "rows", documents)).digest
    assert tokenbale.verify(out).ok


CLUSTER = """
import contextlib, json, os, signal, sys, threading, time
from pathlib import Path
import ray
from ray.cluster_utils import Cluster
from tokenbale._execution.ray_cluster import on_loopback
from tokenbale._pipeline.scan import text_cache
from tokenbale.cli import main

out, words, killed = Path(sys.argv[1]), sys.argv[2:], []
node = {"num_gpus": 0, "resources": {"TPU": 0}, "node_ip_address": "127.0.0.1", "object_store_memory": 10**8}
with on_loopback():
    cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 0, "include_dashboard": False, **node})
    try:
        workers = [cluster.add_node(num_cpus=1, **node) for _ in range(2)]

        victim, busy = workers[0].node_id, out.with_name("busy")

        def tokenize(*arguments):
            # One node stays in a task until it is killed, and the other waits until it is in there.
            from tokenbale._pipeline.scan.text_cache import _cache_part

            if ray.get_runtime_context().get_node_id() == victim:
                busy.with_name("pid").write_text(str(os.getpid()))
                busy.touch()
                time.sleep(900)
            while not busy.exists():
                time.sleep(0.01)
            return _cache_part(*arguments)

        def kill_one():
            while not busy.exists():
                time.sleep(0.01)
            killed.append(True)
            workers[0].kill_all_processes(check_alive=False, allow_graceful=False)
            # A machine that is lost takes its workers with it. Under Ray 2.40 this one would outlive its node.
            with contextlib.suppress(ProcessLookupError):
                os.kill(int(busy.with_name("pid").read_text()), signal.SIGKILL)

        text_cache._cache_part = tokenize
        threading.Thread(target=kill_one, daemon=True).start()
        address = ["--ray", cluster.address]
        print(json.dumps([main([*words, "-o", str(out), *address]), main(["verify", str(out), *address]), killed]))
    finally:
        cluster.shutdown()
"""


@pytest.mark.slow
def test_a_ray_cluster_that_loses_a_node_gives_the_bytes_of_a_local_run(texts, bpe, tmp_path):
    assert run_command(*words_for(texts, bpe), "-o", tmp_path / "local").returncode == 0
    command = [sys.executable, "-c", CLUSTER, tmp_path / "out", *map(str, words_for(texts, bpe))]
    environment = os.environ | {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, check=False, env=environment)
    assert done.stdout.splitlines()[-1:] == ["[0, 0, [true]]"], done.stderr[-3000:]
    assert published(tmp_path / "out") == published(tmp_path / "local")


@pytest.mark.slow
def test_ray_finds_a_work_folder_that_its_nodes_do_not_share(tmp_path):
    source = write_parquet(tmp_path / "source", random_documents(10))
    handle = os.open(tmp_path, os.O_RDONLY)
    # This names the folder only in the process that holds the handle.
    private = Path(f"/proc/self/fd/{handle}/work")
    done = run_command(
        "convert", source, "-o", tmp_path / "out", "--work-dir", private, "--ray", "local", pass_fds=[handle]
    )
    os.close(handle)
    assert (done.returncode, "--work-dir" in done.stderr, "Traceback" in done.stderr) == (2, True, False), done.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_an_address_where_no_ray_listens_is_a_usage_error(tmp_path):
    source = write_parquet(tmp_path / "source", random_documents(10))
    done = run_command("convert", source, "-o", tmp_path / "out", "--ray", f"127.0.0.1:{free_ports(1)[0]}")
    assert (done.returncode, "nothing answers there" in done.stderr) == (2, True)
