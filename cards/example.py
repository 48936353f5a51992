"""The example row that a card shows."""

import json
from collections.abc import Callable

import pyarrow as pa

from tokenbale._model.config import Example
from tokenbale._model.ragged import is_list

_IDS = 64
_ITEMS = 12
_LETTERS = 100


def example_of(table: pa.Table, column: str | None, decode: Callable[[list[int]], str] | None = None) -> Example:
    """The start of the table's first row. `column` holds the token ids, and `decode` turns ids into text."""
    values = {name: _shortened(table[name][0]) for name in table.column_names if name != column}
    if column is None:
        return Example((), None, values)
    row = table[column][0]
    ids = row.values[:_IDS].to_pylist() if row.is_valid else []
    return Example(tuple(ids), decode(ids) if decode and ids else None, values)


def _shortened(value: pa.Scalar) -> str:
    is_cut = is_list(value.type) and value.is_valid and len(value) > _ITEMS
    try:
        plain = value.values[:_ITEMS].to_pylist() if is_cut else value.as_py()
    except (ValueError, OverflowError):  # such as a date that Python cannot hold
        return f"({value.type})"
    if isinstance(plain, str):
        plain = plain[: _LETTERS + 1]
    text = json.dumps(plain, ensure_ascii=False, default=_as_text)
    if len(text) > _LETTERS:
        return text[:_LETTERS] + " ..."
    return text[:-1] + ", ...]" if is_cut else text


def _as_text(value: object) -> str:
    return f"({len(value):,} bytes)" if isinstance(value, bytes) else str(value)
