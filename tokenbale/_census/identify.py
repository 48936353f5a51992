"""Which tokenizer of a census made these ids: the true one encodes its own decoded text to the same ids."""

import threading
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pyarrow.compute as pc

from tokenbale._base.errors import DataError
from tokenbale._census.sieve import mergeable_share
from tokenbale._checks.reading.survey import readable_columns, tables_of
from tokenbale._execution.executors import Threads, run_all
from tokenbale._model.parts import Source
from tokenbale._model.ragged import Ints, Ragged, ramp
from tokenbale._model.tally import Tally
from tokenbale._tokenizers import library
from tokenbale._tokenizers.census_lookup import rebuild
from tokenbale._tokenizers.census_schema import MODELS, TOKENIZERS
from tokenbale._tokenizers.census_tables import Table, open_table
from tokenbale._tokenizers.definition import FIELDS, Definition
from tokenbale.converters.base import Block

SURE = 0.99  # the agreement that names a tokenizer
TIE = 0.001
_SAMPLE_ROWS, _SAMPLE_LENGTH, _SAMPLE_PARTS = 64, 512, 3
_FINALISTS = 24


@dataclass(frozen=True)
class Sample:
    rows: list[Ints]
    largest_id: int


@dataclass
class Candidate:
    hash: str
    models: list[str]
    hashes: list[str]  # of every tokenizer with this vocabulary
    score: float = 0.0
    chance: float = 0.0  # the score of the same ids in a random order
    convincing: bool = False
    samples: list[str] = field(default_factory=list)
    problem: str | None = None


def take_sample(source: Source, column: str) -> Sample:
    """Stretches from the first, a middle and the last part."""
    parts, rows, largest = source.parts, [], 0
    chosen = np.unique(np.linspace(0, len(parts) - 1, _SAMPLE_PARTS).astype(int)) if parts else ()
    for part in (parts[at] for at in chosen):
        names = readable_columns(source) if source.parsed else (column,)
        for _, (found,) in islice(tables_of(part, names, column), 1):
            if (Tally.of(found).smallest_id or 0) < 0:
                raise DataError(part.where, "it holds negative ids", "Check --input-dtype and --column.")
            largest = max(largest, int(found.values.max(initial=0)))
            rows += _stretches(found, _SAMPLE_ROWS * _SAMPLE_LENGTH // len(chosen))
    if not rows:
        raise DataError(source.root, "it holds no document of two tokens or more", "Give a source that has some.")
    return Sample(rows, largest)


def _stretches(rows: Ragged, tokens: int) -> list[Ints]:
    counts = np.maximum(rows.lengths // _SAMPLE_LENGTH, rows.lengths > 1)
    starts = np.repeat(rows.offsets[:-1], counts) + ramp(counts) * _SAMPLE_LENGTH
    stops = np.minimum(starts + _SAMPLE_LENGTH, rows.offsets[np.searchsorted(rows.offsets, starts, "right")])
    step = max(int((stops - starts).sum()) // tokens, 1)
    pieces = zip(starts[::step][:1000].tolist(), stops[::step].tolist(), strict=False)
    return [rows.values[start:stop].astype(np.int64) for start, stop in pieces if stop - start > 1]


def rank(sample: Sample, census: str, workers: int | None) -> tuple[list[Candidate], dict[str, int]]:
    """The finalists, best first, and how many tokenizers each step left."""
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
    """The few whose vocabularies fit the sample best. Loading every tokenizer would take ten times as long."""

    def __init__(self) -> None:
        self.best: list[tuple[float, str, bytes]] = []
        self._lock = threading.Lock()

    def sift(self, table: Table, wanted: set[str], sample: Sample, block: Block) -> None:
        for row in (row for batch in table.batches(block, ["hash", *FIELDS]) for row in batch.to_pylist()):
            if row["hash"] in wanted:
                share = mergeable_share(row["model"] or "", sample.rows) if len(wanted) > _FINALISTS else 0.0
                with self._lock:
                    if len(self.best) < _FINALISTS or (share, row["hash"]) < self.best[-1][:2]:
                        self.best = sorted([*self.best, (share, row["hash"], rebuild(row))])[:_FINALISTS]


def _score(sample: Sample, task: tuple[Candidate, bytes]) -> Candidate:
    candidate, data = task
    try:
        definition, codec = Definition.parse(data, candidate.hash[:12]), library.Codec(data, candidate.hash[:12])
        if sample.largest_id not in definition.tokens:
            raise DataError("", f"it has no id {sample.largest_id}", "")
        specials = [
            definition.added_ids.get(item["content"], -1) for item in definition.added_tokens if item.get("special")
        ]
        pieces = [piece for row in sample.rows for piece in _between(row, specials)]
        if not pieces:
            raise DataError("", "every id is one of its special tokens", "")
        shuffled = np.random.default_rng(0).permutation(np.concatenate(pieces))
        by_chance = np.split(shuffled, np.cumsum(list(map(len, pieces)))[:-1])
        (errors, count), (chance_errors, _) = _errors(codec, pieces), _errors(codec, by_chance)
        candidate.samples = [text[:160] for text in codec.decode([row[:48] for row in sample.rows[:3]])]
    except DataError as error:
        candidate.problem = error.problem
        return candidate
    candidate.score, candidate.chance = (round(max(1 - wrong / count, 0), 4) for wrong in (errors, chance_errors))
    # A tokenizer that gives back any ids at all, such as one of whole words, proves nothing by it.
    candidate.convincing = candidate.score >= SURE and chance_errors >= 5 * errors + 8
    return candidate


def _between(row: Ints, specials: list[int]) -> Iterator[Ints]:
    for piece in np.split(row, np.flatnonzero(np.isin(row, specials))):
        piece = piece[1:] if len(piece) and piece[0] in specials else piece
        if len(piece) > 1:
            yield piece


def _errors(codec: library.Codec, pieces: list[Ints]) -> tuple[int, int]:
    """How many of the ids do not come back. A stretch may start or end inside a word, so its edges do not count."""
    errors = count = 0
    for piece, again in zip(pieces, codec.encode(codec.decode(pieces)), strict=True):
        inner = piece[2:-2] if len(piece) > 8 else piece
        missing: Any = Counter(inner.tolist()) - Counter(again.tolist())
        errors, count = errors + missing.total(), count + len(inner)
    return errors, count
