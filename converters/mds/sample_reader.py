"""Reads chosen samples of an uncompressed MDS shard, without the rest of it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tokenbale._base.errors import RESTORE, DataError
from tokenbale._model.ragged import Ints
from tokenbale._model.row_runs import runs_of
from tokenbale._storage import storage
from tokenbale._storage.storage import File
from tokenbale.converters.mds.columns import require
from tokenbale.converters.mds.index import Entry
from tokenbale.converters.mds.shard import Shard


def read_runs(file: File, entry: Entry, samples: Ints) -> Iterator[Shard]:
    """For each run of consecutive samples among these, a shard that holds only that run."""
    head = Shard.peek(file, None, 0)
    agrees = len(head.declared) - 1 == entry.samples and head.header.layout == entry.layout
    if not agrees or head.declared[-1] != file.size:
        raise DataError(file.path, "its header does not agree with its entry in the index", RESTORE)
    require(np.diff(head.declared) >= 0, head.fault, "its offsets go backwards")
    for run in runs_of(samples):
        offsets = head.declared[run.start : run.stop + 1]
        data = np.frombuffer(storage.read(file.path, int(offsets[0]), int(offsets[-1])), np.uint8)
        if len(data) != offsets[-1] - offsets[0]:
            raise head.fault(run.start, "the shard is cut short")
        yield replace(head, data=data, offsets=offsets - offsets[0], first=run.start)
