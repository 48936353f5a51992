"""A table's column of ids or text as checked rows."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from tokenbale._base.errors import DataError
from tokenbale._model.columns import is_text
from tokenbale._model.ragged import Ragged, is_integer_list

Locate = Callable[[int], str]  # from a row of a table to its place in a file


def token_rows(table: pa.Table, column: str | None, locate: Locate) -> Ragged:
    """A column of ids. A null row reads as an empty one."""
    fix = "Correct the row, or name another column with --column."
    kind = table[column].type if column in table.column_names else None
    if kind == pa.null() or (kind == pa.list_(pa.null()) and not any(len(c.values) for c in table[column].chunks)):
        return Ragged.from_lengths(np.empty(0, np.uint8), np.zeros(table.num_rows, np.int64))
    if kind is None or not is_integer_list(kind):
        raise DataError(locate(0), f"in this row or a later one, column {column!r} is not a list of ids", fix)
    first_row = 0
    for chunk in table[column].chunks:
        ids = chunk.flatten()
        if ids.null_count:
            row = first_row + chunk.value_parent_indices()[ids.is_null().index(True).as_py()].as_py()
            raise DataError(locate(row), f"column {column!r} holds a null instead of an id", fix)
        first_row += len(chunk)
    return Ragged.from_arrow(table[column])


def text_rows(table: pa.Table, column: str, locate: Locate) -> pa.ChunkedArray:
    """A column of text, as large strings. Parsed rows may lack it, or hold something else there."""
    kind = table[column].type if column in table.column_names else None
    if kind is None or not (is_text(kind) or kind == pa.null()):
        problem = f"in this row or a later one, column {column!r} is not text"
        raise DataError(locate(0), problem, "Correct the row, or name another column with --column.")
    return table[column].cast(pa.large_string())
