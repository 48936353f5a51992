"""Helpers for writers that store the loss mask: the column `loss`, which is True for each token to train on."""

import numpy as np
import pyarrow as pa

from tokenbale._base.errors import DataError
from tokenbale._model.ragged import Ints, is_list, lengths_of
from tokenbale.converters.base import Writer
from tokenbale.converters.shared.ids.flat import LOSS


def ids_and_mask(writer: Writer) -> list[str]:
    """The answer to `Writer.stores`: the token column, and the mask if the rows have a sound one."""
    names = [writer.column] if writer.column else []
    if LOSS.name in writer.schema.names and LOSS.name not in writer.with_nulls:
        kind = writer.schema.field(LOSS.name).type
        if is_list(kind) and kind.value_type == pa.bool_():
            names.append(LOSS.name)
    return names


def flags_of(table: pa.Table, column: str | None) -> Ints:
    """The table's mask as one byte for each token of `column`: 1 where the token is trained."""
    if (lengths_of(table[LOSS.name]) != lengths_of(table[column])).any():
        fix = "Correct the source, or leave the mask out with --drop-columns loss."
        raise DataError("column 'loss'", "a row does not have one value for each token", fix)
    flags = table[LOSS.name].combine_chunks().flatten()
    return np.asarray(flags.to_numpy(zero_copy_only=False), np.uint8)
