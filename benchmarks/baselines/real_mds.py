"""The real MDS reader over one shard, for the scripts that run in the reference environment."""

import torch_shim  # noqa: F401

# isort: split
import contextlib
import json
import tempfile
from pathlib import Path

from streaming.base.compression import decompress
from streaming.base.format import reader_from_json


def shards_of(source):
    return json.loads(Path(source, "index.json").read_text())["shards"]


@contextlib.contextmanager
def open_shard(source, shard):
    """The reader takes raw files only, so the shard is unpacked into a temporary folder."""
    with tempfile.TemporaryDirectory() as folder:
        raw = Path(folder, shard["raw_data"]["basename"])
        raw.parent.mkdir(parents=True, exist_ok=True)
        raw.write_bytes(decompress(shard["compression"], Path(source, shard["zip_data"]["basename"]).read_bytes()))
        yield reader_from_json(folder, None, shard)
