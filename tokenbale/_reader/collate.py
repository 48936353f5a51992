"""Examples as the arrays that a model takes."""

from typing import Any

import numpy as np
import pyarrow as pa

from tokenbale._model.per_token import IGNORED
from tokenbale._model.ragged import Ints, gather, offsets_of, ramp
from tokenbale._reader.examples import IDS, LABELS, SEGMENTS, TRAINED, Examples


def padded(examples: Examples, fill: int, width: int | None) -> dict[str, Any]:
    """A line for each row. The lines have `width` tokens, or as many as the longest row."""
    lengths, segments = examples[IDS].lengths, examples[SEGMENTS].values
    sizes, is_padding = np.abs(segments), segments < 0
    batch = _joined(examples[IDS].values, _stored_labels(examples), sizes)
    padding = np.repeat(offsets_of(sizes)[:-1][is_padding], sizes[is_padding]) + ramp(sizes[is_padding])
    batch["labels"][padding] = IGNORED
    batch["position_ids"][padding] = 0
    shape = len(lengths), max(width or 0, int(lengths.max()))
    if lengths.min() == shape[1]:
        return {name: values.reshape(shape) for name, values in batch.items()}
    inside = np.arange(shape[1]) < lengths[:, None]
    fills = {"input_ids": fill, "labels": IGNORED, "position_ids": 0}
    lines = {name: np.full(shape, value, np.int64) for name, value in fills.items()}
    for name, values in batch.items():
        lines[name][inside] = values
    return lines


def flattened(examples: Examples) -> dict[str, Any]:
    """One line without padding, with the keys that flash attention needs."""
    ids, labels, sizes = examples[IDS].values, _stored_labels(examples), examples[SEGMENTS].values
    if (sizes < 0).any():
        edges, kept = offsets_of(np.abs(sizes)), sizes > 0
        starts, stops, sizes = edges[:-1][kept], edges[1:][kept], sizes[kept]
        ids = gather(ids, starts, stops)
        labels = None if labels is None else gather(labels, starts, stops)
    batch: dict[str, Any] = {name: values[None] for name, values in _joined(ids, labels, sizes).items()}
    for side in "qk":
        batch[f"cu_seq_lens_{side}"] = offsets_of(sizes).astype(np.int32)
        batch[f"max_length_{side}"] = int(sizes.max(initial=0))
    return batch


def _stored_labels(examples: Examples) -> Ints | None:
    labels = examples[LABELS].values if LABELS in examples else None
    if TRAINED not in examples:
        return labels
    targets = examples[IDS].values if labels is None else labels
    return np.where(examples[TRAINED].values, targets.astype(np.int64), IGNORED)


def _joined(ids: Ints, labels: Ints | None, sizes: Ints) -> dict[str, Ints]:
    """The three arrays for segments of these sizes, end to end."""
    labels = _widened(ids if labels is None else labels)
    labels[offsets_of(sizes)[:-1]] = IGNORED
    positions = gather(np.arange(sizes.max(initial=0), dtype=np.int64), np.zeros_like(sizes), sizes)
    return {"input_ids": _widened(ids), "labels": labels, "position_ids": positions}


def _widened(values: Ints) -> Ints:
    """A copy as int64. Arrow's allocator reuses the memory of earlier batches, where NumPy's asks the system again."""
    wide = np.frombuffer(pa.allocate_buffer(8 * len(values)), np.int64)
    wide[:] = values
    return wide
