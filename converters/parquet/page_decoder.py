"""Decodes some pages of a Parquet column without the rest of its row group. Page checksums are verified.

pyarrow reads nothing smaller than a row group, so the pages are wrapped in a small file of their own for it. Pages
from our own `PageWriter` need only zstd. Numbers in the structs are the field ids of `parquet.thrift`.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tokenbale._model.ragged import Ints, Ragged
from tokenbale.converters.parquet.thrift import Long, encode, varint
from tokenbale.converters.parquet.thrift_reader import ThriftReader

Struct = dict[int, Any]

_INT32, _RLE_DICTIONARY, _ZSTD = 1, 8, 6
_DEFINED = 3  # the definition level of an id that is not null


@dataclass(frozen=True)
class Page:
    stored: memoryview  # the header and the body
    header: Struct
    body: memoryview

    @staticmethod
    def parse(data: pa.Buffer) -> "Page":
        stored = memoryview(data).cast("B")
        reader = ThriftReader(stored)
        header = reader.struct()
        if reader.position + header[3] != len(stored):
            raise ValueError("a page does not have the size that the page index lists")
        return Page(stored, header, stored[reader.position :])

    @property
    def value_count(self) -> int:
        return int((self.header.get(5) or self.header[8])[1])

    def unzipped(self) -> memoryview:
        """The body of a zstd page."""
        if zlib.crc32(self.body) != self.header[4] & 0xFFFFFFFF:
            raise ValueError("a page fails its checksum")
        return memoryview(pa.decompress(self.body, self.header[2], "zstd")).cast("B")


@dataclass(frozen=True)
class PageDecoder:
    """Decodes the pages of one column of one row group."""

    elements: Sequence[Struct]  # the column's part of the schema, from the top down to its only leaf
    codec: int
    dictionary: Page | None
    is_ours: bool  # `PageWriter` wrote it

    def decode(self, page: Page, rows: int) -> pa.Array:
        """The page's rows. A list of integers may have a narrower type than the file states."""
        own = _own_rows(page) if self._holds_bare_ids else None
        values = self._through_pyarrow(page, rows) if own is None else own.to_arrow()
        if len(values) != rows:
            raise ValueError("a page does not hold the rows that the page index lists")
        return values

    @cached_property
    def _holds_bare_ids(self) -> bool:
        """Whether the pages hold the ids themselves: there is no dictionary, or it is 0, 1, 2 and so on."""
        if not self.is_ours or self.codec != _ZSTD or self.elements[-1][1] != _INT32 or 6 in self.elements[-1]:
            return False
        if self.dictionary is None:
            return True
        entries = np.frombuffer(self.dictionary.unzipped(), "<i4")
        return np.array_equal(entries, np.arange(len(entries)))

    def _through_pyarrow(self, page: Page, rows: int) -> pa.Array:
        dictionary = self.dictionary.stored if self.dictionary else b""
        size = Long(len(dictionary) + len(page.stored))
        metadata = {
            1: self.elements[-1][1],
            2: [0],
            3: [element[4] for element in self.elements],
            4: self.codec,
            5: Long(page.value_count),
            6: size,
            7: size,
            9: Long(4 + len(dictionary)),
        }
        if dictionary:
            metadata[11] = Long(4)
        # Fields up to 6 are the name, the repetition and the types, which is all that a list of integers needs.
        elements = [{key: value for key, value in element.items() if key <= 6} for element in self.elements]
        group = {1: [{2: Long(0), 3: metadata}], 2: size, 3: Long(rows)}
        footer = encode({1: 2, 2: [{4: "schema", 5: 1}, *elements], 3: Long(rows), 4: [group]})
        file = b"".join([b"PAR1", dictionary, page.stored, footer, len(footer).to_bytes(4, "little"), b"PAR1"])
        reader = pq.ParquetFile(pa.BufferReader(file), page_checksum_verification=True, pre_buffer=False)
        column = reader.read_row_group(0, use_threads=False).column(0)
        return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _own_rows(page: Page) -> Ragged | None:
    """Undo `pages._page_body`: repetition levels, definition levels, and the ids. None for any other layout."""
    body, count = page.unzipped(), page.value_count
    levels_end = 4 + int.from_bytes(body[:4], "little")
    defined = varint(count << 1) + bytes([_DEFINED])
    middle, dtype, size = len(defined).to_bytes(4, "little") + defined, "<i4", 4 * count
    if page.header[5][2] == _RLE_DICTIONARY:
        eights = -(-count // 8)
        middle, dtype, size = middle + bytes([16]) + varint(eights << 1 | 1), "<u2", 16 * eights
    start = levels_end + len(middle)
    if body[levels_end:start] != middle or start + size != len(body):
        return None
    return Ragged(np.frombuffer(body, dtype, count, start), _row_offsets(body[4:levels_end], count))


def _row_offsets(levels: memoryview, count: int) -> Ints:
    reader = ThriftReader(levels)
    if reader.varint() & 1:  # one bit for each id, which is 0 where a row starts
        bits = np.frombuffer(levels, np.uint8, offset=reader.position)
        return np.append(np.flatnonzero(np.unpackbits(~bits, count=count, bitorder="little").view(bool)), count)
    # The rows are equally long. Each is a run of one 0, and then a run of 1s unless it has a single id.
    rest = ThriftReader(levels[2:])
    run = rest.varint() if len(levels) > 2 else 0
    length = 1 + (run >> 1) if run and levels[2 + rest.position] else 1
    return np.arange(0, count + 1, length)
