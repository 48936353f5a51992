"""A tiktoken rank file or `tiktoken:NAME`, run by the tiktoken library."""

import base64
import hashlib
import re
from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module

import numpy as np

from tokenbale._base.errors import DataError, UsageError
from tokenbale._model.ragged import Ints
from tokenbale._tokenizers import spelling
from tokenbale._tokenizers.definition import TIKTOKEN, Definition
from tokenbale._tokenizers.kinds import base
from tokenbale._tokenizers.kinds.base import AddedTokens, Described, library_errors, require_library
from tokenbale._tokenizers.kinds.known_ranks import KNOWN, OPENAI_EOS, Settings

PREFIX = "tiktoken:"
_FIRST_LINE = re.compile(rb"\s*[A-Za-z0-9+/]+={0,2}[ \t]+\d+[ \t]*(\r?\n|$)")
_CHECK_PATTERN = "Check --tokenizer-regex against the model's own code."


class PatternNeeded(UsageError):
    """Nothing says how the tokenizer splits text."""


def looks_like(data: bytes) -> bool:
    return _FIRST_LINE.match(data) is not None


def describe(data: bytes, where: str, pattern: str | None) -> Described:
    """Describe a rank file: one token in base64 and its rank on each line."""
    lines = [line.split() for line in data.splitlines()]
    clean = b"".join(b" ".join(words) + b"\n" for words in lines if words)
    known = KNOWN.get(hashlib.sha256(clean).hexdigest())
    ranks = _parse_ranks(lines, where)
    if pattern is not None:
        return describe_ranks(ranks, replace(known, pattern=pattern) if known else Settings(pattern, {}), where)
    if known is None:
        raise PatternNeeded(
            f"{where}: a tiktoken rank file does not say how to split text, and this is not a well-known one. "
            "Give its pattern (`pat_str` in the model's code) with --tokenizer-regex."
        )
    return describe_ranks(ranks, known, where)


def _parse_ranks(lines: list[list[bytes]], where: str) -> dict[bytes, int]:
    ranks = {}
    for number, words in enumerate(lines, 1):
        if not words:
            continue
        try:
            token, rank = words
            ranks[base64.b64decode(token)] = int(rank)
        except ValueError:
            raise DataError(
                where, f"line {number} is not a token in base64 and a rank", "Copy the file again."
            ) from None
    return ranks


def describe_named(name: str) -> Described:
    """Describe an encoding that tiktoken knows by its name or by a model's. tiktoken downloads and caches it."""
    where = PREFIX + name
    tiktoken = require_library("tiktoken", where)
    constructors = import_module("tiktoken_ext.openai_public").ENCODING_CONSTRUCTORS
    try:
        constructor = constructors.get(name) or constructors[tiktoken.encoding_name_for_model(name)]
    except KeyError:
        raise UsageError(f"{where}: tiktoken has no such encoding. It has {', '.join(constructors)}.") from None
    fix = "Check the connection, or give the path of the rank file."
    with library_errors(where, "tiktoken cannot fetch this encoding", fix):
        encoding = constructor()
    settings = Settings(encoding["pat_str"], encoding["special_tokens"], OPENAI_EOS)
    return describe_ranks(encoding["mergeable_ranks"], settings, where)


def describe_ranks(ranks: dict[bytes, int], settings: Settings, where: str) -> Described:
    """Describe a byte-level BPE in which a token's id is also its rank among the merges."""
    missing = [byte for byte in range(256) if bytes([byte]) not in ranks]
    if missing:
        raise DataError(where, f"it has no token for the byte {missing[0]}", "Copy the file again.")
    if len(set(ranks.values())) < len(ranks):
        raise DataError(where, "two of its tokens have the same rank", "Copy the file again.")
    vocab = {spelling.to_byte_level(token): rank for token, rank in ranks.items()}
    post_processor = None
    if settings.bos:
        single = [{"SpecialToken": {"id": settings.bos, "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}]
        post_processor = {"type": "TemplateProcessing", "single": single}
    data = base.document(
        {"type": TIKTOKEN, "vocab": vocab},
        settings.specials,
        pre_tokenizer=base.split_by(settings.pattern),
        post_processor=post_processor,
        decoder=base.BYTE_LEVEL,
    )
    return Described(data, settings.specials.get(settings.eos or ""), settings.specials.get(settings.bos or ""))


class TiktokenEngine:
    def __init__(self, data: bytes, where: str, special_as_text: bool) -> None:
        definition = Definition.parse(data, where)
        tiktoken = require_library("tiktoken", where)
        self._where = where
        self._added = AddedTokens(definition.added_tokens, special_as_text)
        with library_errors(where, "tiktoken cannot load it", _CHECK_PATTERN):
            ranks = {spelling.from_byte_level(token): rank for rank, token in definition.vocabulary}
            pattern = definition.steps("pre_tokenizer")[0]["pattern"]["Regex"]
            self._encoding = tiktoken.Encoding(
                where, pat_str=pattern, mergeable_ranks=ranks, special_tokens=definition.added_ids
            )
        self._sizes = np.zeros(max(ranks.values()) + 1, np.int32)
        self._sizes[list(ranks.values())] = list(map(len, ranks))

    def encode(self, texts: Sequence[str]) -> list[Ints]:
        with library_errors(self._where, "tiktoken cannot encode a text with it", "Leave that text out."):
            return [np.concatenate([self._encode(piece) for piece in self._added.split(text)]) for text in texts]

    def _encode(self, piece: str | int) -> Ints:
        if isinstance(piece, int):
            return np.array([piece], np.int64)
        ids = np.array(self._encoding.encode_ordinary(piece), np.int64)
        if self._sizes[ids].sum() != len(piece.encode()):  # tiktoken drops what the pattern does not match
            problem = f"its split pattern does not match all of the text {piece[:60]!r}, so some would be lost"
            raise DataError(self._where, problem, _CHECK_PATTERN)
        return ids

    def decode(self, rows: Sequence[Ints]) -> list[str]:
        with library_errors(self._where, "tiktoken cannot decode with it", "Give the tokenizer of these ids."):
            return [self._encoding.decode(row.tolist()) for row in rows]
