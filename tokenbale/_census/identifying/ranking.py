"""Rank the tokenizers of a census by how well each explains some ids.

The right tokenizer decodes the ids, and encodes that text to the same ids again.
"""

import threading
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pyarrow.compute as pc

from tokenbale._base.errors import DataError, UsageError
from tokenbale._census.identifying.sieve import mergeable_share
from tokenbale._checks.reading.survey import readable_columns, tables_of
from tokenbale._execution.executors import Threads, run_all
from tokenbale._model.parts import Source
from tokenbale._model.ragged import Ints
from tokenbale._model.tally import Tally
from tokenbale._tokenizers import library, round_trip
from tokenbale._tokenizers.census_lookup import rebuild
from tokenbale._tokenizers.census_schema import MODELS, TOKENIZERS
from tokenbale._tokenizers.census_tables import Table, open_table
from tokenbale._tokenizers.definition import FIELDS, Definition
from tokenbale._tokenizers.special_tokens import SpecialTokens
from tokenbale.converters.base import Block

SURE = 0.99  # the lowest score with which a tokenizer is named
TIE = 0.001  # scores that are this close count as equal
_SAMPLE_TOKENS, _SAMPLE_PARTS = 32_768, 3
_FINALISTS = 24


@dataclass(frozen=True)
class Sample:
    rows: list[Ints]
    largest_id: int


@dataclass(frozen=True)
class Candidate:
    """One vocabulary of the census, and the evidence for it."""

    hash: str
    models: list[str]
    hashes: list[str]  # of every tokenizer with this vocabulary
    score: float = 0.0
    chance: float = 0.0  # the score of the same ids in a random order
    convincing: bool = False
    samples: list[str] = field(default_factory=list)
    problem: str | None = None


def take_sample(source: Source, column: str) -> Sample:
    """Return stretches of ids from the first, a middle and the last part."""
    parts, rows, largest = source.parts, [], 0
    chosen = np.unique(np.linspace(0, len(parts) - 1, _SAMPLE_PARTS).astype(int)) if parts else ()
    for part in (parts[at] for at in chosen):
        names = readable_columns(source) if source.parsed else (column,)
        for _, found in islice(tables_of(part, names, column), 1):
            assert found is not None
            if (Tally.of(found).smallest_id or 0) < 0:
                raise DataError(part.where, "it holds negative ids", "Check --input-dtype and --column.")
            largest = max(largest, int(found.values.max(initial=0)))
            rows += round_trip.sample_stretches(found, _SAMPLE_TOKENS // len(chosen))
    if not rows:
        raise DataError(source.root, "it holds no document of two tokens or more", "Give a source that has some.")
    return Sample(rows, largest)


def rank(sample: Sample, census: str, workers: int | None) -> tuple[list[Candidate], dict[str, int]]:
    """Return the candidates that were scored, best first, and how many tokenizers each step left."""
    models = open_table(census, MODELS).read(
        ["id", "hash", "vocab_hash", "vocab_size", "num_added_tokens", "downloads"]
    )
    sizes = pc.add(models["vocab_size"], models["num_added_tokens"].fill_null(0))
    fitting = models.filter(pc.greater(sizes, sample.largest_id).fill_null(True)).sort_by([("downloads", "descending")])
    groups = fitting.group_by("vocab_hash", use_threads=False).aggregate([("id", "list"), ("hash", "list")])
    candidates = {}
    for names, hashes in zip(groups["id_list"].to_pylist(), groups["hash_list"].to_pylist(), strict=True):
        by_use = [key for key, _ in Counter(hashes).most_common()]
        candidates[by_use[0]] = Candidate(by_use[0], names, by_use)
    table, threads = open_table(census, TOKENIZERS), Threads(workers)
    finalists = _Finalists()
    sift = partial(finalists.sift, table, set(candidates), sample)
    run_all(threads, "Sifting", sift, table.blocks if candidates else [], None, "groups")
    scored = run_all(
        threads,
        "Scoring",
        partial(_score, sample),
        [(candidates[key], data) for _, key, data in finalists.best],
        None,
        "tokenizers",
    )
    steps = {
        "tokenizers": pc.count_distinct(models["hash"]).as_py(),
        "large_enough": pc.count_distinct(fitting["hash"]).as_py(),
        "vocabularies": len(candidates),
        "scored": len(scored),
    }
    return sorted(scored, key=lambda item: (not item.convincing, -item.score, -len(item.models), item.hash)), steps


class _Finalists:
    """Keeps the few tokenizers whose vocabularies fit the sample best, because loading all of them is slow."""

    def __init__(self) -> None:
        self.best: list[tuple[float, str, bytes]] = []
        self._lock = threading.Lock()

    def sift(self, table: Table, wanted: set[str], sample: Sample, block: Block) -> None:
        for batch in table.batches(block, ["hash", *FIELDS]):
            for row in batch.to_pylist():
                if row["hash"] in wanted:
                    share = mergeable_share(row["model"] or "", sample.rows) if len(wanted) > _FINALISTS else 0.0
                    self._offer(share, row)

    def _offer(self, share: float, row: dict[str, Any]) -> None:
        with self._lock:
            if len(self.best) < _FINALISTS or (share, row["hash"]) < self.best[-1][:2]:
                self.best = sorted([*self.best, (share, row["hash"], rebuild(row))])[:_FINALISTS]


def _score(sample: Sample, task: tuple[Candidate, bytes]) -> Candidate:
    """Fill in a candidate's score, or the problem that rules it out."""
    candidate, data = task
    try:
        definition, codec = Definition.parse(data, candidate.hash[:12]), library.Codec(data, candidate.hash[:12])
        if sample.largest_id not in definition.tokens:
            return replace(candidate, problem=f"it has no id {sample.largest_id}")
        special_ids = list(SpecialTokens.of(definition, None).ids.values())
        pieces = round_trip.between_special_ids(sample.rows, special_ids)
        if not pieces:
            return replace(candidate, problem="every id is one of its special tokens")
        lost, compared = round_trip.count_lost(codec, pieces)
        lost_by_chance, _ = round_trip.count_lost(codec, round_trip.shuffled(pieces))
        samples = [text[:160] for text in codec.decode([row[:48] for row in sample.rows[:3]])]
    except DataError as error:
        return replace(candidate, problem=error.problem)
    except UsageError as error:  # its library is not installed
        return replace(candidate, problem=str(error))
    score, chance = (round(1 - count / compared, 4) for count in (lost, lost_by_chance))
    # A tokenizer that gives back any ids at all, such as one of whole words, proves nothing by it.
    convincing = score >= SURE and lost_by_chance >= 5 * lost + 8
    return replace(candidate, score=score, chance=chance, convincing=convincing, samples=samples)
