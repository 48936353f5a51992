"""Documents in which a run of 1 to 13 tokens repeats at least 32 times in a row. OLMo 2 traced loss spikes to them."""

import numpy as np

from tokenbale._model.batching import batches
from tokenbale._model.ragged import Ints, Ragged, ramp

LONGEST_RUN = 13
REPEATS = 32

_BATCH = 1 << 19
_EIGHT_TRUE = np.uint64(0x0101010101010101)


def repetitive(rows: Ragged) -> Ints:
    """True for each row that has such a repetition."""
    return repetition_starts(rows) >= 0


def repetition_starts(rows: Ragged) -> Ints:
    """The position in each row at which its first repetition starts, or -1."""
    starts = np.full(len(rows), -1)
    for first, stop in batches(rows, _BATCH):
        batch = rows.slice(first, stop)
        for period in range(1, LONGEST_RUN + 1):
            suspects = _suspects(batch, period)
            if not len(suspects):
                continue
            found, positions = _confirm(batch.take(suspects), period)
            numbers = first + suspects[found]
            starts[numbers] = np.where(starts[numbers] < 0, positions, np.minimum(starts[numbers], positions))
    return starts


def _suspects(rows: Ragged, period: int) -> Ints:
    """The rows that may repeat a run of `period` tokens. It looks at whole groups of eight tokens, which is quick."""
    same = rows.values[period:] == rows.values[:-period]
    eights = same[: len(same) // 8 * 8].view(np.uint64) == _EIGHT_TRUE
    groups = np.flatnonzero(eights)
    more = ((REPEATS - 1) * period - 7) // 8 - 1  # a repetition covers its first whole group and at least so many more
    positions = 8 * groups[:-more][groups[more:] - groups[:-more] == more]
    return np.unique(np.searchsorted(rows.offsets, positions, "right") - 1)


def _confirm(rows: Ragged, period: int) -> tuple[Ints, Ints]:
    """The rows that repeat a run of `period` tokens often enough, and where each first does."""
    same = np.zeros(len(rows.values), bool)
    same[:-period] = rows.values[period:] == rows.values[:-period]
    tails = np.minimum(rows.lengths, period)  # these tokens were compared with the next row
    same[np.repeat(rows.offsets[1:], tails) - 1 - ramp(tails)] = False
    starts, stops = np.flatnonzero(np.diff(same, prepend=False)).reshape(-1, 2).T
    starts = starts[stops - starts >= (REPEATS - 1) * period]
    found, firsts = np.unique(np.searchsorted(rows.offsets, starts, "right") - 1, return_index=True)
    return found, starts[firsts] - rows.offsets[found]
