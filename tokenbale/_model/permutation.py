"""A seeded permutation of `0..n-1` that any task can compute for its own rows. Its values never change."""

import hashlib
from dataclasses import dataclass

import numpy as np

from tokenbale._model.ragged import Ints

_ROUNDS = 8


@dataclass(frozen=True)
class Permutation:
    """A Feistel network on the next power of four, applied again to any value that lands past `size`."""

    size: int
    seed: int
    purpose: str

    def __call__(self, numbers: Ints) -> Ints:
        keys = _keys(self.seed, self.purpose)
        half = np.uint64(max(((self.size - 1).bit_length() + 1) // 2, 3))
        mask = (np.uint64(1) << half) - np.uint64(1)
        values = numbers.astype(np.uint64)
        waiting = np.arange(len(numbers))
        while len(waiting):
            left, right = values[waiting] >> half, values[waiting] & mask
            for key in keys:
                left, right = right, left ^ (_mix(right + key) & mask)
            values[waiting] = (left << half) | right
            waiting = waiting[values[waiting] >= np.uint64(self.size)]
        return values.astype(np.int64)


def scrambled(values: Ints, seed: int, purpose: str) -> Ints:
    """Uniform 64-bit numbers that follow from these 64-bit numbers and the seed alone."""
    return _mix(values ^ _keys(seed, purpose)[0])


def _keys(seed: int, purpose: str) -> Ints:
    return np.frombuffer(hashlib.sha512(f"{purpose} {seed}".encode()).digest(), "<u8")[:_ROUNDS]


def _mix(values: Ints) -> Ints:
    """The finaliser of SplitMix64."""
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))
