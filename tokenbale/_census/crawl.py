"""Models in, census out. A rerun resumes a stopped crawl, and adds to a finished one."""

import hashlib
import os
import tempfile
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tokenbale._base import progress
from tokenbale._base.errors import DataError
from tokenbale._census import rows
from tokenbale._census.inputs import Model, models
from tokenbale._census.store import Store
from tokenbale._execution.executors import Threads
from tokenbale._model import records
from tokenbale._model.manifest import Config
from tokenbale._model.parts import Part, Source
from tokenbale._options.options import Options
from tokenbale._pipeline.output.destination import Destination
from tokenbale._pipeline.run import run
from tokenbale._storage import storage
from tokenbale._storage.retry import Unreachable
from tokenbale._tokenizers.census_schema import MODELS, SCHEMAS, TOKENIZERS
from tokenbale._tokenizers.census_tables import Table, open_table
from tokenbale._tokenizers.definition import Definition

_DOWNLOADS = 8


@dataclass
class Crawl:
    store: Store
    published: dict[str, tuple[str | None, str]]  # by model: its commit and its hash
    ids: dict[str, int]  # by hash
    order: dict[str, str] = field(default_factory=dict)  # the models met in this run, in order, and their hashes
    skipped: list[dict[str, str]] = field(default_factory=list)
    without_metadata: list[str] = field(default_factory=list)
    replaced: list[str] = field(default_factory=list)  # models that had another tokenizer
    _parsing: threading.Lock = field(default_factory=threading.Lock)

    def visit_all(self, found: Iterable[Model], workers: int) -> None:
        names: dict[str, None] = {}

        def distinct() -> Iterator[Model]:
            for model in found:
                if model.id not in names or not model.info:
                    twin = sum(name.partition("#")[0] == model.id for name in names) if model.id in names else 0
                    names[name := f"{model.id}#{twin + 1}" if twin else model.id] = None
                    yield replace(model, id=name)

        with closing(meter := progress.Meter("Surveying", None, "models")):
            results = dict(Threads(workers).map(self._visit, distinct(), meter))
        for name, outcome in zip(names, map(results.get, range(len(names))), strict=True):
            if isinstance(outcome, DataError):
                self.skipped.append({"model": name, "reason": outcome.problem})
            elif outcome and self.order.get(name.partition("#")[0]) != outcome:  # not the same one named twice
                self.order[name] = outcome
            elif outcome:
                self.store.drop(MODELS, name)

    def _visit(self, model: Model) -> str | DataError:
        """The hash of the model's tokenizer."""
        try:
            return self._survey(model)
        except Unreachable:
            raise
        except DataError as error:
            return DataError(error.where, error.problem, "")
        except OSError as error:
            return DataError(model.id, f"it cannot be read ({error.strerror})", "")
        finally:
            progress.advance(1)

    def _survey(self, model: Model) -> str:
        pending, commit = self.store.get(MODELS, model.id), model.info and model.info.get("sha")
        known = (pending["sha"], pending["hash"]) if pending else self.published.get(model.id)
        if known and commit and known[0] == commit:
            return str(known[1])
        fetched = model.fetch()
        self.without_metadata += [model.id] * fetched.lacks_metadata
        shape = self._shape(fetched.data, model.id)
        if known != (fetched.info.get("sha"), shape["hash"]):
            self.store.put(
                MODELS, model.id, {"id": model.id, **rows.hub_columns(fetched.info), "card": fetched.card, **shape}
            )
        return str(shape["hash"])

    def _shape(self, data: bytes, where: str) -> dict[str, Any]:
        sha256 = hashlib.sha256(data).hexdigest()
        # Parsing holds the interpreter anyway, and one at a time bounds the memory and parses a shared file once.
        with self._parsing:
            shape = self.store.shape_of(sha256)
            if shape is None or not (shape["hash"] in self.ids or self.store.has(TOKENIZERS, shape["hash"])):
                definition = Definition.parse(data, where)
                row, shape = rows.tokenizer_row(definition), rows.shape(definition)
                if shape["hash"] not in self.ids:
                    self.store.put(TOKENIZERS, shape["hash"], row)
                self.store.add_file(sha256, shape)
        return shape


@dataclass(frozen=True)
class _Without(Part):
    """Published models, less those that have a new row."""

    inner: Part
    replaced: pa.Array

    @property
    def where(self) -> str:
        return self.inner.where

    def read(self, columns: Sequence[str]) -> pa.Table:
        table = self.inner.read(SCHEMAS[MODELS].names)
        return table.filter(pc.invert(pc.is_in(table["id"], self.replaced))).select(list(columns))


def survey(names: Sequence[str], folder: str, options: Options, command: tuple[str, ...]) -> Crawl:
    temporary = os.path.join(tempfile.gettempdir(), f"tokenbale-{records.fingerprint(folder)}")
    work = os.path.join(temporary if storage.is_remote(folder) else folder, ".census")  # SQLite needs a local disk
    with Destination(work, MODELS, options).locked():
        old, options = _published(folder, options)
        with closing(Store(os.path.join(work, "crawl.sqlite"))) as store:
            crawl = Crawl(store, {}, {})
            if TOKENIZERS in old:
                crawl.ids = dict(zip(*old[TOKENIZERS].read(["hash", "tokenizer_id"]).to_pydict().values(), strict=True))
            if MODELS in old:
                columns = old[MODELS].read(["id", "sha", "hash"]).to_pydict().values()
                crawl.published = {name: (sha, key) for name, sha, key in zip(*columns, strict=True)}
            crawl.visit_all(models(names, options), options.workers or _DOWNLOADS)
            _publish(crawl, old, folder, options, command)
            store.forget_rows()
    if not crawl.published:
        storage.remove((file.path for file in storage.walk(work)), up_to=storage.parent(storage.parent(work)))
    return crawl


def _published(folder: str, options: Options) -> tuple[dict[str, Table], Options]:
    """The tables to add to, and the options with their format."""
    with (destination := Destination(folder, MODELS, options)).locked():
        destination.finish_commit()
        manifest = destination.manifest
        if manifest.configs and "to" not in options.given:
            options = replace(options, to=manifest.configs[0].format)
        replace(destination, options=replace(options, overwrite=True)).require_room()
    return {name: open_table(folder, name) for name in SCHEMAS if manifest.get(name) and not options.overwrite}, options


def _publish(crawl: Crawl, old: dict[str, Table], folder: str, options: Options, command: tuple[str, ...]) -> None:
    store, pending = crawl.store, crawl.store.sizes(MODELS)
    new = {MODELS: [name for name in dict.fromkeys([*crawl.order, *pending]) if name in pending]}
    hashes = {name: crawl.order.get(name) or (store.get(MODELS, name) or {})["hash"] for name in new[MODELS]}
    new[TOKENIZERS] = [key for key in dict.fromkeys(hashes.values()) if key not in crawl.ids]
    first = max(crawl.ids.values(), default=-1) + 1
    crawl.ids |= {key: first + number for number, key in enumerate(new[TOKENIZERS])}
    crawl.replaced = [name for name, key in hashes.items() if crawl.published.get(name, (None, key))[1] != key]
    crawl.published |= {name: (None, key) for name, key in hashes.items()}
    notes = (f"Models that were skipped in the last run: {len(crawl.skipped):,}.",) * bool(crawl.skipped)

    def finish(config: Config) -> Config:
        return replace(config, command=command, sources=(), ledger=None, notes=(_ABOUT[config.name], *notes))

    # A model's row never names a tokenizer that is not there, except while a new census is first written.
    for name in (TOKENIZERS, MODELS) if old else (MODELS, TOKENIZERS):
        if new[name]:
            earlier = old[name].source.parts if name in old else []
            earlier = (
                [_Without(part, pa.array(new[name], pa.large_string())) for part in earlier]
                if name == MODELS
                else earlier
            )
            parts = (*earlier, *store.parts(name, new[name], crawl.ids))
            content = records.fingerprint(new[name], store.sizes(name), old[name].source.files if name in old else ())
            source = Source(options.to, folder, SCHEMAS[name], {"train": parts}, (), label=name, made_with=content)
            writing = Options(to=options.to, shard_size=options.shard_size, config=name, overwrite=True, workers=2)
            run("convert", [source], folder, writing, finish)


_ABOUT = {
    MODELS: "One row for each model, with the shape of its tokenizer. Join it with `tokenizers` on `hash`.",
    TOKENIZERS: "One row for each distinct tokenizer.json, with the JSON of each of its parts.",
}
