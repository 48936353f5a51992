"""Packing the same text from one large file, from eight files and from thousands of files."""

import subprocess
import sys

from corpora import MAKERS, corpus, script
from trial import OUT, SMALLER, printed, tokenbale


def _make(out, source):
    subprocess.check_call(script("test", "makers/file_shapes.py", out, corpus(source)), stdout=sys.stderr)


MAKERS["file-shapes"] = lambda out: _make(out, "docs.jsonl")
MAKERS["small-file-shapes"] = lambda out: _make(out, "few-docs.jsonl")
SMALLER["file-shapes"] = "small-file-shapes"


def _compare(trial, title, sources, bound):
    """Packs each source, and holds the time of each against that of the first."""
    folder, gpt2 = trial.input("file-shapes"), trial.input("gpt2")
    commands = {
        f"tokenbale pack, {label}": tokenbale("pack", folder / name, "-o", OUT, "--tokenizer", gpt2)
        for label, name in sources.items()
    }
    usual, *others = trial.compare(title, commands)
    usual_label, *labels = sources
    for label, run in zip(labels, others, strict=True):
        trial.require(f"the digest of {label}", printed(run)["digest"], printed(usual)["digest"])
        trial.at_most(f"pack {label}, time against {usual_label}", run.wall_seconds / usual.wall_seconds, bound)
    trial.memory(f"pack {' or '.join(labels)}", others, 1)


def one_file(trial):
    sources = {
        "eight JSONL files": "eight",
        "one .jsonl.gz": "one.jsonl.gz",
        "one .jsonl.zst": "one.jsonl.zst",
        "one CSV": "one.csv",
    }
    _compare(trial, "90 MB of text in one file", sources, 1.3)


def many_files(trial):
    _compare(trial, "5,000 short documents", {"one file": "lines.jsonl", "one-line files": "one-line-files"}, 3)


JOBS = {"one-file": one_file, "many-files": many_files}
