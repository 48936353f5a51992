"""Measure tokenbale beside its baselines. docs/benchmarks.md gives the method."""

import argparse
import json
import shutil
import subprocess
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "scripts"))

from corpora import CACHE, MAKERS, corpus
from environments import ROOT, ensure
from jobs import JOBS
from report import describe_machine, markdown, publish
from trial import SCRATCH, Trial, WrongResult

RESULTS = CACHE / "results"
SOURCE = ("tokenbale", "converters", "builders", "cards")


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"{', '.join(JOBS)} (default: all)")
    parser.add_argument("--repeats", type=int, default=3, help="runs of each command (default: 3)")
    modes = parser.add_mutually_exclusive_group()
    modes.add_argument("--small", action="store_true", help="try the jobs on an eighth of the data; keeps no results")
    modes.add_argument("--prepare", action="store_true", help="make every corpus and environment, and stop")
    modes.add_argument("--publish", action="store_true", help="put the kept results in docs/; runs only the jobs named")
    arguments = parser.parse_args()
    if unknown := set(arguments.jobs) - JOBS.keys():
        parser.error(f"no job is named {min(unknown)!r}: choose from {', '.join(JOBS)}")
    if arguments.repeats < 1:
        parser.error("--repeats must be 1 or more")
    return arguments


def run_job(name, repeats, small):
    print(f"{name}:", file=sys.stderr, flush=True)
    trial = Trial(repeats, small)
    SCRATCH.mkdir(parents=True, exist_ok=True)
    try:
        JOBS[name](trial)
    finally:
        shutil.rmtree(SCRATCH)
    result = {"machine": describe_machine(), "groups": trial.groups, "targets": trial.targets}
    if not small:
        RESULTS.mkdir(exist_ok=True)
        (RESULTS / f"{name}.json").write_text(json.dumps(result, indent=1))
    return result


def main():
    arguments = parse_arguments()
    if arguments.prepare:
        for name in ("test", "reference", "training", "text-peers", "full"):
            ensure(name)
        for name in MAKERS:
            corpus(name)
        return 0
    # pip has compiled the baselines' libraries, and an editable install may never be.
    subprocess.check_call([ensure("test"), "-m", "compileall", "-q", *SOURCE], cwd=ROOT)
    results, failures = [], []
    for name in arguments.jobs or (() if arguments.publish else JOBS):
        try:
            results.append(run_job(name, arguments.repeats, arguments.small))
        except (WrongResult, RuntimeError) as error:
            failures.append(f"{name} failed: {error}")
    if results:
        print(markdown(results))
        if arguments.small:
            print("These are the small inputs: the sizes in the titles, and the targets, do not apply.")
    if failures:
        return "\n".join(failures)
    if arguments.publish:
        kept = [json.loads(path.read_text()) for name in JOBS if (path := RESULTS / f"{name}.json").exists()]
        if not kept:
            return "There are no results to publish: run some jobs first."
        publish(kept)
    return 0


if __name__ == "__main__":
    sys.exit(main())
