"""A script that reads our Parquet output with other people's libraries alone: foreign_reader.py READER FOLDER...

It prints, for each folder, what READER found in its training split.
"""

import hashlib
import json
import os
import struct
import sys
import zlib
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq


def fingerprint(table):
    """Each column's values and row lengths as a hash, whatever types a reader gave them."""
    found = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        if hasattr(column.type, "value_type"):
            arrays = pc.list_value_length(column), pc.list_flatten(column)
            data = b"".join(array.cast(pa.int64()).to_numpy().tobytes() for array in arrays)
        else:
            data = json.dumps(column.to_pylist()).encode()
        found[name] = [len(column), hashlib.sha256(data).hexdigest()]
    return found


def files_of(folder):
    return sorted(map(str, Path(folder).glob("data/train-*.parquet")))


def read_pyarrow(folder):
    files = (pq.ParquetFile(file, page_checksum_verification=True) for file in files_of(folder))
    return fingerprint(pa.concat_tables(file.read() for file in files))


def read_duckdb(folder):
    import duckdb

    return fingerprint(pa.table(duckdb.read_parquet(files_of(folder)).arrow()))


def read_polars(folder):
    import polars

    return fingerprint(polars.read_parquet(files_of(folder)).to_arrow())


def read_datasets(folder, streaming=False):
    from datasets import load_dataset

    dataset = load_dataset(folder, split="train", streaming=streaming)
    return fingerprint(pa.concat_tables(dataset.with_format("arrow").iter(batch_size=2**16)))


def read_streaming(folder):
    return read_datasets(folder, streaming=True)


def struct_at(data, offset):
    """A Thrift struct by field number, as Apache's own library reads it, and its size."""
    from thrift.protocol.TCompactProtocol import TCompactProtocol
    from thrift.Thrift import TType
    from thrift.transport.TTransport import TMemoryBuffer

    def read(kind):
        if kind == TType.LIST:
            item, count = wire.readListBegin()
            items = [read(item) for _ in range(count)]
            wire.readListEnd()
            return items
        if kind == TType.STRUCT:
            fields = {}
            wire.readStructBegin()
            while (field := wire.readFieldBegin())[1] != TType.STOP:
                fields[field[2]] = read(field[1])
                wire.readFieldEnd()
            wire.readStructEnd()
            return fields
        names = {TType.BOOL: "Bool", TType.I16: "I16", TType.I32: "I32", TType.I64: "I64", TType.STRING: "Binary"}
        return getattr(wire, f"read{names[kind]}")()

    buffer = TMemoryBuffer(data, offset)
    wire = TCompactProtocol(buffer)
    return read(TType.STRUCT), buffer.cstringio_buf.tell() - offset


def checked_pages(data, chunk, column):
    """The encoding of each data page of a column chunk, once both indexes are found true of that page."""
    offset_index, column_index = (struct_at(data, chunk[field]) for field in (4, 6))
    assert (offset_index[1], column_index[1]) == (chunk[5], chunk[7])
    pages, bounds, at = offset_index[0][1], column_index[0], chunk[3][9]
    rows = [*(page[3] for page in pages), len(column)]
    for number, page in enumerate(pages):
        header, size = struct_at(data, at)
        assert (page[1], page[2]) == (at, size + header[3])
        assert header[4] % 2**32 == zlib.crc32(data[at + size : at + page[2]])
        values = pc.list_flatten(column[rows[number] : rows[number + 1]]).to_numpy()
        assert header[5][1] == len(values)
        assert bounds[2][number] + bounds[3][number] == struct.pack("<ii", values.min(), values.max())
        assert (bounds[1][number], bounds[5][number]) == (False, 0)
        yield {0: "plain", 8: "dictionary"}[header[5][2]]
        at += page[2]


def read_pages(folder):
    encodings = []
    for file in files_of(folder):
        data = Path(file).read_bytes()
        footer, _ = struct_at(data, len(data) - 8 - int.from_bytes(data[-8:-4], "little"))
        for number, group in enumerate(footer[4]):
            for chunk, column in zip(group[1], pq.ParquetFile(file).read_row_group(number).columns, strict=True):
                encodings += checked_pages(data, chunk, column)
    return encodings


if __name__ == "__main__":
    read = globals()[f"read_{sys.argv[1]}"]
    print(json.dumps({Path(folder).name: read(folder) for folder in sys.argv[2:]}), flush=True)
    # After `datasets` streams any Parquet file, an Arrow thread may abort Python's shutdown: see docs/hub.md.
    os._exit(0)
