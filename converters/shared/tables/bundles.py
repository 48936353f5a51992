"""Joins thousands of small parsed files into a few parts, so that each does not cost a task and a scratch file."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import pyarrow as pa

from tokenbale._base import progress, skips
from tokenbale._model.parts import ALL_COLUMNS, Part, Source
from tokenbale._model.tables import concat
from tokenbale._storage import storage
from tokenbale.converters.shared.tables.parsed import BATCH_BYTES, ParsedPart, joined, select

_FEW_PARTS = 64  # up to this many, each part stays a task of its own
_MOST_PARTS = 500
_SMALL_BYTES = 1 << 18


@dataclass(frozen=True)
class Bundle(Part):
    """Consecutive parts of one source, with the same Hive partition values."""

    parts: tuple[Part, ...]
    needed: str | None  # a file without this column must not pass for a file of null values

    @property
    def where(self) -> str:
        return self.parts[0].where

    @property
    def size(self) -> int:
        return sum(part.size for part in self.parts)

    def read(self, columns: Sequence[str]) -> pa.Table:
        return joined(list(self.batches(columns)), self.where)

    def batches(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        first = self.parts[0]
        table = first.parse_with(self.parts[1:]) if isinstance(first, ParsedPart) else None
        if table is None or self._has_gaps(table):
            yield from _merged(batch for part in self.parts for batch in part.batches(columns))
            return
        progress.advance(self.size)
        if table.num_rows:
            yield select(table, columns)

    def _has_gaps(self, table: pa.Table) -> bool:
        if self.needed is None:
            return False
        return self.needed not in table.column_names or table[self.needed].null_count > 0

    def locate(self, row: int) -> str:
        number = min(bisect_right(self._first_rows, row), len(self.parts)) - 1
        return self.parts[number].locate(row - self._first_rows[number])

    @cached_property
    def _first_rows(self) -> list[int]:
        with skips.collecting():  # they were recorded when the rows were read
            counts = [sum(map(len, part.batches(ALL_COLUMNS))) for part in self.parts]
        return list(accumulate(counts, initial=0))


def _merged(tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """The same rows, with neighbours of one schema in one table."""
    held: list[pa.Table] = []
    size = 0
    for table in tables:
        if held and (size >= BATCH_BYTES or not table.schema.equals(held[0].schema, check_metadata=True)):
            yield concat(held).combine_chunks()
            held, size = [], 0
        held.append(table)
        size += table.get_total_buffer_size()
    if held:
        yield concat(held).combine_chunks()


def bundled(source: Source, parts: Sequence[Part], needed: str | None) -> Sequence[Part]:
    """The same rows in fewer parts. Remote files stay apart, so that many requests can wait at once."""
    if not source.parsed or len(parts) <= _FEW_PARTS or storage.is_remote(source.root):
        return parts
    groups: list[list[Part]] = []
    room, partition = 0, None
    for part in parts:
        is_small = part.size <= _SMALL_BYTES
        fits = is_small and part.size < room and len(groups[-1]) < _MOST_PARTS
        if not fits or source.partitions.get(part.where) != partition:
            groups.append([])
            room, partition = BATCH_BYTES if is_small else 0, source.partitions.get(part.where)
        groups[-1].append(part)
        room -= part.size
    return [Bundle(tuple(group), needed) if len(group) > 1 else group[0] for group in groups]
