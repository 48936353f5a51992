"""Splits held out by document. The few that are held are copied to scratch files, and the rest are read in place."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tokenbale._base.errors import UsageError
from tokenbale._base.quantities import plural
from tokenbale._execution.spill import SpillPart, write_spill
from tokenbale._execution.stages import Scratch, Stages
from tokenbale._model import tables
from tokenbale._model.corpus import Corpus, Counts, Span
from tokenbale._model.parts import Part
from tokenbale._model.permutation import Permutation
from tokenbale._model.ragged import Ints, offsets_of


@dataclass(frozen=True)
class Remaining(Part):
    """The rows of a span that stay in the training split."""

    corpus: Corpus  # of one span
    first_row: int
    permutation: Permutation
    ends: tuple[int, ...]  # a row whose number is permuted to below `ends[k]` is in one of the first k + 1 splits

    @property
    def where(self) -> str:
        return self.corpus.spans[0].part.where

    def with_splits(self) -> tuple[pa.Table, Ints]:
        table = self.corpus.read(self.corpus.spans[0])
        return table, np.searchsorted(self.ends, self.permutation(np.arange(len(table)) + self.first_row), "right")

    def read(self, columns: Sequence[str]) -> pa.Table:
        table, splits = self.with_splits()
        return tables.take(table.select(list(columns)), np.flatnonzero(splits == len(self.ends)))


@dataclass(frozen=True)
class _Held:
    counts: tuple[Counts, ...]
    scratch: tuple[Scratch, ...]


def _hold(task: tuple[Remaining, str]) -> _Held:
    part, path = task
    table, splits = part.with_splits()
    held = [tables.take(table, np.flatnonzero(splits == number)) for number in range(len(part.ends))]
    files = (write_spill(f"{path}-{number}.arrow", item) for number, item in enumerate(held))
    return _Held(tuple(Counts.of(item, part.corpus.column) for item in held), tuple(files))


def hold_out(
    corpus: Corpus, shares: dict[str, float], seed: int, stages: Stages
) -> tuple[list[Span], dict[str, Corpus]]:
    """What is left of each span, and the held splits."""
    rows = corpus.counts.rows
    sizes = [round(share * rows) for share in shares.values()]
    for (name, share), size in zip(shares.items(), sizes, strict=True):
        if not size or sum(sizes) >= rows:
            empty = "train" if size else name
            raise UsageError(
                f"--holdout {name}={share:g}: the source has {plural(rows, 'document')}, so the split {empty!r} "
                f"would be empty. Give a {'smaller' if size else 'larger'} fraction."
            )
    permutation, ends = Permutation(rows, seed, "holdout"), tuple(offsets_of(sizes)[1:].tolist())
    firsts = zip(corpus.spans, corpus.first_rows.tolist(), strict=False)
    parts = [Remaining(corpus.of([span]), first, permutation, ends) for span, first in firsts]
    tasks = [(part, stages.path(f"Holding out/{number}")) for number, part in enumerate(parts)]
    found = stages.map("Holding out", _hold, tasks, _Held)
    left = [
        Span(part, part.corpus.counts.less(Counts.total(held.counts))) for part, held in zip(parts, found, strict=True)
    ]
    splits = {
        name: corpus.of(
            Span(SpillPart(held.scratch[at].path, held.counts[at].rows, part), held.counts[at])
            for part, held in zip(parts, found, strict=True)
            if held.counts[at].rows
        )
        for at, name in enumerate(shares)
    }
    return left, splits
