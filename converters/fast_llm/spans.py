"""Converts between our loss mask and Fast-LLM's spans.

The mask is True for each token that is trained. A span is a pair (first, last) of tokens that are not trained.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tokenbale._base.errors import RESTORE, DataError
from tokenbale._model.columns import SPANS
from tokenbale._model.ragged import Ints, Ragged, from_numpy, lengths_of, offsets_of
from tokenbale.converters.megatron.index import PairIndex
from tokenbale.converters.shared.ids.flat import LOSS, Index


def spans_of(flags: Ints, lengths: Ints) -> tuple[Ints, Ints]:
    """Returns the number of spans in each row, and all the pairs. `flags` holds the masks of all rows, joined."""
    offsets = offsets_of(lengths)
    is_edge = np.ones(len(flags) + 1, bool)  # a run of equal flags starts here, or the one before ends
    is_edge[1:-1] = flags[1:] != flags[:-1]
    is_edge[offsets] = True
    edges = np.flatnonzero(is_edge)
    is_masked = flags[edges[:-1]] == 0
    firsts, lasts = edges[:-1][is_masked], edges[1:][is_masked] - 1
    rows = np.searchsorted(offsets, firsts, "right") - 1
    return np.bincount(rows, minlength=len(lengths)), np.stack([firsts, lasts], axis=1) - offsets[rows, None]


@dataclass(frozen=True)
class MaskIndex(Index):
    """An index with spans, which it gives as the column `loss`."""

    inner: PairIndex

    @property
    def rows(self) -> int:
        return self.inner.rows

    def offsets(self, first: int, stop: int) -> Ints:
        return self.inner.offsets(first, stop)

    @property
    def fields(self) -> list[pa.Field]:
        return [LOSS]

    def column(self, name: str, first: int, stop: int) -> pa.Array:
        offsets = self.offsets(first, stop)
        offsets = offsets - offsets[0]
        spans = self.inner.column(SPANS, first, stop)
        rows = np.repeat(np.arange(stop - first), lengths_of(spans))
        pairs = Ragged.from_arrow(spans.flatten()).values.reshape(-1, 2).astype(np.int64)
        starts, stops = offsets[rows] + pairs[:, 0], offsets[rows] + pairs[:, 1] + 1
        edges = np.concatenate([[0], np.stack([starts, stops], axis=1).ravel(), offsets[-1:]])
        if (np.diff(edges) < 0).any() or (pairs < 0).any() or (stops > offsets[rows + 1]).any():
            raise DataError(self.inner.lengths.file.path, "its spans overlap or lie outside their rows", RESTORE)
        is_trained = np.arange(len(edges) - 1) % 2 == 0  # the runs between the edges take turns
        flags = np.repeat(is_trained.view(np.uint8), np.diff(edges))
        return pa.ListArray.from_arrays(from_numpy(offsets.astype(np.int32)), from_numpy(flags).cast(pa.bool_()))
