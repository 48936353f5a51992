"""Work out which bytes of text each token stands for.

Vocabularies spell text in different ways. A space is `Ġ` in GPT-2, `▁` in T5, and the absence of `##` in BERT.
"""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tokenbale._model.ragged import Ragged
from tokenbale._tokenizers.definition import Definition

_VISIBLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_INVISIBLE = [byte for byte in range(256) if byte not in _VISIBLE]
# Byte-level BPE writes each byte as one visible character.
CHARACTER_OF_BYTE = {byte: byte for byte in _VISIBLE} | {byte: 256 + n for n, byte in enumerate(_INVISIBLE)}
# An invisible character maps to one that Latin-1 cannot encode, which marks its token as not byte-level.
_BYTE_OF_CHARACTER = dict.fromkeys(_INVISIBLE, 0xFFFD) | {code: byte for byte, code in CHARACTER_OF_BYTE.items()}
_FALLBACK_BYTES = {f"<0x{byte:02X}>": bytes([byte]) for byte in range(256)}
_DROPS_SPACES = {"Whitespace", "WhitespaceSplit", "BertPreTokenizer"}


def token_bytes(definition: Definition) -> Ragged:
    """Return one row of uint8 for each id up to the largest. An id without a token has an empty row."""
    rows = [b""] * (max(definition.tokens) + 1)
    for number, spelled in bytes_by_id(definition).items():
        rows[number] = spelled
    return Ragged.from_lengths(np.frombuffer(b"".join(rows), np.uint8), list(map(len, rows)))


def bytes_by_id(definition: Definition) -> dict[int, bytes]:
    """Return the bytes that each id stands for in the middle of a text."""
    steps = _decoder_steps(definition)
    kinds = {step.get("type") for step in steps}
    tokens = list(definition.tokens.values())
    for rewrite in _rewrites(definition, steps):
        tokens = list(map(rewrite, tokens))
    to_bytes: Callable[[str], bytes] = from_byte_level if "ByteLevel" in kinds else str.encode
    spelled = dict(zip(definition.tokens, map(to_bytes, tokens), strict=True))
    if "ByteLevel" in kinds:
        spelled |= {number: token.encode() for token, number in definition.added_ids.items()}
    if "ByteFallback" in kinds or definition.model.get("byte_fallback"):
        spelled |= {n: _FALLBACK_BYTES[token] for n, token in definition.tokens.items() if token in _FALLBACK_BYTES}
    return spelled


def stripped_prefix(definition: Definition) -> bytes:
    """Return what the decoder removes from the start of a text: one space, or nothing."""
    for step in _decoder_steps(definition):
        kind = step.get("type")
        if kind == "WordPiece":
            return b" "
        if kind == "Metaspace" and step.get("prepend_scheme") != "never" and step.get("add_prefix_space", True):
            return b" "
        if kind == "Strip" and step.get("start"):
            return str(step["content"]).encode() * int(step["start"])
    return b""


def _decoder_steps(definition: Definition) -> list[dict[str, Any]]:
    """Return the steps of the decoder. For a file without one, infer them from how it splits text."""
    steps = definition.steps("decoder")
    if steps:
        return steps
    splitting = definition.steps("pre_tokenizer")
    steps = [step for step in splitting if step.get("type") in ("ByteLevel", "Metaspace")]
    if not steps and any(step.get("type") in _DROPS_SPACES for step in splitting):
        prefix = definition.model.get("continuing_subword_prefix")
        if prefix or definition.model_type == "WordLevel":
            return [{"type": "WordPiece", "prefix": prefix}]
    return steps


def _rewrites(definition: Definition, steps: list[dict[str, Any]]) -> list[Callable[[str], str]]:
    """Return the changes that turn a token's marks for spaces into real spaces."""
    rewrites: list[Callable[[str], str]] = []
    for step in steps:
        kind = step.get("type")
        if kind == "Metaspace":
            rewrites.append(_replacing(step.get("replacement", "\u2581"), " "))
        elif kind == "Replace" and "String" in step["pattern"]:
            rewrites.append(_replacing(step["pattern"]["String"], step["content"]))
        elif kind == "CTC":
            rewrites.append(_replacing(step.get("word_delimiter_token", "|"), " "))
        elif kind == "WordPiece":
            rewrites.append(partial(_from_word_piece, step.get("prefix")))
    suffix = definition.model.get("end_of_word_suffix")
    if suffix:
        is_byte_level = any(step.get("type") == "ByteLevel" for step in steps)
        space = chr(CHARACTER_OF_BYTE[32]) if is_byte_level else " "
        rewrites.append(partial(re.compile(re.escape(suffix) + r"\Z").sub, space))
    return rewrites


def _replacing(old: str, new: str) -> Callable[[str], str]:
    return lambda token: token.replace(old, new)


def _from_word_piece(prefix: str | None, token: str) -> str:
    if prefix and token.startswith(prefix):
        return token[len(prefix) :]
    return " " + token


def to_byte_level(token: bytes) -> str:
    """Spell bytes as a byte-level vocabulary does."""
    return token.decode("latin-1").translate(CHARACTER_OF_BYTE)


def from_byte_level(token: str) -> bytes:
    """Return the bytes of a token of a byte-level vocabulary."""
    try:
        return token.translate(_BYTE_OF_CHARACTER).encode("latin-1")
    except UnicodeEncodeError:
        return token.encode()
