"""Checks on a column of ids, and on the columns that should have one value for each of its tokens."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tokenbale._base.errors import DataError
from tokenbale._base.quantities import plural
from tokenbale._model.columns import SEQ_LENGTHS
from tokenbale._model.per_token import flat_values, holds_numbers
from tokenbale._model.ragged import Ints, Ragged, is_list, lengths_of, row_sums
from tokenbale._model.tables import has_nulls
from tokenbale._model.token_rows import Locate, token_rows


@dataclass(frozen=True)
class Alignment:
    """Evidence on which lists have one value for each token. The evidence of batches adds up."""

    matching: dict[str, int] = field(default_factory=dict)  # by column, the rows that have one value for each token
    differing: dict[str, int] = field(default_factory=dict)

    @staticmethod
    def of(table: pa.Table, lengths: Ints) -> "Alignment":
        matching, differing = Counter[str](), Counter[str]()
        for column in table.schema:
            name = column.name
            if pa.types.is_struct(column.type):  # it counts as such a list if one of its fields does
                inner = Alignment.of(table.select([name]).flatten(), lengths)
                if inner.per_token:
                    matching[name] = max(inner.matching.values())
                elif inner.differing:
                    differing[name] = len(table)
            if not is_list(column.type) or name == SEQ_LENGTHS:
                continue
            own = lengths_of(table[name])
            filled = own > 0 if table[name].null_count else slice(None)
            differing[name] = int(np.count_nonzero(own[filled] != lengths[filled]))
            # Lists of one value match one-token rows by chance.
            matching[name] = int(np.count_nonzero((own == lengths) & (own > 1)))
        return Alignment(dict(+matching), dict(+differing))  # the plus sign drops the zeros

    def __add__(self, other: "Alignment") -> "Alignment":
        matching = Counter(self.matching) + Counter(other.matching)
        differing = Counter(self.differing) + Counter(other.differing)
        return Alignment(dict(matching), dict(differing))

    @property
    def per_token(self) -> list[str]:
        return [name for name in self.matching if name not in self.differing]

    @property
    def nearly_per_token(self) -> dict[str, int]:
        """The columns that fit at least nine rows in ten, each with the number of rows that it does not fit."""
        return {name: rows for name, rows in self.differing.items() if self.matching.get(name, 0) >= 9 * rows}


def require_aligned(table: pa.Table, name: str, ids: Ragged, locate: Locate) -> NDArray[Any]:
    """The values of a per-token column, joined. A row with more or fewer values than tokens is an error."""
    fix = f"Correct the row, or leave the column out with --drop-columns {name}."
    column = table[name] if name in table.column_names else pa.chunked_array([pa.nulls(len(table))])
    if column.type not in (pa.null(), pa.list_(pa.null())) and not holds_numbers(column.type):
        raise DataError(locate(0), f"in this row or a later one, column {name!r} is not a list of numbers", fix)
    lengths = np.zeros(len(table), np.int64) if column.type == pa.null() else lengths_of(column)
    if (lengths != ids.lengths).any():
        row = int((lengths != ids.lengths).argmax())
        tokens = plural(int(ids.lengths[row]), "token")
        problem = f"column {name!r} has {plural(int(lengths[row]), 'value')}, and the row has {tokens}"
        raise DataError(locate(row), problem, fix)
    if not len(ids.values):
        return np.empty(0, np.int64)
    values = pa.chunked_array([chunk.flatten() for chunk in column.chunks])
    if has_nulls(values):
        row = ids.row_of(values.is_null().index(True).as_py())
        raise DataError(locate(row), f"column {name!r} holds a null instead of a number", fix)
    return flat_values(column)


def attended(mask: NDArray[Any], offsets: Ints, locate: Locate) -> tuple[Ints, Ints]:
    """Where each row starts and ends without the padding that an attention mask marks, on either side."""
    if mask.all():
        return offsets[:-1], offsets[1:]
    is_real = mask != 0
    # A run of real tokens is cut wherever a row ends, so that each run lies in one row.
    continues = np.append(False, is_real[:-1] & is_real[1:])
    continues[offsets[offsets < len(mask)]] = False
    firsts, lasts = np.flatnonzero(is_real & ~continues), np.flatnonzero(is_real & ~np.append(continues[1:], False))
    rows = np.searchsorted(offsets, firsts, "right") - 1
    if (rows[1:] == rows[:-1]).any():
        fix = "Correct the row, or keep every token with --drop-columns attention_mask."
        raise DataError(
            locate(int(rows[(rows[1:] == rows[:-1]).argmax()])), "its attention_mask has a 0 between two 1s", fix
        )
    starts, stops = offsets[:-1].copy(), offsets[:-1].copy()
    starts[rows] = firsts
    stops[rows] = lasts + 1
    return starts, stops


def segment_totals(table: pa.Table, ids: Ragged, locate: Locate) -> Ints:
    """Each row's length without padding, by its `seq_lengths`."""
    if table[SEQ_LENGTHS].null_count:
        row = table[SEQ_LENGTHS].is_null().index(True).as_py()
        raise DataError(
            locate(row), f"its {SEQ_LENGTHS} are null", "Give the rows of each kind as a source of their own."
        )
    pieces = token_rows(table, SEQ_LENGTHS, locate)
    lengths = row_sums(pieces.values, pieces.offsets)
    wrong = (lengths > ids.lengths) | (lengths < 0)
    if wrong.any() or pieces.values.min(initial=0) < 0:
        fix = f"Leave them out with --drop-columns {SEQ_LENGTHS}."
        raise DataError(locate(int(wrong.argmax())), f"its {SEQ_LENGTHS} do not add up to the length of the row", fix)
    return lengths
