"""Counts and the digest of a run of rows. Tallies of neighbouring runs add up, so parts hash in parallel.

The digest is defined in docs/stored-formats.md. It guards against accidents and is not collision-resistant.
"""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from itertools import accumulate, repeat, zip_longest

import numpy as np

from tokenbale._model.ragged import Ints, Ragged

PRIME = (1 << 61) - 1
BASE = 0x1D2B_5F3A_9C47_E681
_BLOCK = 1 << 14


@cache
def _powers() -> Ints:
    """The powers of BASE for one block, as halves of 31 bits: times a 32-bit value, each still fits 64."""
    powers = np.array(list(accumulate(repeat(BASE, _BLOCK - 1), lambda a, b: a * b % PRIME, initial=1)), np.uint64)
    return np.stack([powers & np.uint64((1 << 31) - 1), powers >> np.uint64(31)])


def polynomial(values: Ints, smallest: int, largest: int) -> int:
    """The sum of `(values[i] mod 2**64) * BASE**i`, modulo PRIME."""
    if smallest < 0 or largest >= 1 << 19:  # past this, the sum over a block could overflow
        wide = values.astype(np.uint64)
        shifts = range(0, 64 if smallest < 0 else largest.bit_length(), 16)
        return sum(polynomial((wide >> np.uint64(n)).astype(np.uint16), 0, 0) << n for n in shifts) % PRIME
    values = values.view(f"u{values.itemsize}")
    whole = len(values) - len(values) % _BLOCK
    sums = np.einsum("ij,kj->ik", values[:whole].reshape(-1, _BLOCK), _powers()).tolist()
    sums.append(np.einsum("j,kj->k", values[whole:], _powers()[:, : len(values) - whole]).tolist())
    step = pow(BASE, _BLOCK, PRIME)
    total = 0
    for low, high in reversed(sums):
        total = (total * step + low + (high << 31)) % PRIME
    return total


@dataclass(frozen=True)
class Tally:
    """`histogram[k]` counts the rows whose length has `k` bits: empty, 1, 2-3, 4-7 and so on."""

    rows: int = 0
    tokens: int = 0
    smallest_id: int | None = None
    largest_id: int | None = None
    shortest: int | None = None
    longest: int | None = None
    histogram: tuple[int, ...] = ()
    id_sum: int = 0
    length_sum: int = 0

    @staticmethod
    def of(rows: Ragged) -> "Tally":
        if not len(rows):
            return Tally()
        values, lengths = rows.values, rows.lengths
        smallest, largest = (int(values.min()), int(values.max())) if len(values) else (None, None)
        longest = int(lengths.max())
        return Tally(
            rows=len(rows),
            tokens=len(values),
            smallest_id=smallest,
            largest_id=largest,
            shortest=int(lengths.min()),
            longest=longest,
            histogram=tuple(np.bincount(np.frexp(lengths)[1]).tolist()),
            id_sum=polynomial(values, smallest or 0, largest or 0),
            length_sum=polynomial(lengths, 0, longest),
        )

    @staticmethod
    def total(tallies: Iterable["Tally"]) -> "Tally":
        return reduce(Tally.then, tallies, Tally())

    def then(self, later: "Tally") -> "Tally":
        """The tally of these rows followed by those."""
        return Tally(
            rows=self.rows + later.rows,
            tokens=self.tokens + later.tokens,
            smallest_id=min(_known(self.smallest_id, later.smallest_id), default=None),
            largest_id=max(_known(self.largest_id, later.largest_id), default=None),
            shortest=min(_known(self.shortest, later.shortest), default=None),
            longest=max(_known(self.longest, later.longest), default=None),
            histogram=added_histograms(self.histogram, later.histogram),
            id_sum=(self.id_sum + later.id_sum * pow(BASE, self.tokens, PRIME)) % PRIME,
            length_sum=(self.length_sum + later.length_sum * pow(BASE, self.rows, PRIME)) % PRIME,
        )

    @property
    def digest(self) -> str:
        text = f"tokenbale-1 {self.rows} {self.tokens} {self.id_sum} {self.length_sum}"
        return hashlib.sha256(text.encode()).hexdigest()[:32]


def added_histograms(*histograms: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(map(sum, zip_longest(*histograms, fillvalue=0)))


def total_if_known(counts: Sequence[int | None]) -> int | None:
    """The sum of the counts. None if there are none, or if any of them is unknown."""
    known = _known(*counts)
    if not counts or len(known) < len(counts):
        return None
    return sum(known)


def _known(*values: int | None) -> list[int]:
    return [value for value in values if value is not None]
