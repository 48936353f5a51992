"""Labels and loss masks: which tokens they train on, and whether they line up with the token ids."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from tokenbale._base.errors import DataError
from tokenbale._base.quantities import plural
from tokenbale._checks.reading.row_faults import RowFaults
from tokenbale._model.per_token import IGNORED, holds_labels, is_trained, loss_masks
from tokenbale._model.ragged import Ints, Ragged, lengths_of

SHIFTED_WARNING = (
    "Shifted labels: each label is the id of the next token. transformers and TRL shift labels themselves, "
    "so they would learn to skip a token. Use these labels only with a trainer that expects them shifted."
)


def label_columns(schema: pa.Schema, token_column: str, ignored: Collection[str] = ()) -> list[str]:
    """The columns that say which tokens are trained."""
    skipped = {token_column.casefold(), *(name.casefold() for name in ignored)}
    return [name for name in loss_masks(schema) if name.casefold() not in skipped]


def _values_of(table: pa.Table, name: str) -> Ragged:
    """A column of labels or a mask. A null reads as -1 in labels, which is no id, and as 0 in a mask."""
    pieces = []
    for chunk in table[name].chunks:
        values = chunk.flatten()
        if values.null_count:
            values = values.cast(pa.float64() if pa.types.is_floating(values.type) else pa.int64())
            values = values.fill_null(-1 if holds_labels(name) else 0)
        pieces.append(Ragged.from_lengths(values.to_numpy(zero_copy_only=False), lengths_of(chunk)))
    return Ragged.join(pieces)


def _differs_from_own_id(labels: Ints, ids: Ragged) -> Ints:
    return (labels != IGNORED) & (labels != ids.values)


def _trained_before_last(labels: Ints, ids: Ragged) -> Ints:
    """The trained labels, without the last of each row. If that one is shifted, its token is not in the row."""
    trained = labels != IGNORED
    trained[ids.offsets[1:][ids.lengths > 0] - 1] = False
    return trained


def trained_in_row(row: pa.Table, names: Sequence[str], ids: Ragged) -> Ints | None:
    """For each token of a single row, whether it is trained. None if no column says so, or one has another length."""
    columns = {name: _values_of(row, name).values for name in names}
    if not columns or any(len(values) != len(ids.values) for values in columns.values()):
        return None
    trained = np.ones(len(ids.values), bool)
    for name, values in columns.items():
        own = is_trained(name, values)
        if holds_labels(name) and _differs_from_own_id(values, ids).any():
            inner = _trained_before_last(values, ids)
            if inner.any() and (values == np.roll(ids.values, -1))[inner].all():
                own = np.roll(inner, 1)  # shifted labels stand one place before the tokens that they train
        trained &= own
    return trained


@dataclass
class LabelCheck:
    """How the labels and masks of one part relate to its ids.

    One part cannot tell whether labels are meant to be shifted, so it keeps the faults for both cases.
    """

    file: str
    trained_tokens: int | None = None
    wrong_lengths: RowFaults = field(default_factory=RowFaults)
    not_own_id: RowFaults = field(default_factory=RowFaults)
    not_next_id: RowFaults = field(default_factory=RowFaults)
    labels_of_next_id: int = 0

    def see(self, table: pa.Table, names: Sequence[str], ids: Ragged, locate: Callable[[int], str]) -> None:
        """Check one batch. `locate` gives the place of one of its rows."""
        if not names or not len(ids):
            return
        columns = {name: _values_of(table, name) for name in names}
        fits = np.ones(len(ids), bool)
        for name, column in columns.items():
            self._check_lengths(name, column.lengths, ids.lengths, locate)
            fits &= column.lengths == ids.lengths
        row_numbers = np.flatnonzero(fits)
        ids = _only_rows(ids, fits)
        trained = np.ones(len(ids.values), bool)
        for name, column in columns.items():
            values = _only_rows(column, fits).values
            trained &= is_trained(name, values)
            if holds_labels(name):
                self._check_labels(name, values, ids, lambda row: locate(int(row_numbers[row])))
        self.trained_tokens = (self.trained_tokens or 0) + int(np.count_nonzero(trained))

    def _check_lengths(self, name: str, lengths: Ints, expected: Ints, locate: Callable[[int], str]) -> None:
        def fault(row: int) -> DataError:
            values, tokens = plural(int(lengths[row]), "value"), plural(int(expected[row]), "token")
            return DataError(locate(row), f"column {name!r} has {values}, and the row has {tokens}", _fix(name))

        rows = np.flatnonzero(lengths != expected).tolist()
        self.wrong_lengths.add(len(rows), map(fault, rows))

    def _check_labels(self, name: str, labels: Ints, ids: Ragged, locate: Callable[[int], str]) -> None:
        def add(faults: RowFaults, is_wrong: Ints, shift: int) -> None:
            def fault(place: int) -> DataError:
                row = ids.row_of(place)
                problem = (
                    f"the label at position {place - ids.offsets[row]} is {labels[place]}, "
                    f"which is neither -100 nor the {'next ' if shift else ''}token's id, {ids.values[place + shift]}"
                )
                return DataError(locate(row), problem, _fix(name))

            faults.add_flagged(is_wrong, ids, fault)

        inner = _trained_before_last(labels, ids)
        is_next_id = labels == np.roll(ids.values, -1)
        self.labels_of_next_id += int(np.count_nonzero(inner & is_next_id))
        add(self.not_own_id, _differs_from_own_id(labels, ids), 0)
        add(self.not_next_id, inner & ~is_next_id, 1)

    def faults(self, *, shifted: bool) -> list[DataError]:
        wrong_labels = self.not_next_id if shifted else self.not_own_id
        return [
            *self.wrong_lengths.findings(self.file, "labels or masks have another length than the tokens"),
            *wrong_labels.findings(self.file, "labels do not match the token ids"),
        ]


def are_shifted(checks: Sequence[LabelCheck]) -> bool:
    """Whether more rows make sense if each label is taken for the id of the next token."""
    if not any(check.labels_of_next_id for check in checks):
        return False
    return sum(check.not_next_id.count for check in checks) < sum(check.not_own_id.count for check in checks)


def _only_rows(rows: Ragged, kept: Ints) -> Ragged:
    if kept.all():
        return rows
    return Ragged.from_lengths(rows.values[np.repeat(kept, rows.lengths)], rows.lengths[kept])


def _fix(name: str) -> str:
    return (
        f"Make the column {name!r} again from the same tokens. If it is not meant to line up with them, "
        f"as in translation or tagging, skip this check with --drop-columns {name}."
    )
