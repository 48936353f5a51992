"""Small corpora, the command as a process, and the naive packer that the real one must equal."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tokenbale._base.reading import ReadOptions
from tokenbale._model.parts import ALL_COLUMNS

FORMATS = ("parquet", "mds", "megatron", "fast-llm", "datatrove", "llmc", "jsonl")
CONSUMERS = ("llm-foundry", "modernbert", "megatron", "fast-llm", "nanotron", "saelens", "trl")


def naive_pack(documents, length, eos):
    stream = []
    for document in documents:
        stream += document
        if eos is not None and document[-1:] != [eos]:
            stream.append(eos)
    return [stream[start : start + length] for start in range(0, len(stream) - length + 1, length)]


def random_documents(count, *, seed=0, longest=40, vocabulary=50_000):
    random = np.random.default_rng(seed)
    return [random.integers(1, vocabulary, size).tolist() for size in random.integers(1, longest + 1, count)]


def write_parquet(folder, documents, *, files=1, dtype="uint16", **columns):
    """`documents` as `input_ids`, with an `id` and any other columns, in this many files."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    ids = pa.array([f"{folder.name}-{number}" for number in range(len(documents))], pa.string())
    table = pa.table({"id": ids, "input_ids": pa.array(documents, pa.list_(pa.type_for_alias(dtype))), **columns})
    cuts = np.linspace(0, len(documents), files + 1).astype(int)
    for number in range(files):
        pq.write_table(table.slice(cuts[number], cuts[number + 1] - cuts[number]), folder / f"part-{number}.parquet")
    return folder


def read_table(location, split=None, **options):
    """Every row of a source, or of one split, through our own reader."""
    from tokenbale._sources.opening import open_source

    source = open_source(str(location), ReadOptions(**options))
    source.require_sound()
    names = ALL_COLUMNS if source.parsed else source.schema.names
    parts = source.splits[split] if split else source.parts
    return pa.concat_tables([table for part in parts for table in part.batches(names)], promote_options="permissive")


def read_rows(location, split=None, column="input_ids", **options):
    return read_table(location, split, **options)[column].to_pylist()


def published(folder):
    """Every file outside dot-folders, with its bytes."""
    files = (path for path in sorted(Path(folder).rglob("*")) if path.is_file())
    named = ((path.relative_to(folder).as_posix(), path) for path in files)
    return {name: path.read_bytes() for name, path in named if "/." not in f"/{name}"}


def run_command(*words, **keywords):
    command = [sys.executable, "-m", "tokenbale", *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, timeout=600, check=False, **keywords)


def write_jsonl(path, records):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("".join(json.dumps(record) + "\n" for record in records), encoding="utf-8")
    return Path(path)


def flat(rows):
    return [token for row in rows for token in row]
