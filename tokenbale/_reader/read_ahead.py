"""Reads the rows of many steps together, so that a page or a shard is decoded once for all of them.

How far it reads ahead changes the speed and the memory, and never a batch.
"""

from dataclasses import dataclass

import numpy as np

from tokenbale._base import limits
from tokenbale._model.ragged import Ints, Ragged
from tokenbale._reader.dataset import Dataset
from tokenbale._reader.examples import IDS, Examples, columns_to_read, examples_of
from tokenbale._reader.local import Recent
from tokenbale._reader.order import Order, even_piece

_SPAN_BYTES = 512 * limits.MIB
_MOST_SPAN_BYTES = 540 * limits.MIB  # where the rows turn out longer than the first ones
# The end of the last span is kept, because threads that fetch batches side by side do not leave a span together.
_END_BYTES = 32 * limits.MIB
_BYTES_BESIDE_ROW = 48  # its number and its offsets
_LARGE_PIECE = 6 * limits.MIB  # more than a page
_PROBED_ROWS = 64


@dataclass(frozen=True)
class _Span:
    steps: range
    rows: Ints  # a line for each step
    places: Ints  # of those rows in `examples`
    examples: Examples

    def end(self, count: int) -> "_Span":
        """A copy of its last steps."""
        places = self.places[-count:]
        examples = {name: item.take(places.ravel()) for name, item in self.examples.items()}
        in_order = np.arange(places.size).reshape(places.shape)
        return _Span(self.steps[-count:], self.rows[-count:].copy(), in_order, examples)


class ReadAhead:
    """Reads the steps of one rank.

    Its share is `places` of each batch. The order's row `i` is the dataset's `numbers[i]`.
    """

    def __init__(self, dataset: Dataset, numbers: range, order: Order, places: range) -> None:
        self._dataset, self._numbers, self._order, self._places = dataset, numbers, order, places
        self._columns = columns_to_read(dataset.store)
        self._spans: Recent[_Span] = Recent()
        self._row_bytes, self._reads_large_pieces = self._probe()
        self._most_steps = max(1, _SPAN_BYTES // (self._row_bytes * len(places)))
        self._end_steps = max(1, _END_BYTES // (self._row_bytes * len(places)))

    def step(self, step: int) -> tuple[Ints, Examples]:
        """The row numbers and the examples of this rank's share."""
        with self._spans.locked() as spans:
            span = next((span for span in spans if step in span.steps), None)
            if span is None:
                spans[:] = [last.end(self._end_steps) for last in spans[-1:]]
                span = self._read_span(step)
                spans.append(span)
        line = step - span.steps.start
        return span.rows[line].copy(), {name: item.take(span.places[line]) for name, item in span.examples.items()}

    def _probe(self) -> tuple[int, bool]:
        """The bytes that a row takes in memory, and whether a few rows cost as much to read as many."""
        store = self._dataset.store
        piece = next(store.read(self._columns, np.sort(np.array(self._numbers[:_PROBED_ROWS]))))
        examples = examples_of(piece.wanted_table(), piece.wanted, store, self._dataset.conventions)
        tokens = max(len(examples[IDS].values), 1)
        token_bytes = _bytes_of(examples) / tokens
        row_tokens = Ragged.from_arrow(piece.table[store.column]).lengths.mean()
        is_large = self._dataset.reads_whole_parts or piece.table.nbytes > _LARGE_PIECE
        return int(row_tokens * token_bytes) + _BYTES_BESIDE_ROW, is_large

    def _read_span(self, step: int) -> _Span:
        # Steps of different windows share no page, but they do share shards.
        whole = self._order.epoch_of(step) if self._reads_large_pieces else self._order.window_of(step)
        while True:
            steps = even_piece(whole, self._most_steps, step)
            rows = self._order.rows(steps, self._places)
            stored, places = np.unique(self._numbers.start + rows.ravel() * self._numbers.step, return_inverse=True)
            examples = self._read(stored, _MOST_SPAN_BYTES if len(steps) > 1 else None)
            if examples is not None:
                return _Span(steps, rows, places.reshape(rows.shape), examples)
            self._most_steps = len(steps) // 2

    def _read(self, rows: Ints, most_bytes: int | None) -> Examples | None:
        """The examples of these ascending rows, or None if they take more memory than this."""
        store = self._dataset.store
        expected_bytes = min(2 * len(rows) * self._row_bytes, _MOST_SPAN_BYTES)
        joined: dict[str, _Joined] = {}
        for piece in store.read(self._columns, rows):
            examples = examples_of(piece.wanted_table(), piece.wanted, store, self._dataset.conventions)
            held_bytes = sum(item.bytes for item in joined.values())
            if most_bytes is not None and held_bytes + _bytes_of(examples) > most_bytes:
                return None
            for name in examples:
                if name not in joined:
                    joined[name] = _Joined(np.empty(expected_bytes, np.uint8))
                joined[name].add(examples[name])
            del piece, examples  # or a whole shard would be held while the next one is decoded
        return {name: item.rows() for name, item in joined.items()}


def _bytes_of(examples: Examples) -> int:
    return sum(item.values.nbytes for item in examples.values())


class _Joined:
    """Rows that are joined as they come, where `Ragged.join` would hold them twice. Unused room takes no memory."""

    def __init__(self, room: Ints) -> None:
        self._room, self.bytes = room, 0
        self._lengths: list[Ints] = []
        self._dtype = room.dtype

    def add(self, rows: Ragged) -> None:
        stop = self.bytes + rows.values.nbytes
        if stop > len(self._room):
            larger = np.empty(2 * stop, np.uint8)
            larger[: self.bytes] = self._room[: self.bytes]
            self._room = larger
        self._room[self.bytes : stop] = np.ascontiguousarray(rows.values).view(np.uint8)
        self.bytes, self._dtype = stop, rows.values.dtype
        self._lengths.append(rows.lengths)

    def rows(self) -> Ragged:
        return Ragged.from_lengths(self._room[: self.bytes].view(self._dtype), np.concatenate(self._lengths))
