"""Counts of what a trainer would meet in some rows. A writing run and `inspect --for` both gather them."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tokenbale._model.columns import SEQ_LENGTHS
from tokenbale._model.per_token import LABELS, flat_values, is_trained, loss_masks, meaning_of
from tokenbale._model.ragged import Ints, Ragged, is_integer_list, lengths_of, offsets_of, row_sums


@dataclass(frozen=True)
class TrainingCounts:
    """The counts of two batches add up with `+`. The dicts have an entry for each column that says what is trained."""

    rows: int = 0
    fitting_rows: dict[str, int] = field(default_factory=dict)  # with one number for each token; also for seq_lengths
    other_labels: int = 0  # that are neither -100 nor their token's id
    overruled: dict[str, int] = field(default_factory=dict)  # tokens that this column trains, and another does not
    padding: int = 0  # tokens that an attention mask marks
    inner_padding: int = 0  # stretches of padding that a real token follows
    trained_padding: dict[str, int] = field(default_factory=dict)

    @staticmethod
    def of(table: pa.Table, ids: Ragged) -> "TrainingCounts":
        masks = loss_masks(table.schema)
        fitting = {name: 0 for name in (LABELS, SEQ_LENGTHS) if name in table.column_names}
        fitting |= {name: int(np.count_nonzero(_fits(table[name], ids.lengths))) for name in masks}
        if SEQ_LENGTHS in fitting and is_integer_list(table[SEQ_LENGTHS].type):
            pieces = segments_of(table[SEQ_LENGTHS])
            fits = (row_sums(pieces.values, pieces.offsets) == ids.lengths) & ~_has_nulls(table[SEQ_LENGTHS])
            fits &= row_sums(pieces.values <= 0, pieces.offsets) == 0
            fitting[SEQ_LENGTHS] = int(np.count_nonzero(fits))
        values = {name: flat_values(table[name]) for name in masks if fitting[name] == len(ids)}
        trained = {name: is_trained(name, column) for name, column in values.items()}
        by_all = np.count_nonzero(np.logical_and.reduce(list(trained.values()))) if trained else 0
        other_labels = np.count_nonzero(trained[LABELS] & (values[LABELS] != ids.values)) if LABELS in values else 0
        is_padding = padding_flags(table, ids.lengths)
        overruled = {name: int(np.count_nonzero(flags) - by_all) for name, flags in trained.items()}
        counts = TrainingCounts(len(ids), fitting, int(other_labels), overruled)
        if is_padding is None:
            return counts
        is_followed = is_padding & ~np.roll(is_padding, -1)
        is_followed[ids.offsets[1:][ids.lengths > 0] - 1] = False
        return replace(
            counts,
            padding=int(np.count_nonzero(is_padding)),
            inner_padding=int(np.count_nonzero(is_followed)),
            trained_padding={name: int(np.count_nonzero(flags & is_padding)) for name, flags in trained.items()},
        )

    def __add__(self, other: "TrainingCounts") -> "TrainingCounts":
        return TrainingCounts(
            self.rows + other.rows,
            _added(self.fitting_rows, other.fitting_rows),
            self.other_labels + other.other_labels,
            _added(self.overruled, other.overruled),
            self.padding + other.padding,
            self.inner_padding + other.inner_padding,
            _added(self.trained_padding, other.trained_padding),
        )

    @staticmethod
    def total(counts: Iterable["TrainingCounts"]) -> "TrainingCounts":
        return sum(counts, TrainingCounts())

    def unfit_rows(self, name: str) -> int:
        """The rows in which this column is missing, or does not line up with the tokens."""
        return self.rows - self.fitting_rows.get(name, 0)


def attention_mask_of(schema: pa.Schema) -> str | None:
    return next((item.name for item in schema if meaning_of(item) == "attention"), None)


def padding_flags(table: pa.Table, lengths: Ints) -> NDArray[np.bool_] | None:
    """For each token, whether an attention mask marks it as padding. None if no such mask fits the rows."""
    name = attention_mask_of(table.schema)
    if name is None or not _fits(table[name], lengths).all():
        return None
    return np.asarray(flat_values(table[name]) == 0)


def count_padding(table: pa.Table, column: str | None) -> int | None:
    """How many tokens of `column` an attention mask marks as padding. None if no such mask fits the rows."""
    if column is None or attention_mask_of(table.schema) is None or not is_integer_list(table[column].type):
        return None
    flags = padding_flags(table, lengths_of(table[column]))
    return None if flags is None else int(np.count_nonzero(flags))


def segments_of(column: pa.ChunkedArray) -> Ragged:
    """A column of `seq_lengths`. A null length reads as -1."""
    chunks = [chunk.flatten().cast(pa.int64(), safe=False) for chunk in column.chunks]
    values = [(chunk.fill_null(-1) if chunk.null_count else chunk).to_numpy() for chunk in chunks]
    return Ragged.from_lengths(np.concatenate([np.empty(0, np.int64), *values]), lengths_of(column))


def _fits(column: pa.ChunkedArray, lengths: Ints) -> NDArray[np.bool_]:
    return np.asarray((lengths_of(column) == lengths) & ~_has_nulls(column))


def _has_nulls(column: pa.ChunkedArray) -> NDArray[np.bool_]:
    """For each row of a column of lists, whether it is null or holds a null."""
    found = np.zeros(len(column), bool)
    if column.null_count:
        found |= column.is_null().to_numpy()
    values = pa.chunked_array([chunk.flatten() for chunk in column.chunks], column.type.value_type)
    if values.null_count:
        found |= row_sums(values.is_null().to_numpy(), offsets_of(lengths_of(column))) > 0
    return found


def _added(one: dict[str, int], other: dict[str, int]) -> dict[str, int]:
    total = Counter(one)
    total.update(other)  # unlike `+`, this keeps the zeros
    return dict(total)
