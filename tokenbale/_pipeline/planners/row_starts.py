"""Where rows start in a stream of tokens, when each row must start with BOS and none may get a second one."""

from dataclasses import dataclass

import numpy as np

from tokenbale._model.corpus import Corpus
from tokenbale._model.ragged import Ints, Ragged


class _BosPlaces:
    """A row that starts with BOS takes `length` tokens, and any other gets a BOS and takes one fewer."""

    def __init__(self, values: Ints, length: int, bos: int) -> None:
        self.size = len(values)
        self.step = length - 1
        places = np.flatnonzero(values == bos)
        self._keys = np.append(np.sort(places % self.step * self.size + places), np.iinfo(np.int64).max)

    def next_hit(self, starts: Ints) -> Ints:
        """For rows from each of `starts` on, the start of the first that has its own BOS; `size` or more if none."""
        base = starts % self.step * self.size
        return np.maximum(self._keys[np.searchsorted(self._keys, base + np.minimum(starts, self.size))] - base, starts)


def row_starts(values: Ints, length: int, bos: int | None) -> Ints:
    """The start of each row that starts within `values`, and of the next."""
    if bos is None:
        return np.arange(0, len(values) + length, length)
    places = _BosPlaces(values, length, bos)
    runs = []
    at = 0
    while True:
        hit = int(places.next_hit(np.array([at]))[0])
        if hit >= len(values):
            break
        runs.append(np.arange(at, hit + 1, places.step))
        at = hit + length
    return np.concatenate([*runs, np.arange(at, max(len(values), at) + places.step, places.step)])


@dataclass(frozen=True)
class Phases:
    """How a span would be cut, for each place at which its first row could start."""

    rows: tuple[int, ...]  # that start in it
    hits: tuple[int, ...]  # those rows that start with a BOS of their own
    last_is_hit: tuple[bool, ...]


def phases(length: int, bos: int, task: tuple[Corpus, int]) -> Phases:
    corpus, size = task
    places = _BosPlaces(Ragged.from_arrow(corpus.read(corpus.spans[0])[corpus.column]).values[:size], length, bos)
    at = np.arange(min(length, size))
    rows, hits = np.zeros_like(at), np.zeros_like(at)
    while True:
        found = places.next_hit(at)
        going = found < size
        if not going.any():
            break
        rows[going] += (found - at)[going] // places.step + 1
        hits += going
        at[going] = found[going] + length
    rest = -(np.minimum(at - size, 0) // places.step)
    return Phases(tuple((rows + rest).tolist()), tuple(hits.tolist()), tuple((rest == 0).tolist()))
