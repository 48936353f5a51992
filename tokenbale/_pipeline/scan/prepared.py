"""A source's part as the steps and planners want it: one schema, checked ids, no padding, and separators in place."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tokenbale._base.errors import DataError
from tokenbale._model import separators
from tokenbale._model.columns import SEQ_LENGTHS
from tokenbale._model.corpus import MARKS, ROW, SOURCE
from tokenbale._model.parts import Part
from tokenbale._model.per_token import PerToken, Tokens, says_what_is_trained
from tokenbale._model.ragged import Ints, Ragged, dtype_of, from_numpy, lengths_of, offsets_of, ramp
from tokenbale._model.token_rows import token_rows
from tokenbale._pipeline.scan import masks
from tokenbale._pipeline.scan.alignment import attended, require_aligned, segment_totals
from tokenbale._pipeline.scan.held import Held
from tokenbale._pipeline.spec import IdLimit
from tokenbale.converters.shared.tables.unify import conform


@dataclass(frozen=True)
class PaddingMarks:
    """What says where a part's padding is. The first of these that is set decides."""

    has_segments: bool = False  # padding lies past the sum of `seq_lengths`
    mask: str | None = None  # an attention mask
    at_ends: tuple[tuple[int, int], ...] = ()  # rows of the part, each with the count of pad ids that end it

    @property
    def columns(self) -> list[str]:
        if self.has_segments:
            return [SEQ_LENGTHS]
        return [self.mask] if self.mask else []


@dataclass(frozen=True)
class Prepared(Part):
    inner: Part
    ids: str | None  # the token column's name in `inner`
    others: tuple[str, ...]  # the per-document columns to read from it
    schema: pa.Schema
    column: str | None  # the token column's name in `schema`
    limit: IdLimit | None = None
    padding: PaddingMarks = PaddingMarks()
    per_token: tuple[PerToken, ...] = ()
    own_per_token: tuple[str, ...] = ()  # those that `inner` has; the others get their value for a plain token
    masks: tuple[str, ...] = ()  # the columns of `inner` that say which tokens are trained, if they are rewritten
    unpadded: tuple[str, ...] = ()  # the per-document columns that lose their padding as the ids do
    eos: int | None = None
    bos: int | None = None
    source: int = 0
    first_row: int = 0
    held: Held = field(default_factory=Held, compare=False, repr=False)

    @property
    def where(self) -> str:
        return self.inner.where

    def locate(self, row: int) -> str:
        return self.inner.locate(row)

    def stored(self, also: Sequence[str] = ()) -> pa.Table:
        """The rows as the source stores them."""
        names = self._stored_names(also)
        table = self.held.take(names)
        return self.inner.read(names) if table is None else table

    def _stored_names(self, also: Sequence[str] = ()) -> list[str]:
        names = [self.ids, *self.others, *self.own_per_token, *self.masks, *self.padding.columns, *also]
        return list(dict.fromkeys(name for name in names if name is not None))

    def tokens(self, stored: pa.Table) -> tuple[Tokens, Ints]:
        """The tokens without padding and before separators are added, and the rows' offsets."""
        rows = token_rows(stored, self.ids, self.locate)
        self._check(rows)
        tokens = Tokens(rows.values, {item: self._values(item, stored, rows) for item in self.per_token})
        offsets = rows.offsets
        bounds = self._without_padding(stored, rows)
        if bounds is not None:
            tokens = tokens.gather(*bounds)
            offsets = offsets_of(bounds[1] - bounds[0])
        ids = tokens.ids.astype(dtype_of(self.schema.field(self.column).type), copy=False)
        return Tokens(ids, tokens.others), offsets

    def read(self, columns: Sequence[str]) -> pa.Table:
        return self._prepared(self.stored(), columns)

    def read_start(self, columns: Sequence[str], count: int) -> pa.Table:
        if self.padding.at_ends:
            return self.read(columns)
        return self._prepared(self.inner.read_start(self._stored_names(), count).slice(0, count), columns)

    def _prepared(self, stored: pa.Table, columns: Sequence[str]) -> pa.Table:
        made = {
            SOURCE: from_numpy(np.full(stored.num_rows, self.source, np.int32)),
            ROW: from_numpy(np.arange(stored.num_rows) + self.first_row),
        }
        if self.column:
            tokens, offsets = self.tokens(stored)
            marks = separators.lacking(Ragged(tokens.ids, offsets), self.eos, self.bos)
            tokens, offsets = separators.add(tokens, offsets, marks, self.eos, self.bos)
            if (self.eos, self.bos) != (None, None):
                tokens = tokens.with_positions(np.diff(offsets))
            made |= {**tokens.columns(self.column, offsets), MARKS: from_numpy(marks)}
        names = [name for name in columns if name not in made]
        kept = self.kept(stored, names)
        for name in set(names) & set(self.unpadded):
            made[name] = self._unpadded(kept[name].combine_chunks(), stored)
        arrays = [made[name] if name in made else kept[name] for name in columns]
        return pa.Table.from_arrays(arrays, schema=pa.schema(map(self.schema.field, columns)))

    def kept(self, stored: pa.Table, names: Sequence[str]) -> pa.Table:
        """Per-document columns, in the types that all sources share."""
        return conform(stored, pa.schema(map(self.schema.field, names)), self.where)

    def _unpadded(self, column: pa.Array, stored: pa.Table) -> pa.Array:
        """A column of lists without the values that stand beside padding. A row may be null."""
        rows = token_rows(stored, self.ids, self.locate)
        bounds = self._without_padding(stored, rows)
        if bounds is None:
            return column
        lengths = lengths_of(column)
        sizes = np.where(lengths > 0, bounds[1] - bounds[0], 0)
        places = np.repeat(offsets_of(lengths)[:-1] + bounds[0] - rows.offsets[:-1], sizes) + ramp(sizes)
        values = column.flatten().take(from_numpy(places))
        return pa.LargeListArray.from_arrays(from_numpy(offsets_of(sizes)), values, mask=column.is_null()).cast(
            column.type
        )

    def _values(self, column: PerToken, stored: pa.Table, rows: Ragged) -> NDArray[Any]:
        if column.name in self.own_per_token:
            values = require_aligned(stored, column.name, rows, self.locate)
        elif says_what_is_trained(column.meaning):
            values = masks.as_column(column, masks.trained(stored, self.masks, rows, self.locate), rows.values)
        elif column.meaning == "positions":
            values = ramp(rows.lengths)
        else:
            values = np.full(len(rows.values), 1 if column.meaning == "attention" else column.fill)
        cast = values.astype(self.schema.field(column.name).type.value_type.to_pandas_dtype(), copy=False)
        if not np.can_cast(values.dtype, cast.dtype) and column.name in self.own_per_token and (cast != values).any():
            problem = f"column {column.name!r} holds a value that does not fit {cast.dtype}"
            raise DataError(self.locate(rows.row_of(int((cast != values).argmax()))), problem, "Correct the row.")
        return cast

    def _check(self, rows: Ragged) -> None:
        values = rows.values
        if not len(values) or self.limit is None:
            return
        if values.dtype.kind == "i" and values.min() < 0:
            place = int(values.argmin())
            fix = "Check that the ids were written, and are read, as the right type."
            raise DataError(self.locate(rows.row_of(place)), f"id {values[place]} is negative", fix)
        if self.limit.largest < np.iinfo(values.dtype).max and int(values.max()) > self.limit.largest:
            place = int((values > self.limit.largest).argmax())
            raise DataError(self.locate(rows.row_of(place)), f"id {values[place]} {self.limit.problem}", self.limit.fix)

    def _without_padding(self, stored: pa.Table, rows: Ragged) -> tuple[Ints, Ints] | None:
        """Where each row starts and ends without its padding, or None where nothing marks any."""
        starts = rows.offsets[:-1]
        if self.padding.has_segments:
            return starts, starts + segment_totals(stored, rows, self.locate)
        if self.padding.mask:
            return attended(require_aligned(stored, self.padding.mask, rows, self.locate), rows.offsets, self.locate)
        if not self.padding.at_ends:
            return None
        stops = rows.offsets[1:].copy()
        for row, count in self.padding.at_ends:
            stops[row] = max(stops[row] - count, starts[row])
        return starts, stops
