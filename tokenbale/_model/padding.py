"""How much of each row holds documents, and how much is padding."""

import numpy as np
import pyarrow as pa

from tokenbale._model.per_token import holds_numbers
from tokenbale._model.ragged import Ints, Ragged, lengths_of, offsets_of, row_sums


def used_lengths(seq_lengths: Ragged, row_lengths: Ints) -> tuple[Ints, Ints]:
    """The sum of each row's `seq_lengths`, and whether it fits: none is negative, and the row is long enough."""
    used = row_sums(seq_lengths.values, seq_lengths.offsets)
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


def attended_bounds(table: pa.Table, column: str, mask: str | None) -> tuple[Ints, Ints]:
    """The offsets at which each row starts and stops, without the padding that its attention mask marks.

    A row counts whole if it has no mask of its own length.
    """
    stops = lengths_of(table[column])
    starts = np.zeros_like(stops)
    if mask not in table.column_names or not holds_numbers(table[mask].type):
        return starts, stops
    masks, sizes = table[mask], lengths_of(table[mask])
    flags = pa.chunked_array([chunk.flatten() for chunk in masks.chunks], masks.type.value_type).to_numpy()
    real, offsets = np.flatnonzero(flags), offsets_of(sizes)
    edges = np.searchsorted(real, offsets)
    fits, has_real = sizes == stops, np.diff(edges) > 0
    stops[fits & ~has_real] = 0
    rows = np.flatnonzero(fits & has_real)
    starts[rows] = real[edges[rows]] - offsets[rows]
    stops[rows] = real[edges[rows + 1] - 1] + 1 - offsets[rows]
    return starts, stops
