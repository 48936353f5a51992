"""Packed rows back to documents: by our sidecar, by `seq_lengths`, or at a separator."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa

from tokenbale._base.errors import DataError
from tokenbale._model import separators
from tokenbale._model.columns import SEQ_LENGTHS
from tokenbale._model.corpus import MARKS, Corpus, Window
from tokenbale._model.parts import RowsAre, Source
from tokenbale._model.per_token import Tokens
from tokenbale._model.ragged import Ints, Ragged, offsets_of, to_numpy
from tokenbale._pipeline.planners.base import Job, Output, Planner, SplitPlan, SplitTask
from tokenbale._sources import origins
from tokenbale._sources.hashed_files import HashedFile, hashed_file

_FILLING = "padding_and_row_bos"


class Unpacker(Planner):
    only_cuts = True

    def rows_are(self, kinds: Sequence[RowsAre | None]) -> RowsAre:
        return "documents"

    def reads(self, others: Sequence[pa.Field], of_documents: bool) -> list[pa.Field]:
        return [*(field for field in others if field.name == SEQ_LENGTHS), pa.field(MARKS, pa.uint8())]

    def schema(self, stored: pa.Schema, along: Sequence[pa.Field]) -> pa.Schema:
        return pa.schema(stored.field(field.name).with_type(pa.list_(field.type.value_type)) for field in along)


@dataclass(frozen=True)
class ByOrigins(Unpacker):
    """Gives back the very documents that tokenbale packed, with their other columns."""

    source: Source
    others: tuple[pa.Field, ...]

    def schema(self, stored: pa.Schema, along: Sequence[pa.Field]) -> pa.Schema:
        return pa.schema([*self.others, *super().schema(stored, along)])

    def columns_with_nulls(self, names: Sequence[str], in_sources: Collection[str]) -> list[str]:
        return origins.columns_with_nulls(self.source, list(names)) if names else []

    def plan(self, split: SplitTask) -> SplitPlan:
        config = self.source.config
        assert config
        margin = config.row_length or 0
        jobs = list[Job]()
        for item in config.splits[split.name].origins:
            window = split.corpus.window(max(item.start - margin, 0), item.stop + margin)
            file = hashed_file(self.source.root, item.file)
            jobs.append(_OriginsJob(window, file, item.start, item.stop - item.start, config.chat is not None))
        note = "The dataset holds conversations, so its other documents keep the separators that were added to them."
        is_mixed = config.chat and (config.separators.eos, config.separators.bos) != (None, None)
        return SplitPlan(jobs, notes=(note,) if is_mixed else ())


@dataclass(frozen=True)
class _OriginsJob(Job):
    window: Window
    file: HashedFile
    base: int
    own: int  # how many packed tokens it accounts for in the ledger
    keeps_separators: bool  # a later `pack` adds none to a dataset with conversations

    @property
    def size(self) -> int:
        return self.own

    def outputs(self) -> Iterator[Output]:
        unclaimed = self.own
        for table in origins.read(self.file):
            pieces = Ragged.from_arrow(table[origins.STARTS])
            sizes = Ragged.from_arrow(table[origins.SIZES]).values
            starts = (pieces.values + self.base)[sizes > 0]
            stops = starts + sizes[sizes > 0]
            low, high = (int(starts.min()), int(stops.max())) if len(starts) else (self.base, self.base)
            packed = self.window.tokens(low, high)
            if len(packed) != high - low:
                raise DataError(
                    self.file.file.path,
                    "it lists documents that lie beyond the end of the rows",
                    "Copy the dataset again.",
                )
            marks = to_numpy(table[MARKS])
            whole = packed.gather(starts - low, stops - low)
            if self.keeps_separators:
                marks = np.zeros_like(marks)
            tokens, offsets = separators.remove(whole, offsets_of(sizes)[pieces.offsets], marks)
            tokens = tokens.with_positions(np.diff(offsets))
            for name, values in tokens.columns(self.window.near.column, offsets).items():
                table = table.append_column(name, values)
            eos, bos = separators.totals(marks)
            yield Output(table, dropped={"eos": eos, "bos": bos, _FILLING: unclaimed - len(whole)})
            unclaimed = 0


@dataclass(frozen=True)
class BySegments(Unpacker):
    """Cuts each row where its `seq_lengths` say."""

    def plan(self, split: SplitTask) -> SplitPlan:
        return SplitPlan([_RowsJob(split.corpus.pick(group), None) for group in split.corpus.groups(split.job_size)])


@dataclass(frozen=True)
class AtSeparator(Unpacker):
    id: int
    ends_document: bool  # otherwise it starts one
    in_order: bool  # so a document can be joined across the end of a row

    def cuts(self, ids: Ints) -> Ints:
        return np.flatnonzero(ids == self.id) + self.ends_document

    def plan(self, split: SplitTask) -> SplitPlan:
        corpus = split.corpus
        groups = split.corpus.groups(split.job_size)
        tasks = [corpus.of([span]) for span in corpus.spans]
        last = np.array(split.stages.map(f"Finding separators/{split.name}", partial(_last_cut, self), tasks, int))
        if (last < 0).all():
            fix = "Give the id that separates its documents with --eos. `tokenbale inspect` shows what the rows hold."
            raise DataError(corpus.spans[0].part.where, f"id {self.id} occurs nowhere in the rows", fix)
        if not self.in_order:
            note = (
                "The rows may have been shuffled, so no document was joined across the end of a row. The first and "
                "last piece of each row may be fragments. If the rows are in order, add --in-order."
            )
            return SplitPlan([_RowsJob(corpus.pick(group), self) for group in groups], notes=(note,))
        cuts = np.maximum.accumulate(np.append(0, np.where(last < 0, 0, corpus.starts[:-1] + last)))
        cuts[-1] = corpus.tokens
        stretches = [tuple(np.unique(cuts[group.start : group.stop + 1]).tolist()) for group in groups]
        return SplitPlan(
            [_StreamJob(corpus.window(item[0], item[-1]), item, self) for item in stretches if len(item) > 1]
        )


def _last_cut(separator: AtSeparator, corpus: Corpus) -> int:
    """Where the last document of a span starts, or -1 if the span has no separator."""
    ids = Ragged.from_arrow(corpus.read(corpus.spans[0])[corpus.column]).values
    return int(separator.cuts(ids).max(initial=-1))


def _documents(column: str | None, tokens: Tokens, cuts: Ints) -> Output:
    offsets = np.unique(np.concatenate([[0], cuts, [len(tokens)]]))
    return Output(tokens.with_positions(np.diff(offsets)).table(column, offsets))


@dataclass(frozen=True)
class _RowsJob(Job):
    """Splits each row by itself."""

    corpus: Corpus
    separator: AtSeparator | None  # None where the rows have `seq_lengths`

    @property
    def size(self) -> int:
        return self.corpus.tokens

    def outputs(self) -> Iterator[Output]:
        for table in map(self.corpus.read, self.corpus.spans):
            tokens, offsets = self.corpus.tokens_of(table)
            if self.separator:
                cuts = np.concatenate([offsets, self.separator.cuts(tokens.ids)])
            else:
                cuts = offsets_of(Ragged.from_arrow(table[SEQ_LENGTHS]).values)
            yield _documents(self.corpus.column, tokens, cuts)


@dataclass(frozen=True)
class _StreamJob(Job):
    """Joins documents across the ends of rows."""

    window: Window
    stretches: tuple[int, ...]  # positions between documents
    separator: AtSeparator

    @property
    def size(self) -> int:
        return self.stretches[-1] - self.stretches[0]

    def outputs(self) -> Iterator[Output]:
        for start, stop in pairwise(self.stretches):
            tokens = self.window.tokens(start, stop)
            yield _documents(self.window.near.column, tokens, self.separator.cuts(tokens.ids))
