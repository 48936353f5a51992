"""EOS and BOS at the edges of documents. One that is already there is not added again."""

from collections.abc import Sequence

import numpy as np

from tokenbale._model.corpus import ADDED_BOS, ADDED_EOS
from tokenbale._model.per_token import BOS, EOS, Tokens
from tokenbale._model.ragged import COPY, Ints, Ragged, interleave, offsets_of


def lacking(rows: Ragged, eos: int | None, bos: int | None) -> Ints:
    """For each row, the separators that it does not have, as the bits ADDED_EOS and ADDED_BOS. Those are its marks."""
    marks = np.zeros(len(rows), np.uint8)
    filled = rows.lengths > 0
    for mark, token, edges in ((ADDED_EOS, eos, rows.offsets[1:] - 1), (ADDED_BOS, bos, rows.offsets[:-1])):
        if token is not None:
            has = np.zeros(len(rows), bool)
            has[filled] = rows.values[edges[filled]].astype(np.int64) == token
            marks[~has] |= mark
    return marks


def totals(marks: Ints) -> tuple[int, int]:
    """How many rows are marked for an EOS, and how many for a BOS."""
    return int(np.count_nonzero(marks & ADDED_EOS)), int(np.count_nonzero(marks & ADDED_BOS))


def _sizes(marks: Ints) -> tuple[Ints, Ints]:
    """For each row, how many separators its marks put before it, and how many after it."""
    return (marks & ADDED_BOS > 0).astype(np.int64), (marks & ADDED_EOS > 0).astype(np.int64)


def add(tokens: Tokens, offsets: Ints, marks: Ints, eos: int | None, bos: int | None) -> tuple[Tokens, Ints]:
    """The rows with the separators that their marks name, and their new offsets."""
    if not marks.any():
        return tokens, offsets
    before, after = _sizes(marks)
    lengths = np.diff(offsets)
    kinds = np.tile([BOS, COPY, EOS], len(marks))
    joined = tokens.assemble(np.repeat(offsets[:-1], 3), interleave(before, lengths, after), kinds, bos=bos, eos=eos)
    return joined, offsets_of(before + lengths + after)


def remove(tokens: Tokens, offsets: Ints, marks: Ints) -> tuple[Tokens, Ints]:
    """The rows without the separators that their marks name, and their new offsets."""
    if not marks.any():
        return tokens, offsets
    before, after = _sizes(marks)
    starts = np.minimum(offsets[:-1] + before, offsets[1:])
    stops = np.maximum(offsets[1:] - after, starts)
    return tokens.gather(starts, stops), offsets_of(stops - starts)


def count(marks: Ints) -> Ints:
    """How many separators each row's marks name."""
    before, after = _sizes(marks)
    return before + after


def strip(rows: Ragged, firsts: Sequence[int], lasts: Sequence[int]) -> Ragged:
    """The rows without a first and a last id that is one of these."""
    marks = np.zeros(len(rows), np.uint8)
    filled = rows.lengths > 0
    for mark, ids, edges in ((ADDED_EOS, lasts, rows.offsets[1:] - 1), (ADDED_BOS, firsts, rows.offsets[:-1])):
        marks[filled] |= np.where(np.isin(rows.values[edges[filled]], ids), np.uint8(mark), np.uint8(0))
    tokens, offsets = remove(Tokens(rows.values, {}), rows.offsets, marks)
    return Ragged(tokens.ids, offsets)
