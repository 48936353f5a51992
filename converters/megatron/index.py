"""The `.idx` file of Megatron and its forks, and versions 2 and 3 of Fast-LLM."""

import struct
from dataclasses import dataclass, replace
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from tokenbale._base import limits
from tokenbale._base.errors import RESTORE, DataError
from tokenbale._model.columns import SPAN_END, SPANS
from tokenbale._model.ragged import Ints, Ragged, from_numpy, offsets_of
from tokenbale._storage import storage
from tokenbale._storage.storage import File
from tokenbale.converters.shared.ids.flat import Flat, Index, Numbers, rising

MAGIC = b"MMIDIDX\0\0"
CODES = {"uint8": 1, "int8": 2, "int16": 3, "int32": 4, "int64": 5, "uint16": 8}
# DeepSpeed's sampler writes these under the same magic. Elsewhere 6 and 7 are floats, which hold no ids.
_DEEPSPEED = {"uint16": 6, "uint32": 7, "uint64": 8}
_REBUILD = "Copy the pair again from where you got it, or save what is sound with `tokenbale repair`."
_SPAN = pa.list_(pa.int32())
_BLOCK = 1 << 20


@dataclass(frozen=True)
class PairIndex(Index):
    code: int
    lengths: Numbers
    pointers: Numbers
    documents: Numbers | None  # None where each sequence is a document
    modes: Numbers | None = None
    span_counts: Numbers | None = None
    spans: Numbers | None = None
    preferences: Numbers | None = None  # the chosen pairs, then the rejected
    width: int = 1

    @property
    def rows(self) -> int:
        return self.documents.count - 1 if self.documents else self.lengths.count

    def _sequences(self, first: int, stop: int) -> Ints:
        if self.documents is None:
            return np.arange(first, stop + 1)
        return rising(self.documents.read(first, stop + 1), self.lengths.count, self.lengths.file.path, first)

    def offsets(self, first: int, stop: int) -> Ints:
        sequences, count = self._sequences(first, stop), self.lengths.count
        if not count:
            return np.zeros(len(sequences), np.int64)
        # One sequence more on each side ties this part to its neighbours, and gives the end of the last.
        low, high = max(int(sequences[0]) - 1, 0), min(int(sequences[-1]) + 1, count)
        limits.check_size(self.lengths.file.path, "a row's index", 12 * (high - low), limits.INDEX_BYTES, RESTORE)
        lengths, pointers = self.lengths.read(low, high), self.pointers.read(low, high)
        expected = offsets_of(lengths) * self.width + (pointers[0] if low else 0)
        sound = (pointers == expected[:-1]) & (lengths >= 0) & (pointers % self.width == 0)
        if not sound.all():
            at = int(sound.argmin())
            row = first + max(int(np.searchsorted(sequences, low + at, "right")) - 1, 0)
            problem = (
                f"its length {lengths[at]:,} is negative"
                if lengths[at] < 0
                else f"its pointer is {pointers[at]:,} where the lengths before it give {expected[at]:,}"
            )
            raise DataError(f"{self.lengths.file.path}, row {row}", problem, _REBUILD)
        return expected[sequences - low] // self.width

    @property
    def fields(self) -> list[pa.Field]:
        included, fields = {SPAN_END: b"included"}, []
        if self.rows != self.lengths.count:
            fields.append(pa.field("sequence_lengths", pa.list_(pa.int32())))
        if self.modes:
            fields.append(pa.field("sequence_modes", pa.list_(pa.int8())))
        if self.spans:
            fields.append(pa.field(SPANS, pa.list_(_SPAN), metadata=included))
        if self.preferences:
            fields += [pa.field(name, _SPAN, metadata=included) for name in ("chosen_span", "rejected_span")]
        return fields

    def column(self, name: str, first: int, stop: int) -> pa.Array:
        if name == SPANS:
            assert self.span_counts and self.spans
            offsets = offsets_of(self.span_counts.read(first, stop)) + _sum(self.span_counts, first)
            return span_lists(self.spans, offsets, first)
        if name.endswith("_span"):
            assert self.preferences
            skip = self.rows if name == "rejected_span" else 0
            return _pairs(self.preferences.read(2 * (skip + first), 2 * (skip + stop)))
        numbers, sequences = self.modes if name == "sequence_modes" else self.lengths, self._sequences(first, stop)
        assert numbers
        values = numbers.read(int(sequences[0]), int(sequences[-1]))
        return Ragged(values, sequences - sequences[0]).to_arrow(pa.list_(pa.from_numpy_dtype(values.dtype)))


def _pairs(values: Ints) -> pa.Array:
    return Ragged(values, np.arange(0, len(values) + 1, 2)).to_arrow(_SPAN)


def span_lists(spans: Numbers, offsets: Ints, first: int) -> pa.Array:
    """For each row, its pairs of numbers; `offsets` count pairs."""
    offsets = rising(offsets, spans.count // 2, spans.file.path, first)
    pairs = _pairs(spans.read(2 * int(offsets[0]), 2 * int(offsets[-1])))
    return pa.ListArray.from_arrays(from_numpy((offsets - offsets[0]).astype(np.int32)), pairs)


def _sum(numbers: Numbers, stop: int) -> int:
    return sum(int(numbers.read(at, min(at + _BLOCK, stop)).sum()) for at in range(0, stop, _BLOCK))


def read_index(file: File, *, use_documents: bool = True) -> PairIndex:
    """The places of the index's arrays, which must fill the file exactly."""
    head = storage.read(file.path, 0, 36).to_pybytes()
    if head.startswith(b"TNTIDX"):
        fix = "Convert it with an old Megatron-LM, or rebuild the index with `tokenbale repair`."
        raise DataError(file.path, "it has the legacy TNTIDX layout, which Megatron no longer reads", fix)
    version = int.from_bytes(head[9:17], "little")
    if not head.startswith(MAGIC) or len(head) < 33 + min(version, 3):
        raise DataError(file.path, "it does not start with a whole Megatron index header", _REBUILD)
    if not 1 <= version <= 3:
        raise DataError(file.path, f"its version is {version}, and tokenbale reads only versions 1 to 3", _REBUILD)
    has_spans, has_preferences = head[17 : 16 + version].ljust(2, b"\0")
    code, count, marks = struct.unpack_from("<BQQ", head, 16 + version)
    at = 33 + version

    def take(dtype: str, size: int) -> Numbers:
        nonlocal at
        numbers = Numbers(file, at, dtype, size)
        if size < 0 or numbers.end > file.size:
            problem = f"it is cut short: its header lists {count:,} sequences, and it has {file.size:,} bytes"
            raise DataError(file.path, problem, _REBUILD)
        at = numbers.end
        return numbers

    index = PairIndex(code, take("<i4", count), take("<i8", count), None)
    if has_spans:
        counts = take("<i4", count)
        index = replace(index, span_counts=counts, spans=take("<i4", 2 * _sum(counts, count)))
    if has_preferences:
        index = replace(index, preferences=take("<i4", 4 * count))
    documents = take("<i8", marks)
    if count and file.size - at == count and version == 1:
        index = replace(index, modes=take("i1", count))
    if at != file.size:
        raise DataError(file.path, f"it has {file.size - at:,} more bytes than its header accounts for", _REBUILD)
    # GPT-NeoX's merge leaves the document index at [0], and Fast-LLM's readers ignore it.
    if marks <= 1 or version > 1 or not use_documents:
        return index
    if (documents.at(0), documents.at(marks - 1)) != (0, count):
        raise DataError(
            file.path, f"its list of document boundaries should run from 0 to {count:,}, and does not", _REBUILD
        )
    return replace(index, documents=documents)


def typed(index: PairIndex, data: File, notes: list[str]) -> tuple[PairIndex, Numbers]:
    """The index with its width, and the ids that it lists. The pointers must bear out the type code."""
    where, count = index.lengths.file.path, index.lengths.count
    lengths, pointers = (numbers.read(0, min(count, 4096)) for numbers in (index.lengths, index.pointers))
    ends = np.append(pointers[1:], data.size) if count <= 4096 else pointers[1:]
    filled = np.flatnonzero(lengths[: len(ends)] > 0)[:1]
    shown = int((ends[filled] - pointers[filled])[0] // lengths[filled][0]) if len(filled) else None
    names = [name for table in (CODES, _DEEPSPEED) for name, code in table.items() if code == index.code]
    if not names:
        raise DataError(where, f"its type code {index.code} is unknown", _REBUILD)
    dtype = next((name for name in names if np.dtype(name).itemsize == shown), names[0])
    index = replace(index, width=np.dtype(dtype).itemsize)
    if CODES.get(dtype) != index.code:
        sample = Numbers(data, 0, dtype, data.size // index.width)
        if shown not in (None, index.width) or sample.read(0, min(sample.count, 4096)).max(initial=0) >= 1 << 23:
            raise DataError(where, f"its type code {index.code} means floats, not ids", "Give a pair that holds ids.")
        notes.append(
            f"Type code {index.code} is read as DeepSpeed's {dtype}: the pointers show {index.width} bytes an id."
        )
    elif shown in (1, 2, 4, 8) and shown != index.width and filled[0] < count - 1:
        raise DataError(where, f"its type code means {dtype}, and its pointers show {shown} bytes an id", _REBUILD)
    return index, Numbers(data, 0, dtype, int(index.offsets(index.rows, index.rows)[0]))


def open_pair(index_file: File, data: File, notes: list[str], *, use_documents: bool = True) -> Flat:
    index, ids = typed(read_index(index_file, use_documents=use_documents), data, notes)
    if ids.end != data.size:
        problem = f"it has {data.size:,} bytes, but {storage.name(index_file.path)} lists {ids.end:,}"
        if data.size < ids.end:
            raise DataError(f"{data.path}, row {whole_rows(index, data.size)}", f"it is cut short: {problem}", _REBUILD)
        raise DataError(data.path, problem, _REBUILD)
    return Flat(ids, index, (index_file, data))


def whole_rows(index: PairIndex, size: int) -> int:
    """How many rows end within `size` bytes."""
    low, high = 0, index.rows
    while low < high:
        middle = (low + high + 1) // 2
        if index.offsets(middle, middle)[0] * index.width <= size:
            low = middle
        else:
            high = middle - 1
    return low


def write_index(file: BinaryIO, lengths: Ints, dtype: str, spans: tuple[Ints, Ints] | None = None) -> None:
    """Writes an index with one sequence for each document.

    It has version 1, or Fast-LLM's version 2 if there are `spans`: the count for each row, and all the pairs.
    """
    version = struct.pack("<Q", 1) if spans is None else struct.pack("<QB", 2, 1)
    file.write(MAGIC + version + struct.pack("<BQQ", CODES[dtype], len(lengths), len(lengths) + 1))
    file.write(lengths.astype("<i4").data)
    file.write((offsets_of(lengths)[:-1] * np.dtype(dtype).itemsize).astype("<i8", copy=False).data)
    for numbers in spans or ():
        file.write(numbers.astype("<i4").tobytes())
    file.write(np.arange(len(lengths) + 1, dtype="<i8").data)
