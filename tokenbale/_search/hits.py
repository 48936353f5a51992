"""Counts the matches in each task's documents, and describes the first ones."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from tokenbale._execution.executors import Executor
from tokenbale._model.ragged import Ints
from tokenbale._search.excerpts import Speller
from tokenbale._search.matching import Matcher, Matches
from tokenbale._search.reading.documents import Documents
from tokenbale._search.reading.plan import Plan
from tokenbale._search.reading.rows import Counts
from tokenbale._search.reading.tasks import Task

_CONTEXT = 60  # characters on each side of a hit


@dataclass(frozen=True)
class Search:
    matcher: Matcher
    is_for_ids: bool
    speller: Speller
    limit: int
    sees_separators: bool = True  # the EOS and BOS around a document
    sees_own_eos: bool = False  # a last EOS that was part of the text, and was not added to it


@dataclass
class Found:
    matches: Ints  # for each phrase
    documents: int = 0  # that have a match
    counts: Counts = field(default_factory=Counts)
    hits: list[dict[str, Any]] = field(default_factory=list)  # the first ones; `phrase` is the number of theirs
    by_split: dict[str, int] = field(default_factory=dict)


def run_search(plan: Plan, search: Search, executor: Executor) -> Found:
    total = Found(np.zeros(len(search.matcher.phrases), np.int64), counts=plan.counts)
    total.by_split = dict.fromkeys(plan.source.splits, 0)
    rows_read = [0] * len(plan.tasks)
    hits: dict[int, list[dict[str, Any]]] = {}
    for number, found in plan.run(executor, "Searching", partial(_search_task, search)):
        total.matches += found.matches
        total.documents += found.documents
        total.counts += found.counts
        total.by_split[plan.tasks[number].split] += int(found.matches.sum())
        rows_read[number], hits[number] = found.counts.rows, found.hits
    first_rows, splits = plan.first_rows(rows_read), list(plan.source.splits)
    placed = [plan.placed(hit, number, first_rows) for number in sorted(hits) for hit in hits[number]]
    total.hits = sorted(placed, key=lambda hit: (splits.index(hit["split"]), *_place(hit)))[: search.limit]
    return total


def _place(hit: dict[str, Any]) -> tuple[int, int]:
    return hit["row"], hit["offset"]


def _search_task(search: Search, numbered: tuple[int, Task]) -> Found:
    found = Found(np.zeros(len(search.matcher.phrases), np.int64))
    for documents in numbered[1].documents(search.matcher.reach):
        has_match = np.zeros(len(documents), bool)
        for anywhere in search.matcher.find(documents.ids.values):
            matches, numbers = _inside_documents(search, documents, anywhere)
            found.matches += np.bincount(matches.phrases, minlength=len(found.matches))
            has_match[numbers] = True
            if search.limit and len(numbers):
                _keep_first_hits(found.hits, search, documents, matches, numbers)
        found.documents += int(has_match.sum())
        found.counts += documents.counts
    return found


def _bounds(search: Search, documents: Documents) -> tuple[Ints, Ints]:
    offsets = documents.ids.offsets
    if search.sees_separators:
        return offsets[:-1], offsets[1:]
    starts, stops = documents.text_bounds
    if search.sees_own_eos and documents.has_added_eos is not None:
        stops = np.where(documents.has_added_eos, stops, offsets[1:])
    return starts, stops


def _inside_documents(search: Search, documents: Documents, matches: Matches) -> tuple[Matches, Ints]:
    """The matches that lie within one document's text, and the number of that document."""
    starts, stops = _bounds(search, documents)
    numbers = np.searchsorted(documents.ids.offsets, matches.firsts, "right") - 1
    keep = (matches.firsts >= starts[numbers]) & (matches.lasts < stops[numbers])
    keep &= matches.firsts < len(documents.ids.values) - documents.borrowed
    if search.speller.adds_space and not search.is_for_ids:
        # This tokenizer puts a space before each document, which the text did not have.
        starts_with_space = np.array([phrase.startswith(b" ") for phrase in search.matcher.phrases])
        at_start = (matches.firsts == starts[numbers]) & (matches.first_bytes == 0)
        keep &= ~(at_start & starts_with_space[matches.phrases] & ~documents.is_continued[numbers])
    return matches.where(keep), numbers[keep]


def _keep_first_hits(
    hits: list[dict[str, Any]], search: Search, documents: Documents, matches: Matches, numbers: Ints
) -> None:
    rows, offsets = documents.locate(numbers, matches.firsts)
    chosen = np.arange(len(rows))
    if len(hits) == search.limit:
        last_row, last_offset = _place(hits[-1])
        chosen = np.flatnonzero((rows < last_row) | ((rows == last_row) & (offsets < last_offset)))
    order = np.lexsort([key[chosen] for key in (matches.phrases, matches.first_bytes, offsets, rows)])
    for at in chosen[order[: search.limit]].tolist():
        place = documents.place(int(numbers[at]), int(matches.firsts[at]))
        hits.append(place | _context(search, documents, matches, at, int(numbers[at])))
    hits.sort(key=_place)
    del hits[search.limit :]


def _context(search: Search, documents: Documents, matches: Matches, at: int, number: int) -> dict[str, Any]:
    start, stop = (int(bound[number]) for bound in _bounds(search, documents))
    first, end, phrase = int(matches.firsts[at]), int(matches.lasts[at]) + 1, int(matches.phrases[at])
    values, margin = documents.ids.values, search.speller.tokens_for(_CONTEXT)
    before = search.speller.spell(values[max(first - margin, start) : first])
    match = search.speller.spell(values[first:end])
    after = search.speller.spell(values[end : min(end + margin, stop)])
    if not search.is_for_ids:
        begin = int(matches.first_bytes[at])
        finish = begin + len(search.matcher.phrases[phrase])
        before, match, after = before + match[:begin], match[begin:finish], match[finish:] + after
    if search.speller.adds_space and first - margin <= start:
        before = before.removeprefix(b" ")
    head, middle, tail = (text.decode(errors="replace") for text in (before, match, after))
    head = head[-_CONTEXT:]
    span = [len(head), len(head) + len(middle)]
    return {"phrase": phrase, "context": head + middle + tail[:_CONTEXT], "span": span}
