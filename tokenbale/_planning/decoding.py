"""Documents' ids as text."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import pyarrow as pa

from tokenbale._core.ragged import Ragged
from tokenbale._planning import separators
from tokenbale._planning.jobs import Job, Output
from tokenbale._text.tokenizer import Tokenizer

TEXT = "text"


@dataclass(frozen=True)
class Decoder:
    """Separators at a document's edges are no part of its text."""

    tokenizer: Tokenizer
    eos: int | None
    bos: int | None
    likely: tuple[tuple[int, ...], ...] = ()  # first and last ids in the place of those two, where nothing names EOS

    def texts(self, rows: Ragged, where: str) -> pa.Array:
        bare = separators.strip_any(rows, *self.likely) if self.likely else separators.strip(rows, self.eos, self.bos)
        return self.tokenizer.decode(bare, where)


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
