"""Encode a very long text in pieces, with the same ids as one call would give.

A library needs 10 to 170 bytes of memory for each byte of a text. So a long text is cut at the end of a word. Each
piece is encoded together with some text before it, whose ids are then removed. The tokenizer thus never takes the
start of a piece for the start of a text.
"""

import re
from collections.abc import Iterator
from itertools import islice

import numpy as np

from tokenbale._base import limits
from tokenbale._base.errors import DataError
from tokenbale._model.ragged import Ints
from tokenbale._tokenizers.definition import SENTENCEPIECE, Definition
from tokenbale._tokenizers.library import Codec

PIECE_BYTES = limits.MIB
LIMIT_BYTES = 8 * limits.MIB  # the most that goes to a library in one call
_CONTEXT_BYTES = 2048
_TRIES = 200

# These match just after a word. The bytes in the second are the Chinese full stop and comma.
_BEFORE_SPACE = rb"(?<=[^\x00-\x20]) "
_BEFORE_PUNCTUATION = rb"(?<=[A-Za-z0-9\x80-\xbf])(?:[\t-/:-@]|\xe3\x80\x82|\xef\xbc\x8c)"


def cutting_places(definition: Definition) -> re.Pattern[bytes] | None:
    """Return the pattern of places at which this tokenizer's texts may be cut, or None if there are none.

    A Unigram model sums scores over all that it is given, so rounding lets distant text change its choice.
    """
    if definition.model_type == SENTENCEPIECE:
        return re.compile(_BEFORE_SPACE) if definition.model.get("algorithm") == "BPE" else None
    if definition.model_type == "Unigram":
        splits_words = any(step.get("split", True) for step in definition.steps("pre_tokenizer"))
        return re.compile(_BEFORE_SPACE) if splits_words else None
    return re.compile(_BEFORE_SPACE + b"|" + _BEFORE_PUNCTUATION)


def encode(text: bytes, codec: Codec, places: re.Pattern[bytes] | None, name: str) -> Iterator[Ints]:
    """Yield the ids of each piece of a text in UTF-8."""
    start, context, context_ids = 0, "", np.empty(0, np.int64)
    while start < len(text):
        stop = _next_cut(text, start, codec, places, name)
        (ids,) = codec.encode([context + text[start:stop].decode()])
        if not np.array_equal(ids[: len(context_ids)], context_ids):
            raise _cannot_cut(text, start, name)
        yield ids[len(context_ids) :]
        start, context = stop, _before(text, stop)
        (context_ids,) = codec.encode([context])


def _next_cut(text: bytes, start: int, codec: Codec, places: re.Pattern[bytes] | None, name: str) -> int:
    """Return the first place after a piece's length at which the following text changes no earlier id."""
    if places is not None:
        for match in islice(places.finditer(text, start + PIECE_BYTES, start + LIMIT_BYTES), _TRIES):
            cut = match.start()
            before, after = _before(text, cut), text[cut : cut + _CONTEXT_BYTES].decode(errors="ignore")
            alone, together = codec.encode([before, before + after])
            if np.array_equal(together[: len(alone)], alone):
                return cut
    if len(text) - start > LIMIT_BYTES:
        raise _cannot_cut(text, start, name)
    return len(text)


def _before(text: bytes, place: int) -> str:
    return text[max(place - _CONTEXT_BYTES, 0) : place].decode(errors="ignore")


def _cannot_cut(text: bytes, start: int, name: str) -> DataError:
    problem = (
        f"it has {len(text):,} bytes, and after byte {start:,} there is no place at which {name} can split it. "
        f"That passes the limit of {LIMIT_BYTES:,} bytes that are tokenized in one piece"
    )
    where = f"the text that starts with {text[:40].decode(errors='ignore')!r}"
    return DataError(where, problem, "Split this text into shorter documents, or leave it out.")
