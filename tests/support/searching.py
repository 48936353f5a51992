"""Helpers for the tests of searching and auditing."""

import numpy as np

from support.corpora import flat
from tokenbale._model.ragged import Ragged


def ragged(rows, dtype="uint16"):
    return Ragged.from_lengths(np.array(flat(rows), dtype), [len(row) for row in rows])


def runs(row, length):
    return [tuple(row[start : start + length]) for start in range(len(row) - length + 1)]


def naive_repetition_start(row):
    for start in range(len(row)):
        for period in range(1, 14):
            if start + 32 * period <= len(row) and row[start : start + 32 * period] == row[start : start + period] * 32:
                return start
    return -1
