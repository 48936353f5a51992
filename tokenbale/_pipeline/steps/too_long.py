"""`--too-long`: what becomes of a document that does not fit in one row."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from tokenbale._base.errors import DataError
from tokenbale._base.quantities import plural
from tokenbale._execution.stages import Stages
from tokenbale._model import separators, tables
from tokenbale._model.corpus import ADDED_EOS, MARKS, Corpus, Counts, Span
from tokenbale._model.parts import Part
from tokenbale._model.per_token import trained_flags
from tokenbale._model.ragged import from_numpy, lengths_of, offsets_of, to_numpy
from tokenbale._pipeline.steps.base import LedgerEntry, Selection, Step, StepResult
from tokenbale._pipeline.steps.filtering import (
    Filter,
    Flags,
    Measured,
    Place,
    Verdict,
    places_of,
    with_spans,
)


@dataclass(frozen=True)
class DropTooLong(Filter):
    length: int

    reason = "too_long"

    def judge(self, part: Measured, measurements: pa.Table, kept: Flags) -> Verdict:
        return Verdict(part.full_lengths(measurements) > self.length)


@dataclass(frozen=True)
class _Excess:
    documents: int
    tokens: int  # past the length
    added_eos: int  # among those tokens
    longest: int


def _excess(length: int, part: Measured) -> _Excess:
    table = part.table()
    kept = part.kept()
    lengths = part.full_lengths(table)
    rows = np.flatnonzero(kept & (lengths > length))
    added_eos, _ = separators.totals(part.marks(table)[rows])
    return _Excess(len(rows), int((lengths[rows] - length).sum()), added_eos, int(lengths[rows].max(initial=0)))


def _excesses(length: int, places: Sequence[Place], stages: Stages) -> list[_Excess]:
    return stages.map("Finding long documents", partial(_excess, length), [place.part for place in places], _Excess)


@dataclass(frozen=True)
class RefuseTooLong(Step):
    length: int
    because_of: tuple[str, ...] = ()  # the sources' columns of labels, if they made this the default

    measures = True

    def run(self, selection: Selection, stages: Stages) -> StepResult:
        found = _excesses(self.length, places_of(selection), stages) if selection.of_documents else []
        count = sum(item.documents for item in found)
        if count:
            longest = max(item.longest for item in found)
            problem = (
                f"{plural(count, 'document')} {'is' if count == 1 else 'are'} longer than a row of {self.length:,} "
                "tokens"
            )
            fix = f"--length {longest} would fit them all. Or give --too-long drop, truncate or split."
            if self.because_of:
                fix += (
                    " Documents with labels are not cut unless you ask. If every token should be trained, "
                    f"add --drop-columns {','.join(self.because_of)}."
                )
            raise DataError(", ".join(selection.labels), problem, fix)
        return StepResult(selection)


@dataclass(frozen=True)
class _Truncated(Part):
    corpus: Corpus  # of one span
    length: int

    @property
    def where(self) -> str:
        return self.corpus.spans[0].part.where

    def read(self, columns: Sequence[str]) -> pa.Table:
        table = self.corpus.read(self.corpus.spans[0])
        tokens, offsets = self.corpus.tokens_of(table)
        lengths = np.minimum(np.diff(offsets), self.length)
        marks = to_numpy(table[MARKS]).copy()
        marks[lengths < np.diff(offsets)] &= ~np.uint8(ADDED_EOS)
        cut = tokens.gather(offsets[:-1], offsets[:-1] + lengths).columns(self.corpus.column, offsets_of(lengths))
        for name, values in {**cut, MARKS: from_numpy(marks)}.items():
            table = tables.with_column(table, name, values)
        return table.select(list(columns))


def _left_untrained(length: int, corpus: Corpus) -> int:
    """How many of a span's documents are cut before their first trained token."""
    table = corpus.read(corpus.spans[0])
    flags = trained_flags(table.select([corpus.column, *(item.name for item in corpus.per_token)]), corpus.column or "")
    if flags is None:
        return 0
    offsets = offsets_of(lengths_of(table[corpus.column]))
    places = np.append(np.flatnonzero(flags), len(flags))
    firsts = places[np.searchsorted(places, offsets[:-1])]
    return int(((firsts >= offsets[:-1] + length) & (firsts < offsets[1:])).sum())


@dataclass(frozen=True)
class TruncateTooLong(Step):
    length: int

    measures = True

    def run(self, selection: Selection, stages: Stages) -> StepResult:
        cut_corpora: list[Corpus] = []
        places = places_of(selection)
        spans = []
        entries = []
        count = 0
        for place, excess in zip(places, _excesses(self.length, places, stages), strict=True):
            span = place.span
            if excess.documents:
                cut = Counts(tokens=excess.tokens, eos=excess.added_eos)
                corpus = selection.splits[place.split][place.source].of([span])
                cut_corpora.append(corpus)
                span = Span(_Truncated(corpus, self.length), span.counts.less(cut))
                entries.append(LedgerEntry("truncated", place.source, place.split, 0, cut.own_tokens, cut.eos))
                count += excess.documents
            spans.append(span)
        notes: tuple[str, ...] = (f"Cut {plural(count, 'document')} to {self.length:,} tokens.",) if count else ()
        with_masks = [corpus for corpus in cut_corpora if corpus.per_token]
        untrained = sum(stages.map("Checking cut documents", partial(_left_untrained, self.length), with_masks, int))
        if untrained:
            notes = (f"{notes[0]} That left nothing to train on in {untrained:,} of them.",)
        return StepResult(with_spans(selection, spans), tuple(entries), notes=notes)
