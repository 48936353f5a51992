"""Standard Parquet for lists of int32, written without a general encoder.

pyarrow spends most of a pack on hashing each id into a dictionary and on a level for each value. Here the dictionary
is `0, 1, 2, ...`, so an id is its own index, and indices of 16 bits are the ids' bytes as they lie in memory. What is
left is zstd. No row may be null or empty. Numbers in the structs are the field ids of `parquet.thrift`.
"""

import base64
import zlib
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import zstandard

from tokenbale._base.threads import map_in_order
from tokenbale._model.ragged import Ints, Ragged, narrow
from tokenbale._model.tables import regroup
from tokenbale._version import VERSION
from tokenbale.converters.parquet.thrift import Long, encode, varint

_PAGE_BYTES = 2 << 20  # as int32
_INT32, _OPTIONAL, _REPEATED, _LIST = 1, 1, 2, 3
_PLAIN, _RLE, _RLE_DICTIONARY = 0, 3, 8
_DATA_PAGE, _DICTIONARY_PAGE = 0, 2
_UNCOMPRESSED, _ZSTD = 0, 6
_DEFINED = 3  # the definition level of a value: list, repeated group and element are all there

Struct = dict[int, Any]


class _Body(NamedTuple):
    stored: bytes
    raw_size: int
    checksum: int  # as a signed i32


class PageWriter:
    def __init__(self, file: BinaryIO, schema: pa.Schema, level: int | None, threads: int = 1) -> None:
        self._file, self._schema, self._at = file, schema, 0
        self._level, self._threads = level, threads
        self._groups: list[Struct] = []
        self._indexes: list[tuple[Struct, Struct, Struct]] = []  # column chunk, column index, offset index
        self._put(b"PAR1")

    def write_group(self, table: pa.Table) -> None:
        start = self._at
        chunks = [self._write_chunk(table.select([name])) for name in self._schema.names]
        raw_size = sum(chunk[3][6] for chunk in chunks)
        self._groups.append(
            {1: chunks, 2: Long(raw_size), 3: Long(table.num_rows), 5: Long(start), 6: Long(self._at - start)}
        )

    def close(self) -> None:
        for position, offset_field in ((1, 6), (2, 4)):
            for entry in self._indexes:
                data = encode(entry[position])
                entry[0].update({offset_field: Long(self._at), offset_field + 1: len(data)})
                self._put(data)
        elements: list[Struct] = [{4: "schema", 5: len(self._schema)}]
        for name in self._schema.names:
            elements += [
                {3: _OPTIONAL, 4: name, 5: 1, 6: _LIST, 10: {_LIST: {}}},
                {3: _REPEATED, 4: "list", 5: 1},
                {1: _INT32, 3: _OPTIONAL, 4: "element"},
            ]
        footer = encode(
            {
                1: 2,
                2: elements,
                3: Long(sum(group[3] for group in self._groups)),
                4: self._groups,
                5: [{1: "ARROW:schema", 2: base64.b64encode(self._schema.serialize())}],
                6: f"tokenbale version {VERSION}",
                7: [{1: {}} for _ in self._schema],
            }
        )
        self._put(footer + len(footer).to_bytes(4, "little") + b"PAR1")

    def _write_chunk(self, column: pa.Table) -> Struct:
        pages = [Ragged.from_arrow(page.column(0)) for page in regroup([column], _PAGE_BYTES, self._schema)]
        lows, highs = [int(page.values.min()) for page in pages], [int(page.values.max()) for page in pages]
        count = sum(len(page.values) for page in pages)
        # The dictionary costs 4 bytes an id and saves 2 a token.
        indexed = min(lows) >= 0 and max(highs) < 1 << 16 and count > 16 * max(highs)
        start, raw_size = self._at, 0
        if indexed:
            entries = np.arange(max(highs) + 1, dtype="<i4")
            header: Struct = {7: {1: len(entries), 2: _PLAIN}}
            raw_size += self._write_page(_DICTIONARY_PAGE, header, self._compress(entries.tobytes()))
        encoding, locations, row = _RLE_DICTIONARY if indexed else _PLAIN, [], 0
        bodies = map_in_order(lambda page: self._compress(b"".join(_page_body(page, indexed))), pages, self._threads)
        for page, body in zip(pages, bodies, strict=True):
            at = self._at
            header = {5: {1: len(page.values), 2: encoding, 3: _RLE, 4: _RLE}}
            raw_size += self._write_page(_DATA_PAGE, header, body)
            locations.append({1: Long(at), 2: self._at - at, 3: Long(row)})
            row += len(page)
        metadata = {
            1: _INT32,
            2: sorted({_PLAIN, _RLE, encoding}),
            3: [column.column_names[0], "list", "element"],
            4: _UNCOMPRESSED if self._level is None else _ZSTD,
            5: Long(count),
            6: Long(raw_size),
            7: Long(self._at - start),
            9: locations[0][1],
            **({11: Long(start)} if indexed else {}),
            12: {3: Long(0), 5: _int32(max(highs)), 6: _int32(min(lows))},
        }
        chunk = {2: Long(0), 3: metadata}
        bounds = {
            1: [False] * len(pages),
            2: [*map(_int32, lows)],
            3: [*map(_int32, highs)],
            4: 0,
            5: [Long(0)] * len(pages),
        }
        self._indexes.append((chunk, bounds, {1: locations}))
        return chunk

    def _compress(self, raw: bytes) -> _Body:
        stored = raw if self._level is None else zstandard.compress(raw, self._level)
        return _Body(stored, len(raw), (zlib.crc32(stored) ^ 1 << 31) - (1 << 31))

    def _write_page(self, kind: int, header: Struct, body: _Body) -> int:
        """Write a page and return its size before compression."""
        head = encode({1: kind, 2: body.raw_size, 3: len(body.stored), 4: body.checksum, **header})
        self._put(head)
        self._put(body.stored)
        return len(head) + body.raw_size

    def _put(self, data: bytes) -> None:
        self._file.write(data)
        self._at += len(data)


def _int32(value: int) -> bytes:
    return value.to_bytes(4, "little", signed=True)


def _run(count: int, value: int) -> bytes:
    return varint(count << 1) + bytes([value]) if count else b""


def _packed_header(count: int) -> bytes:
    return varint(-(-count // 8) << 1 | 1)


def _page_body(page: Ragged, indexed: bool) -> Iterator[bytes | memoryview]:
    count = len(page.values)
    for levels in (_repetition_levels(page.lengths, page.offsets), _run(count, _DEFINED)):
        yield len(levels).to_bytes(4, "little") + levels
    if indexed:
        yield bytes([16]) + _packed_header(count)
        yield page.values.astype("<u2", copy=False).data
        yield bytes(-count % 8 * 2)
    else:
        yield narrow(page.values, np.dtype("<i4"), "Parquet output").data


def _repetition_levels(lengths: Ints, offsets: Ints) -> bytes:
    """0 for the first value of each row and 1 for the others."""
    if lengths.min() == lengths.max():
        return (_run(1, 0) + _run(int(lengths[0]) - 1, 1)) * len(lengths)
    continues = np.ones(offsets[-1], bool)
    continues[offsets[:-1]] = False
    return _packed_header(len(continues)) + np.packbits(continues, bitorder="little").tobytes()
