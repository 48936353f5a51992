"""One job's runs and targets, as they are gathered."""

import json
import os
import shutil
import sys

from corpora import CACHE, corpus, warm
from environments import ensure
from measure import measure, summarize

OUT = object()  # in a command, stands for the run's own empty destination
SCRATCH = CACHE / "out"
OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
SMALLER = {
    "docs.jsonl": "few-docs.jsonl",
    "corpus": "shard",
    "corpus.pairs": "shard.pairs",
    "corpus.naive": "shard.naive",
    "wide": "wide-shard",
    "full": "corpus",
}


class WrongResult(Exception):
    pass


def tokenbale(*words):
    return [ensure("test").with_name("tokenbale"), *words, "--workers", "2", "--json"]


def printed(measurement):
    """The JSON object, or the bare count, that a run printed."""
    return json.loads(measurement.output)


class Trial:
    def __init__(self, repeats, small):
        self.repeats, self.small = repeats, small
        self.groups, self.targets = [], []

    def input(self, name):
        return warm(corpus(SMALLER.get(name, name) if self.small else name))

    def destination(self, label):
        """Where the last run under this label wrote."""
        return SCRATCH / "".join(filter(str.isalnum, label))

    def compare(self, title, commands, *, once=False, slow=()):
        """Run the commands in turn, over and over, so that a slow minute hits them all. Returns each one's summary.

        The commands whose labels are in `slow` run only in the first round.
        """
        runs = {label: [] for label in commands}
        for repeat in range(1 if once else self.repeats):
            for label, command in commands.items():
                if repeat == 0 or label not in slow:
                    runs[label].append(self._run(label, command))
        summaries = [summarize(repeats) for repeats in runs.values()]
        rows = [
            {
                "label": label,
                "wall_seconds": summary.wall_seconds,
                "cpu_seconds": summary.cpu_seconds,
                "peak_bytes": summary.peak_bytes,
                "each_wall_seconds": [run.wall_seconds for run in runs[label]],
            }
            for label, summary in zip(runs, summaries, strict=True)
        ]
        self.groups.append({"title": title, "runs": rows})
        return summaries

    def output_of(self, command):
        """What a command prints, where its time does not matter."""
        return printed(measure(command, env=OFFLINE, cwd=SCRATCH))

    def _run(self, label, command):
        destination = self.destination(label)
        shutil.rmtree(destination, ignore_errors=True)
        os.sync()  # or this run would wait for the last one's writes
        result = measure([destination if word is OUT else word for word in command], env=OFFLINE, cwd=SCRATCH)
        print(f"  {label}: {result.wall_seconds:.1f} s", file=sys.stderr, flush=True)
        return result

    def at_least(self, what, value, bound, unit="x"):
        self._target(what, f"at least {bound:g}{unit}", f"{value:.2f}{unit}", value >= bound)

    def at_most(self, what, value, bound, unit="x", digits=2):
        self._target(what, f"at most {bound:g}{unit}", f"{value:.{digits}f}{unit}", value <= bound)

    def memory(self, what, measurements, gigabytes):
        self.at_most(f"{what}, peak memory", max(each.peak_bytes for each in measurements) / 1e9, gigabytes, " GB")

    def require(self, what, found, expected):
        """A wrong result has no speed worth reporting, so it ends the job."""
        if found != expected:
            raise WrongResult(f"{what}: found {found!r}, expected {expected!r}")

    def _target(self, what, wanted, measured, met):
        self.targets.append({"what": what, "wanted": wanted, "measured": measured, "met": met})
