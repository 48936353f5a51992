"""A fault that many rows of a part may have."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from tokenbale._base.errors import DataError
from tokenbale._base.quantities import plural
from tokenbale._model.ragged import Ints, Ragged

_LISTED_ROWS = 20  # of each part; a wrong tokenizer, for example, makes every row faulty


@dataclass
class RowFaults:
    """Lists the first rows that have a fault, and counts all of them."""

    listed: list[DataError] = field(default_factory=list)
    count: int = 0

    def add(self, count: int, faults: Iterable[DataError]) -> None:
        """Count more rows. Only as many of `faults` are taken as can still be listed."""
        self.count += count
        self.listed += islice(faults, _LISTED_ROWS - len(self.listed))

    def findings(self, file: str, problem: str) -> list[DataError]:
        """The listed rows, and one more finding that says in how many others there is this `problem`."""
        unlisted = self.count - len(self.listed)
        if not unlisted:
            return self.listed
        return [*self.listed, DataError(file, f"{problem} in {plural(unlisted, 'more row')}", self.listed[0].cure)]

    def add_flagged(self, flags: Ints, rows: Ragged, fault: Callable[[int], DataError]) -> None:
        """Add each row in which a token is flagged. `fault` gets the place of the row's first such token."""
        if not flags.any():
            return
        starts = rows.offsets[:-1][rows.lengths > 0]
        starts = starts[np.logical_or.reduceat(flags, starts)]
        self.add(len(starts), (fault(start + int(flags[start:].argmax())) for start in starts))
