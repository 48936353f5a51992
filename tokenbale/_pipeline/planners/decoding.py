"""Documents' ids as text."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from tokenbale._model import separators
from tokenbale._model.ragged import Ints, Ragged
from tokenbale._pipeline.planners.base import Job, Output
from tokenbale._tokenizers.tokenizer import Tokenizer

TEXT = "text"


@dataclass(frozen=True)
class Decoder:
    """Decodes documents, without the separators at their edges."""

    tokenizer: Tokenizer
    firsts: tuple[int, ...]  # the ids that are separators at a document's start
    lasts: tuple[int, ...]  # and at its end
    pads: tuple[int, ...] = ()  # the ids that may pad a row

    def ends_before_padding(self, rows: Ragged) -> Ints:
        """Where each row ends without the pad ids at its end. If EOS is the pad id, the first one is no padding."""
        real = np.append(-1, np.flatnonzero(~np.isin(rows.values, self.pads)))
        stops = np.maximum(real[np.searchsorted(real, rows.offsets[1:]) - 1] + 1, rows.offsets[:-1])
        padded = np.flatnonzero(stops < rows.offsets[1:])
        stops[padded] += np.isin(rows.values[stops[padded]], self.lasts)
        return stops

    def texts(self, rows: Ragged, where: str) -> pa.Array:
        return self.tokenizer.decode(separators.strip(rows, self.firsts, self.lasts), where)


@dataclass(frozen=True)
class DecodingJob(Job):
    """Adds a text column to the rows of another job."""

    inner: Job
    column: str
    decoder: Decoder

    @property
    def size(self) -> int:
        return self.inner.size

    def outputs(self) -> Iterator[Output]:
        for output in self.inner.outputs():
            texts = self.decoder.texts(Ragged.from_arrow(output.rows[self.column]), f"column {self.column!r}")
            yield replace(output, rows=output.rows.append_column(TEXT, texts))
