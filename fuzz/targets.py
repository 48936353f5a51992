"""Parsers under mutation: whatever the bytes, only tokenbale's own errors may come out."""

import json
import struct
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

import tokenbale
from tokenbale._base.reading import ReadOptions
from tokenbale._checks.reading.survey import readable_columns
from tokenbale._model import manifest
from tokenbale._sources.opening import open_source

# The format to write, the file to mutate, and whether our manifest stays beside it.
TARGETS = {
    "mds-shard": ("mds", "*.mds", False),
    "mds-index": ("mds", "index.json", False),
    "idx": ("megatron", "*.idx", False),
    "manifest": ("mds", "tokenbale.json", True),
    "fast-llm-manifest": ("fast-llm", "fast_llm_dataset.json", False),
}
_folders = []


@cache
def prepared(name):
    """A small sound dataset, the file to mutate in it, and that file's bytes."""
    to, pattern, ours = TARGETS[name]
    _folders.append(tempfile.TemporaryDirectory(prefix="tokenbale-fuzz-"))
    root = Path(_folders[-1].name)
    rows = pa.array([[1, 2, 3], [], [300] * 9], pa.list_(pa.uint16()))
    pq.write_table(pa.table({"id": ["a", "bb", ""], "input_ids": rows, "n": [1, 2, 3]}), root / "rows.parquet")
    tokenbale.convert(root / "rows.parquet", root / "data", to=to, compression="none")
    if not ours:
        (root / "data" / "tokenbale.json").unlink()
    (file,) = (root / "data").glob(pattern)
    return root / "data", file, file.read_bytes()


def read(name, data):
    """Whether the dataset can be read with `data` in the place of the file."""
    folder, file, _ = prepared(name)
    if name == "manifest":  # a true checksum lets the mutation reach further
        with suppress(ValueError, TypeError, LookupError, RecursionError):
            value = json.loads(data)
            data = json.dumps(value | {"checksum": manifest._checksum(value)}).encode()
    file.write_bytes(data)
    if name == "mds-shard":  # an index that agrees on the size and count lets the mutation reach further
        index = json.loads((folder / "index.json").read_text())
        index["shards"][0]["raw_data"]["bytes"] = len(data)
        index["shards"][0]["samples"] = struct.unpack_from("<I", data.ljust(4, b"\0"))[0]
        (folder / "index.json").write_text(json.dumps(index))
    sound = True
    for location in (folder, file) if name == "mds-shard" else (folder,):
        with suppress(tokenbale.TokenbaleError):
            source = open_source(str(location), ReadOptions())
            source.require_sound()
            for part in source.parts:
                part.read(readable_columns(source)).validate(full=True)
            continue
        sound = False
    return sound
