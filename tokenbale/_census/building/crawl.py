"""Visit models, and keep a row for each model and for each new tokenizer in the store."""

import hashlib
import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any

from tokenbale._base import progress
from tokenbale._base.errors import DataError, UsageError
from tokenbale._census.building import rows
from tokenbale._census.building.inputs import Model
from tokenbale._census.building.store import Store, StoredRow
from tokenbale._census.processes import Processes
from tokenbale._execution.executors import Threads
from tokenbale._storage.retry import Unreachable
from tokenbale._tokenizers.census_schema import MODELS, TOKENIZERS
from tokenbale._tokenizers.definition import Definition

_DOWNLOADS = 8


@dataclass(frozen=True)
class Skipped:
    model: str
    reason: str


@dataclass
class Crawl:
    """One run over some models. It fetches and parses only what the census and the store do not have yet."""

    store: Store
    processes: Processes
    written_models: dict[str, tuple[str | None, str]]  # the commit and the hash of each model that the census has
    tokenizer_ids: dict[str, int]  # by hash, of each tokenizer that the census has
    visited: dict[str, str] = field(default_factory=dict)  # the hash of each model of this run, in order
    skipped: list[Skipped] = field(default_factory=list)
    without_metadata: list[str] = field(default_factory=list)
    _file_locks: dict[str, threading.Lock] = field(default_factory=dict)

    def visit_all(self, models: Iterable[Model], workers: int | None) -> None:
        names: list[str] = []
        threads = Threads(workers or max(_DOWNLOADS, 2 * self.processes.count))
        with closing(progress.Meter("Reading", None, "models")) as meter:
            outcomes = dict(threads.map(self._visit, _with_unique_names(models, names), meter))
        for position, name in enumerate(names):
            outcome = outcomes[position]
            if isinstance(outcome, Skipped):
                self.skipped.append(outcome)
            elif self.visited.get(name.partition("#")[0]) == outcome:  # the same model, named twice
                self.store.drop(MODELS, name)
            else:
                self.visited[name] = outcome

    def _visit(self, model: Model) -> str | Skipped:
        """Return the hash of the model's tokenizer, or the reason why there is none."""
        try:
            return self._store_model(model)
        except Unreachable:
            raise
        except DataError as error:
            return Skipped(model.id, error.problem)
        except UsageError as error:  # the tokenizer needs an extra or a pattern
            return Skipped(model.id, str(error).partition(": ")[2].rstrip("."))
        except OSError as error:
            return Skipped(model.id, f"it cannot be read ({error.strerror})")
        finally:
            progress.advance(1)

    def _store_model(self, model: Model) -> str:
        pending = self.store.get(MODELS, model.id)
        known = (pending["sha"], pending["hash"]) if pending else self.written_models.get(model.id)
        if known and model.commit and known[0] == model.commit:
            return str(known[1])
        fetched = model.fetch()
        if fetched.lacks_metadata:
            self.without_metadata.append(model.id)
        columns = self._store_tokenizer(fetched.data, model.id)
        if known != (fetched.info.get("sha"), columns["hash"]):
            row = {"id": model.id, **rows.hub_columns(fetched.info), "card": fetched.card, **columns}
            self.store.put(MODELS, model.id, StoredRow.of(row))
        return str(columns["hash"])

    def _store_tokenizer(self, data: bytes, where: str) -> dict[str, Any]:
        """Return the columns of `models` that describe this file. A file that many models share is parsed once."""
        sha256 = hashlib.sha256(data).hexdigest()
        with self._file_locks.setdefault(sha256, threading.Lock()):
            columns = self.store.columns_of_file(sha256)
            if columns is None or not self._has_tokenizer(columns["hash"]):
                columns, row = self.processes.call(len(data), _parse, data, where)
                if columns["hash"] not in self.tokenizer_ids:
                    self.store.put(TOKENIZERS, columns["hash"], row)
                self.store.add_file(sha256, columns)
        return columns

    def _has_tokenizer(self, key: str) -> bool:
        return key in self.tokenizer_ids or self.store.has(TOKENIZERS, key)


def _parse(data: bytes, where: str) -> tuple[dict[str, Any], StoredRow]:
    definition = Definition.parse(data, where)
    return rows.tokenizer_columns(definition), StoredRow.of(rows.tokenizer_row(definition))


def _with_unique_names(models: Iterable[Model], names: list[str]) -> Iterator[Model]:
    """Yield the models and add their names to `names`. A second model of one name becomes `name#2`."""
    seen: Counter[str] = Counter()
    for model in models:
        if seen[model.id] and model.is_listed:  # the Hub's listing can repeat a model
            continue
        seen[model.id] += 1
        names.append(model.id if seen[model.id] == 1 else f"{model.id}#{seen[model.id]}")
        yield replace(model, id=names[-1])
