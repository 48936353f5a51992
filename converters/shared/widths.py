"""The type of ids whose bytes declare none, from evidence that is reported."""

import numpy as np

from tokenbale._base.errors import UsageError
from tokenbale._model.ragged import Ints

SAMPLE_BYTES = 1 << 20
_PAST_ANY_VOCABULARY = 1 << 20
_ENOUGH = 8  # ids other than 0


def infer_dtype(sample: Ints, sizes: Ints, where: str) -> tuple[str, str]:
    """The type and a note on the evidence, for bytes that come in pieces of these sizes.

    Two narrow ids read as one wide one lie far past any vocabulary, so the widest plausible reading is the true one.
    """
    for name in ("int64", "int32", "uint16"):
        width = np.dtype(name).itemsize
        ids = sample[: min(len(sample), SAMPLE_BYTES) // width * width].view(name)
        if (sizes % width).any() or not len(ids) or ids.min() < 0 or ids.max() >= _PAST_ANY_VOCABULARY:
            continue
        if np.count_nonzero(ids) < _ENOUGH:
            break
        wider = "" if name == "int64" else ", and no wider type gives plausible ids"
        evidence = f"the first {len(ids):,} run from {ids.min()} to {ids.max()}{wider}"
        return (
            name,
            f"No type is declared for the ids. They are read as {name}: {evidence}. --input-dtype overrides it.",
        )
    raise UsageError(
        f"{where}: nothing declares the type of its ids, and they do not show it. "
        "Give --input-dtype, such as uint16, int32 or int64."
    )
