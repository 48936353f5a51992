"""Filtering, deduplicating and appending."""

import json
import statistics
import subprocess

from corpora import MAKERS, corpus, script
from trial import OUT, SMALLER, printed, tokenbale

EOS = ("--eos", "50256")
CONDITION = "length(id) = 36 AND num_tokens BETWEEN 50 AND 8000"


def _maker(kind, *inputs):
    return lambda out: subprocess.check_call(script("test", "makers/curation.py", out, kind, *map(corpus, inputs)))


def _naive_counts(pairs):
    def make(out):
        inputs = map(corpus, (pairs, "questions.jsonl", "gpt2"))
        out.write_bytes(subprocess.check_output(script("test", "baselines/naive_curation.py", *inputs)))

    return make


MAKERS["questions.jsonl"] = _maker("questions", "docs.jsonl")
MAKERS["nights"] = _maker("nights", "pool.npy")
MAKERS["many"] = _maker("many")
MAKERS["corpus.dropped"] = _naive_counts("corpus.pairs")
MAKERS["shard.dropped"] = _naive_counts("shard.pairs")
SMALLER["corpus.dropped"] = "shard.dropped"


def packing(source, *options):
    return tokenbale("pack", source, "-o", OUT, *EOS, *options)


def dropped(run, reason):
    return printed(run)["ledger"].get("dropped_documents", {}).get(reason, 0)


def filters(trial):
    source, naive = trial.input("corpus"), json.loads(trial.input("corpus.dropped").read_text())
    against = (trial.input("questions.jsonl"), "--tokenizer", trial.input("gpt2"))
    plain, where, dedup, decontaminate, repetitive = trial.compare(
        "Packing with filters, 244M tokens",
        {
            "tokenbale pack": packing(source),
            "tokenbale pack --where": packing(source, "--where", CONDITION),
            "tokenbale pack --dedup": packing(source, "--dedup"),
            "tokenbale pack --decontaminate": packing(source, "--decontaminate", *against),
            "tokenbale pack --drop-repetitive": packing(source, "--drop-repetitive"),
        },
    )
    for name, run, reason, bound in (
        ("--where", where, "filtered", 1.2),
        ("--dedup", dedup, "duplicate", 1.5),
        ("--decontaminate with 10,000 texts", decontaminate, "contaminated", 3),
    ):
        trial.require(f"{reason} documents beside the naive script's", dropped(run, reason), naive[reason])
        trial.at_most(f"{name}, time against a plain pack", run.wall_seconds / plain.wall_seconds, bound)
    trial.memory("filters", [where, dedup, decontaminate, repetitive], 1.5)


def append(trial):
    source, nights = trial.input("corpus"), sorted(trial.input("nights").iterdir())
    for options in ((), ("--dedup",)):
        name = " ".join(["tokenbale pack", *options])
        commands = {name: packing(source, *options)}
        for night in nights:  # an append cannot be repeated, so each repeat has a file of its own
            commands[f"{name}, 1% alone, file {night.stem}"] = packing(night, *options)
            commands[f"{name} --append, file {night.stem}"] = tokenbale(
                "pack", night, "-o", trial.destination(name), "--append"
            )
        _, *runs = trial.compare(" ".join(["Appending 1% to 244M tokens", *options]), commands, once=True)
        pairs = list(zip(runs[::2], runs[1::2], strict=True))
        for alone, added in pairs:
            trial.require("tokens read", printed(added)["appended"]["ledger"]["read"], printed(alone)["ledger"]["read"])
        extra = statistics.median(added.wall_seconds - alone.wall_seconds for alone, added in pairs)
        trial.at_most(" ".join(["--append", *options]) + ", time beyond packing the 1% alone", extra, 1, " s")


def many(trial):
    options = ("--input-rows", "documents", "--where", "num_tokens > 0", "--dedup")
    options += ("--holdout", "validation=0.001", "--holdout-by", "content")
    name = "tokenbale pack --where --dedup --holdout"
    more = tokenbale("pack", trial.input("one-token"), "-o", trial.destination(name), "--append")
    first, second = trial.compare(
        "Filtering 50 million documents, and appending 10 million",
        {name: packing(trial.input("many"), *options), "tokenbale pack --append": more},
        once=True,
    )
    trial.require("copies", dropped(first, "duplicate"), 5_000_000)
    trial.memory("50 million documents", [first, second], 1.5)


JOBS = {job.__name__: job for job in (filters, append, many)}
