"""Turns an audit's tallies into the keys of its report."""

import shlex
from typing import Any

import numpy as np

from tokenbale._model.overlap import RunIndex
from tokenbale._model.ragged import Ints
from tokenbale._options.options import Options, flag_of
from tokenbale._search.audit.counting import MOST_SOURCES, Finding, Tallies
from tokenbale._search.audit.findings import KINDS, PADDING_FIX, Kind
from tokenbale._search.audit.training import TRAINING
from tokenbale._search.reading.plan import Plan
from tokenbale._tokenizers.queries import Queries
from tokenbale._tokenizers.tokenizer import Tokenizer

_LISTED_TOKENS = 20


def finding_facts(tallies: Tallies, plan: Plan, queries: Queries | None, options: Options) -> dict[str, Any]:
    """A key for each kind of finding, and `findings` with the names of those that occur."""
    facts: dict[str, Any] = {}
    for name, kind in KINDS.items():
        finding = tallies.findings.get(name, Finding())
        option = _whole_option(kind, plan, options)
        fix = kind.fix.format(option)
        if kind.is_leak and len(plan.source.splits) > 1 and TRAINING not in plan.source.splits:
            fix = f"First name the training split {TRAINING!r}, with --split-files. {fix}"
        if plan.layout.boundaries != "rows" and kind.option != "--tokenizer":
            fix = f"Start from the documents, or run `unpack` first. {fix}"
        facts[name] = {
            "documents": finding.documents,
            "tokens": finding.tokens,
            "share": _share(finding.tokens, tallies.text_tokens),
            "option": option,
            "fix": fix,
            "examples": finding.examples,
        }
    names = [name for name in KINDS if facts[name]["documents"]]
    if queries is None:
        facts["contaminated"] = None
    else:
        for item in facts["contaminated"]["examples"]:
            item["query"] = queries.describe(item["query"])
    padding = tallies.counts.padding
    facts["padding"] = {"tokens": padding, "share": _share(padding, tallies.counts.tokens), "fix": PADDING_FIX}
    return {"findings": names, **facts}


def _whole_option(kind: Kind, plan: Plan, options: Options) -> str:
    """A finding's option, with the audit's own options that say what the tokens and the separators are."""
    if kind.option == "--tokenizer":
        return kind.option
    if kind.option == "--eos ID":
        return kind.option if plan.layout.eos is None else f"--eos {plan.layout.eos}"
    words = [kind.option]
    for name in ("tokenizer", "tokenizer_regex", "census", "eos", "bos"):
        value = getattr(options, name)
        if name in options.given and value not in (None, "auto"):
            words += [flag_of(name), shlex.quote(str(value))]
    return " ".join(words)


def query_facts(tallies: Tallies, queries: Queries, index: RunIndex) -> dict[str, Any]:
    return {
        "file": queries.label,
        "texts": len(queries),
        "too_short": index.too_short,
        "overlap": index.length,
        "matched": [queries.describe(number) for number in sorted(tallies.matched_queries)],
    }


def token_facts(counts: Ints, tokenizer: Tokenizer | None) -> dict[str, Any]:
    """The most frequent tokens, and how much of the vocabulary is used. `counts` has the frequency of each id."""
    used, total = np.flatnonzero(counts), int(counts.sum())
    frequent = [
        _token(token, tokenizer) | {"count": int(counts[token]), "share": _share(int(counts[token]), total)}
        for token in used[np.argsort(-counts[used], kind="stable")[:_LISTED_TOKENS]].tolist()
    ]
    digits = np.searchsorted(10 ** np.arange(19), counts[used], "right")
    vocabulary: dict[str, Any] = {"size": None, "used": len(used), "unused": None, "unused_examples": []}
    histogram = np.bincount(digits, minlength=1).tolist()
    if tokenizer:
        entries = np.fromiter(tokenizer.definition.tokens, np.int64)
        unused = np.setdiff1d(entries, used)
        histogram[0] = len(unused)
        spread = unused[:: len(unused) // _LISTED_TOKENS + 1].tolist()
        examples = [_token(token, tokenizer) for token in spread]
        vocabulary |= {"size": len(entries), "unused": len(unused), "unused_examples": examples}
    return {"frequent_tokens": frequent, "vocabulary": vocabulary | {"histogram": histogram}}


def source_facts(tallies: Tallies, plan: Plan) -> list[dict[str, Any]]:
    """The tokens of each source: as the documents name them, or else as the manifest records them."""
    config = plan.source.config
    if 0 < len(tallies.sources) <= MOST_SOURCES:
        tokens = list(tallies.sources.items())
    elif config and len(config.sources) > 1 and config.ledger:
        tokens = [(record.name, record.used_tokens) for record in config.sources]
    else:
        name = config.sources[0].name if config and len(config.sources) == 1 else plan.source.label
        tokens = [(name, tallies.text_tokens)]
    return [{"name": name, "tokens": count} for name, count in sorted(tokens, key=lambda item: (-item[1], item[0]))]


def _token(token: int, tokenizer: Tokenizer | None) -> dict[str, Any]:
    if tokenizer is None:
        return {"id": token, "text": None}
    spelled = tokenizer.token_bytes.slice(token, token + 1).values.tobytes()
    return {"id": token, "text": spelled.decode(errors="backslashreplace")}


def _share(part: int, whole: int) -> float:
    return part / whole if whole else 0.0
