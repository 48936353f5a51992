"""What the steps that drop documents share. They decide from what the scan measured, and read no source again."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import ClassVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tokenbale._execution.spill import read_spill, write_spill
from tokenbale._execution.stages import Scratch, Stages
from tokenbale._model import separators, tables
from tokenbale._model.corpus import MARKS, Counts, Span
from tokenbale._model.parts import Part
from tokenbale._model.ragged import Ints, from_numpy, to_numpy
from tokenbale._pipeline.steps.base import LedgerEntry, Selection, Step, StepResult

Flags = NDArray[np.bool_]
LENGTH = "tokens"  # the measured column with each row's length, before separators are added


@dataclass(frozen=True)
class Measured(Part):
    """A part with the scan's table of measurements, and without the rows that steps have dropped."""

    inner: Part
    measurements: str  # a scratch file with a row for each row of `inner`
    count: int  # the rows of `inner`
    first_row: int  # in its source's split
    added: int  # the marks of the separators that are really added
    dropped: tuple[Scratch, ...] = ()

    @property
    def where(self) -> str:
        return self.inner.where

    def kept(self) -> Flags:
        kept = np.ones(self.count, bool)
        for file in self.dropped:
            kept[to_numpy(read_spill(file.path)["row"]) - self.first_row] = False
        return kept

    def table(self) -> pa.Table:
        return read_spill(self.measurements)

    def marks(self, table: pa.Table) -> Ints:
        return to_numpy(table[MARKS]) & np.uint8(self.added)

    def full_lengths(self, table: pa.Table) -> Ints:
        """Each row's length with its separators."""
        return to_numpy(table[LENGTH]) + separators.count(self.marks(table))

    def read(self, columns: Sequence[str]) -> pa.Table:
        return self._kept_rows(self.inner.read(columns))

    def read_start(self, columns: Sequence[str], count: int) -> pa.Table:
        first_kept = np.flatnonzero(self.kept())[:count]
        return self._kept_rows(self.inner.read_start(columns, int(first_kept.max(initial=0)) + 1))

    def _kept_rows(self, table: pa.Table) -> pa.Table:
        """`table` holds the first rows of `inner`, or all of them."""
        return tables.take(table, np.flatnonzero(self.kept()[: table.num_rows])) if self.dropped else table


@dataclass(frozen=True)
class Place:
    """A measured span, and where it stands in the selection."""

    split: str
    source: int
    span: Span

    @property
    def part(self) -> Measured:
        assert isinstance(self.span.part, Measured), "steps that drop documents come before the others"
        return self.span.part


def places_of(selection: Selection) -> list[Place]:
    return [
        Place(name, source, span)
        for name, corpora in selection.splits.items()
        for source, corpus in enumerate(corpora)
        for span in corpus.spans
    ]


def with_spans(selection: Selection, spans: Sequence[Span]) -> Selection:
    """The selection with these spans, which are in the order of `places_of`."""
    rest = iter(spans)
    return selection.with_splits(
        {
            name: tuple(corpus.of([next(rest) for _ in corpus.spans]) for corpus in corpora)
            for name, corpora in selection.splits.items()
        }
    )


@dataclass(frozen=True)
class Verdict:
    """What a step decides about one part."""

    rejected: Flags  # for each of its rows
    seen: dict[str, tuple[int, ...]] = field(default_factory=dict)  # numbers that the step reports


@dataclass(frozen=True)
class Removed:
    counts: Counts
    seen: dict[str, tuple[int, ...]]
    scratch: tuple[Scratch, ...]


# From a part, its measurements, and which of its rows are still kept.
Judge = Callable[[Measured, pa.Table, Flags], Verdict]


def _remove(judge: Judge, task: tuple[Measured, str]) -> Removed:
    part, path = task
    table = part.table()
    kept = part.kept()
    verdict = judge(part, table, kept)
    rows = np.flatnonzero(verdict.rejected & kept)
    if not len(rows):
        return Removed(Counts(), verdict.seen, ())
    lengths = to_numpy(table[LENGTH])[rows]
    marks = part.marks(table)[rows]
    eos, bos = separators.totals(marks)
    listed = tables.table_of({"row": from_numpy(rows + part.first_row), LENGTH: from_numpy(lengths)})
    return Removed(
        Counts(len(rows), int(lengths.sum()) + eos + bos, eos, bos), verdict.seen, (write_spill(path, listed),)
    )


def drop(reason: str, judge: Judge, selection: Selection, stages: Stages) -> tuple[StepResult, list[Removed]]:
    """Drop the rows that the judge rejects."""
    places = places_of(selection)
    stage = f"Dropping/{reason}"
    tasks = [(place.part, stages.path(f"{stage}/{at}.arrow")) for at, place in enumerate(places)]
    found = stages.map(stage, partial(_remove, judge), tasks, Removed)
    spans, entries = [], []
    for place, removed in zip(places, found, strict=True):
        before = place.span.counts
        gone = removed.counts
        gone = replace(gone, other_bytes=before.other_bytes * gone.rows // max(before.rows, 1))
        spans.append(Span(replace(place.part, dropped=place.part.dropped + removed.scratch), before.less(gone)))
        if gone.rows:
            entries.append(
                LedgerEntry(
                    reason,
                    place.source,
                    place.split,
                    gone.rows,
                    gone.own_tokens,
                    gone.eos + gone.bos,
                    removed.scratch[0],
                )
            )
    return StepResult(with_spans(selection, spans), tuple(entries)), found


class Filter(Step):
    """A step that judges each document by itself."""

    reason: ClassVar[str]  # in the ledger
    measures = True
    needs_memory = False

    @abstractmethod
    def judge(self, part: Measured, measurements: pa.Table, kept: Flags) -> Verdict: ...

    def finish(self, result: StepResult, seen: Callable[[str], list[int]]) -> StepResult:
        """Add notes and report keys. `seen(key)` joins the numbers that the verdicts hold under that key."""
        return result

    def run(self, selection: Selection, stages: Stages) -> StepResult:
        result, found = drop(self.reason, self.judge, selection, stages)
        return self.finish(result, partial(_joined_numbers, found))


def _joined_numbers(found: Sequence[Removed], key: str) -> list[int]:
    return [number for item in found for number in item.seen.get(key, ())]


def flags_column(flags: Flags) -> pa.Array:
    return from_numpy(flags.view(np.uint8))
