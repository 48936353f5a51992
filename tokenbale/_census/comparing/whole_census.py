"""Compare every tokenizer of a census: on a text, or with one tokenizer."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, TypeVar

from tokenbale._base import progress
from tokenbale._base.errors import DataError, UsageError
from tokenbale._census.comparing import efficiency
from tokenbale._census.comparing.efficiency import Efficiency
from tokenbale._census.comparing.pairs import Vocabulary
from tokenbale._census.comparing.texts import Text
from tokenbale._census.processes import Processes
from tokenbale._execution.executors import Threads
from tokenbale._tokenizers.census_lookup import rebuild
from tokenbale._tokenizers.census_schema import MODELS, TOKENIZERS
from tokenbale._tokenizers.census_tables import open_table
from tokenbale._tokenizers.definition import FIELDS, Definition
from tokenbale._tokenizers.finding import tokenizer_from
from tokenbale._tokenizers.tokenizer import Tokenizer

R = TypeVar("R")


@dataclass(frozen=True)
class Entry:
    """One tokenizer of a census."""

    hash: str
    models: list[str]  # that use it, the most downloaded first

    @property
    def name(self) -> str:
        return self.models[0] if self.models else self.hash[:12]


@dataclass(frozen=True)
class Relative:
    tokenizer: str
    hash: str
    models: list[str]
    shared_tokens: int
    similarity: float  # the shared tokens, as a share of the tokens that either has
    holds_every_token: bool
    reads_the_ids: bool  # ids made with the given tokenizer mean the same to this relative


class WholeCensus:
    """Visits each tokenizer once. Those that cannot be loaded are listed in `skipped`."""

    def __init__(self, census: str, workers: int | None) -> None:
        self._census, self._workers = census, workers
        self.skipped: list[dict[str, str]] = []

    def efficiencies(self, texts: list[Text]) -> list[Efficiency]:
        results = [result for _, found in self._map(partial(_measure, texts)) for result in found]
        return [item for text in texts for item in efficiency.ranked([r for r in results if r.text == text.name])]

    def relatives(self, name: str, tokenizer: Tokenizer) -> list[Relative]:
        """Return the tokenizers that share a token with this one, the most similar first. It is left out itself."""
        relatives = []
        for entry, (shared, similarity, holds, reads) in self._map(partial(_relate, tokenizer.data)):
            is_same_file, models = entry.hash == tokenizer.record.hash, entry.models
            if is_same_file:
                models = [model for model in models if model not in (name, tokenizer.record.name)]
            if shared and (models or not is_same_file):
                label = Entry(entry.hash, models).name
                relatives.append(Relative(label, entry.hash, models, shared, similarity, holds, reads))
        return sorted(relatives, key=lambda relative: (-relative.similarity, not relative.reads_the_ids))

    def _map(self, function: Callable[[str, bytes], R]) -> list[tuple[Entry, R]]:
        """Call `function` with the name and the file of each tokenizer, on every core."""
        table = open_table(self._census, TOKENIZERS)
        models = open_table(self._census, MODELS).read(["id", "hash", "downloads"])
        users: dict[str, list[str]] = {}
        for row in models.sort_by([("downloads", "descending")]).select(["id", "hash"]).to_pylist():
            users.setdefault(row["hash"], []).append(row["id"])

        def rows() -> Iterator[dict[str, Any]]:
            for block in table.blocks:
                for batch in table.batches(block, ["hash", *FIELDS]):
                    yield from batch.to_pylist()

        def visit(row: dict[str, Any]) -> tuple[Entry, R] | None:
            entry, data = Entry(row["hash"], users.get(row["hash"], [])), rebuild(row)
            progress.advance(1)
            try:
                return entry, processes.call(len(data), function, entry.name, data)
            except (DataError, UsageError) as error:
                self.skipped.append({"tokenizer": entry.name, "reason": str(error)})
                return None

        meter = progress.Meter("Comparing", table.rows, "tokenizers")
        with closing(Processes(self._workers)) as processes, closing(meter):
            results = dict(Threads(processes.count).map(visit, rows(), meter))
        self.skipped.sort(key=lambda item: item["tokenizer"])
        return [result for _, result in sorted(results.items()) if result is not None]


def _measure(texts: list[Text], name: str, data: bytes) -> list[Efficiency]:
    tokenizer = tokenizer_from(data, name)
    return [efficiency.measure(name, tokenizer, text) for text in texts]


@lru_cache(maxsize=1)
def _given_vocabulary(data: bytes) -> Vocabulary:
    return Vocabulary.of(Definition.parse(data, "the tokenizer"))


def _relate(given_data: bytes, name: str, data: bytes) -> tuple[int, float, bool, bool]:
    given, other = _given_vocabulary(given_data), Vocabulary.of(Definition.parse(data, name))
    shared = len(given.tokens & other.tokens)
    similarity = shared / (len(given.tokens) + len(other.tokens) - shared)
    return shared, similarity, shared == len(given.tokens), given.ids_valid_for(other)
