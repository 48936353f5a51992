"""Options of the verbs that look at a dataset."""

from dataclasses import dataclass
from typing import Any

from tokenbale._base.quantities import parse_count
from tokenbale._options.definition import option
from tokenbale._options.values import PATH, Kind

_MOST_ROWS = 10_000


def _parse_rows(value: Any) -> int | range:
    """One row number, or a range such as `100:108`."""
    if isinstance(value, range) and value.step == 1:
        value = f"{value.start}:{value.stop}"
    start, colon, stop = str(value).partition(":")
    try:
        if not colon:
            return parse_count(value)
        rows = range(parse_count(start.strip() or 0), parse_count(stop))
    except ValueError:
        raise ValueError("expected a row number such as 100, or a range such as 100:108") from None
    if not rows:
        raise ValueError("the range is empty, because it stops before its second number")
    if rows.stop - rows.start > _MOST_ROWS:
        raise ValueError(f"expected a range of at most {_MOST_ROWS:,} rows")
    return rows


_ROWS = Kind(_parse_rows, "int | float | str | range")


@dataclass(frozen=True)
class Checking:
    against: str | None = option(None, "also compare every row and column with this dataset", PATH, "OTHER")
    quick: bool = option(False, "read only indexes and headers, and no rows")
    row: int | range | None = option(
        None, "show this row, counting from 0, and the documents in it; 100:108 shows rows 100 to 107", _ROWS, "N"
    )
    files: bool = option(False, "list every file as data of a split, as a companion, or as ignored and why")
    check: bool = option(False, "change nothing; if the card is out of date, print a diff and exit with 1")
