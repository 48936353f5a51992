"""The rows of one split, found by their numbers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tokenbale._base.errors import RESTORE, DataError
from tokenbale._model import tables
from tokenbale._model.parts import Part
from tokenbale._model.ragged import Ints, is_integer_list, lengths_of
from tokenbale._reader.guard import Guard
from tokenbale.converters.shared.tables.unify import conform


@dataclass(frozen=True)
class Piece:
    """Consecutive rows that were read together, and those among them that were asked for."""

    first: int
    table: pa.Table
    wanted: Ints

    def wanted_table(self) -> pa.Table:
        low, high = int(self.wanted[0]) - self.first, int(self.wanted[-1]) - self.first
        if high - low + 1 == len(self.wanted):
            return self.table.slice(low, len(self.wanted))
        return tables.take(self.table, self.wanted - self.first)


@dataclass(frozen=True, eq=False)
class Store:
    parts: Sequence[Part]
    guards: Sequence[Guard]
    first_rows: Ints  # of each part, and the total
    schema: pa.Schema  # of the columns to give
    column: str  # the token column

    def __len__(self) -> int:
        return int(self.first_rows[-1])

    def read(self, columns: Sequence[str], rows: Ints) -> Iterator[Piece]:
        """These distinct, ascending rows. A list of integers may have another width than the schema states."""
        cuts = np.searchsorted(rows, self.first_rows)
        for number in np.flatnonzero(np.diff(cuts)).tolist():
            yield from self._read_part(number, columns, rows[cuts[number] : cuts[number + 1]])

    def lengths(self, rows: Ints) -> Ints:
        """The tokens in each of these distinct, ascending rows."""
        pieces = self.read([self.column], rows)
        return np.concatenate([lengths_of(piece.table.column(0))[piece.wanted - piece.first] for piece in pieces])

    def locate(self, row: int) -> str:
        """The file and the place in it, for a message."""
        number = int(np.searchsorted(self.first_rows, row, "right")) - 1
        return self.parts[number].locate(row - int(self.first_rows[number]))

    def _read_part(self, number: int, columns: Sequence[str], rows: Ints) -> Iterator[Piece]:
        part, guard, base = self.parts[number], self.guards[number], int(self.first_rows[number])
        guard.check()
        for first, table in part.read_around(columns, rows - base):
            count = int(np.searchsorted(rows, base + first + len(table)))
            if not count:
                continue
            if rows[0] < base + first:
                break
            if count == len(rows):
                guard.check()  # the file may have changed while it was read
            yield Piece(base + first, self._conformed(table, columns, part), rows[:count])
            rows = rows[count:]
        if len(rows):
            raise DataError(self.locate(int(rows[0])), "this row is listed, but the file does not hold it", RESTORE)

    def _conformed(self, table: pa.Table, columns: Sequence[str], part: Part) -> pa.Table:
        fields, stored = [], {field.name: field for field in table.schema}
        for field in map(self.schema.field, columns):
            own = stored.get(field.name, field)
            fields.append(own if is_integer_list(own.type) and is_integer_list(field.type) else field)
        return conform(table, pa.schema(fields), part.where)
