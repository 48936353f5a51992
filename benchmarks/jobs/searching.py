"""Searching and auditing, beside `verify` and `pack`."""

import subprocess
import sys

from corpora import MAKERS, corpus, script
from trial import OUT, printed, tokenbale

PHRASE = "ne of the most"  # it starts inside a token


def _make_phrases(out):
    subprocess.check_call(script("test", "makers/phrases.py", out, corpus("docs.jsonl"), PHRASE), stdout=sys.stderr)


MAKERS["phrases.txt"] = _make_phrases


def _commands(trial, source):
    tokenizer, phrases = ("--tokenizer", trial.input("gpt2")), trial.input("phrases.txt")
    return {
        "tokenbale search, one phrase": tokenbale("search", source, PHRASE, *tokenizer),
        "tokenbale search, 10,000 phrases": tokenbale("search", source, "--queries", phrases, *tokenizer),
        "tokenbale audit": tokenbale("audit", source, *tokenizer),
    }


def searching(trial):
    source = trial.input("corpus")
    others = {
        "tokenbale verify": tokenbale("verify", source),
        "tokenbale pack": tokenbale("pack", source, "-o", OUT, "--eos", "50256"),
    }
    one, many, audit, verify, pack = trial.compare("Searching MDS, 244M tokens", _commands(trial, source) | others)
    decoding = script("test", "baselines/decode_and_find.py", source, trial.input("gpt2"), PHRASE)
    (naive,) = trial.compare("Decoding and then searching, 244M tokens", {"decode_and_find.py": decoding}, once=True)
    trial.require("the phrase occurs", printed(naive) > 0, True)
    trial.require("matches of one phrase", printed(one)["count"], printed(naive))
    trial.require("its matches among 10,000 phrases", printed(many)["queries"][0]["count"], printed(naive))
    trial.require("tokens audited", printed(audit)["tokens"], printed(pack)["ledger"]["read"])
    trial.at_most("search for one phrase, time against verify", one.wall_seconds / verify.wall_seconds, 2)
    trial.at_most("search for 10,000 phrases, time against verify", many.wall_seconds / verify.wall_seconds, 10)
    trial.at_most("audit, time against pack", audit.wall_seconds / pack.wall_seconds, 3)


def searching_scale(trial):
    *searches, audit = trial.compare("Searching MDS, 2.5B tokens", _commands(trial, trial.input("full")), once=True)
    trial.require("tokens searched", {printed(each)["tokens"] for each in searches}, {printed(audit)["tokens"]})
    trial.memory("search of 2.5B tokens", searches, 1.5)
    trial.memory("audit of 2.5B tokens", [audit], 1.5)


JOBS = {"searching": searching, "searching_scale": searching_scale}
