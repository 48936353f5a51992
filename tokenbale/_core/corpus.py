"""Counted parts in order. A corpus finds any range of tokens from its parts' counts, and holds no row."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from tokenbale._core.errors import DataError
from tokenbale._core.parts import Part
from tokenbale._core.ragged import Ints, lengths_of, offsets_of
from tokenbale._core.tables import concat

CHANGED = "The source changed during the run. Run the command again once nothing writes to it."


@dataclass(frozen=True)
class Span:
    part: Part
    rows: int
    tokens: int
    other_bytes: int = 0  # of the columns beside the tokens; an estimate, for sizing tasks


@dataclass(frozen=True)
class Corpus:
    spans: tuple[Span, ...]
    schema: pa.Schema
    column: str | None  # the token column

    @cached_property
    def starts(self) -> Ints:
        """The position of each span's first token, and the total."""
        return offsets_of([span.tokens for span in self.spans])

    @property
    def tokens(self) -> int:
        return int(self.starts[-1])

    @property
    def rows(self) -> int:
        return sum(span.rows for span in self.spans)

    @property
    def other_bytes(self) -> int:
        return sum(span.other_bytes for span in self.spans)

    def of(self, spans: Sequence[Span]) -> "Corpus":
        return Corpus(tuple(spans), self.schema, self.column)

    def read(self, span: Span) -> pa.Table:
        """A span's rows, which must be the ones that were counted."""
        table = span.part.read(self.schema.names)
        tokens = int(lengths_of(table[self.column]).sum()) if self.column else 0
        if (table.num_rows, tokens) != (span.rows, span.tokens):
            problem = (
                f"it had {span.rows:,} rows and {span.tokens:,} tokens, and now has {table.num_rows:,} and {tokens:,}"
            )
            raise DataError(span.part.where, problem, CHANGED)
        return table

    def groups(self, weights: Sequence[int], size: int) -> list["Corpus"]:
        """Consecutive spans in the fewest groups of about `size`, as even as whole spans allow."""
        ends = offsets_of(weights)
        count = max(1, -(-int(ends[-1]) // size))
        middles = (ends[:-1] + ends[1:]) / 2
        cuts = sorted({0, *np.searchsorted(middles, np.arange(1, count) * (ends[-1] / count)).tolist(), len(weights)})
        return [self.of(self.spans[start:stop]) for start, stop in zip(cuts, cuts[1:], strict=False)]

    def window(self, start: int, stop: int, limit: int | None = None) -> "Window":
        first, last = np.searchsorted(self.starts[1:], start), np.searchsorted(self.starts[:-1], stop)
        return Window(self.of(self.spans[first:last]), int(self.starts[first]), start, stop, limit)


@dataclass(frozen=True)
class Window(Part):
    """The rows that start in `[start, stop)` of a corpus's tokens, and end by `limit` if there is one."""

    near: Corpus  # the spans that may hold such rows
    base: int  # the position of their first token
    start: int
    stop: int
    limit: int | None

    @property
    def where(self) -> str:
        return self.near.spans[0].part.where

    def _inside(self, lengths: Ints, position: int) -> tuple[slice, int]:
        offsets = offsets_of(lengths) + position
        first, last = np.searchsorted(offsets[:-1], [self.start, self.stop]).tolist()
        if self.limit is not None:
            last = max(first, min(last, int(np.searchsorted(offsets[1:], self.limit, "right"))))
        return slice(first, last), int(offsets[first])

    def tables(self) -> Iterator[tuple[pa.Table, int]]:
        """The rows of each span, with the position of their first token."""
        for span, start in zip(self.near.spans, self.near.starts.tolist(), strict=False):
            table = self.near.read(span)
            rows, position = self._inside(lengths_of(table[self.near.column]), self.base + start)
            yield table.slice(rows.start, rows.stop - rows.start), position

    def read(self, columns: Sequence[str]) -> pa.Table:
        return concat([table for table, _ in self.tables()] or [self.near.schema.empty_table()]).select(columns)

    def placed_lengths(self) -> tuple[Ints, int]:
        """The rows' lengths, and the position of their first token."""
        assert self.near.column
        lengths = [span.part.lengths(self.near.column) for span in self.near.spans]
        joined = np.concatenate(lengths or [np.empty(0, np.int64)])
        rows, position = self._inside(joined, self.base)
        return joined[rows], position

    def lengths(self, column: str) -> Ints:
        return self.placed_lengths()[0]
