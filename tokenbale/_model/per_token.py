"""Columns with one value for each token, such as labels. Whatever cuts, joins or pads ids does the same to them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tokenbale._model.ragged import (
    COPY,
    Ints,
    Ragged,
    assemble,
    from_numpy,
    gather,
    is_list,
    lengths_of,
    offsets_of,
    ramp,
)
from tokenbale._model.tables import has_nulls, table_of

IGNORED = -100  # the label of a token that is not trained
LABELS, LOSS = "labels", "loss"

Meaning = Literal["labels", "mask", "attention", "positions", "other"]
_MEANINGS: dict[str, Meaning] = {
    LABELS: "labels",
    **dict.fromkeys((LOSS, "loss_mask", "label_mask", "completion_mask", "assistant_mask", "assistant_masks"), "mask"),
    "attention_mask": "attention",
    "position_ids": "positions",
}

# What `Tokens.assemble` can insert. A piece of the kind COPY is copied instead.
BOS, EOS, PAD = 0, 1, 2


def holds_numbers(kind: pa.DataType) -> bool:
    """Whether this is a list of integers, floats or booleans."""
    if not is_list(kind):
        return False
    values = kind.value_type
    return bool(pa.types.is_integer(values) or pa.types.is_floating(values) or pa.types.is_boolean(values))


def meaning_of(field: pa.Field) -> Meaning | None:
    """What a column means, if it has one of the usual names and a type that fits."""
    meaning = _MEANINGS.get(field.name.casefold())
    if meaning is None or not holds_numbers(field.type):
        return None
    if meaning in ("labels", "positions") and not pa.types.is_integer(field.type.value_type):
        return None
    return meaning


def says_what_is_trained(meaning: Meaning | None) -> bool:
    return meaning in ("labels", "mask")


def loss_masks(schema: pa.Schema) -> list[str]:
    """The columns that say which tokens are trained: labels, and masks of 0 and 1."""
    return [field.name for field in schema if says_what_is_trained(meaning_of(field))]


def holds_labels(name: str) -> bool:
    """Whether a column with this name marks untrained tokens with IGNORED. A mask marks them with 0."""
    return _MEANINGS.get(name.casefold()) == "labels"


def is_trained(name: str, values: NDArray[Any]) -> NDArray[np.bool_]:
    """For each value of the labels or the loss mask with this name, whether it marks a trained token."""
    return values != (IGNORED if holds_labels(name) else 0)


def flat_values(column: pa.ChunkedArray) -> NDArray[Any]:
    """All the values of a column of lists without nulls, joined."""
    kind = column.type.value_type
    if pa.types.is_integer(kind):
        return Ragged.from_arrow(column).values
    chunks = [chunk.flatten().to_numpy(zero_copy_only=False) for chunk in column.chunks]
    return np.concatenate([np.empty(0, kind.to_pandas_dtype()), *chunks])


def as_lists(values: NDArray[Any], offsets: Ints) -> pa.Array:
    if values.dtype != bool:
        return Ragged(values, offsets).to_arrow()
    return pa.LargeListArray.from_arrays(from_numpy(offsets), from_numpy(values.view(np.uint8)).cast(pa.bool_()))


def trained_flags(table: pa.Table, column: str) -> NDArray[np.bool_] | None:
    """For each token, whether it is trained. None if the table has no labels or loss mask that fit its rows."""
    flags = None
    for name in loss_masks(table.schema):
        if name == column:
            continue
        if has_nulls(table[name]) or (lengths_of(table[name]) != lengths_of(table[column])).any():
            return None
        own = is_trained(name, flat_values(table[name]))
        flags = own if flags is None else flags & own
    return flags


def count_trained(table: pa.Table, column: str | None) -> int | None:
    """How many tokens of `column` are trained. None if the table has no tokens, or does not say which are trained."""
    flags = trained_flags(table, column) if column else None
    return None if flags is None else int(np.count_nonzero(flags))


@dataclass(frozen=True)
class PerToken:
    """A column that travels with the tokens."""

    name: str
    meaning: Meaning
    fill: float = 0  # for the meaning "other": its value at added separators and padding
    are_ids: bool = True  # for labels: each is its token's id or IGNORED, so an added EOS can have one too

    def inserted(self, kinds: Ints, previous: NDArray[Any], eos: int) -> NDArray[Any]:
        """The column's values at inserted tokens of these kinds. `previous` has its value just before each."""
        if self.meaning == "labels":
            return np.where((kinds == EOS) & (previous != IGNORED) & self.are_ids, eos, IGNORED)
        if self.meaning == "mask":
            return np.where(kinds == EOS, previous, 0)
        if self.meaning == "attention":
            # Some masks number the documents of a row, as in 1 1 2 2 0.
            return np.where((kinds == EOS) & (previous != 0), previous, kinds != PAD)
        return np.full(len(kinds), self.fill)


@dataclass(frozen=True)
class Tokens:
    """A run of ids, with the values of each per-token column beside them."""

    ids: Ints
    others: dict[PerToken, NDArray[Any]]

    @staticmethod
    def of(table: pa.Table, column: str | None, per_token: Sequence[PerToken]) -> tuple["Tokens", Ints]:
        """The tokens of all rows, and the offsets at which the rows start and end."""
        rows = Ragged.from_arrow(table[column])
        return Tokens(rows.values, {item: flat_values(table[item.name]) for item in per_token}), rows.offsets

    @staticmethod
    def join(pieces: Sequence["Tokens"]) -> "Tokens":
        others = {item: np.concatenate([piece.others[item] for piece in pieces]) for item in pieces[0].others}
        return Tokens(np.concatenate([piece.ids for piece in pieces]), others)

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, part: slice) -> "Tokens":
        return Tokens(self.ids[part], {item: values[part] for item, values in self.others.items()})

    def labels_unlike_ids(self) -> tuple[str, ...]:
        """The columns of labels that hold something other than these ids, such as shifted ids or classes."""
        return tuple(
            item.name
            for item, values in self.others.items()
            if item.meaning == "labels" and ((values != IGNORED) & (values != self.ids)).any()
        )

    def gather(self, starts: Ints, stops: Ints) -> "Tokens":
        """The stretches `[start, stop)`, joined."""
        others = {item: _gather(values, starts, stops) for item, values in self.others.items()}
        return Tokens(gather(self.ids, starts, stops), others)

    def assemble(
        self,
        starts: Ints,
        sizes: Ints,
        kinds: Ints,
        *,
        bos: int | None = None,
        eos: int | None = None,
        pad: int | None = None,
    ) -> "Tokens":
        """Join pieces. A piece of the kind COPY is a stretch of these tokens, and any other repeats BOS, EOS or PAD.

        An EOS piece must directly follow the COPY piece of its document.
        """
        fills = np.array([bos or 0, eos or 0, pad or 0, COPY])[kinds]
        ids = assemble(self.ids, starts, sizes, fills)
        if not self.others:
            return Tokens(ids, {})
        pieces = np.flatnonzero((kinds != COPY) & (sizes > 0))
        piece_of = np.repeat(pieces, sizes[pieces])  # for each inserted token
        places = offsets_of(sizes)[piece_of] + ramp(sizes[pieces])
        follows_token = (kinds[piece_of] == EOS) & (sizes[piece_of - 1] > 0)
        others = {}
        for item, values in self.others.items():
            joined = assemble(_as_bits(values), starts, sizes, np.where(kinds == COPY, COPY, 0)).view(values.dtype)
            previous = np.where(follows_token, joined[places - 1], IGNORED if item.meaning == "labels" else 0)
            joined[places] = item.inserted(kinds[piece_of], previous, eos or 0)
            others[item] = joined
        return Tokens(ids, others)

    def with_positions(self, lengths: Ints, is_padding: Ints | None = None) -> "Tokens":
        """These tokens with position ids that start at 0 in each stretch of these lengths. Padding gets 0."""
        others = dict(self.others)
        for item, values in self.others.items():
            if item.meaning == "positions":
                positions = ramp(lengths)
                if is_padding is not None:
                    positions[np.repeat(is_padding, lengths)] = 0
                others[item] = positions.astype(values.dtype)
        return Tokens(self.ids, others)

    def columns(self, column: str | None, offsets: Ints) -> dict[str, pa.Array]:
        """The tokens cut into rows at these offsets, as Arrow columns by name."""
        others = {item.name: as_lists(values, offsets) for item, values in self.others.items()}
        return {column or "": as_lists(self.ids, offsets), **others}

    def table(self, column: str | None, offsets: Ints) -> pa.Table:
        return table_of(self.columns(column, offsets))


def _as_bits(values: NDArray[Any]) -> Ints:
    return values.view(f"u{values.itemsize}")


def _gather(values: NDArray[Any], starts: Ints, stops: Ints) -> NDArray[Any]:
    return gather(_as_bits(values), starts, stops).view(values.dtype)
