"""Rows in batches of bounded size. NumPy is several times faster on arrays that fit the processor's cache."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from tokenbale._model.ragged import Ragged


def batches(rows: Ragged, size: int) -> Iterator[tuple[int, int]]:
    """The start and stop of consecutive rows with about `size` values. A longer row stays whole."""
    cuts = np.searchsorted(rows.offsets, np.arange(size, len(rows.values), size))
    return pairwise(sorted({0, *cuts.tolist(), len(rows)}))
