"""Folders of tiny data files in any format, in which each row tells which file it came from."""

import gzip
import json
import struct
import zlib
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tokenbale._base.reading import ReadOptions
from tokenbale._model.parts import ALL_COLUMNS
from tokenbale._sources.opening import open_source
from tokenbale.converters.mds.writer import MdsWriter
from tokenbale.converters.megatron.index import write_index

DATA = object()  # as a file's content: one row, in the format that the file's extension names
_names = {}


def ids_of(name):
    """A row of ids from which `read` can tell this name."""
    checksum = zlib.crc32(name.encode())
    row = [checksum % 30_000 + 1000, checksum // 30_000 % 30_000 + 1000, *range(2000, 2010)]
    _names[tuple(row)] = name
    return row


def table_of(name):
    return pa.table({"input_ids": pa.array([ids_of(name)], pa.list_(pa.uint16()))})


def make(folder, *data):
    """Write a data file for each name in `data`. A mapping among them gives files with other content."""
    folder = Path(folder)
    for item in data:
        for name, content in (item if isinstance(item, dict) else {item: DATA}).items():
            path = folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if content is DATA:
                _write_data(path, name)
            elif isinstance(content, Path):
                path.symlink_to(content)
            elif isinstance(content, np.ndarray):
                np.save(path, content)
            elif isinstance(content, bytes):
                path.write_bytes(content)
            else:
                path.write_text(content if isinstance(content, str) else json.dumps(content))
    return folder


def _write_data(path, name):
    """`X.mds` makes the folder `X`, and `X.pair` makes `X.bin` and `X.idx`."""
    ids = np.array(ids_of(name), "<u2")
    line = json.dumps({"input_ids": ids.tolist()}).encode() + b"\n"
    match path.suffix:
        case ".jsonl" | ".json":
            path.write_bytes(line)
        case ".gz":
            path.write_bytes(gzip.compress(line))
        case ".txt" | ".md":
            path.write_text(name)
        case ".csv":
            path.write_text(f"text\n{name}\n")
        case ".arrow":
            with pa.ipc.new_stream(path, table_of(name).schema) as writer:
                writer.write(table_of(name))
        case ".npy":
            np.save(path, ids[None])
        case ".bin":
            ids.tofile(path)
        case ".llmc":
            path.with_suffix(".bin").write_bytes(
                struct.pack("<3i", 20240520, 1, len(ids)).ljust(1024, b"\0") + bytes(ids)
            )
        case ".ds":
            ids.tofile(path)
            np.array([len(ids)], "<u8").tofile(f"{path}.index")
        case ".pair":
            ids.tofile(path.with_suffix(".bin"))
            with path.with_suffix(".idx").open("wb") as file:
                write_index(file, np.array([len(ids)]), "uint16")
        case ".mds":
            write_mds(path.with_suffix(""), table_of(name))
        case _:
            pq.write_table(table_of(name), path)


def write_mds(folder, table):
    folder.mkdir(exist_ok=True)
    writer = MdsWriter(table.schema, None, 1 << 20, "none")
    entry = writer.write(iter([table]), lambda suffix: (folder / f"shard.00000{suffix}").open("wb"))
    entry["raw_data"]["basename"] = "shard.00000.mds"
    (folder / "index.json").write_text(json.dumps({"shards": [entry], "version": 2}))


def merge_indexes(folder, *names):
    """Write the index that lists the shards of these MDS sub-folders."""
    shards = []
    for name in names:
        for entry in json.loads((folder / name / "index.json").read_text())["shards"]:
            entry["raw_data"]["basename"] = f"{name}/{entry['raw_data']['basename']}"
            shards.append(entry)
    (folder / "index.json").write_text(json.dumps({"shards": shards, "version": 2}))


def opened(location, **options):
    """A sound source, whose inventory is checked against the files that are really there."""
    source = open_source(str(location), ReadOptions(**options))
    source.require_sound()
    if Path(location).is_dir():
        listed = [entry.path for entry in source.inventory]
        folders = tuple(path for path in listed if path.endswith("/"))
        on_disk = {path.relative_to(location).as_posix() for path in Path(location).rglob("*") if not path.is_dir()}
        assert {path for path in on_disk if not path.startswith(folders)} <= set(listed)
    for entry in source.inventory:
        assert (bool(entry.split), bool(entry.reason)) == (entry.role == "data", entry.role == "ignored")
    return source


def names_in(rows):
    """The names of the files that these rows came from."""
    return [row["text"] if "text" in row else _names[tuple(row["input_ids"])] for row in rows]


def read(location, **options):
    """For each split, the names of the files that its rows came from."""
    source = opened(location, **options)
    columns = ALL_COLUMNS if source.parsed else source.schema.names
    return {
        split: names_in(row for part in parts for table in part.batches(columns) for row in table.to_pylist())
        for split, parts in source.splits.items()
    }


def ignored(location, **options):
    """The reason for each ignored file."""
    return {entry.path: entry.reason for entry in opened(location, **options).ignored}


def notes(location, **options):
    return " ".join(opened(location, **options).notes)
