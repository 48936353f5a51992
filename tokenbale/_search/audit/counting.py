"""What an audit counts in each batch of documents, and how the counts of batches add up."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from tokenbale._model.document_hashes import hash_rows
from tokenbale._model.overlap import RunIndex
from tokenbale._model.ragged import Ints, to_numpy
from tokenbale._model.repetition import LONGEST_RUN, REPEATS, repetition_starts
from tokenbale._search.audit.copies import RECORD
from tokenbale._search.excerpts import Speller
from tokenbale._search.reading.documents import Documents
from tokenbale._search.reading.rows import Counts
from tokenbale._search.reading.tasks import Task

TINY = 8  # a document with fewer tokens is tiny
EXAMPLES = 3  # of each finding
MOST_SOURCES = 1000  # a column `source` with more values holds something else, such as URLs

_SHORTEST_FRAGMENT = 32  # shorter pieces of documents, such as a last full stop, are often equal by chance
_EXCERPT = 240  # characters
_LEAD = 8  # tokens to show before the place of a problem
_CHUNK = 1 << 20


@dataclass(frozen=True)
class Audit:
    """What each task needs to know."""

    speller: Speller
    unknown_id: int | None
    expects_eos: bool  # at the end of each document
    benchmark: RunIndex | None
    training_splits: tuple[str, ...]


@dataclass
class Finding:
    documents: int = 0
    tokens: int = 0
    examples: list[dict[str, Any]] = field(default_factory=list)


@dataclass
class Tallies:
    counts: Counts = field(default_factory=Counts)
    documents: int = 0
    text_tokens: int = 0  # without separators and padding
    lengths: Ints = field(default_factory=lambda: np.zeros(0, np.int64))  # documents by the bits of their length
    frequencies: Ints = field(default_factory=lambda: np.zeros(0, np.int64))  # by id
    sources: Counter[str] = field(default_factory=Counter)  # text tokens. It stops growing past MOST_SOURCES.
    findings: dict[str, Finding] = field(default_factory=dict)
    matched_queries: set[int] = field(default_factory=set)

    def add(self, other: "Tallies") -> None:
        """Add the counts of `other`. Its examples are put after these."""
        self.counts += other.counts
        self.documents += other.documents
        self.text_tokens += other.text_tokens
        self.lengths = _added(self.lengths, other.lengths)
        self.frequencies = _added(self.frequencies, other.frequencies)
        if len(self.sources) <= MOST_SOURCES:
            self.sources.update(other.sources)
        self.matched_queries |= other.matched_queries
        for name, theirs in other.findings.items():
            ours = self.findings.setdefault(name, Finding())
            ours.documents += theirs.documents
            ours.tokens += theirs.tokens
            ours.examples += theirs.examples


def audit_task(audit: Audit, numbered: tuple[int, Task]) -> tuple[Tallies, Ints]:
    """The task's tallies, and a RECORD for each of its documents."""
    number, task = numbered
    total, records, done = Tallies(), [np.empty(0, RECORD)], 0
    for documents in task.documents(0):
        batch = _Batch(audit, documents, total)
        total.add(batch.tallies(is_training=task.split in audit.training_splits))
        records.append(batch.records(number, done))
        done += len(documents)
    return total, np.concatenate(records)


def example(audit: Audit, documents: Documents, number: int, position: int = 0) -> dict[str, Any]:
    """A document's place and length, and its text from just before the token at `position`."""
    start, stop = (int(bound[number]) for bound in documents.text_bounds)
    first = max(position - _LEAD, 0)
    text = audit.speller.excerpt(documents.ids.values[start + first : stop], _EXCERPT)
    place = documents.place(number, start + position if start < stop else int(documents.ids.offsets[number]))
    return place | {"tokens": stop - start, "text": "..." + text if first else text}


class _Batch:
    def __init__(self, audit: Audit, documents: Documents, earlier: Tallies) -> None:
        self._audit, self._documents, self._earlier = audit, documents, earlier
        self._text = documents.without_separators()
        self._lengths = self._text.lengths
        self._findings: dict[str, Finding] = {}
        # Where only separators divide documents, one with no text is a second separator and no document.
        self._is_bare = (self._lengths == 0) & (documents.layout.boundaries in ("separators", "stream"))

    def tallies(self, *, is_training: bool) -> Tallies:
        lengths, is_whole = self._lengths, ~self._documents.is_fragment
        self._note("empty", np.flatnonzero((lengths == 0) & is_whole & ~self._is_bare))
        self._note("tiny", np.flatnonzero((lengths > 0) & (lengths < TINY) & is_whole))
        self._check_repetition()
        self._check_separators(is_whole)
        self._check_unknown_tokens()
        matched: list[int] = []
        if self._audit.benchmark and is_training:
            overlap = self._audit.benchmark.find(self._text)
            self._note("contaminated", overlap.documents, overlap.offsets)
            for item, query in zip(self._findings["contaminated"].examples, overlap.first_queries, strict=False):
                item["query"] = int(query)
            matched = overlap.queries.tolist()
        return Tallies(
            counts=self._documents.counts,
            documents=int((~self._is_bare).sum()),
            text_tokens=len(self._text.values),
            lengths=np.bincount(np.frexp(lengths[~self._is_bare])[1]),
            frequencies=_frequencies(self._documents.ids.values),
            sources=self._sources(),
            findings=self._findings,
            matched_queries=set(matched),
        )

    def records(self, task: int, first_number: int) -> Ints:
        documents = self._documents
        numbers = np.flatnonzero(~self._is_bare & (~documents.is_fragment | (self._lengths >= _SHORTEST_FRAGMENT)))
        records = np.empty(len(numbers), RECORD)
        records["high"], records["low"] = hash_rows(self._text)[numbers].T
        records["task"], records["number"], records["tokens"] = task, first_number + numbers, self._lengths[numbers]
        records["row"] = documents.locate(numbers, documents.ids.offsets[numbers])[0]
        return records

    def _note(self, name: str, numbers: Ints, positions: Ints | None = None) -> None:
        """Count these documents under a finding. `positions` says where in each the problem lies."""
        room = EXAMPLES - len(self._earlier.findings.get(name, Finding()).examples)
        examples = [
            example(self._audit, self._documents, int(number), 0 if positions is None else int(positions[at]))
            for at, number in enumerate(numbers[:room])
        ]
        self._findings[name] = Finding(len(numbers), int(self._lengths[numbers].sum()), examples)

    def _check_repetition(self) -> None:
        starts = repetition_starts(self._text)
        numbers = np.flatnonzero(starts >= 0)
        self._note("repetitive", numbers, starts[numbers])
        for item, number in zip(self._findings["repetitive"].examples, numbers.tolist(), strict=False):
            run = _repeated_run(self._text.slice(number, number + 1).values[starts[number] :])
            item["run"] = self._audit.speller.spell(run).decode(errors="replace")

    def _check_separators(self, is_whole: Ints) -> None:
        layout, text, filled = self._documents.layout, self._text, self._lengths > 0
        is_doubled = self._is_bare & is_whole
        if layout.eos is not None:
            is_doubled[filled] |= text.values[text.offsets[1:][filled] - 1] == layout.eos
        if layout.bos is not None:
            is_doubled[filled] |= text.values[text.offsets[:-1][filled]] == layout.bos
        self._note("doubled_separators", np.flatnonzero(is_doubled))
        if self._audit.expects_eos and layout.boundaries in ("rows", "origins"):
            has_eos = self._documents.text_bounds[1] < self._documents.ids.offsets[1:]
            self._note("missing_separators", np.flatnonzero(filled & is_whole & ~has_eos))

    def _check_unknown_tokens(self) -> None:
        if self._audit.unknown_id is None:
            return
        places = np.flatnonzero(self._text.values == self._audit.unknown_id)
        numbers, firsts = np.unique(np.searchsorted(self._text.offsets, places, "right") - 1, return_index=True)
        self._note("unknown_tokens", numbers, places[firsts] - self._text.offsets[numbers])
        self._findings["unknown_tokens"].tokens = len(places)

    def _sources(self) -> Counter[str]:
        column = self._documents.own_sources
        if column is None:
            column = self._documents.names.get("source")
        if column is None or not len(self._lengths):
            return Counter()
        if isinstance(column, pa.ChunkedArray):
            column = column.combine_chunks()
        if pa.types.is_dictionary(column.type):
            column = column.dictionary_decode()
        encoded = column.dictionary_encode(null_encoding="encode")
        tokens = np.bincount(to_numpy(encoded.indices), self._lengths)[: MOST_SOURCES + 1].astype(np.int64).tolist()
        names = [
            "(not stated)" if name is None else str(name) for name in encoded.dictionary[: len(tokens)].to_pylist()
        ]
        return Counter(dict(zip(names, tokens, strict=True)))


def _repeated_run(ids: Ints) -> Ints:
    """The shortest run that repeats at the start of these ids."""
    runs = (ids[:size] for size in range(1, LONGEST_RUN + 1))
    return next(run for run in runs if np.array_equal(ids[: len(run) * REPEATS], np.tile(run, REPEATS)))


def _frequencies(values: Ints) -> Ints:
    """How often each id occurs. `bincount` copies its input as int64, so it gets a little at a time."""
    counts = np.zeros(0, np.int64)
    for start in range(0, len(values), _CHUNK):
        counts = _added(counts, np.bincount(values[start : start + _CHUNK].astype(np.intp)))
    return counts


def _added(left: Ints, right: Ints) -> Ints:
    shorter, longer = sorted((left, right), key=len)
    total = longer.copy()
    total[: len(shorter)] += shorter
    return total
