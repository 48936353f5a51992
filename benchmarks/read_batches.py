"""Read shuffled batches with `tokenbale.open_rows` on one core: read_batches.py SRC epoch|flat|start|ranks

It prints what it measured as JSON. The time starts after the imports, and includes opening the dataset.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

from tokenbale import open_rows

os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])

SOURCE, MODE, *REST = sys.argv[1:]
BATCH_SIZE, RANKS = 256, 8


def open_batches(**options):
    return open_rows(SOURCE).batches(BATCH_SIZE, seed=1, **options)


def epoch(flatten):
    started = time.perf_counter()
    tokens = sum(batch["input_ids"].size for batch in open_batches(flatten=flatten))
    return {"tokens": tokens, "seconds": time.perf_counter() - started}


def start(share):
    """The time to the first batch, where that lies at this share of 1,000 epochs."""
    started = time.perf_counter()
    batches = open_batches(epochs=1000)
    batches[int(share * len(batches))]
    return {"seconds": time.perf_counter() - started}


def bytes_read():
    """By this process, from any file, whether or not it was in the page cache."""
    return int(Path("/proc/self/io").read_text().split()[1])


def one_rank(rank):
    before = bytes_read()
    rows = sum(len(batch["row"]) for batch in open_batches(rank=rank, world_size=RANKS))
    return {"bytes": bytes_read() - before, "rows": rows}


def all_ranks():
    """Each rank is a new process, so that none gains from what another kept."""
    command = [sys.executable, __file__, SOURCE, "rank"]
    found = [json.loads(subprocess.check_output([*command, str(rank)])) for rank in range(RANKS)]
    return {key: sum(each[key] for each in found) for key in ("bytes", "rows")}


MODES = {
    "epoch": lambda: epoch(flatten=False),
    "flat": lambda: epoch(flatten=True),
    "start": lambda: start(float(REST[0])),
    "rank": lambda: one_rank(int(REST[0])),
    "ranks": all_ranks,
}
print(json.dumps(MODES[MODE]()))
