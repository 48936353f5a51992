"""Rows as training needs them: their ids, where documents and padding lie, and which tokens are trained."""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from tokenbale._base.errors import DataError, UsageError
from tokenbale._base.progress import log
from tokenbale._model.columns import OPTIONAL_MASKS, SEQ_LENGTHS, SPAN_END, SPANS, mark, steers_training
from tokenbale._model.padding import lengths_before_padding, used_lengths
from tokenbale._model.per_token import IGNORED, Meaning, flat_values, meaning_of
from tokenbale._model.ragged import (
    Ints,
    Ragged,
    dtype_of,
    is_integer_list,
    lengths_of,
    narrow,
    offsets_of,
    ramp,
    to_numpy,
)
from tokenbale._model.tables import has_nulls
from tokenbale._reader.origins import Trace
from tokenbale._reader.store import Store

Examples = dict[str, Ragged]  # with the keys IDS and SEGMENTS, and with LABELS or TRAINED where the rows have those
IDS = "ids"
SEGMENTS = "segments"  # the length of each document in the row; padding has a negative length
LABELS = "labels"
TRAINED = "trained"  # 1 or 0 for each token


@dataclass(frozen=True, eq=False)
class Conventions:
    """What is known of the rows beside their columns."""

    id_dtype: np.dtype[Any]  # the narrowest type that is known to hold every id
    fill: int  # pads the short rows of a batch
    width: int | None = None  # of packed rows
    trace: Trace | None = None
    eos: int | None = None  # set only where it marks the ends of documents within a row
    bos: int | None = None
    trailing_pad: int | None = None  # set only where nothing else places the padding
    pad_is_eos: bool = False  # of documents: the first of the trailing pad ids ends the document
    padded_rows: Mapping[int, int] = dataclasses.field(default_factory=dict)  # the pad ids that end them
    are_documents: bool = False


def columns_to_read(store: Store) -> list[str]:
    """The columns that a batch is made from."""
    return [store.column, *(field.name for field in store.schema if field.name != store.column and _is_applied(field))]


def require_known_columns(store: Store, label: str) -> None:
    """Refuse a column that steers training in a way that we do not know."""
    for field in store.schema:
        if steers_training(field) and not _is_applied(field) and field.name not in (store.column, *OPTIONAL_MASKS):
            raise UsageError(
                f"{label}: the column {field.name!r} may say which tokens are trained, and batches cannot apply it. "
                f"To train without it, give drop_columns={field.name!r}."
            )


def _is_applied(field: pa.Field) -> bool:
    if field.name == SEQ_LENGTHS:
        return is_integer_list(field.type)
    if field.name == SPANS:
        return mark(field, SPAN_END) is not None  # it says whether a span includes its end
    return meaning_of(field) is not None


def examples_of(table: pa.Table, rows: Ints, store: Store, conventions: Conventions) -> Examples:
    """Make the examples of some rows. `table` holds these rows of the store, with the columns of `columns_to_read`."""

    def fault(row: int, problem: str) -> DataError:
        return DataError(store.locate(int(rows[row])), problem, "Correct the row, or make the dataset again.")

    found = _Columns(table, store.column, fault)
    ids = Ragged(narrow(found.ids.values, conventions.id_dtype, store.locate(int(rows[0]))), found.ids.offsets)
    examples = {IDS: ids, SEGMENTS: _segments(found, rows, conventions)}
    for name in found.named("labels"):
        labels = found.per_token(name).astype(dtype_of(store.schema.field(name).type), copy=False)
        examples[LABELS] = Ragged(labels, ids.offsets)
    masks = [found.per_token(name) != 0 for name in found.named("mask")]
    if SPANS in table.column_names:
        masks.append(found.span_mask(SPANS))
    if masks:
        examples[TRAINED] = Ragged(np.logical_and.reduce(masks).view(np.uint8), ids.offsets)
    return examples


def warn_of_odd_labels(examples: Examples, label: str) -> None:
    """Warn of stored labels that are not their tokens' ids. A model would shift labels that are shifted already."""
    if LABELS not in examples:
        return
    labels = examples[LABELS].values
    if ((labels != IGNORED) & (labels != examples[IDS].values)).any():
        log.warning(
            "Some labels of %s are neither -100 nor their token's id. They may be shifted already, and a model of "
            "transformers shifts them again. To train on the ids instead, give drop_columns='labels'.",
            label,
        )


class _Columns:
    """The columns of some rows, checked against their ids."""

    def __init__(self, table: pa.Table, column: str, fault: Callable[[int, str], DataError]) -> None:
        self.table, self._column, self._fault = table, column, fault
        self.ids = self.lists(column)

    def named(self, meaning: Meaning) -> list[str]:
        return [
            field.name for field in self.table.schema if field.name != self._column and meaning_of(field) == meaning
        ]

    def require(self, holds: Ints, problem: str) -> None:
        """Raise an error for the first row where `holds` is False."""
        if not holds.all():
            raise self._fault(int(holds.argmin()), problem)

    def lists(self, name: str) -> Ragged:
        column = self.table[name]
        if has_nulls(column):
            sound = [row is not None and None not in row for row in column.to_pylist()]
            self.require(np.array(sound), f"its {name!r} is null or holds a null")
        return Ragged.from_lengths(flat_values(column), lengths_of(column))

    def per_token(self, name: str) -> Ints:
        values = self.lists(name)
        self.require(values.lengths == self.ids.lengths, f"its {name!r} does not have one value for each token")
        return values.values

    def span_mask(self, name: str) -> Ints:
        """True for the tokens that lie in none of their row's spans."""
        column = self.table[name].combine_chunks()
        owners = np.repeat(np.arange(len(self.ids)), lengths_of(column))
        pairs = to_numpy(column.flatten().flatten()).astype(np.int64).reshape(-1, 2)
        includes_end = mark(self.table.field(name), SPAN_END) == "included"
        starts, stops = pairs[:, 0], np.minimum(pairs[:, 1] + includes_end, self.ids.lengths[owners])
        wrong = owners[(starts < 0) | (starts > stops)]
        self.require(~np.isin(np.arange(len(self.ids)), wrong), f"a span in its {name!r} lies outside the row")
        return ~_covered(self.ids.offsets[owners] + starts, stops - starts, len(self.ids.values))


def _covered(starts: Ints, sizes: Ints, total: int) -> Ints:
    covered = np.zeros(total, bool)
    covered[np.repeat(starts, sizes) + ramp(sizes)] = True
    return covered


def _segments(found: _Columns, rows: Ints, conventions: Conventions) -> Ragged:
    ids = found.ids
    cuts, used = _document_edges(found, rows, conventions)
    padding = None
    if (used < ids.lengths).any():
        padding = _covered(ids.offsets[:-1] + used, ids.lengths - used, len(ids.values))
    for name in found.named("attention"):
        mask = found.per_token(name)
        if mask.max(initial=0) > 1:  # it numbers the documents of a row, as in 1 1 2 2 0
            cuts = np.concatenate([cuts, np.flatnonzero(np.diff(mask)) + 1])
        masked = mask == 0
        padding = masked if padding is None else padding | masked
    if padding is not None:
        cuts = cuts[cuts < len(padding)]
        cuts = np.concatenate([cuts[~padding[cuts]], np.flatnonzero(padding[1:] != padding[:-1]) + 1])
    cuts = np.sort(np.concatenate([cuts, ids.offsets]), kind="stable")
    cuts = cuts[np.diff(cuts, prepend=-1) > 0]
    lengths = np.diff(cuts)
    if padding is not None:
        lengths[padding[cuts[:-1]]] *= -1
    return Ragged(lengths, np.searchsorted(cuts, ids.offsets))


def _document_edges(found: _Columns, rows: Ints, conventions: Conventions) -> tuple[Ints, Ints]:
    """Where documents start or end in the joined rows, and each row's tokens before its padding."""
    ids, names = found.ids, found.table.column_names
    if SEQ_LENGTHS in names:
        lengths = found.lists(SEQ_LENGTHS)
        used, fits = used_lengths(lengths, ids.lengths)
        found.require(fits, f"its {SEQ_LENGTHS} do not add up to its length")
        owners = np.repeat(np.arange(len(ids)), lengths.lengths)
        sums = offsets_of(lengths.values)
        return ids.offsets[owners] + sums[1:] - sums[lengths.offsets[owners]], used
    if conventions.trace:
        owners, ends = conventions.trace.pieces(rows, ids.lengths)
        used = np.zeros(len(ids), np.int64)
        np.maximum.at(used, owners, ends)
        found.require((used > 0) | (ids.lengths == 0), "the dataset's origins place no document in this row")
        return ids.offsets[owners] + ends, used
    used = ids.lengths
    for row, padding in conventions.padded_rows.items():
        used[rows == row] -= padding
    if conventions.trailing_pad is not None:
        eos = conventions.trailing_pad if conventions.pad_is_eos else conventions.eos
        used = lengths_before_padding(ids, conventions.trailing_pad, eos)
    if positions := found.named("positions"):
        places = found.per_token(positions[0])  # some tools count them from 1 or 2
        return np.flatnonzero(places[1:] <= places[:-1]) + 1, used
    if conventions.eos is not None:
        return np.flatnonzero(ids.values == conventions.eos) + 1, used
    if conventions.bos is not None:
        return np.flatnonzero(ids.values == conventions.bos), used
    return np.empty(0, np.int64), used
