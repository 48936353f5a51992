"""MDS column encodings: their Arrow types, and a column of a shard decoded whole."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa

from tokenbale._base.errors import DataError
from tokenbale._model.columns import JSON_TEXT, REFUSED
from tokenbale._model.ragged import Ints, Ragged, from_numpy, gather, offsets_of, ramp
from tokenbale.converters.shared.tables import json_values

ENCODING = b"tokenbale.mds"  # field metadata: an encoding that the Arrow type alone does not give back
SHAPE_OF = b"tokenbale.shape_of"  # field metadata: the column whose flattened cells have these shapes

# The type byte of an array: its bits, plus 1 if signed and 2 if float.
TYPE_BYTES = {
    f"{kind}{bits}": bits + step
    for step, kind in enumerate(("uint", "int", "float"))
    for bits in (8, 16, 32, 64)
    if (kind, bits) != ("float", 8)
}
_TYPES = {byte: name for name, byte in TYPE_BYTES.items()}
_IMAGES = ("pil", "jpeg", "png", "jpeg_array", "jpegarray", "list[pil]", "list[jpeg]", "list[png]")
_TEXTS = ("str", "json", "str_int", "str_decimal")
_ARRAY = re.compile(rf"ndarray(?::({'|'.join(TYPE_BYTES)})(?::([1-9][0-9]{{0,9}}(?:, ?[1-9][0-9]{{0,9}}){{0,62}}))?)?")

Fault = Callable[[int, str], DataError]  # from a row and a problem


@dataclass(frozen=True)
class Encoding:
    name: str
    is_array: bool = False
    dtype: str | None = None  # of a number, or of an array that declares one
    shape: tuple[int, ...] | None = None

    @staticmethod
    @lru_cache(maxsize=1024)
    def parse(name: str) -> "Encoding":
        if match := _ARRAY.fullmatch(name):
            shape = tuple(map(int, match[2].split(","))) if match[2] else None
            if math.prod(shape or ()) >= 1 << 31:
                raise ValueError(f"its arrays of {name} are too large for a shard")
            return Encoding(name, True, match[1], shape)
        if name == "int":
            return Encoding(name, dtype="int64")
        return Encoding(name, dtype=name if name in TYPE_BYTES else None)

    @property
    def size(self) -> int | None:
        """The bytes of each cell, where they are the same."""
        if self.dtype is None or (self.is_array and self.shape is None):
            return None
        return math.prod(self.shape or ()) * np.dtype(self.dtype).itemsize

    @property
    def refusal(self) -> str | None:
        if self.is_array or self.dtype or self.name in (*_IMAGES, *_TEXTS, "bytes", "str_float"):
            return None
        if self.name == "pkl":
            return "is pickled (pkl), and tokenbale never unpickles, since that can run any code"
        return f"has the unknown encoding {self.name!r}"

    def field(self, name: str, found_dtype: str | None = None) -> pa.Field:
        """The Arrow field of a column. `found_dtype` is the type that its rows show, where the encoding has none."""
        if self.refusal:
            return pa.field(name, pa.binary(), metadata={REFUSED: self.refusal})
        marks: dict[bytes, str] = {JSON_TEXT: "1"} if self.name in ("json", "str_int") else {}
        if self.name == "str_int" and found_dtype:
            return pa.field(name, pa.int64(), metadata={ENCODING: self.name})
        if self.name in _IMAGES or self.name.startswith("str_") or len(self.shape or ()) > 1:
            marks[ENCODING] = self.name
        if self.is_array or (found_dtype and self.name == "bytes"):
            values = pa.from_numpy_dtype(np.dtype(self.dtype or found_dtype or "int64"))
            kind = pa.list_(values, math.prod(self.shape) if self.shape else -1)
        elif self.dtype or self.name == "str_float":
            kind = pa.from_numpy_dtype(np.dtype(self.dtype or "float64"))
        else:
            kind = pa.string() if self.name in _TEXTS else pa.binary()
        return pa.field(name, kind, metadata=marks or None)


def shape_field(name: str) -> pa.Field:
    return pa.field(f"{name}_shape", pa.list_(pa.int64()), metadata={SHAPE_OF: name})


def numbers_at(data: Ints, places: Ints, dtype: str) -> Ints:
    """The numbers that start at these bytes, aligned or not."""
    count = max(len(data) - np.dtype(dtype).itemsize + 1, 0)
    return np.ndarray((count,), dtype, data, strides=(1,))[places].astype(np.int64)


def require(holds: Ints, fault: Fault, problem: str) -> None:
    if not holds.all():
        raise fault(int(holds.argmin()), problem)


@dataclass(frozen=True)
class Arrays:
    """Where the values of each cell lie, after its header."""

    starts: Ints
    counts: Ints
    types: Ints  # type bytes
    shapes: Ragged | None  # where the cells state their own

    @property
    def dtypes(self) -> list[str]:
        return [_TYPES[byte] for byte in np.flatnonzero(np.bincount(self.types)).tolist()]


@dataclass(frozen=True)
class Cells:
    """One column of a shard: cell `i` is `data[starts[i]:stops[i]]`."""

    name: str
    encoding: Encoding
    data: Ints
    starts: Ints
    stops: Ints
    fault: Fault

    def _require(self, holds: Ints, problem: str) -> None:
        require(holds, self.fault, f"column {self.name!r} {problem}")

    def arrays(self, bytes_dtype: str | None) -> Arrays:
        encoding, starts, shapes = self.encoding, self.starts, None
        declared = encoding.dtype if encoding.is_array else bytes_dtype
        has_shapes = encoding.is_array and encoding.shape is None
        header_bytes = 1 if has_shapes else 0
        if declared is None:
            header_bytes += 1
        self._require(self.stops - starts >= header_bytes, "is too short for an array's header")
        if declared:
            types = np.full(len(starts), TYPE_BYTES[declared], np.uint8)
        else:
            types, starts = self.data[starts], starts + 1
            self._require(np.isin(types, list(_TYPES)), "has an unknown type byte")
        if has_shapes:
            shapes, starts = self._shapes(starts)
        counts, rest = np.divmod(self.stops - starts, types >> 3)
        if shapes is not None:
            self._require((_products(shapes) == counts) & (rest == 0), "has a shape that does not fit its bytes")
        self._require(rest == 0, f"does not hold a whole number of {declared} values")
        return Arrays(starts, counts, types, shapes)

    def _shapes(self, starts: Ints) -> tuple[Ragged, Ints]:
        heads = self.data[starts].astype(np.int64)
        ranks, widths = heads >> 2, 1 << (heads & 3)
        ends = starts + 1 + ranks * widths
        self._require(ends <= self.stops, "is too short for its shape")
        places = starts + 1
        if not (ranks == 1).all():
            widths = np.repeat(widths, ranks)
            places = np.repeat(places, ranks) + ramp(ranks) * widths
        sizes = np.zeros(len(places), np.int64)
        for width in (1, 2, 4, 8):
            chosen = widths == width
            if chosen.any():
                sizes[chosen] = numbers_at(self.data, places[chosen], f"<u{width}")
        return Ragged.from_lengths(sizes, ranks), ends

    def lists(self, arrays: Arrays, kind: pa.DataType) -> pa.Array:
        """The cells, flattened, as lists of `kind`."""
        dtype = np.dtype(_NUMPY_NAMES.get(str(kind.value_type), str(kind.value_type)))
        if arrays.dtypes in ([], [dtype.name]):
            values = gather(self.data, arrays.starts, self.stops).view(dtype)
        else:
            values = np.empty(int(arrays.counts.sum()), dtype)
            for name in arrays.dtypes:
                rows = arrays.types == TYPE_BYTES[name]
                found = gather(self.data, arrays.starts[rows], self.stops[rows]).view(name)
                with np.errstate(all="ignore"):
                    values[np.repeat(rows, arrays.counts)] = cast = found.astype(dtype)
                if not np.array_equal(cast, found, equal_nan=True):
                    error = self.fault(int(rows.argmax()), f"column {self.name!r} has {name} values past {dtype}")
                    raise DataError(error.where, error.problem, "Give a wider --input-dtype.")
        return Ragged.from_lengths(values, arrays.counts).to_arrow(kind)

    def json_lists(self, kind: pa.DataType) -> pa.ChunkedArray:
        """Cells that each hold a JSON list of numbers, as lists of `kind`."""
        cells = binary_array(gather(self.data, self.starts, self.stops), self.stops - self.starts)
        lists = _parse_lists(cells, kind)
        if lists is not None:
            return lists
        first, stop = 0, len(cells)
        while stop - first > 1:  # find the first bad cell by halving
            middle = (first + stop) // 2
            if _parse_lists(cells[first:middle], kind) is None:
                stop = middle
            else:
                first = middle
        raise self.fault(first, f"column {self.name!r} does not hold a JSON list of {kind.value_type} values")

    def plain(self, kind: pa.DataType) -> pa.Array | pa.ChunkedArray:
        """The cells of a column that does not hold arrays."""
        content = gather(self.data, self.starts, self.stops)
        if self.encoding.dtype:
            return from_numpy(content.view(self.encoding.dtype))
        cells = binary_array(content, self.stops - self.starts)
        # Offsets of 32 bits reach 2 GiB, and a shard may hold twice that.
        step = max(1, len(cells) // (1 + len(content) // (1 << 28)))
        try:
            pieces = [pa.concat_arrays([cells[at : at + step]]) for at in range(0, len(cells), step)]
            return pa.chunked_array([_from_binary(piece, kind) for piece in pieces], kind)
        except pa.ArrowInvalid:
            row = next((row for row in range(len(cells)) if not _converts(cells[row : row + 1], kind)), 0)
            raise self.fault(row, f"column {self.name!r} does not hold a valid {self.encoding.name}") from None


_NUMPY_NAMES = {"halffloat": "float16", "float": "float32", "double": "float64"}


def dtype_name(kind: pa.DataType) -> str | None:
    """MDS's name for a type of number."""
    name = _NUMPY_NAMES.get(str(kind), str(kind))
    return name if name in TYPE_BYTES else None


def binary_array(content: Ints, sizes: Ints) -> pa.Array:
    buffers = [None, pa.py_buffer(offsets_of(sizes)), pa.py_buffer(np.ascontiguousarray(content))]
    return pa.Array.from_buffers(pa.large_binary(), len(sizes), buffers)


def _parse_lists(cells: pa.Array, kind: pa.DataType) -> pa.ChunkedArray | None:
    """The JSON lists in these cells, or None if any cell holds something else."""
    import pyarrow.compute as pc
    from pyarrow import json

    if not len(cells):
        return pa.chunked_array([], kind)
    before, after, nothing = (json_values.scalar(text, pa.large_binary()) for text in ('{"v":', "}\n", ""))
    lines = json_values.content_of(pc.binary_join_element_wise(before, cells, after, nothing))
    reading = json.ReadOptions(use_threads=False, block_size=min(len(lines) + 1, 1 << 30))
    parsing = json.ParseOptions(pa.schema({"v": kind}), newlines_in_values=True, unexpected_field_behavior="error")
    try:
        lists = json.read_json(pa.BufferReader(lines), reading, parsing)["v"]
    except pa.ArrowInvalid:
        return None
    has_nulls = lists.null_count or pc.list_flatten(lists).null_count
    return None if has_nulls or len(lists) != len(cells) else lists


def _from_binary(cells: pa.Array, kind: pa.DataType) -> pa.Array:
    return cells.cast(kind) if kind == pa.binary() else cells.cast(pa.large_string()).cast(kind)


def _converts(cells: pa.Array, kind: pa.DataType) -> bool:
    try:
        _from_binary(cells, kind)
    except pa.ArrowInvalid:
        return False
    return True


def _products(shapes: Ragged) -> Ints:
    if (shapes.lengths == 1).all():
        return shapes.values
    with np.errstate(all="ignore"):
        products = np.multiply.reduceat(np.append(shapes.values, 1).astype(np.float64), shapes.offsets[:-1])
    return np.where(shapes.lengths, products, 1)
