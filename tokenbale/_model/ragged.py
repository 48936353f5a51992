"""Rows of integers as two NumPy arrays, and the copies between them that need no loop per row."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tokenbale._base.errors import DataError

Ints = NDArray[Any]


def offsets_of(lengths: Ints | Sequence[int]) -> Ints:
    """Prefix sums as int64, starting with 0."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:], dtype=np.int64)
    return offsets


def row_sums(values: Ints, offsets: Ints) -> Ints:
    """The sum of the values in each row, as int64."""
    return np.diff(offsets_of(values)[offsets])


def ramp(lengths: Ints) -> Ints:
    """`0..n-1` for each n in `lengths`, joined."""
    offsets = offsets_of(lengths)
    return np.arange(offsets[-1]) - np.repeat(offsets[:-1], lengths)


def gather(data: Ints, starts: Ints, stops: Ints) -> Ints:
    """A new, writable array that joins `data[start:stop]` for each pair, in any order.

    Arrow's binary `take` does one memcpy a range, without the GIL. It checks no bounds, so they are checked here.
    """
    if not len(starts):
        return np.empty(0, data.dtype)
    if starts.min() < 0 or stops.max() > len(data) or (stops < starts).any():
        raise IndexError("a range lies outside the data")
    cuts = np.empty(2 * len(starts) + 2, np.int64)
    cuts[0] = 0
    cuts[1:-1:2] = starts
    cuts[2:-1:2] = stops
    size = int((cuts[2:-1:2] - cuts[1:-1:2]).sum())
    if not size:
        return np.empty(0, data.dtype)
    # `take` reserves the mean entry, gaps included, for each range: this last cut makes that the size needed.
    cuts[-1] = size * 2 + len(cuts)
    cuts *= data.itemsize
    buffer = pa.py_buffer(np.ascontiguousarray(data))
    whole = pa.foreign_buffer(buffer.address, max(buffer.size, int(cuts[-1])), base=buffer)
    spans = pa.Array.from_buffers(pa.large_binary(), len(cuts) - 1, [None, pa.py_buffer(cuts), whole])
    return np.frombuffer(spans.take(from_numpy(np.arange(1, len(cuts) - 1, 2))).buffers()[2], data.dtype, size)


COPY = -1


def assemble(data: Ints, starts: Ints, sizes: Ints, fills: Ints) -> Ints:
    """Pieces joined: each is a stretch of `data`, or where its fill is not COPY, that id repeated."""
    starts, sizes, fills = starts[sizes > 0], sizes[sizes > 0], fills[sizes > 0]
    filled = fills != COPY
    if len(data) < (longest := int(sizes[filled].max(initial=0))):
        data = np.concatenate([data, np.zeros(longest, data.dtype)])
    starts = np.where(filled, 0, starts)
    joined = gather(data, starts, starts + sizes)
    places = np.repeat(offsets_of(sizes)[:-1][filled], sizes[filled]) + ramp(sizes[filled])
    joined[places] = np.repeat(fills[filled], sizes[filled])
    return joined


def interleave(*arrays: Ints | int) -> Ints:
    """The first value of each array, then the second of each, and so on."""
    return np.stack(np.broadcast_arrays(*arrays), axis=1).ravel()


def is_list(kind: pa.DataType) -> bool:
    return bool(pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind))


def is_integer_list(kind: pa.DataType) -> bool:
    return is_list(kind) and pa.types.is_integer(kind.value_type)


def dtype_of(kind: pa.DataType) -> np.dtype[Any]:
    """The NumPy type of the values of an Arrow list of integers."""
    dtype: np.dtype[Any] = np.dtype(str(kind.value_type))
    return dtype


def narrow(values: Ints, dtype: np.dtype[Any], where: str) -> Ints:
    """`values` as `dtype`; an id that does not fit is an error and never wraps."""
    if len(values) and not np.can_cast(values.dtype, dtype):
        for extreme in (int(values.min()), int(values.max())):
            if not np.iinfo(dtype).min <= extreme <= np.iinfo(dtype).max:
                raise DataError(where, f"id {extreme} does not fit {dtype}", "Choose a wider --dtype.")
    return values.astype(dtype, copy=False)


@dataclass(frozen=True)
class Ragged:
    """Row `i` is `values[offsets[i]:offsets[i + 1]]`. Offsets are int64, from 0 to `len(values)`."""

    values: Ints
    offsets: Ints

    @staticmethod
    def from_lengths(values: Ints, lengths: Ints | Sequence[int]) -> "Ragged":
        return Ragged(values, offsets_of(lengths))

    @staticmethod
    def from_arrow(column: pa.Array | pa.ChunkedArray) -> "Ragged":
        """A view of any Arrow list of integers. A null row reads as an empty one; a null id raises ArrowInvalid."""
        if isinstance(column, pa.ChunkedArray):
            if column.num_chunks != 1:
                empty = Ragged.from_lengths(np.empty(0, dtype_of(column.type)), [])
                return Ragged.join([Ragged.from_arrow(chunk) for chunk in column.chunks] or [empty])
            column = column.chunk(0)
        return Ragged.from_lengths(to_numpy(column.flatten()), lengths_of(column))

    @staticmethod
    def join(pieces: Sequence["Ragged"]) -> "Ragged":
        if len(pieces) == 1:
            return pieces[0]
        values = np.concatenate([piece.values for piece in pieces])
        return Ragged.from_lengths(values, np.concatenate([piece.lengths for piece in pieces]))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> Ints:
        return np.diff(self.offsets)

    def slice(self, start: int, stop: int) -> "Ragged":
        offsets = self.offsets[start : stop + 1]
        return Ragged(self.values[offsets[0] : offsets[-1]], offsets - offsets[0])

    def take(self, rows: Ints) -> "Ragged":
        starts, stops = self.offsets[rows], self.offsets[rows + 1]
        return Ragged.from_lengths(gather(self.values, starts, stops), stops - starts)

    def row_of(self, position: int) -> int:
        return int(np.searchsorted(self.offsets, position, "right")) - 1

    def to_arrow(self, kind: pa.DataType | None = None) -> pa.Array:
        """These rows as a list array of `kind`, whose value type they must have; `large_list` by default."""
        values = from_numpy(self.values)
        kind = pa.large_list(values.type) if kind is None else kind
        if pa.types.is_fixed_size_list(kind):
            if (self.lengths != kind.list_size).any():
                raise ValueError(f"not every row has {kind.list_size} values")
            return pa.Array.from_buffers(kind, len(self), [None], children=[values])
        offsets = self.offsets if pa.types.is_large_list(kind) else narrow(self.offsets, np.dtype("int32"), "offsets")
        buffers = [None, pa.py_buffer(np.ascontiguousarray(offsets))]
        return pa.Array.from_buffers(kind, len(self), buffers, children=[values])


def lengths_of(column: pa.Array | pa.ChunkedArray) -> Ints:
    """Row lengths of an Arrow list, string or binary column as int64, with 0 for a null."""
    if isinstance(column, pa.ChunkedArray):
        return np.concatenate([lengths_of(chunk) for chunk in column.chunks] or [np.empty(0, np.int64)])
    if not len(column):
        return np.empty(0, np.int64)
    if pa.types.is_fixed_size_list(column.type):
        lengths = np.full(len(column), column.type.list_size, np.int64)
    else:
        dtype = np.int64 if str(column.type).startswith("large_") else np.int32
        offsets = np.frombuffer(column.buffers()[1], dtype, column.offset + len(column) + 1)[column.offset :]
        lengths = np.diff(offsets).astype(np.int64, copy=False)
    if column.null_count:
        lengths[column.is_null().to_numpy(zero_copy_only=False)] = 0
    return lengths


# `pa.array` and `Array.to_numpy` import pandas where it is installed, which takes a third of a second.


def from_numpy(values: Ints) -> pa.Array:
    """An Arrow view of a flat array of numbers."""
    buffers = [None, pa.py_buffer(np.ascontiguousarray(values))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def to_numpy(column: pa.Array | pa.ChunkedArray) -> Ints:
    """A NumPy view of a column of integers."""
    dtype = np.dtype(str(column.type))
    if column.null_count:
        raise pa.ArrowInvalid("a null stands where an integer is needed")
    if not len(column):
        return np.empty(0, dtype)
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return np.frombuffer(column.buffers()[1], dtype, len(column), column.offset * dtype.itemsize)
