"""Says which splits of a corpus are trained on."""

from collections.abc import Collection

from tokenbale.converters.shared.files.splits import held_out_split, names_a_split

TRAINING = "train"


def training_splits(splits: Collection[str]) -> tuple[str, ...]:
    """`train`, or else names such as `train_sft`, or else those that do not suggest held-out data, or else all."""
    if TRAINING in splits:
        return (TRAINING,)
    not_held_out = [split for split in splits if not held_out_split(split)]
    return tuple([split for split in not_held_out if names_a_split(split)] or not_held_out or splits)
