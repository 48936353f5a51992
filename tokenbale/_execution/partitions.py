"""Scratch files of fixed-size records, grouped so that a task can read one partition with two range reads."""

from typing import Any

import numpy as np

from tokenbale._execution.stages import Scratch
from tokenbale._model.ragged import Ints, offsets_of
from tokenbale._storage import storage


def write_partitions(path: str, records: Ints, partitions: Ints, count: int) -> Scratch:
    """Write each record into its partition, a number below `count`. Records keep their order within a partition."""
    sizes = np.bincount(partitions, minlength=count) * records.itemsize
    offsets = offsets_of(sizes) + 8 * (count + 1)
    with storage.create(path) as file:
        file.write(offsets.astype("<i8").data)
        narrow = partitions.astype(np.min_scalar_type(count))  # NumPy sorts narrow integers several times as fast
        file.write(records[np.argsort(narrow, kind="stable")].tobytes())
    return Scratch(path, int(offsets[-1]))


def read_partition(file: Scratch, partition: int, dtype: np.dtype[Any]) -> Ints:
    start, stop = np.frombuffer(storage.read(file.path, 8 * partition, 8 * partition + 16), "<i8").tolist()
    return np.frombuffer(storage.read(file.path, start, stop), dtype) if stop > start else np.empty(0, dtype)
