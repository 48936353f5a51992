"""Recognise the kind of a tokenizer file, and find the tokenizer among a model's files."""

import re
from collections.abc import Iterable

from tokenbale._base.errors import UsageError
from tokenbale._tokenizers.companions import Companions
from tokenbale._tokenizers.definition import FILE_NAME
from tokenbale._tokenizers.kinds import sentencepiece, tekken, tiktoken, vocab_merges
from tokenbale._tokenizers.kinds.base import Described

# The names under which models ship a tokenizer, in order of preference.
USUAL_NAMES = (
    FILE_NAME,
    "tekken.json",
    "tokenizer.model",
    "spiece.model",
    "sentencepiece.model",
    "sentencepiece.bpe.model",
    "spm.model",
    vocab_merges.VOCAB,
    "original/tokenizer.model",
)
_OTHER_NAMES = re.compile(r"[^/]+\.(model(\.v\w+)?|tiktoken)|tekken[^/]*\.json", re.IGNORECASE)
KINDS = "tokenizer.json, SentencePiece .model, tiktoken rank file, tekken.json, or vocab.json with merges.txt"


def candidates(names: Iterable[str]) -> list[str]:
    """Return the names among a model's files that may be its tokenizer: the best usual name, or else all others."""
    by_lower_case = {name.lower(): name for name in names}
    for name in USUAL_NAMES:
        if name in by_lower_case and (name != vocab_merges.VOCAB or vocab_merges.MERGES in by_lower_case):
            return [by_lower_case[name]]
    return sorted(filter(_OTHER_NAMES.fullmatch, by_lower_case.values()))


def is_binary_or_ranks(start: bytes) -> bool:
    """Tell from its first bytes whether a file that is not JSON is a tokenizer all the same."""
    return sentencepiece.looks_like(start) or tiktoken.looks_like(start)


def describe(data: bytes, where: str, companions: Companions, pattern: str | None = None) -> Described:
    """Describe a file of any kind. `where` ends with the file's name, and `pattern` is `--tokenizer-regex`."""
    data = data.removeprefix(b"\xef\xbb\xbf")
    if tiktoken.looks_like(data):
        return tiktoken.describe(data, where, pattern)
    if where.lower().endswith(vocab_merges.VOCAB):
        return vocab_merges.describe(data, where, companions, pattern)
    refuse_pattern(pattern, where)
    if sentencepiece.looks_like(data):
        return sentencepiece.describe(data, where)
    if not where.lower().endswith(FILE_NAME) and tekken.looks_like(data):
        return tekken.describe(data, where)
    return Described(data, is_converted=False)


def refuse_pattern(pattern: str | None, where: str) -> None:
    if pattern is not None:
        raise UsageError(
            f"--tokenizer-regex is for a tiktoken rank file or a vocab.json, but {where} says itself how to split "
            "text. Leave the option out."
        )
