"""Labels, loss masks and spans are three ways to say which tokens are trained. This turns each into the others."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tokenbale._base.errors import DataError
from tokenbale._model.columns import SPAN_END, SPANS, mark
from tokenbale._model.per_token import IGNORED, PerToken, holds_labels, meaning_of, says_what_is_trained
from tokenbale._model.ragged import Ints, Ragged, lengths_of, ramp
from tokenbale._model.token_rows import Locate
from tokenbale._pipeline.scan.alignment import require_aligned


def is_mask(field: pa.Field) -> bool:
    """Whether the column says which tokens are trained, in any of the three ways."""
    return says_what_is_trained(meaning_of(field)) or (field.name == SPANS and bool(mark(field, SPAN_END)))


def trained(table: pa.Table, names: Sequence[str], ids: Ragged, locate: Locate) -> NDArray[np.bool_]:
    """For each token, whether all of these columns say that it is trained."""
    flags = np.ones(len(ids.values), bool)
    for name in names:
        if name in table.column_names and mark(table.field(name), SPAN_END):
            flags[_inside_spans(table, name, ids, locate)] = False
            continue
        values = require_aligned(table, name, ids, locate)
        if holds_labels(name):
            _require_same(
                name, (values == IGNORED) | (values == ids.values), "a label that is not its token's id", ids, locate
            )
            flags &= values != IGNORED
        else:
            _require_same(name, (values == 0) | (values == 1), "a weight other than 0 and 1", ids, locate)
            flags &= values != 0
    return flags


def as_column(column: PerToken, flags: NDArray[np.bool_], ids: Ints) -> NDArray[Any]:
    return np.where(flags, ids.astype(np.int64), IGNORED) if column.meaning == "labels" else flags


def _require_same(name: str, is_plain: NDArray[np.bool_], what: str, ids: Ragged, locate: Locate) -> None:
    if not is_plain.all():
        problem = f"column {name!r} holds {what}, so it cannot be rewritten as the mask that the output takes"
        fix = "To keep the column, write it as Parquet, MDS or JSON Lines, without sources that lack it."
        raise DataError(locate(ids.row_of(int(is_plain.argmin()))), problem, fix)


def _inside_spans(table: pa.Table, name: str, ids: Ragged, locate: Locate) -> Ints:
    """The positions of the tokens that the spans cover. Spans mark what is not trained."""
    column = table[name].combine_chunks()
    rows = np.repeat(np.arange(len(column)), lengths_of(column))
    starts, stops = Ragged.from_arrow(column.flatten()).values.astype(np.int64).reshape(-1, 2).T
    if mark(table.field(name), SPAN_END) == "included":
        stops = stops + 1
    wrong = (starts < 0) | (stops < starts) | (stops > ids.lengths[rows])
    if wrong.any():
        fix = f"Correct the row, or leave the column out with --drop-columns {name}."
        raise DataError(locate(int(rows[wrong.argmax()])), f"a span in {name!r} lies outside the row", fix)
    return np.repeat(ids.offsets[rows] + starts, stops - starts) + ramp(stops - starts)
