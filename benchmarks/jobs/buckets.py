"""How many bytes a run downloads from a bucket. It needs SeaweedFS, as the tests of buckets do."""

import subprocess

from corpora import script
from trial import SCRATCH, tokenbale


def bucket(trial):
    shard, ours = trial.input("shard"), SCRATCH / "ours"
    subprocess.check_output(tokenbale("convert", shard, "-o", ours, "--to", "mds"))
    sources = {
        "MDS": shard,
        ".bin/.idx": trial.input("shard.pairs"),
        "MDS that tokenbale wrote": ours,
        "JSON Lines": trial.input("docs.jsonl"),
    }
    command = script("full", "from_bucket.py", SCRATCH / "bucket", trial.input("gpt2"), *sources.values())
    for name, found in zip(sources, trial.output_of(command), strict=True):
        trial.at_most(
            f"bytes downloaded from a bucket, against the size of {name}", found["downloaded"] / found["size"], 1.1
        )


JOBS = {"bucket": bucket}
