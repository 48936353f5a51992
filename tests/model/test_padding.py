"""Where the padding of a row starts."""

import random

import numpy as np
import pytest

from tokenbale._model.padding import lengths_before_padding, used_lengths
from tokenbale._model.ragged import Ragged


def ragged(rows):
    return Ragged.from_lengths(np.array([value for row in rows for value in row], np.int64), [len(row) for row in rows])


@pytest.mark.parametrize("eos", [0, 1])
def test_only_the_pad_ids_at_the_end_of_a_row_are_padding(eos):
    chance = random.Random(1)
    rows = [chance.choices([0, 0, 1, 2], k=chance.randrange(6)) for _ in range(500)]
    kept_pads = 1 if eos == 0 else 0
    expected = [min(len(bytes(row).rstrip(b"\0")) + kept_pads, len(row)) for row in rows]
    assert lengths_before_padding(ragged(rows), 0, eos).tolist() == expected


def test_seq_lengths_do_not_fit_if_one_is_negative_or_they_pass_the_end_of_the_row():
    used, fits = used_lengths(ragged([[2, 1], [], [-1, 3], [4, 1], [4]]), np.full(5, 4))
    assert used.tolist() == [3, 0, 2, 5, 4]
    assert fits.tolist() == [True, True, False, False, True]
