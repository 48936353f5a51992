"""Build a census from models. A second run resumes a stopped crawl, or adds to a finished census."""

import os
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from tokenbale._census.building.crawl import Crawl, Skipped
from tokenbale._census.building.inputs import Model
from tokenbale._census.building.output import Output
from tokenbale._census.building.store import Store
from tokenbale._census.processes import Processes
from tokenbale._model import records
from tokenbale._model.parts import Part, Source
from tokenbale._storage import storage
from tokenbale._tokenizers.census_schema import MODELS, SCHEMAS, TOKENIZERS
from tokenbale._tokenizers.census_tables import Table


@dataclass(frozen=True)
class Built:
    """The counts of the whole census, and what this run has to report."""

    models: int
    tokenizers: int
    skipped: list[Skipped]
    replaced: list[str]  # the models that had another tokenizer before
    without_metadata: list[str]


def build(models: Iterable[Model], output: Output, command: tuple[str, ...]) -> Built:
    """Add the models to the census. `command` is recorded only if it alone makes the whole census."""
    work = _work_folder(output.folder)
    with output.locking(work):
        output, tables = output.prepared()
        store_path = os.path.join(work, "crawl.sqlite")
        with closing(Store(store_path)) as store:
            with closing(Processes(output.workers)) as processes:
                crawl = Crawl(store, processes, _written_models(tables), _tokenizer_ids(tables))
                crawl.visit_all(models, output.workers)
            built = _write(crawl, tables, output, command)
            store.forget_rows()
    if not built.models:
        storage.remove((file.path for file in storage.walk(work)), up_to=storage.parent(storage.parent(work)))
    return built


def _work_folder(folder: str) -> str:
    if storage.is_remote(folder):  # SQLite needs a local disk
        folder = os.path.join(tempfile.gettempdir(), f"tokenbale-{records.fingerprint(folder)}")
    return os.path.join(folder, ".census")


def _written_models(tables: dict[str, Table]) -> dict[str, tuple[str | None, str]]:
    rows = tables[MODELS].read(["id", "sha", "hash"]).to_pylist() if MODELS in tables else []
    return {row["id"]: (row["sha"], row["hash"]) for row in rows}


def _tokenizer_ids(tables: dict[str, Table]) -> dict[str, int]:
    rows = tables[TOKENIZERS].read(["hash", "tokenizer_id"]).to_pylist() if TOKENIZERS in tables else []
    return {row["hash"]: row["tokenizer_id"] for row in rows}


def _write(crawl: Crawl, tables: dict[str, Table], output: Output, command: tuple[str, ...]) -> Built:
    """Write each table that has new rows."""
    hashes = _new_models(crawl)
    new_hashes = [key for key in dict.fromkeys(hashes.values()) if key not in crawl.tokenizer_ids]
    first_id = max(crawl.tokenizer_ids.values(), default=-1) + 1
    ids = crawl.tokenizer_ids | {key: number for number, key in enumerate(new_hashes, first_id)}
    all_models = crawl.written_models.keys() | hashes.keys()
    if not all_models <= crawl.visited.keys():
        command = ()
    new_keys = {MODELS: list(hashes), TOKENIZERS: new_hashes}
    # The first table of a new census is its default. After that, no model may name a tokenizer that is not there yet.
    order = (TOKENIZERS, MODELS) if tables else (MODELS, TOKENIZERS)
    for name in order:
        if new_keys[name]:
            source = _source(name, tables.get(name), crawl.store, new_keys[name], ids, output)
            output.write(name, source, command)
    replaced = [name for name, key in hashes.items() if crawl.written_models.get(name, (None, key))[1] != key]
    return Built(len(all_models), len(ids), crawl.skipped, replaced, sorted(crawl.without_metadata))


def _new_models(crawl: Crawl) -> dict[str, str]:
    """Return the hash of each model that has a new row: this run's in order, then those that a stopped run left."""
    pending = crawl.store.sizes(MODELS)
    hashes = {name: key for name, key in crawl.visited.items() if name in pending}
    for name in pending:
        if name not in hashes:
            hashes[name] = (crawl.store.get(MODELS, name) or {})["hash"]
    return hashes


def _source(
    name: str, table: Table | None, store: Store, keys: list[str], ids: dict[str, int], output: Output
) -> Source:
    """Return the rows that the table has, followed by the new ones."""
    parts = table.source.parts if table else []
    if name == MODELS:
        replaced = pa.array(keys, pa.large_string())
        parts = [_ModelsExcept(part, replaced) for part in parts]
    content = records.fingerprint(keys, store.sizes(name), table.source.files if table else ())
    splits = {"train": (*parts, *store.parts(name, keys, ids))}
    return Source(output.format, output.folder, SCHEMAS[name], splits, (), label=name, made_with=content)


@dataclass(frozen=True)
class _ModelsExcept(Part):
    """A part of the table `models`, without the models that have a new row."""

    inner: Part
    replaced: pa.Array

    @property
    def where(self) -> str:
        return self.inner.where

    def read(self, columns: Sequence[str]) -> pa.Table:
        table = self.inner.read(SCHEMAS[MODELS].names)
        return table.filter(pc.invert(pc.is_in(table["id"], self.replaced))).select(list(columns))
