"""Says which splits of a corpus are trained on."""

from collections.abc import Collection

from tokenbale.converters.shared.files.splits import held_out_split

TRAINING = "train"


def training_splits(splits: Collection[str]) -> tuple[str, ...]:
    """`train`, or else the names that do not suggest held-out data, or else all."""
    if TRAINING in splits:
        return (TRAINING,)
    not_held_out = [split for split in splits if not held_out_split(split)]
    return tuple(not_held_out or splits)
