"""A source's part as the planners want it: one schema, checked ids, no padding, and separators in place."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tokenbale._base.errors import DataError
from tokenbale._model import separators
from tokenbale._model.columns import SEQ_LENGTHS
from tokenbale._model.corpus import MARKS, ROW, SOURCE
from tokenbale._model.parts import Part
from tokenbale._model.ragged import Ints, Ragged, dtype_of, from_numpy, gather, is_integer_list, offsets_of
from tokenbale.converters.shared.unify import conform


@dataclass(frozen=True)
class IdLimit:
    """The largest id that may occur, and what to say of a larger one."""

    largest: int
    problem: str
    cure: str


@dataclass(frozen=True)
class Prepared(Part):
    inner: Part
    ids: str | None  # the token column's name in `inner`
    others: tuple[str, ...]  # the other columns to read from it
    schema: pa.Schema
    column: str | None
    ceiling: IdLimit | None = None
    strips_padding: bool = False  # past the sum of `seq_lengths`
    tail_padding: int = 0
    eos: int | None = None
    bos: int | None = None
    source: int = 0
    first_row: int = 0

    @property
    def where(self) -> str:
        return self.inner.where

    def locate(self, row: int) -> str:
        return self.inner.locate(row)

    def stored(self) -> pa.Table:
        names = [*filter(None, [self.ids]), *self.others, *[SEQ_LENGTHS] * self.strips_padding]
        return self.inner.read(list(dict.fromkeys(names)))

    def tokens(self, stored: pa.Table) -> Ragged:
        """Without padding and without the separators that are to be added."""
        rows = token_rows(stored, self.ids, self.inner)
        self._check(rows)
        lengths = self._unpadded(stored, rows)
        values = rows.values if lengths is None else gather(rows.values, rows.offsets[:-1], rows.offsets[:-1] + lengths)
        values = values.astype(dtype_of(self.schema.field(self.column).type), copy=False)
        return Ragged(values, rows.offsets if lengths is None else offsets_of(lengths))

    def read(self, columns: Sequence[str]) -> pa.Table:
        stored = self.stored()
        made = {
            SOURCE: from_numpy(np.full(stored.num_rows, self.source, np.int32)),
            ROW: from_numpy(np.arange(stored.num_rows) + self.first_row),
        }
        if self.column:
            marks = separators.lacking(rows := self.tokens(stored), self.eos, self.bos)
            made |= {self.column: separators.add(rows, marks, self.eos, self.bos).to_arrow(), MARKS: from_numpy(marks)}
        kept = self.kept(stored, [name for name in columns if name not in made])
        arrays = [made[name] if name in made else kept[name] for name in columns]
        return pa.Table.from_arrays(arrays, schema=pa.schema(map(self.schema.field, columns)))

    def kept(self, stored: pa.Table, names: Sequence[str]) -> pa.Table:
        """Columns beside the tokens, in the types that all sources share."""
        return conform(stored, pa.schema(map(self.schema.field, names)), self.where)

    def _check(self, rows: Ragged) -> None:
        values = rows.values
        if not len(values) or self.ceiling is None:
            return
        if values.dtype.kind == "i" and (smallest := int(values.min())) < 0:
            cure = "Check that the ids were written, and are read, as the right type."
            raise DataError(self.locate(rows.row_of(int(values.argmin()))), f"id {smallest} is negative", cure)
        if self.ceiling.largest < np.iinfo(values.dtype).max and int(values.max()) > self.ceiling.largest:
            place = int((values > self.ceiling.largest).argmax())
            problem = f"id {values[place]} {self.ceiling.problem}"
            raise DataError(self.locate(rows.row_of(place)), problem, self.ceiling.cure)

    def _unpadded(self, stored: pa.Table, rows: Ragged) -> Ints | None:
        if self.strips_padding:
            if stored[SEQ_LENGTHS].null_count:
                where = self.locate(stored[SEQ_LENGTHS].is_null().index(True).as_py())
                raise DataError(
                    where, f"its {SEQ_LENGTHS} are null", "Give the rows of each kind as a source of their own."
                )
            pieces = token_rows(stored, SEQ_LENGTHS, self.inner)
            lengths = np.diff(offsets_of(pieces.values)[pieces.offsets])
            if (wrong := (lengths > rows.lengths) | (lengths < 0)).any() or pieces.values.min(initial=0) < 0:
                cure = f"Leave them out with --drop-columns {SEQ_LENGTHS}."
                raise DataError(self.locate(int(wrong.argmax())), f"its {SEQ_LENGTHS} do not fit the row", cure)
            return lengths
        if self.tail_padding and len(rows):
            return np.append(rows.lengths[:-1], max(rows.lengths[-1] - self.tail_padding, 0))
        return None


def token_rows(table: pa.Table, column: str | None, part: Part, first_row: int = 0) -> Ragged:
    """A column of ids. A null row reads as an empty one."""
    cure = "Correct the row, or name another column with --column."
    kind = table[column].type if column in table.column_names else None
    if kind == pa.null() or (kind == pa.list_(pa.null()) and not any(len(c.values) for c in table[column].chunks)):
        return Ragged.from_lengths(np.empty(0, np.uint8), np.zeros(table.num_rows, np.int64))
    if kind is None or not is_integer_list(kind):
        raise DataError(part.locate(first_row), f"column {column!r} does not hold lists of ids from here on", cure)
    for chunk in table[column].chunks:
        if chunk.values.null_count and (ids := chunk.flatten()).null_count:
            row = first_row + chunk.value_parent_indices()[ids.is_null().index(True).as_py()].as_py()
            raise DataError(part.locate(row), f"column {column!r} holds a null in the place of an id", cure)
        first_row += len(chunk)
    return Ragged.from_arrow(table[column])
