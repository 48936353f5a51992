"""One litdata chunk: a uint32 count of items, count + 1 uint32 offsets from the file's start, and then the items.

With `TokensLoader`, an item is its ids and nothing else. With the default loader, an item starts with a uint32
size for each of its values.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tokenbale._base.errors import RESTORE, DataError
from tokenbale._model.columns import REFUSED, require_readable
from tokenbale._model.ragged import Ints, Ragged, dtype_of, from_numpy, gather, is_list, offsets_of
from tokenbale._storage import storage
from tokenbale.converters.litdata import frames
from tokenbale.converters.shared.tables.typed_tables import TypedPart

# The numbers by which litdata names a type, as in `no_header_tensor:16`. torch has two names for some types.
TENSOR_CODES = {"uint8": 11, "int8": 12, "int16": 14, "uint16": 20, "int32": 16, "int64": 18}
_OTHER_TENSOR_CODES = {"int16": 13, "int32": 15, "int64": 17, "bool": 19}
_NUMPY_CODES = {
    "int8": 0, "int16": 1, "int32": 2, "int64": 3, "uint8": 4, "uint16": 5, "uint32": 6, "uint64": 7, "bool": 13,
}  # fmt: skip
_SCALARS = {pa.int64(): "<i8", pa.float64(): "<f8", pa.bool_(): "u1"}
_TYPES = {
    "str": pa.string(),
    "int": pa.int64(),
    "float": pa.float64(),
    "bool": pa.bool_(),
    **{
        f"no_header_{library}:{code}": pa.list_(pa.type_for_alias(dtype))
        for library, codes in (("tensor", TENSOR_CODES), ("tensor", _OTHER_TENSOR_CODES), ("numpy", _NUMPY_CODES))
        for dtype, code in codes.items()
    },
}


def field_of(name: str, data_format: str) -> pa.Field:
    """The column for a value that litdata stored in this `data_format`. One that we cannot read is marked so."""
    if data_format in _TYPES:
        return pa.field(name, _TYPES[data_format])
    return pa.field(name, pa.null(), metadata={REFUSED: f"is stored as {data_format[:40]!r}, which is never read"})


@dataclass(frozen=True, repr=False)
class Chunk(TypedPart):
    items: int
    raw_size: int  # of the chunk, before any compression of the whole file
    is_compressed: bool  # as a whole
    values: tuple[tuple[str, str], ...]  # the name and the `data_format` of each value in an item
    has_sizes: bool  # False where an item is its ids and nothing else
    tokens: int | None  # as the index states them

    @property
    def rows(self) -> int:
        return self.items

    def stored(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        data = self._content()
        bounds = self._value_bounds(data)
        fields, arrays = [], []
        for number, (name, data_format) in enumerate(self.values):
            if name in columns:
                fields.append(field_of(name, data_format))
                require_readable(fields[-1], self.where)
                arrays.append(self._column(fields[-1], data, bounds[:, number], bounds[:, number + 1]))
        yield pa.Table.from_arrays(arrays, schema=pa.schema(fields))

    def _content(self) -> Ints:
        data = storage.read(self.file.path)
        try:
            if self.is_compressed:
                data = pa.decompress(data, self.raw_size, "zstd")
            is_whole = len(data) == self.raw_size
            if data[: len(frames.MAGIC)].to_pybytes() == frames.MAGIC:
                data = pa.py_buffer(frames.unframed(data))
        except (pa.ArrowException, OSError, ValueError) as error:
            raise self._damaged(f"it is damaged or cut short ({error})") from None
        if not is_whole or len(data) < 4 * (self.items + 2):
            raise self._damaged(f"its {len(data):,} bytes cannot hold the {self.items:,} items that the index lists")
        return np.frombuffer(data, np.uint8)

    def _value_bounds(self, data: Ints) -> Ints:
        """For each item, where each of its values starts, and where the last one ends."""
        header = data[: 4 * (self.items + 2)].view("<u4").astype(np.int64)
        starts, stops = header[1:-1], header[2:]
        sizes_bytes = 4 * len(self.values) if self.has_sizes else 0
        fits = header[0] == self.items and header[1] == 4 * len(header) and header[-1] == len(data)
        if not fits or (stops - starts < sizes_bytes).any():
            raise self._damaged("its header does not match the index and the file's size")
        if not self.has_sizes:
            return np.stack([starts, stops], axis=1)
        sizes = gather(data, starts, starts + sizes_bytes).view("<u4").reshape(self.items, len(self.values))
        bounds = np.cumsum(np.column_stack([starts + sizes_bytes, sizes.astype(np.int64)]), axis=1)
        wrong = bounds[:, -1] != stops
        if wrong.any():
            raise DataError(self.locate(int(wrong.argmax())), "the sizes of its values do not add up", RESTORE)
        return bounds

    def _column(self, field: pa.Field, data: Ints, starts: Ints, stops: Ints) -> pa.Array:
        sizes = stops - starts
        content = gather(data, starts, stops) if self.has_sizes else data[len(data) - int(sizes.sum()) :]
        if field.type == pa.string():
            return self._strings(field.name, content, sizes)
        if not is_list(field.type):
            stored_as = np.dtype(_SCALARS[field.type])
            if (sizes != stored_as.itemsize).any():
                raise self._damaged(f"a value of {field.name!r} does not have the size of one {field.type}")
            return from_numpy(content.view(stored_as)).cast(field.type)
        is_mask = field.type.value_type == pa.bool_()
        dtype = np.dtype(np.uint8) if is_mask else dtype_of(field.type)
        if (sizes % dtype.itemsize).any():
            raise self._damaged(f"a value of {field.name!r} is not a whole number of {dtype} values")
        rows = Ragged.from_lengths(np.require(content.view(dtype), requirements="A"), sizes // dtype.itemsize)
        if self.tokens not in (None, len(rows.values)):
            raise self._damaged(f"it holds {len(rows.values):,} tokens, and the index lists {self.tokens:,}")
        return rows.to_arrow().cast(field.type) if is_mask else rows.to_arrow(field.type)

    def _strings(self, name: str, content: Ints, sizes: Ints) -> pa.Array:
        buffers = [None, pa.py_buffer(offsets_of(sizes)), pa.py_buffer(content)]
        try:
            return pa.Array.from_buffers(pa.large_binary(), len(sizes), buffers).cast(pa.string())
        except pa.ArrowInvalid:
            raise self._damaged(f"a value of {name!r} is not UTF-8 text") from None

    def _damaged(self, problem: str) -> DataError:
        return DataError(self.where, problem, RESTORE)
