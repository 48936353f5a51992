"""Row numbers as runs of consecutive rows, so that each run can be read in one go."""

import numpy as np

from tokenbale._model.ragged import Ints


def runs_of(rows: Ints) -> list[range]:
    """The runs in these ascending numbers: 3, 4, 5, 9 gives `range(3, 6)` and `range(9, 10)`."""
    if not len(rows):
        return []
    breaks = np.flatnonzero(np.diff(rows) > 1)
    firsts, lasts = rows[np.append(0, breaks + 1)], rows[np.append(breaks, -1)]
    return [range(first, last + 1) for first, last in zip(firsts.tolist(), lasts.tolist(), strict=True)]
