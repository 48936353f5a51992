"""Splits held out by document. The few that are held are copied to scratch files, and the rest are read in place."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import pyarrow as pa

from tokenbale._base.errors import DataError, UsageError
from tokenbale._base.quantities import plural
from tokenbale._execution.spill import SpillPart, read_spill, write_spill
from tokenbale._execution.stages import Scratch, Stages
from tokenbale._model import separators, tables
from tokenbale._model.columns import JSON_TEXT, mark, named
from tokenbale._model.corpus import Corpus, Counts, Span
from tokenbale._model.document_hashes import can_hash, hash_rows, hash_values
from tokenbale._model.parts import Part
from tokenbale._model.permutation import Permutation, scrambled
from tokenbale._model.ragged import Ints, Ragged, from_numpy, offsets_of, to_numpy
from tokenbale._pipeline.steps.base import Edges, Selection, Step, StepResult, joined
from tokenbale._sources import nested
from tokenbale.converters.shared.tables.unify import conform

_HASH_BITS = 53


@dataclass(frozen=True)
class ByPosition:
    """Chooses by row number. The shares are exact, but documents change split when others are added."""

    def places(self, table: pa.Table, span: "_Splitting") -> Ints:
        return Permutation(span.total, span.seed, "holdout")(np.arange(len(table)) + span.first_row)


@dataclass(frozen=True)
class Key:
    """The value that `--holdout-by column:NAME` names: a column, a field inside one, or a key in folder names."""

    name: str  # as the user typed it
    column: str
    path: tuple[str, ...]  # of the field inside the column
    in_folders: Mapping[str, str | None]  # its value for each file of the sources that have no such column

    def values(self, table: pa.Table, where: str) -> pa.ChunkedArray:
        if where in self.in_folders:
            values = pa.chunked_array([pa.repeat(pa.scalar(self.in_folders[where], pa.string()), table.num_rows)])
        else:
            values = self._stored(table, where)
        if values.null_count:
            problem = f"the column {self.name!r} is null for some documents, so it cannot choose their split"
            raise DataError(where, problem, "Drop those documents with --where, or give --holdout-by content.")
        if not can_hash(values.type):
            raise UsageError(
                f"--holdout-by column:{self.name} needs text or whole numbers, and it holds {values.type}."
            )
        return values

    def _stored(self, table: pa.Table, where: str) -> pa.ChunkedArray:
        name = named(table.schema, self.column, f"--holdout-by column:{self.name}")
        if self.path:
            table = nested.field_values(table, name, self.path)
        if mark(table.field(name), JSON_TEXT):  # a key must hash the same without the quotes of JSON
            table = conform(table, pa.schema({name: pa.string()}), where)
        return table[name]


@dataclass(frozen=True)
class ByHash:
    """Chooses by a hash of the ids or of one column. The shares are approximate, and no document changes split."""

    key: Key | None  # None for the ids
    edges: Edges

    def places(self, table: pa.Table, span: "_Splitting") -> Ints:
        if self.key is None:
            hashes = hash_rows(separators.strip(Ragged.from_arrow(table[span.corpus.column]), *self.edges))
        else:
            hashes = hash_values(self.key.values(table, span.part.where))
        return (scrambled(hashes[:, 0], span.seed, "holdout") >> np.uint64(64 - _HASH_BITS)).astype(np.int64)


@dataclass(frozen=True)
class _Splitting:
    """A span whose rows are to be given their splits."""

    corpus: Corpus  # of one span
    first_row: int
    total: int  # the rows of all spans
    seed: int
    rule: ByPosition | ByHash
    ends: tuple[int, ...]  # a row whose place is below `ends[k]` is in one of the first k + 1 held-out splits

    @property
    def part(self) -> Part:
        return self.corpus.spans[0].part


@dataclass(frozen=True)
class Remaining(Part):
    """The rows of a span that stay in the training split."""

    corpus: Corpus  # of one span
    held: str  # a scratch file with the numbers of its other rows

    @property
    def where(self) -> str:
        return self.corpus.spans[0].part.where

    def read(self, columns: Sequence[str]) -> pa.Table:
        return self._without_held(self.corpus.read(self.corpus.spans[0]).select(list(columns)))

    def read_start(self, columns: Sequence[str], count: int) -> pa.Table:
        needed = count + read_spill(self.held).num_rows
        return self._without_held(self.corpus.spans[0].part.read_start(columns, needed))

    def _without_held(self, table: pa.Table) -> pa.Table:
        held = to_numpy(read_spill(self.held)["row"])
        held = held[held < table.num_rows]
        return tables.take(table, np.delete(np.arange(table.num_rows), held)) if len(held) else table


@dataclass(frozen=True)
class _Held:
    counts: tuple[Counts, ...]  # for each held-out split
    scratch: tuple[Scratch, ...]  # the documents of each, and then the numbers of all those rows


def _hold(task: tuple[_Splitting, str]) -> _Held:
    span, path = task
    table = span.corpus.read(span.corpus.spans[0])
    splits = np.searchsorted(span.ends, span.rule.places(table, span), "right")
    held = [tables.take(table, np.flatnonzero(splits == number)) for number in range(len(span.ends))]
    rows = tables.table_of({"row": from_numpy(np.flatnonzero(splits < len(span.ends)))})
    files = (write_spill(f"{path}-{number}.arrow", item) for number, item in enumerate([*held, rows]))
    return _Held(tuple(Counts.of(item, span.corpus.column) for item in held), tuple(files))


@dataclass(frozen=True)
class Holdout(Step):
    shares: tuple[tuple[str, float], ...]
    seed: int
    rule: ByPosition | ByHash
    may_be_empty: bool  # a small addition to a dataset need not give each split a document

    needs_memory = False

    def run(self, selection: Selection, stages: Stages) -> StepResult:
        for name, _ in self.shares:
            if name in selection.splits:
                raise UsageError(
                    f"--holdout: the source already has a split {name!r}. Give another name, or --input-split."
                )
        if selection.training not in selection.splits:  # an addition of held-out documents alone
            return StepResult(selection)
        sources = [joined([corpus]) for corpus in selection.splits[selection.training]]
        corpus = joined(sources)
        splitting = self._splitting(corpus)
        tasks = [(item, stages.path(f"Holding out/{number}")) for number, item in enumerate(splitting)]
        results = stages.map("Holding out", _hold, tasks, _Held)
        found = [
            (Remaining(item.corpus, held.scratch[-1].path), held) for item, held in zip(splitting, results, strict=True)
        ]
        left = (Span(part, part.corpus.counts.less(Counts.total(held.counts))) for part, held in found)
        training = tuple(joined([source.of(islice(left, len(source.spans)))]) for source in sources)
        splits = {selection.training: training}
        for at, (name, share) in enumerate(self.shares):
            spans = (
                Span(SpillPart(held.scratch[at].path, held.counts[at].rows, part), held.counts[at])
                for part, held in found
            )
            split = joined([corpus.of(spans)])
            if split.spans:
                splits[name] = (split,)
            if not self.may_be_empty and not (split.spans and joined(training).spans):
                empty, change = (selection.training, "smaller") if split.spans else (name, "larger")
                raise UsageError(
                    f"--holdout {name}={share:g}: the source has {plural(corpus.counts.rows, 'document')}, "
                    f"so the split {empty!r} would be empty. Give a {change} fraction."
                )
        return StepResult(selection.with_splits(splits))

    def _splitting(self, corpus: Corpus) -> list[_Splitting]:
        rows = corpus.counts.rows
        places = rows if isinstance(self.rule, ByPosition) else 1 << _HASH_BITS
        ends = tuple(offsets_of([round(share * places) for _, share in self.shares])[1:].tolist())
        firsts = zip(corpus.spans, corpus.first_rows.tolist(), strict=False)
        return [
            _Splitting(corpus.of([span]), first, rows, self.seed, self._rule_for(span.part.where), ends)
            for span, first in firsts
        ]

    def _rule_for(self, file: str) -> ByPosition | ByHash:
        """The rule without the folder keys of other files, so that each task stays small."""
        rule = self.rule
        if isinstance(rule, ByPosition) or rule.key is None:
            return rule
        own = {file: rule.key.in_folders[file]} if file in rule.key.in_folders else {}
        return replace(rule, key=replace(rule.key, in_folders=own))
