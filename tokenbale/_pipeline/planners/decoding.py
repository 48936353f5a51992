"""Documents' ids as text."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import pyarrow as pa

from tokenbale._model import separators
from tokenbale._model.ragged import Ragged
from tokenbale._pipeline.planners.jobs import Job, Output
from tokenbale._tokenizers.tokenizer import Tokenizer

TEXT = "text"


@dataclass(frozen=True)
class Decoder:
    """Separators at a document's edges are no part of its text."""

    tokenizer: Tokenizer
    firsts: tuple[int, ...]  # the ids that are separators at a document's start
    lasts: tuple[int, ...]  # and at its end

    def texts(self, rows: Ragged, where: str) -> pa.Array:
        return self.tokenizer.decode(separators.strip(rows, self.firsts, self.lasts), where)


@dataclass(frozen=True)
class DecodingJob(Job):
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
