"""Divides a corpus into tasks that each read whole documents, and runs a function over them."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from tokenbale._base import progress
from tokenbale._execution.executors import Executor, run_all
from tokenbale._model.config import Config, Split
from tokenbale._model.parts import Part, Source
from tokenbale._model.ragged import offsets_of
from tokenbale._search.reading.layout import Layout
from tokenbale._search.reading.rows import Counts, Piece, read_rows
from tokenbale._search.reading.tasks import OriginsTask, RowsTask, StreamTask, Task, separator_cuts
from tokenbale._sources.hashed_files import hashed_file

R = TypeVar("R")

LONGEST_DOCUMENT = 1 << 24  # tokens. In a stream, a longer one is read in several batches.
LONGEST_MATCH = 1 << 24  # tokens that a task can read past its end


@dataclass
class Plan:
    source: Source
    layout: Layout
    tasks: list[Task] = field(default_factory=list)
    counts: Counts = field(default_factory=Counts)  # what the tasks do not count by themselves
    notes: list[str] = field(default_factory=list)

    def run(self, executor: Executor, title: str, function: Callable[[tuple[int, Task]], R]) -> Iterator[tuple[int, R]]:
        """Call `function` with each task and its number, and yield the numbers and results as they come."""
        meter = progress.Meter(title, *self._extent())
        try:
            yield from executor.map(function, enumerate(self.tasks), meter)
        finally:
            meter.close()

    def first_rows(self, rows_read: Sequence[int]) -> list[int]:
        """What to add to each task's row numbers, given the rows that each task counted."""
        firsts, done = [], dict.fromkeys(self.source.splits, 0)
        for task, rows in zip(self.tasks, rows_read, strict=True):
            firsts.append(done[task.split])
            done[task.split] += rows
        return firsts

    def placed(self, place: dict[str, Any], task: int, first_rows: Sequence[int]) -> dict[str, Any]:
        """A task's hit or example, with its split and with the row's number in that split."""
        place = {"split": self.tasks[task].split, **place, "row": place["row"] + first_rows[task]}
        names = {record.name for record in self.source.config.sources} if self.source.config else set()
        if place["source"] is None and len(names) == 1:
            place["source"] = names.pop()
        return place

    def _extent(self) -> tuple[int | None, str]:
        if self.counts.tokens:
            return self.counts.tokens, "tokens"
        if self.source.parsed:
            return sum(part.size for part in self.source.parts), "bytes"
        return self.source.rows, "rows"


def plan_reading(source: Source, layout: Layout, executor: Executor) -> Plan:
    plan = Plan(source, layout, notes=list(layout.notes))
    for split, parts in source.splits.items():
        stored = source.config.splits[split] if source.config else None
        if source.config and stored and layout.boundaries != "rows" and _is_traced(source.config, stored, layout):
            _add_origins_tasks(plan, split, source.config, executor)
            continue
        pieces = _pieces(parts, stored if layout.boundaries != "rows" else None)
        if layout.boundaries == "stream":
            _add_stream_tasks(plan, split, pieces, executor)
        else:
            plan.tasks += [RowsTask(split, layout, piece, not source.parsed) for piece in pieces]
        plan.notes += [note for note in _limits(layout) if note not in plan.notes]
    return plan


def _limits(layout: Layout) -> Iterator[str]:
    """Notes on what cannot be known about packed rows that have no origins."""
    if layout.boundaries == "seq_lengths":
        yield "A document that is longer than a row counts as several, because its pieces are not recorded."
    if layout.boundaries == "separators":
        yield (
            "The rows may have been shuffled, so text that continues in the next row is not joined. "
            "If the rows are in order, add --in-order."
        )
    if layout.boundaries in ("separators", "stream") and layout.eos is None and layout.bos is None:
        yield "Nothing says which id ends a document, so documents are not told apart. Add --eos ID or --tokenizer."


def _pieces(parts: Sequence[Part], stored: Split | None) -> list[Piece]:
    padded = stored.padded_rows if stored else {}
    bounds = pairwise(offsets_of([part.rows or 0 for part in parts]).tolist())
    return [
        Piece(part, tuple((row - first, count) for row, count in padded.items() if first <= row < stop))
        for part, (first, stop) in zip(parts, bounds, strict=True)
    ]


def _positioned(pieces: Sequence[Piece], rows: Sequence[int], tokens: Sequence[int]) -> list[Piece]:
    places = zip(pieces, offsets_of(rows).tolist(), pairwise(offsets_of(tokens).tolist()), strict=False)
    return [replace(piece, first_row=row, start=start, stop=stop) for piece, row, (start, stop) in places]


def _near(pieces: Sequence[Piece], start: int, stop: int) -> tuple[Piece, ...]:
    """The pieces that touch the positions from `start` to `stop`."""
    first = bisect_left(pieces, start, key=lambda piece: piece.stop)
    return tuple(pieces[first : bisect_right(pieces, stop, key=lambda piece: piece.start)])


def _is_traced(config: Config, stored: Split, layout: Layout) -> bool:
    """Whether origins name the documents in all of a split's tokens."""
    covered = sum(item.stop - item.start for item in stored.origins)
    return layout.column == config.column and 0 < covered == stored.tally.tokens


def _add_origins_tasks(plan: Plan, split: str, config: Config, executor: Executor) -> None:
    stored, parts = config.splits[split], plan.source.splits[split]
    tokens = _tokens_in(parts, stored, plan.layout.column, executor)
    pieces = _positioned(_pieces(parts, None), [part.rows or 0 for part in parts], tokens)
    margin = config.row_length or stored.tally.longest or 0
    layout = replace(plan.layout, boundaries="origins")
    for item in stored.origins:
        near, file = _near(pieces, item.start - margin, item.stop + margin), hashed_file(plan.source.root, item.file)
        plan.tasks.append(OriginsTask(split, layout, near, file, item.start, item.stop, config.packed_from))
    padding = sum(stored.padded_rows.values()) if plan.layout.has_row_bos else stored.tally.tokens
    plan.counts += Counts(stored.tally.rows, stored.tally.tokens, padding)


def _tokens_in(parts: Sequence[Part], stored: Split, column: str, executor: Executor) -> list[int]:
    """The tokens in each part. Only those that the manifest leaves open are counted."""
    shard_starts = offsets_of([shard.tally.rows for shard in stored.shards])
    known: dict[int, int] = {}
    for number, (part, row) in enumerate(zip(parts, offsets_of([part.rows or 0 for part in parts]), strict=False)):
        tally = stored.shards[int(np.searchsorted(shard_starts[:-1], row, "right")) - 1].tally
        if part.rows == tally.rows:
            known[number] = tally.tokens
        elif tally.shortest == tally.longest:
            known[number] = (part.rows or 0) * (tally.longest or 0)
    unknown = [number for number in range(len(parts)) if number not in known]
    counted = run_all(executor, "Counting", partial(_count, column), [parts[n] for n in unknown], len(unknown), "parts")
    known |= dict(zip(unknown, counted, strict=True))
    return [known[number] for number in range(len(parts))]


def _count(column: str, part: Part) -> int:
    progress.advance(1)
    return int(part.lengths(column).sum())


@dataclass(frozen=True)
class _Batch:
    counts: Counts
    kept: int  # tokens, without padding and each row's BOS
    last_cut: int | None  # the position of the last end of a document


def _survey(layout: Layout, piece: Piece) -> list[_Batch]:
    batches = []
    for rows in read_rows(piece, layout):
        cuts = separator_cuts(rows.ids.values, layout)
        batches.append(_Batch(rows.counts, len(rows.ids.values), int(cuts[-1]) if len(cuts) else None))
    return batches


def _add_stream_tasks(plan: Plan, split: str, pieces: list[Piece], executor: Executor) -> None:
    """Find a document's end in each batch of rows, and give each task the documents that end in one part."""
    surveys = run_all(executor, "Finding separators", partial(_survey, plan.layout), pieces, None, "parts")
    rows = [sum(batch.counts.rows for batch in batches) for batches in surveys]
    pieces = _positioned(pieces, rows, [sum(batch.kept for batch in batches) for batches in surveys])
    cuts, forced = [0], set[int]()
    for piece, batches in zip(pieces, surveys, strict=True):
        position = piece.start
        for batch in batches:
            plan.counts += batch.counts
            if batch.last_cut is not None:
                cuts.append(position + batch.last_cut)
            position += batch.kept
            if batch.last_cut is None and position - cuts[-1] > LONGEST_DOCUMENT:
                cuts.append(position)
                forced.add(position)
        if piece is pieces[-1]:
            cuts.append(piece.stop)
        own = tuple(sorted(set(cuts)))
        if len(own) > 1:
            near = _near(pieces, own[0], own[-1] + LONGEST_MATCH if own[-1] in forced else own[-1])
            plan.tasks.append(StreamTask(split, plan.layout, near, own, frozenset(forced.intersection(own))))
        cuts = cuts[-1:]
    has_separator = plan.layout.eos is not None or plan.layout.bos is not None
    if has_separator and all(batch.last_cut is None for batches in surveys for batch in batches):
        plan.notes.append(f"No separator occurs in the split {split!r}. Check --tokenizer, or name one with --eos.")
