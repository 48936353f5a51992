"""How much of each packed row holds documents, and how much is padding."""

import numpy as np

from tokenbale._model.ragged import Ints, Ragged, offsets_of


def used_lengths(seq_lengths: Ragged, row_lengths: Ints) -> tuple[Ints, Ints]:
    """The sum of each row's `seq_lengths`, and whether it fits: none is negative, and the row is long enough."""
    used = np.diff(offsets_of(seq_lengths.values)[seq_lengths.offsets])
    fits = used <= row_lengths
    fits[np.searchsorted(seq_lengths.offsets, np.flatnonzero(seq_lengths.values < 0), "right") - 1] = False
    return used, fits


def lengths_before_padding(rows: Ragged, pad: int, eos: int | None) -> Ints:
    """Each row's length without the pad ids at its end. If `pad` is also EOS, the first one ends the last document."""
    runs = final_runs(rows, pad)
    if pad == eos:
        runs = np.maximum(runs - 1, 0)
    return rows.lengths - runs


def final_runs(rows: Ragged, token: int) -> Ints:
    """How many times `token` stands at the end of each row."""
    runs, filled = np.zeros(len(rows), np.int64), np.flatnonzero(rows.lengths)
    numbers = filled[rows.values[rows.offsets[filled + 1] - 1] == token]
    padded = rows.take(numbers)
    is_token = padded.values == token
    run_starts = np.flatnonzero(is_token & np.diff(is_token, prepend=False))
    last_starts = run_starts[np.searchsorted(run_starts, padded.offsets[1:]) - 1]
    runs[numbers] = np.minimum(padded.offsets[1:] - last_starts, padded.lengths)
    return runs
