"""Shuffled batches for training, beside other loaders."""

import os
import subprocess

from corpora import script
from trial import OUT, SCRATCH, printed, tokenbale

PACKED = {
    "packed Parquet": ("--to", "parquet"),
    "packed zstd MDS": ("--to", "mds", "--dtype", "uint16"),
    "packed .bin/.idx": ("--to", "megatron", "--dtype", "uint16"),
}


def ours(source, *words):
    return script("test", "read_batches.py", source, *words)


def peer(environment, source, loader):
    return script(environment, "baselines/shuffled_batches.py", source, OUT, loader)


def rate(run):
    return printed(run)["tokens"] / printed(run)["seconds"]


def training(trial):
    os.environ["XDG_CACHE_HOME"], before = str(SCRATCH / "cache"), os.environ.get("XDG_CACHE_HOME", "")
    try:
        packed = {name: SCRATCH / f"packed-{number}" for number, name in enumerate(PACKED)}
        for name, folder in packed.items():
            command = tokenbale("pack", trial.input("corpus"), "-o", folder, "--eos", "50256", *PACKED[name])
            subprocess.check_output(command)
        _speed(trial, packed)
        _start(trial, packed["packed Parquet"])
        _bytes_read(trial, packed)
    finally:
        os.environ["XDG_CACHE_HOME"] = before


def _speed(trial, packed):
    documents = {"zstd MDS documents": trial.input("corpus"), ".bin/.idx documents": trial.input("corpus.pairs")}
    commands = {name: ours(folder, "epoch") for name, folder in packed.items()}
    commands |= {name: ours(folder, "flat") for name, folder in documents.items()}
    summaries = trial.compare(
        "Shuffled batches on one core, 244M tokens", {f"open_rows, {name}": each for name, each in commands.items()}
    )
    runs = dict(zip(commands, summaries, strict=True))
    chunks = SCRATCH / "litdata"
    subprocess.check_output(script("training", "makers/litdata_chunks.py", chunks, packed["packed .bin/.idx"]))
    on_packed, on_documents, by_row, by_batch, litdata = trial.compare(
        "Shuffled batches from other loaders on one core, 244M tokens",
        {
            "StreamingDataset, packed zstd MDS": peer("reference", packed["packed zstd MDS"], "streaming"),
            "StreamingDataset, zstd MDS documents": peer("reference", documents["zstd MDS documents"], "streaming"),
            "datasets stream by row, packed Parquet": peer("test", packed["packed Parquet"], "datasets_by_row"),
            "datasets stream with iter(), packed Parquet": peer("test", packed["packed Parquet"], "datasets_by_batch"),
            "litdata, its own uncompressed chunks": peer("training", chunks, "litdata"),
        },
        once=True,
    )
    for name, run in runs.items():
        streaming = on_packed if name in packed else on_documents
        left_out = 1 - printed(run)["tokens"] / printed(streaming)["tokens"]
        trial.require(f"{name}: only the last, short batch is left out", 0 <= left_out < 0.01, True)
        _faster(trial, name, run, "StreamingDataset", streaming, 10)
        _faster(trial, name, run, "a datasets stream by row", by_row, 3)
        if name in packed:
            _faster(trial, name, run, "a datasets stream with iter()", by_batch, 3)
    _state(trial, "batches from litdata, tokens a second", f"{rate(litdata) / 1e6:.0f}M")
    trial.memory("a reader of batches", summaries, 1)


def _faster(trial, name, run, other_name, other, bound):
    rates = f"{rate(run) / 1e6:.0f}M and {rate(other) / 1e6:.1f}M"
    trial.at_least(
        f"batches from {name}, tokens a second against {other_name} ({rates})", rate(run) / rate(other), bound
    )


def _start(trial, source):
    first, late = trial.compare(
        "The first batch of 1,000 epochs",
        {"open_rows, step 0": ours(source, "start", "0"), "open_rows, a late step": ours(source, "start", "0.9876")},
    )
    # The work is the same, so the bound only leaves room for the noise between two runs.
    trial.at_most("time to the first batch, a late step against step 0", late.wall_seconds / first.wall_seconds, 1.1)


def _bytes_read(trial, packed):
    commands = {f"8 ranks, {name}": ours(folder, "ranks") for name, folder in packed.items()}
    runs = trial.compare("An epoch on 8 ranks, one after the other", commands, once=True)
    trial.require("the formats give equally many rows", len({printed(run)["rows"] for run in runs}), 1)
    for (name, folder), run in zip(packed.items(), runs, strict=True):
        shards = (file for pattern in ("*.parquet", "*.zstd", "*.bin", "*.idx") for file in folder.rglob(pattern))
        ratio = printed(run)["bytes"] / sum(file.stat().st_size for file in shards)
        what = f"bytes that 8 ranks read in an epoch of {name}, against the size of its shards"
        if name == "packed Parquet":
            trial.at_most(what, ratio, 2)
        else:
            _state(trial, what, f"{ratio:.2f}x")


def _state(trial, what, measured):
    """A figure that has no target."""
    trial.targets.append({"what": what, "wanted": "stated", "measured": measured, "met": True})


JOBS = {"training": training}
