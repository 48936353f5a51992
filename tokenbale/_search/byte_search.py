"""Finds every occurrence of some phrases in bytes.

An Aho-Corasick automaton does that, but one for thousands of phrases is too large for the processor's cache, and slow.
So a sieve first rules out most of the text. A match of 15 bytes holds 12 that start at a multiple of 4, wherever it
lies. The sieve hashes each such gram of the text, and keeps only the stretches around the hashes that a phrase has.
"""

from collections.abc import Sequence
from itertools import chain, pairwise

import ahocorasick_rs
import numpy as np

from tokenbale._model.ragged import Ints, gather, offsets_of

_STRIDE, _GRAM = 4, 12
_SHORTEST = _GRAM + _STRIDE - 1  # phrase that the sieve can find
_FEWEST_TO_SIEVE = 200  # phrases
_JUDGED_BYTES = 256  # of each phrase
_TABLE_BITS = 22
_MIXER = np.uint32(0x9E3779B1)
_DFA_BYTES = 1 << 16  # of phrases. A DFA is quickest, but takes up to a kilobyte for each of their bytes.


class ByteSearch:
    """Finds phrases in bytes. They must be distinct and not empty. It can be shared between threads."""

    def __init__(self, phrases: Sequence[bytes]) -> None:
        is_sieved = np.array([len(phrase) >= _SHORTEST for phrase in phrases])
        if is_sieved.sum() < _FEWEST_TO_SIEVE:
            is_sieved[:] = False
        self._finders: list[_Automaton] = []
        if is_sieved.any():
            self._finders.append(_Sieved(phrases, np.flatnonzero(is_sieved)))
        if not is_sieved.all():
            self._finders.append(_Automaton(phrases, np.flatnonzero(~is_sieved)))

    def find(self, text: Ints) -> Ints:
        """A line for each match, overlapping ones included: the phrase's number, its first byte and its end."""
        return np.concatenate([finder.find(text) for finder in self._finders])


class _Automaton:
    """Finds the phrases that have these numbers."""

    def __init__(self, phrases: Sequence[bytes], numbers: Ints) -> None:
        own, kinds = [phrases[number] for number in numbers.tolist()], ahocorasick_rs.Implementation
        kind = kinds.DFA if sum(map(len, own)) <= _DFA_BYTES else kinds.ContiguousNFA
        self._automaton, self._numbers = ahocorasick_rs.BytesAhoCorasick(own, implementation=kind), numbers

    def find(self, text: Ints) -> Ints:
        found = self._automaton.find_matches_as_indexes(text.tobytes(), overlapping=True)
        matches = np.fromiter(chain.from_iterable(found), np.int64).reshape(-1, 3)
        matches[:, 0] = self._numbers[matches[:, 0]]
        return matches


class _Sieved(_Automaton):
    def __init__(self, phrases: Sequence[bytes], numbers: Ints) -> None:
        super().__init__(phrases, numbers)
        own = [phrases[number] for number in numbers.tolist()]
        # Four neighbouring grams of each phrase. In any match, one of them starts at a multiple of 4.
        chosen = zip(own, _rarest_places(own), strict=True)
        places = [(phrase, place + shift) for phrase, place in chosen for shift in range(_STRIDE)]
        grams = np.frombuffer(b"".join(phrase[at : at + _GRAM] for phrase, at in places), np.uint8)
        self._hashes, slots = np.unique(_gram_hashes(grams)[:: _GRAM // _STRIDE], return_inverse=True)
        # How far a match may reach before and after the start of a gram that has each hash.
        self._before, self._after = np.zeros((2, len(self._hashes)), np.int64)
        np.maximum.at(self._before, slots, [at for _, at in places])
        np.maximum.at(self._after, slots, [len(phrase) - at for phrase, at in places])
        self._table = np.zeros(1 << _TABLE_BITS, bool)
        self._table[self._hashes >> np.uint32(32 - _TABLE_BITS)] = True

    def find(self, text: Ints) -> Ints:
        starts, stops = self._stretches(text)
        matches, joins = super().find(gather(text, starts, stops)), offsets_of(stops - starts)
        owners = np.searchsorted(joins, matches[:, 1], "right") - 1
        is_inside = matches[:, 2] <= joins[owners + 1]
        matches[:, 1:] += (starts[owners] - joins[owners])[:, None]
        return matches[is_inside]

    def _stretches(self, text: Ints) -> tuple[Ints, Ints]:
        """Ascending stretches that do not overlap. Every match lies within one."""
        hashes = _gram_hashes(text)
        grams = np.flatnonzero(self._table.take(hashes >> np.uint32(32 - _TABLE_BITS)))
        slots = np.minimum(self._hashes.searchsorted(hashes[grams]), len(self._hashes) - 1)
        is_known = self._hashes[slots] == hashes[grams]
        places, slots = grams[is_known] * _STRIDE, slots[is_known]
        starts = np.sort(np.maximum(places - self._before[slots], 0))
        stops = np.sort(np.minimum(places + self._after[slots], len(text)))
        gaps = np.flatnonzero(starts[1:] > stops[:-1])
        return np.append(starts[:1], starts[gaps + 1]), np.append(stops[gaps], stops[-1:])


def _rarest_places(phrases: Sequence[bytes]) -> list[int]:
    """Where each phrase has the 15 bytes that are least like the rest of the phrases. It affects only speed."""
    heads = [phrase[:_JUDGED_BYTES] for phrase in phrases]
    joined = b"".join(heads)
    words = np.ndarray(len(joined) - 3, np.uint32, joined, strides=(1,))  # the four bytes from each place on
    slots = (words * _MIXER) >> np.uint32(32 - _TABLE_BITS)
    commonness = np.log(np.bincount(slots)[slots], dtype=np.float32)
    costs = np.convolve(commonness, np.ones(_SHORTEST - 3, np.float32), "valid")
    bounds = pairwise(offsets_of([len(head) for head in heads]).tolist())
    return [int(costs[start : stop - _SHORTEST + 1].argmin()) for start, stop in bounds]


def _gram_hashes(text: Ints) -> Ints:
    """A 32-bit hash of the 12 bytes from each multiple of 4 on."""
    words = text[: len(text) - len(text) % _STRIDE].view(np.uint32)
    hashes = words[:-2] * _MIXER
    for later in (words[1:-1], words[2:]):
        hashes += later
        hashes *= _MIXER
    return hashes
