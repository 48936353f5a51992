"""A batch of documents, with the way back from each of their tokens to its stored row."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from tokenbale._model.ragged import Ints, Ragged, gather
from tokenbale._search.reading.layout import Layout
from tokenbale._search.reading.rows import Counts, Rows


@dataclass(frozen=True)
class Documents:
    ids: Ragged  # with their separators
    layout: Layout
    rows: Rows  # that hold them
    # `ids.values` is made of stretches of `rows.ids.values`. These are the starts of the stretches in each.
    own_starts: Ints = field(default_factory=lambda: np.zeros(1, np.int64))
    row_starts: Ints = field(default_factory=lambda: np.zeros(1, np.int64))
    lacks_start: Ints | None = None  # True where the document may have begun elsewhere
    lacks_end: Ints | None = None
    has_added_eos: Ints | None = None  # where origins record which documents got an EOS
    names: dict[str, pa.ChunkedArray] = field(default_factory=dict)  # of `id`, `source` and `source_row`
    own_sources: pa.ChunkedArray | None = None  # a column `source`, where it says more than `names` does
    counts: Counts = field(default_factory=Counts)  # what this batch adds to the corpus's totals
    borrowed: int = 0  # tokens at the end that belong to the next batch. A match may end in them.

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def is_continued(self) -> Ints:
        return np.zeros(len(self), bool) if self.lacks_start is None else self.lacks_start

    @cached_property
    def is_fragment(self) -> Ints:
        return self.is_continued if self.lacks_end is None else self.is_continued | self.lacks_end

    @cached_property
    def text_bounds(self) -> tuple[Ints, Ints]:
        """Where each document starts and stops in `ids.values`, without its BOS and its EOS."""
        starts, stops = self.ids.offsets[:-1].copy(), self.ids.offsets[1:].copy()
        filled = starts < stops
        if self.layout.eos is not None:
            stops[filled] -= self.ids.values[stops[filled] - 1] == self.layout.eos
        filled = starts < stops
        if self.layout.bos is not None:
            starts[filled] += self.ids.values[starts[filled]] == self.layout.bos
        return starts, stops

    def without_separators(self) -> Ragged:
        starts, stops = self.text_bounds
        if int((stops - starts).sum()) == len(self.ids.values):
            return self.ids
        return Ragged.from_lengths(gather(self.ids.values, starts, stops), stops - starts)

    def locate(self, numbers: Ints, positions: Ints) -> tuple[Ints, Ints]:
        """The stored row and offset of each position in `ids.values`, which lies in the document of that number."""
        if self.layout.boundaries == "rows":  # an empty row has no position of its own
            return self.rows.first_row + numbers, positions - self.ids.offsets[numbers] + self.rows.skipped[numbers]
        stretches = np.searchsorted(self.own_starts, positions, "right") - 1
        return self.rows.locate(self.row_starts[stretches] + positions - self.own_starts[stretches])

    def place(self, number: int, position: int) -> dict[str, Any]:
        """For a report: the `row` and `offset` of a position, and what is known of its document."""
        rows, offsets = self.locate(np.array([number]), np.array([position]))
        names = {name: values[number].as_py() for name, values in self.names.items()}
        return {"row": int(rows[0]), "offset": int(offsets[0]), "source": None, "source_row": None, "id": None} | names
