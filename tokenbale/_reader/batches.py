"""`Batches`: one rank's share of every step."""

import copy
import operator
from collections.abc import Iterator, Sequence
from typing import Any, SupportsIndex, overload

from tokenbale._model import records
from tokenbale._reader import collate
from tokenbale._reader.dataset import Dataset
from tokenbale._reader.examples import warn_of_odd_labels
from tokenbale._reader.order import Order
from tokenbale._reader.read_ahead import ReadAhead

Batch = dict[str, Any]


class Batches(Sequence[Batch]):
    """The batches that `Rows.batches` gives. `batches[step]` is a dict of NumPy arrays, and a slice is `Batches`."""

    def __init__(self, dataset: Dataset, numbers: range, order: Order, places: range, flatten: bool) -> None:
        self._dataset, self._numbers, self._order, self._places = dataset, numbers, order, places
        self._flatten = flatten
        self._steps = range(order.steps)
        self._has_checked_labels = False
        self._reader = ReadAhead(dataset, numbers, order, places)

    def __len__(self) -> int:
        return len(self._steps)

    @overload
    def __getitem__(self, step: SupportsIndex) -> Batch: ...
    @overload
    def __getitem__(self, step: slice) -> "Batches": ...
    def __getitem__(self, step: SupportsIndex | slice) -> "Batch | Batches":
        if isinstance(step, slice):
            view = copy.copy(self)
            view._steps = self._steps[step]
            return view
        rows, examples = self._reader.step(pick(self._steps, step, "step"))
        if not self._has_checked_labels:
            self._has_checked_labels = True
            warn_of_odd_labels(examples, self._dataset.label)
        conventions = self._dataset.conventions
        if self._flatten:
            return collate.flattened(examples) | {"row": rows}
        return collate.padded(examples, conventions.fill, conventions.width) | {"row": rows}

    def __iter__(self) -> Iterator[Batch]:
        # The inherited loop would take an IndexError from a fault for the end of the data.
        return (self[step] for step in range(len(self)))

    def documents(self, step: SupportsIndex) -> list[dict[str, Any]]:
        """The documents in `batches[step]`, as `Rows.documents` gives them, each with the `row` that holds it."""
        number = pick(self._steps, step, "step")
        rows = self._order.rows(range(number, number + 1), self._places)[0]
        found = self._dataset.documents(self._numbers.start + rows * self._numbers.step)
        return [{"row": row} | document for row, own in zip(rows.tolist(), found, strict=True) for document in own]

    @property
    def fingerprint(self) -> str:
        """Changes when the data or the order does. Every rank, world size and slice of the steps has the same one."""
        order = self._order
        block_rows = None if order.seed is None else order.block_rows
        settings = (order.batch_size, order.seed, order.epochs, block_rows)
        return records.fingerprint(self._dataset.fingerprint, self._numbers, settings)

    def __repr__(self) -> str:
        return f"<Batches of {self._dataset.label}: {len(self):,} steps of {len(self._places):,} rows>"


def pick(numbers: range, index: SupportsIndex, noun: str) -> int:
    """`numbers[index]`, with a message that says how many there are."""
    place = operator.index(index)
    if not -len(numbers) <= place < len(numbers):
        raise IndexError(f"There is no {noun} {place:,}: the count is {len(numbers):,}.")
    return numbers[place]
