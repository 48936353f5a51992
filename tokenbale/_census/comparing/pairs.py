"""Compare two tokenizers: their tokens, their ids, their settings and how they split a text."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from tokenbale._census.comparing.texts import Text
from tokenbale._tokenizers import spelling
from tokenbale._tokenizers.definition import SENTENCEPIECE, Definition
from tokenbale._tokenizers.tokenizer import Tokenizer

_PASSAGE = re.compile(r"\S.{10,46}(?=\s|$)|\S.{0,19}")
_PASSAGES_SHOWN, _PASSAGES_TRIED = 3, 300
_PASSAGE_BYTES = 48  # so that its tokens fit on a line
_WITHOUT_EFFECT = {"type", "trim_offsets", "str_rep"}  # the keys of a step that do not change ids


@dataclass(frozen=True)
class Vocabulary:
    """The tokens of a tokenizer as bytes, so that `Ġthe`, `▁the` and BERT's `the` are one token."""

    by_id: dict[int, bytes]
    tokens: frozenset[bytes]

    @staticmethod
    def of(definition: Definition) -> "Vocabulary":
        by_id = spelling.bytes_by_id(definition)
        return Vocabulary(by_id, frozenset(by_id.values()))

    def ids_valid_for(self, other: "Vocabulary") -> bool:
        """Tell whether every id of this vocabulary means the same in the other."""
        return self.by_id.items() <= other.by_id.items()


@dataclass(frozen=True)
class Pair:
    first: str
    second: str
    shared_tokens: int
    same_ids: int  # how many of the shared tokens have the same id in both
    first_ids_valid_for_second: bool
    second_ids_valid_for_first: bool
    differences: dict[str, dict[str, list[str]]]  # by part, what "first" and "second" have; equal parts are left out


@dataclass(frozen=True)
class Passage:
    text: str
    first: list[bytes]  # its tokens
    second: list[bytes]

    def facts(self) -> dict[str, Any]:
        r"""Return the passage as the report gives it. A token that is part of a character is spelled as `\xe4`."""
        first, second = (
            [token.decode(errors="backslashreplace") for token in row] for row in (self.first, self.second)
        )
        return {"text": self.text, "first": first, "second": second}


def compare_pair(names: Sequence[str], definitions: Sequence[Definition], vocabularies: Sequence[Vocabulary]) -> Pair:
    first, second = vocabularies
    return Pair(
        first=names[0],
        second=names[1],
        shared_tokens=len(first.tokens & second.tokens),
        same_ids=len({token for _, token in first.by_id.items() & second.by_id.items()}),
        first_ids_valid_for_second=first.ids_valid_for(second),
        second_ids_valid_for_first=second.ids_valid_for(first),
        differences=_differences(*definitions),
    )


def _differences(first: Definition, second: Definition) -> dict[str, dict[str, list[str]]]:
    differences = {}
    for name, describe in (("algorithm", _algorithm), ("normalizer", _normalizer), ("splitting", _splitting)):
        if describe(first) != describe(second):
            differences[name] = {"first": describe(first), "second": describe(second)}
    differences |= _different_rules(first, second)
    ours, theirs = _special_tokens(first), _special_tokens(second)
    if ours != theirs:
        differences["special_tokens"] = {
            "first": [token for token in ours if token not in theirs],
            "second": [token for token in theirs if token not in ours],
        }
    return differences


def _different_rules(first: Definition, second: Definition) -> dict[str, dict[str, list[str]]]:
    """Two tokenizers with the same tokens can still choose among them differently, by their merges or scores."""
    if {token for _, token in first.vocabulary} != {token for _, token in second.vocabulary}:
        return {}
    differences = {}
    for name, rules_of in (("merges", _merges), ("scores", _scores)):
        ours, theirs = rules_of(first), rules_of(second)
        if first.model_type == second.model_type and ours != theirs:
            differences[name] = {"first": _describe_rules(ours, theirs), "second": _describe_rules(theirs, ours)}
    return differences


def _merges(definition: Definition) -> list[str]:
    """Return the merges in order. Older files spell one as "a b", and newer ones as ["a", "b"]."""
    return [merge if isinstance(merge, str) else " ".join(merge) for merge in definition.model.get("merges") or ()]


def _scores(definition: Definition) -> list[str]:
    vocab = definition.model["vocab"]
    return sorted(f"{entry[0]} {float(entry[1]):.6g}" for entry in vocab) if isinstance(vocab, list) else []


def _describe_rules(ours: list[str], theirs: list[str]) -> list[str]:
    if set(ours) == set(theirs):
        return [f"{len(ours):,} in all", "in a different order"]
    return [f"{len(ours):,} in all", f"{len(set(ours) - set(theirs)):,} that the other lacks"]


def _algorithm(definition: Definition) -> list[str]:
    if definition.model_type == SENTENCEPIECE:
        return [f"{SENTENCEPIECE} {definition.model.get('algorithm')}"]
    settings = {key: definition.model.get(key) for key in ("byte_fallback", "ignore_merges")}
    return [_describe_step({"type": definition.model_type, **settings})]


def _normalizer(definition: Definition) -> list[str]:
    return [_describe_step(step) for step in definition.steps("normalizer")]


def _splitting(definition: Definition) -> list[str]:
    return [_describe_step(step) for step in definition.steps("pre_tokenizer")]


def _special_tokens(definition: Definition) -> dict[str, None]:
    """Return the strings of the special tokens, in order."""
    return dict.fromkeys(token["content"] for token in definition.added_tokens if token.get("special"))


def _describe_step(step: dict[str, Any]) -> str:
    """Describe a step as `Type(setting, key=value)`. Settings that are off are left out."""
    if step.get("type") == "ByteLevel":
        step = {"use_regex": True} | step  # older files leave the default out
    if step.get("type") == "Metaspace":
        step = dict(step)
        scheme = "always" if step.pop("add_prefix_space", True) else "never"  # as older files say it
        step = {"prepend_scheme": scheme, "split": True} | step
    if step.get("type") == "Precompiled":
        digest = hashlib.sha256(str(step.get("precompiled_charsmap")).encode()).hexdigest()
        return f"Precompiled(SentencePiece's rules, with the hash {digest[:8]})"
    settings = []
    for key, value in sorted(step.items()):
        if key in _WITHOUT_EFFECT or value is None or value is False:
            continue
        if isinstance(value, dict):  # a pattern
            value = next(iter(value.values()), "")
        settings.append(key if value is True else f"{key}='{value}'")
    return f"{step.get('type')}({', '.join(settings)})" if settings else str(step.get("type"))


def different_passages(first: Tokenizer, second: Tokenizer, text: Text) -> list[Passage]:
    """Return a few short passages, from all over the text, that the two tokenizers split differently."""
    documents = text.documents[:: max(len(text.documents) // _PASSAGES_TRIED, 1)]
    each = max(_PASSAGES_TRIED // len(documents), 1)
    tried = [match[0] for document in documents for match in islice(_PASSAGE.finditer(document), each)]
    tried = list(dict.fromkeys(passage.encode()[:_PASSAGE_BYTES].decode(errors="ignore") for passage in tried))
    split = zip(tried, _tokens(first, tried), _tokens(second, tried), strict=True)
    different = [Passage(passage, ours, theirs) for passage, ours, theirs in split if ours != theirs]
    return different[:: max(len(different) // _PASSAGES_SHOWN, 1)][:_PASSAGES_SHOWN]


def _tokens(tokenizer: Tokenizer, passages: list[str]) -> list[list[bytes]]:
    """Return the tokens of each passage, without the space that some tokenizers put before the first word."""
    rows = []
    for ids in tokenizer.codec.encode(passages):
        tokens = [tokenizer.token_bytes.slice(number, number + 1).values.tobytes() for number in ids.tolist()]
        if tokens and tokens[0] != tokenizer.stripped_prefix:
            tokens[0] = tokens[0].removeprefix(tokenizer.stripped_prefix)
        rows.append(tokens)
    return rows
