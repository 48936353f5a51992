"""The benchmark's inputs. Each is made once, in `.cache/bench/`."""

import functools
import itertools
import shutil
import subprocess
import sys
from pathlib import Path

from environments import ROOT, ensure

CACHE = ROOT / ".cache" / "bench"
HERE = Path(__file__).resolve().parent


def script(environment, name, *arguments):
    return [ensure(environment), HERE / name, *arguments]


def _run(*words):
    if subprocess.call(script(*words), stdout=sys.stderr):
        sys.exit(f"benchmarks/{words[1]} failed.")


def _first_lines(out):
    with open(corpus("docs.jsonl"), "rb") as lines:
        out.write_bytes(b"".join(itertools.islice(lines, 1000)))


def _naive_digest(out, name):
    out.write_bytes(subprocess.check_output(script("reference", "baselines/naive.py", corpus(name))))


def _pairs(out, name):
    _run("reference", "baselines/careful_convert.py", corpus(name), out, "megatron")


MAKERS = {
    "gpt2": lambda out: _run("test", "makers/gpt2.py", out),
    "docs.jsonl": lambda out: _run("test", "makers/text.py", out),
    "few-docs.jsonl": _first_lines,
    "pool.npy": lambda out: _run("test", "makers/pool.py", out, corpus("docs.jsonl"), corpus("gpt2")),
    "corpus": lambda out: _run("reference", "makers/mds.py", out, corpus("pool.npy")),
    "corpus.pairs": functools.partial(_pairs, name="corpus"),
    "corpus.naive": functools.partial(_naive_digest, name="corpus"),
    "shard": lambda out: _run("test", "makers/resized.py", out, corpus("corpus"), "1"),
    "shard.pairs": functools.partial(_pairs, name="shard"),
    "shard.naive": functools.partial(_naive_digest, name="shard"),
    "shard.parquet": lambda out: _run("reference", "makers/parquet.py", out, corpus("shard")),
    "wide": lambda out: _run("reference", "makers/mds.py", out, corpus("pool.npy"), "128256"),
    "wide-shard": lambda out: _run("test", "makers/resized.py", out, corpus("wide"), "2"),
    "full": lambda out: _run("test", "makers/resized.py", out, corpus("corpus"), "81"),
    "one-token": lambda out: _run("test", "makers/pairs.py", out, "one-token"),
    "sparse": lambda out: _run("test", "makers/pairs.py", out, "sparse"),
}


def corpus(name):
    """The path of this input. It is made elsewhere and then moved, so that a half-made one is never measured."""
    path, staging = CACHE / name, CACHE / "staging" / name
    if not path.exists():
        print(f"Making {path.relative_to(ROOT)} ...", file=sys.stderr, flush=True)
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir(parents=True)
        MAKERS[name](staging / name)
        (staging / name).rename(path)
        staging.rmdir()
    return path


def warm(path):
    """Bring an input into the page cache, so that the first to read it is not at a loss."""
    for file in (path, *path.rglob("*")):
        # Sparse files are passed over: they hold nothing to read.
        if file.is_file() and file.stat().st_blocks * 512 >= file.stat().st_size:
            with open(file, "rb", buffering=0) as stream:
                while stream.read(2**20):
                    pass
    return path
