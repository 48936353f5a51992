"""EOS and BOS at the edges of documents. One that is already there is not added again."""

from collections.abc import Sequence

import numpy as np

from tokenbale._model.corpus import ADDED_BOS, ADDED_EOS
from tokenbale._model.ragged import COPY, Ints, Ragged, assemble, gather, interleave


def lacking(rows: Ragged, eos: int | None, bos: int | None) -> Ints:
    """Each row's marks: the separators that it does not have."""
    marks, filled = np.zeros(len(rows), np.uint8), rows.lengths > 0
    for mark, token, edges in ((ADDED_EOS, eos, rows.offsets[1:] - 1), (ADDED_BOS, bos, rows.offsets[:-1])):
        if token is not None:
            has = np.zeros(len(rows), bool)
            has[filled] = rows.values[edges[filled]].astype(np.int64) == token
            marks[~has] |= mark
    return marks


def _sizes(marks: Ints) -> tuple[Ints, Ints]:
    return (marks & ADDED_BOS > 0).astype(np.int64), (marks & ADDED_EOS > 0).astype(np.int64)


def add(rows: Ragged, marks: Ints, eos: int | None, bos: int | None) -> Ragged:
    if not marks.any():
        return rows
    before, after = _sizes(marks)
    fills = np.tile([bos or 0, COPY, eos or 0], len(rows))
    values = assemble(rows.values, np.repeat(rows.offsets[:-1], 3), interleave(before, rows.lengths, after), fills)
    return Ragged.from_lengths(values, before + rows.lengths + after)


def remove(rows: Ragged, marks: Ints) -> Ragged:
    if not marks.any():
        return rows
    before, after = _sizes(marks)
    starts = np.minimum(rows.offsets[:-1] + before, rows.offsets[1:])
    stops = np.maximum(rows.offsets[1:] - after, starts)
    return Ragged.from_lengths(gather(rows.values, starts, stops), stops - starts)


def strip(rows: Ragged, firsts: Sequence[int], lasts: Sequence[int]) -> Ragged:
    """The rows without a first and a last id that is one of these."""
    marks, filled = np.zeros(len(rows), np.uint8), rows.lengths > 0
    for mark, ids, edges in ((ADDED_EOS, lasts, rows.offsets[1:] - 1), (ADDED_BOS, firsts, rows.offsets[:-1])):
        marks[filled] |= np.isin(rows.values[edges[filled]], ids) * np.uint8(mark)
    return remove(rows, marks)
