"""Building a census beside release 0.1.0, and using one."""

import subprocess
import sys

from corpora import MAKERS, corpus, script
from release import released
from trial import OUT, SMALLER, printed, tokenbale


def _make(*arguments):
    subprocess.check_call(script("test", "makers/census.py", *arguments), stdout=sys.stderr)


MAKERS["tokenizers"] = lambda out: _make(out, "tokenizers", corpus("gpt2"), "1000")
MAKERS["few-tokenizers"] = lambda out: _make(out, "tokenizers", corpus("gpt2"), "125")
MAKERS["models"] = lambda out: _make(out, "models")
SMALLER["tokenizers"] = "few-tokenizers"


def census(trial):
    source, built = trial.input("tokenizers"), trial.destination("tokenbale census")
    old_census = trial.destination("0.1.0 census")
    ours, old, converted, identified = trial.compare(
        "1,000 tokenizers of 3 MB",
        {
            "tokenbale census": tokenbale("census", source, "-o", OUT),
            "0.1.0 census": released("census", source, "-o", OUT),
            "tokenbale convert --to mds": tokenbale("convert", built, "-o", OUT, "--to", "mds"),
            "tokenbale identify": tokenbale("identify", trial.input("shard"), "--census", built),
        },
        once=True,
    )
    trial.require("tokenizers", printed(ours)["tokenizers"], len(list(source.iterdir())))
    trial.require("the rows, against those of 0.1.0", _digest(built), _digest(old_census))
    found = printed(identified)
    best = found["verdict"], found["candidates"][0]["models"]
    trial.require("identified", best, ("identified", [f"{source.name}/model-0"]))
    trial.at_most("census of 1,000 tokenizers, time against 0.1.0", ours.wall_seconds / old.wall_seconds, 0.33)
    trial.memory("census of 1,000 tokenizers, built and converted", [ours, converted], 1.5)
    trial.at_most("identify among 1,000", identified.wall_seconds, 60, " s", digits=0)
    _many_models(trial)


def _digest(folder):
    return subprocess.check_output(script("test", "baselines/census_digest.py", folder))


def _many_models(trial):
    models = trial.input("models")
    converting = tokenbale("convert", models, "-o", OUT, "--to", "mds", "--input-config", "models")
    runs = trial.compare(
        "423,650 models",
        {"tokenbale convert --to mds": converting, "tokenbale inspect": tokenbale("inspect", models)},
        once=True,
    )
    trial.require("models", [printed(each)["rows"] for each in runs], [423_650] * 2)
    trial.memory("423,650 models, converted and inspected", runs, 1.5)


JOBS = {"census": census}
