"""Packing conversations, beside TRL."""

import subprocess
import sys

from corpora import MAKERS, corpus, script
from trial import OUT, SMALLER, printed, tokenbale

LENGTH = "4096"


def _make(name, *arguments):
    subprocess.check_call(script("test", f"makers/{name}", *arguments), stdout=sys.stderr)


MAKERS["chat-model"] = lambda out: _make("chat_model.py", out)
MAKERS["chats.jsonl"] = lambda out: _make("chats.py", out, corpus("docs.jsonl"), "100000")
MAKERS["few-chats.jsonl"] = lambda out: _make("chats.py", out, corpus("docs.jsonl"), "5000")
SMALLER["chats.jsonl"] = "few-chats.jsonl"


def chat(trial):
    source, model = trial.input("chats.jsonl"), trial.input("chat-model")
    ours, trl = trial.compare(
        "100,000 conversations to packed rows with labels",
        {
            "tokenbale pack": tokenbale("pack", source, "-o", OUT, "--tokenizer", model, "--length", LENGTH),
            "trl_packing.py": script("training", "baselines/trl_packing.py", source, OUT, model, LENGTH),
        },
    )
    trial.require("tokens packed", printed(ours)["ledger"]["read"], printed(trl)["tokens"])
    # Our whole command is held against TRL's preparation alone, since a training script imports torch anyway.
    trial.at_least("pack conversations, speed against TRL", printed(trl)["seconds"] / ours.wall_seconds, 4)
    trial.memory("pack conversations", [ours], 1)


JOBS = {"chat": chat}
