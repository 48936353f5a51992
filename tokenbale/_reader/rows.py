"""`Rows`: the rows of one split, by number."""

import copy
import operator
from collections.abc import Iterator, Sequence
from typing import Any, SupportsIndex, overload

import numpy as np
import pyarrow as pa

from tokenbale._base import limits
from tokenbale._base.errors import DataError, UsageError
from tokenbale._base.progress import log
from tokenbale._model.parts import TOKENS
from tokenbale._model.ragged import Ragged, is_integer_list, is_list
from tokenbale._model.tables import has_nulls
from tokenbale._reader.batches import Batches, pick
from tokenbale._reader.dataset import Dataset
from tokenbale._reader.examples import require_known_columns
from tokenbale._reader.local import Recent
from tokenbale._reader.order import BLOCK_ROWS, Order
from tokenbale._reader.store import Piece

Row = dict[str, Any]

_KEPT_BYTES = 256 * limits.MIB
_KEPT_PIECES = 256


class Rows(Sequence[Row]):
    """The rows that `open_rows` gives. `rows[number]` is a dict of NumPy arrays, and a slice is `Rows`."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        self._numbers = range(len(dataset.store))
        self._pieces: Recent[tuple[range, int, pa.Table]] = Recent()  # their rows, their bytes, and themselves

    def __len__(self) -> int:
        return len(self._numbers)

    @overload
    def __getitem__(self, row: SupportsIndex) -> Row: ...
    @overload
    def __getitem__(self, row: slice) -> "Rows": ...
    def __getitem__(self, row: SupportsIndex | slice) -> "Row | Rows":
        if isinstance(row, slice):
            view = copy.copy(self)
            view._numbers = self._numbers[row]
            return view
        number = pick(self._numbers, row, "row")
        first, table = self._table_with(number)
        return self._row(table, number - first, number)

    def __iter__(self) -> Iterator[Row]:
        if self._numbers.step < 0:
            yield from (self[row] for row in range(len(self)))
            return
        store = self._dataset.store
        for start in range(0, len(self), limits.PART_ROWS):
            some = self._numbers[start : start + limits.PART_ROWS]
            for piece in store.read(self._dataset.columns, np.arange(some.start, some.stop, some.step)):
                for number in piece.wanted.tolist():
                    yield self._row(piece.table, number - piece.first, number)

    def documents(self, row: SupportsIndex) -> list[dict[str, Any]]:
        """The documents in a row, in their order there.

        Each has its `source`, its `source_row`, its `start` in this row, its `tokens` in this row, and its other
        columns, such as `id`. The first two are None in packed rows that tokenbale did not pack.
        """
        return self._dataset.documents(np.array([pick(self._numbers, row, "row")]))[0]

    def batches(
        self,
        batch_size: int,
        *,
        seed: int | None = None,
        epochs: int = 1,
        rank: int | None = None,
        world_size: int = 1,
        flatten: bool = False,
        block_rows: int = BLOCK_ROWS,
    ) -> Batches:
        """This rank's share of each step. `batch_size` counts the rows of all ranks together.

        Without a `seed` the rows come in their stored order. With one, each epoch is shuffled in blocks of
        `block_rows` rows. `flatten` joins a batch into one row without padding, for flash attention.
        """
        batch_size, epochs = _whole("batch_size", batch_size, 1), _whole("epochs", epochs, 1)
        world_size = _whole("world_size", world_size, 1)
        if rank is None and world_size > 1:
            log.warning("world_size=%d came without rank=, so every process gets the rows of rank 0.", world_size)
        rank = 0 if rank is None else _whole("rank", rank, 0)
        block_rows = _whole("block_rows", block_rows, 1)
        seed = None if seed is None else _whole("seed", seed, 0)
        if batch_size % world_size:
            raise UsageError(
                f"world_size={world_size} does not divide batch_size={batch_size}, so the ranks would get unequal "
                "shares. batch_size counts the rows of all ranks together: make it a multiple of world_size."
            )
        if rank >= world_size:
            raise UsageError(f"rank={rank} does not exist with world_size={world_size}. Ranks are counted from 0.")
        if batch_size > len(self):
            raise UsageError(
                f"batch_size={batch_size} is more than the {len(self):,} rows of {self._dataset.label}. "
                "Give a smaller batch_size."
            )
        require_known_columns(self._dataset.store, self._dataset.label)
        share = batch_size // world_size
        order = Order(len(self), batch_size, seed, epochs, block_rows)
        return Batches(self._dataset, self._numbers, order, range(rank * share, (rank + 1) * share), bool(flatten))

    def __repr__(self) -> str:
        # Grain compares this text when it restores a checkpoint, so it holds no address.
        return f"<Rows of {self._dataset.label}: {len(self):,} rows>"

    def _table_with(self, number: int) -> tuple[int, pa.Table]:
        """The page or the shard that holds this row, and its first row. Recent ones are kept for their neighbours."""
        with self._pieces.locked() as pieces:
            for held, _, table in reversed(pieces):
                if number in held:
                    return held.start, table
        store = self._dataset.store
        piece = next(store.read(self._dataset.columns, np.array([number])))
        if len(piece.table) > 1:
            self._keep(piece)
        return piece.first, piece.table

    def _keep(self, piece: Piece) -> None:
        held = range(piece.first, piece.first + len(piece.table))
        with self._pieces.locked() as pieces:
            pieces.append((held, piece.table.get_total_buffer_size(), piece.table))
            while len(pieces) > _KEPT_PIECES or sum(size for _, size, _ in pieces[:-1]) > _KEPT_BYTES:
                del pieces[0]

    def _row(self, table: pa.Table, place: int, number: int) -> Row:
        store, row = self._dataset.store, {}
        for name, column in zip(table.column_names, table.columns, strict=True):
            cell = column.slice(place, 1)
            if name != store.column:
                row[name] = _value(cell)
            elif has_nulls(cell):
                problem = f"its {name!r} is null or holds a null"
                raise DataError(store.locate(number), problem, "Correct the row, or make the dataset again.")
            else:
                row[TOKENS] = _value(cell)
        return row


def _value(cell: pa.ChunkedArray) -> Any:
    """A list of numbers as an array of its own, with int64 for integers, and anything else as a Python value."""
    if is_list(cell.type) and not has_nulls(cell):
        if is_integer_list(cell.type):
            return Ragged.from_arrow(cell).values.astype(np.int64)
        if pa.types.is_boolean(cell.type.value_type) or pa.types.is_floating(cell.type.value_type):
            return np.array(cell[0].values.to_numpy(zero_copy_only=False))
    return cell[0].as_py()


def _whole(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, SupportsIndex) or operator.index(value) < least:
        raise UsageError(f"{name}={value!r}: give a whole number, {least} or more.")
    return operator.index(value)
