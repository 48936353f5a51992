"""Finds phrases in token ids, wherever they start or end within a token.

A phrase has many tokenizations, so we never look for its ids. We turn the ids into the bytes that they stand for, and
search those. For a few phrases, a table of the tokens that could lie at one byte of each phrase first rules out most
of the corpus.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from tokenbale._model.document_hashes import bytes_of
from tokenbale._model.ragged import Ints, Ragged, from_numpy, gather, offsets_of
from tokenbale._search.byte_search import ByteSearch

_CHUNK = 1 << 18  # tokens at a time
_FEW_PHRASES = 16
_ANCHORS = 24  # of each phrase
_SAMPLE = 1 << 16


@dataclass(frozen=True)
class Matches:
    """Each array has one value for each match."""

    phrases: Ints  # its number
    firsts: Ints  # the position of its first token
    lasts: Ints
    first_bytes: Ints  # where it starts within its first token

    def where(self, keep: Ints) -> "Matches":
        return Matches(self.phrases[keep], self.firsts[keep], self.lasts[keep], self.first_bytes[keep])


@dataclass(frozen=True)
class _Anchor:
    """One byte of a phrase, and every token that could hold that byte in a match."""

    before: int  # bytes of the phrase
    after: int
    tokens: Ints


@dataclass(frozen=True, eq=False)
class Matcher:
    """Finds phrases in ids. It can be pickled, and shared between threads."""

    spelling: Ragged  # the bytes of each id, never none. The last row also stands for every larger id.
    phrases: tuple[bytes, ...]  # distinct, and not empty

    @staticmethod
    def of_text(token_bytes: Ragged, phrases: Sequence[bytes]) -> "Matcher":
        """An id that stands for no text becomes the byte 0xFF, which no UTF-8 phrase holds."""
        values = np.insert(token_bytes.values, token_bytes.offsets[:-1][token_bytes.lengths == 0], 0xFF)
        return Matcher(Ragged.from_lengths(values, np.maximum(token_bytes.lengths, 1)), tuple(phrases))

    @staticmethod
    def of_ids(phrases: Sequence[tuple[int, ...]]) -> "Matcher":
        """Each id of the phrases is spelled like `<17>`, and any other id as a full stop."""
        used = set(chain.from_iterable(phrases))
        spelled = [b"."] * (max(used) + 2)
        for token in used:
            spelled[token] = b"<%d>" % token
        spelling = Ragged.from_lengths(np.frombuffer(b"".join(spelled), np.uint8), list(map(len, spelled)))
        return Matcher(spelling, tuple(b"".join(spelled[token] for token in phrase) for phrase in phrases))

    def __reduce__(self) -> tuple[Any, ...]:
        return Matcher, (self.spelling, self.phrases)

    @cached_property
    def reach(self) -> int:
        """No match has more tokens than this."""
        return max(map(len, self.phrases))

    def spell(self, values: Ints) -> Ragged:
        """The bytes of each id."""
        return bytes_of(self._spelled.take(from_numpy(self._clipped(values))))

    def find(self, values: Ints) -> Iterator[Matches]:
        """Every match in a flat array of ids, overlapping ones included."""
        values = self._clipped(values)
        anchors = self._rarest_anchors(values)
        is_anchor = np.zeros(len(self.spelling), bool)
        for anchor in anchors:
            is_anchor[anchor.tokens] = True
        size = max(_CHUNK, self.reach)
        for start in range(0, len(values), size):
            chunk = values[start : start + size + self.reach - 1]
            if anchors:
                starts, stops = _windows(np.flatnonzero(is_anchor.take(chunk)), anchors, len(chunk))
            else:
                starts, stops = np.array([0]), np.array([len(chunk)])
            if len(starts):
                found = self._find_in_windows(values, start + starts, start + stops)
                yield found.where(found.firsts < start + size)

    def _find_in_windows(self, values: Ints, starts: Ints, stops: Ints) -> Matches:
        text = self.spell(gather(values, starts, stops))
        phrases, first_bytes, end_bytes = self._in_bytes.find(text.values).T
        firsts = np.searchsorted(text.offsets, first_bytes, "right") - 1
        lasts = np.searchsorted(text.offsets, end_bytes) - 1
        joins = offsets_of(stops - starts)
        windows = np.searchsorted(joins, firsts, "right") - 1
        shifts = starts[windows] - joins[windows]
        matches = Matches(phrases, firsts + shifts, lasts + shifts, first_bytes - text.offsets[firsts])
        return matches.where(lasts < joins[windows + 1])

    def _clipped(self, values: Ints) -> Ints:
        last = len(self.spelling) - 1
        return np.minimum(values, last) if len(values) and int(values.max()) > last else values

    def _rarest_anchors(self, values: Ints) -> list[_Anchor]:
        """One anchor for each phrase, or none if they would rule out too little. The choice affects only speed."""
        if len(self.phrases) > _FEW_PHRASES:
            return []
        sample = values[:: len(values) // _SAMPLE + 1]
        counts = np.bincount(sample.astype(np.intp), minlength=len(self.spelling))
        anchors = [min(choices, key=lambda anchor: counts[anchor.tokens].sum()) for choices in self._anchors]
        kept = sum(int(counts[anchor.tokens].sum()) for anchor in anchors) * self.reach
        return anchors if kept <= len(sample) else []

    @cached_property
    def _anchors(self) -> list[list[_Anchor]]:
        return [
            [_anchor(self.spelling, phrase, place) for place in range(0, len(phrase), len(phrase) // _ANCHORS + 1)]
            for phrase in self.phrases
        ]

    @cached_property
    def _spelled(self) -> pa.Array:
        buffers = [None, pa.py_buffer(self.spelling.offsets), pa.py_buffer(self.spelling.values)]
        return pa.Array.from_buffers(pa.large_binary(), len(self.spelling), buffers)

    @cached_property
    def _in_bytes(self) -> ByteSearch:
        return ByteSearch(self.phrases)


def _anchor(spelling: Ragged, phrase: bytes, place: int) -> _Anchor:
    """Lay each token on the phrase so that it covers byte `place`, and keep it if they agree wherever they overlap."""
    spots = np.flatnonzero(spelling.values == phrase[place])
    tokens = np.searchsorted(spelling.offsets, spots, "right") - 1
    for step in (1, -1):
        open_ones, agrees = np.arange(len(spots)), np.ones(len(spots), bool)
        for other in range(place + step, len(phrase) if step > 0 else -1, step):
            there, owners = spots[open_ones] + other - place, tokens[open_ones]
            inside = (spelling.offsets[owners] <= there) & (there < spelling.offsets[owners + 1])
            open_ones, same = open_ones[inside], spelling.values[there[inside]] == phrase[other]
            agrees[open_ones[~same]] = False
            open_ones = open_ones[same]
            if not len(open_ones):
                break
        spots, tokens = spots[agrees], tokens[agrees]
    return _Anchor(place, len(phrase) - place - 1, np.unique(tokens))


def _windows(places: Ints, anchors: Sequence[_Anchor], size: int) -> tuple[Ints, Ints]:
    """The stretches of tokens that a match with an anchor at one of these places could cover. Touching ones merge."""
    starts = np.maximum(places - max(anchor.before for anchor in anchors), 0)
    stops = np.minimum(places + max(anchor.after for anchor in anchors) + 1, size)
    gaps = np.flatnonzero(starts[1:] > stops[:-1])
    return np.append(starts[:1], starts[gaps + 1]), np.append(stops[gaps], stops[-1:])
