"""Counted parts in order. A corpus finds any range of tokens from its parts' counts, and holds no row."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import pyarrow as pa

from tokenbale._base.errors import CHANGED, DataError
from tokenbale._model.parts import Part
from tokenbale._model.per_token import PerToken, Tokens
from tokenbale._model.ragged import Ints, dtype_of, lengths_of, offsets_of, to_numpy
from tokenbale._model.tables import row_bytes

# Columns that travel with documents and are never written as data.
MARKS = "__marks"  # the separators that were added: ADDED_EOS | ADDED_BOS
SOURCE, ROW = "__source", "__row"  # where the document was read
ADDED_EOS, ADDED_BOS = 1, 2

_RECENT_SPANS = 4
_recent = threading.local()


@dataclass(frozen=True)
class Counts:
    """How much some rows hold."""

    rows: int = 0
    tokens: int = 0  # with the separators that were added
    eos: int = 0  # added
    bos: int = 0
    padding: int = 0  # stripped from the source's rows
    other_bytes: int = 0  # of the columns beside the tokens, for sizing tasks

    @staticmethod
    def total(counts: Iterable["Counts"]) -> "Counts":
        return Counts(*map(sum, zip(*(vars(item).values() for item in counts), strict=True)))

    @staticmethod
    def by_row(table: pa.Table, column: str | None) -> Ints:
        """A row of numbers for each field, with one number for each row of the table."""
        none = np.zeros(table.num_rows, np.int64)
        marks = to_numpy(table[MARKS]) if MARKS in table.column_names else none
        tokens = lengths_of(table[column]) if column else none
        others = row_bytes(table.select([name for name in table.column_names if name != column]))
        return np.stack([none + 1, tokens, marks & ADDED_EOS > 0, marks & ADDED_BOS > 0, none, others])

    @staticmethod
    def of(table: pa.Table, column: str | None) -> "Counts":
        return Counts(*Counts.by_row(table, column).sum(axis=1).tolist())

    def less(self, other: "Counts") -> "Counts":
        return Counts(*(mine - theirs for mine, theirs in zip(astuple(self), astuple(other), strict=True)))

    @property
    def own_tokens(self) -> int:
        """The tokens without the separators that were added."""
        return self.tokens - self.eos - self.bos

    @property
    def weight(self) -> int:
        """The work and memory that these rows take, measured in tokens."""
        return self.tokens + self.other_bytes // 2 + 8 * self.rows


@dataclass(frozen=True)
class Span:
    """A part, with what the scan counted in it."""

    part: Part
    counts: Counts


@dataclass(frozen=True)
class Corpus:
    """Spans in order, under one schema."""

    spans: tuple[Span, ...]
    schema: pa.Schema
    column: str | None  # the token column
    per_token: tuple[PerToken, ...] = ()  # the columns that travel with it

    @cached_property
    def starts(self) -> Ints:
        """The position of each span's first token, and the total."""
        return offsets_of([span.counts.tokens for span in self.spans])

    @cached_property
    def first_rows(self) -> Ints:
        return offsets_of([span.counts.rows for span in self.spans])

    @cached_property
    def counts(self) -> Counts:
        return Counts.total(span.counts for span in self.spans)

    @property
    def tokens(self) -> int:
        return int(self.starts[-1])

    @property
    def dtype(self) -> np.dtype[np.integer]:
        return dtype_of(self.schema.field(self.column).type)

    @property
    def no_tokens(self) -> Tokens:
        """An empty run of tokens, with this corpus's types."""
        others = {
            item: np.empty(0, self.schema.field(item.name).type.value_type.to_pandas_dtype()) for item in self.per_token
        }
        return Tokens(np.empty(0, self.dtype), others)

    def of(self, spans: Iterable[Span]) -> "Corpus":
        """A corpus of other spans, with this one's columns."""
        return Corpus(tuple(spans), self.schema, self.column, self.per_token)

    def tokens_of(self, table: pa.Table) -> tuple[Tokens, Ints]:
        """The tokens of a span's rows, and the offsets at which the rows start and end."""
        return Tokens.of(table, self.column, self.per_token)

    def without_tokens(self, table: pa.Table) -> pa.Table:
        """The columns of a span's rows that have one value for each document."""
        return table.drop_columns([self.column, *(item.name for item in self.per_token)])

    def read(self, span: Span) -> pa.Table:
        """A span's rows, which must be the ones that were counted."""
        table = span.part.read(self.schema.names)
        counts = span.counts
        tokens = int(lengths_of(table[self.column]).sum()) if self.column else 0
        if (table.num_rows, tokens) != (counts.rows, counts.tokens):
            was, now = f"{counts.rows:,} rows and {counts.tokens:,} tokens", f"{table.num_rows:,} and {tokens:,}"
            raise DataError(span.part.where, f"it had {was}, and now has {now}", CHANGED)
        return table

    def read_start(self, span: Span, tokens: int) -> pa.Table:
        """A span's first rows, which hold at least so many tokens unless they are all of its rows."""
        table = span.part.read_start(self.schema.names, tokens)
        return table if lengths_of(table[self.column]).sum() >= tokens else self.read(span)

    def read_again(self, span: Span) -> pa.Table:
        """Like `read`, but the thread keeps its last few spans in memory, for a task that comes back to them."""
        recent: list[tuple[Span, pa.Table]] = vars(_recent).setdefault("spans", [])
        table = next((table for known, table in recent if known is span), None)
        # Make room first, so that the oldest span is freed before the next one is read.
        recent[:] = [item for item in recent if item[0] is not span][-(_RECENT_SPANS - 1) :]
        if table is None:
            table = self.read(span)
        recent.append((span, table))
        return table

    def groups(self, size: int, weights: Sequence[int] | None = None) -> list[range]:
        """Consecutive spans in the fewest groups of about this weight, as even as whole spans allow."""
        ends = offsets_of([span.counts.weight for span in self.spans] if weights is None else weights)
        if size <= 1:
            return [range(at, at + 1) for at in range(len(self.spans))]
        count = min(max(1, -(-int(ends[-1]) // size)), 4 * len(ends))
        middles = (ends[:-1] + ends[1:]) / 2
        cuts = {0, *np.searchsorted(middles, np.arange(1, count) * (ends[-1] / count)).tolist(), len(self.spans)}
        return [range(*pair) for pair in pairwise(sorted(cuts))]

    def pick(self, group: range) -> "Corpus":
        return self.of(self.spans[group.start : group.stop])

    def window(self, start: int, stop: int) -> "Window":
        first, last = np.searchsorted(self.starts[1:], start), np.searchsorted(self.starts[:-1], stop)
        return Window(self.of(self.spans[first:last]), int(self.starts[first]), start, stop)


@dataclass(frozen=True)
class Window:
    """The tokens `[start, stop)` of a corpus."""

    near: Corpus  # the spans that touch them
    base: int  # the position of the first span's first token
    start: int
    stop: int

    def rows(self, *, end_by: int | None = None, again: bool = False) -> Iterator[tuple[pa.Table, Ints]]:
        """The rows that start here, from each span, and the position of each. `end_by` leaves out those past it."""
        for span, position in zip(self.near.spans, self.near.starts.tolist(), strict=False):
            table = self.near.read_again(span) if again else self.near.read(span)
            offsets = offsets_of(lengths_of(table[self.near.column])) + self.base + position
            first, last = np.searchsorted(offsets[:-1], [self.start, self.stop]).tolist()
            if end_by is not None:
                last = max(first, min(last, int(np.searchsorted(offsets[1:], end_by, "right"))))
            yield table.slice(first, last - first), offsets[first:last]

    def tokens(self, start: int, stop: int) -> Tokens:
        """The tokens `[start, stop)`, whatever rows they lie in."""
        inner = self.near.window(start - self.base, stop - self.base)
        pieces = [self.near.no_tokens]
        for span, position in zip(inner.near.spans, (inner.near.starts + inner.base).tolist(), strict=False):
            tokens, _ = self.near.tokens_of(self.near.read_again(span))
            pieces.append(tokens[max(inner.start - position, 0) : inner.stop - position])
        return Tokens.join(pieces)
