"""Options of the verbs that look at a dataset."""

from dataclasses import dataclass

from tokenbale._options.definition import option
from tokenbale._options.values import (
    NUMBER,
    PATH,
)


@dataclass(frozen=True)
class Checking:
    against: str | None = option(None, "also compare every row and column with this dataset", PATH, "OTHER")
    quick: bool = option(False, "read only indexes and headers, and no rows")
    row: int | None = option(None, "show this row and the documents in it; rows count from 0", NUMBER, "N")
    check: bool = option(False, "change nothing; if the card is out of date, print a diff and exit with 1")
