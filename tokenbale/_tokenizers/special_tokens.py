"""A tokenizer's special tokens, such as `<|im_start|>`, and what becomes of their strings in a text."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tokenbale._tokenizers.companions import CONFIG, Companions, token_content
from tokenbale._tokenizers.definition import SENTENCEPIECE, TIKTOKEN, Definition


@dataclass(frozen=True)
class SpecialTokens:
    """A tokenizer's special tokens.

    This is small enough to travel with a tokenizer, so that a worker need not parse the vocabulary for it.
    """

    ids: dict[str, int]
    unknown_id: int | None
    leading_id: int | None
    in_model: bool  # the model itself can produce some of them from plain text

    @staticmethod
    def of(definition: Definition, companions: Companions | None) -> "SpecialTokens":
        strings = [token["content"] for token in definition.added_tokens if token.get("special") and token["content"]]
        ids = {string: definition.added_ids[string] for string in strings}
        leading_id = _leading_id(definition, companions.settings(CONFIG) if companions else {})
        return SpecialTokens(ids, definition.unknown_id, leading_id, _model_produces(definition, set(strings)))

    def describe(self, mode: str) -> str:
        """Say what becomes of these strings in a text, in the words that the manifest stores."""
        if mode == "ids":
            return "encoded as their ids"
        if self.in_model:
            return "encoded as plain text, but the model's own vocabulary holds some, which may still become their ids"
        return "encoded as plain text"

    def count(self, texts: pa.Array | pa.ChunkedArray) -> dict[str, int]:
        """Count how often each string occurs. Strings that do not occur are left out."""
        if not self.ids:
            return {}
        texts = texts.cast(pa.large_binary())
        matching = texts.filter(pc.match_substring_regex(texts, self._pattern))
        found = re.findall(self._pattern.encode(), b"\xff".join(matching.to_pylist()))  # no UTF-8 text holds 0xFF
        return {string.decode(): times for string, times in Counter(found).items()}

    @cached_property
    def _pattern(self) -> str:
        return "|".join(map(re.escape, sorted(self.ids, key=len, reverse=True)))


def _leading_id(definition: Definition, config: dict[str, Any]) -> int | None:
    if config.get("add_bos_token") is False:
        return None
    bos = token_content(config.get("bos_token"))
    if config.get("add_bos_token") and bos:
        return definition.id_of(bos)
    return definition.edge_ids[0]


def _model_produces(definition: Definition, strings: set[str]) -> bool:
    """Tell whether the model can produce one of these tokens even when its string is treated as plain text."""
    model = definition.model
    if definition.model_type in (SENTENCEPIECE, TIKTOKEN):
        return False
    if definition.model_type == "BPE" and not model.get("ignore_merges"):
        merges = model.get("merges") or []
        if merges and isinstance(merges[0], list):
            return not strings.isdisjoint(map("".join, merges))
        return not strings.isdisjoint(merge.replace(" ", "") for merge in merges)
    if definition.model_type == "WordPiece" and definition.document.get("pre_tokenizer") == _BERT_SPLIT:
        return any(string.isalnum() for string in strings.intersection(model["vocab"]))
    return not strings.isdisjoint(token for _, token in definition.vocabulary)


_BERT_SPLIT = {"type": "BertPreTokenizer"}  # cuts at every punctuation mark
