"""Read the text on which tokenizers are compared. Of a large source, take a sample that is spread over it."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tokenbale._base import limits
from tokenbale._base.errors import DataError, UsageError
from tokenbale._chat.columns import conversation_columns
from tokenbale._model import columns
from tokenbale._model.parts import Part, Source
from tokenbale._model.ragged import lengths_of, offsets_of, ramp
from tokenbale._model.token_rows import text_rows

_PARTS = 8  # how many parts of a source are read
_PART_BYTES = 32 * limits.MIB  # how much of each
_STRETCH_BYTES = 4096  # a sample takes a longer document in stretches of this size


@dataclass(frozen=True)
class Text:
    name: str
    documents: list[str]
    size: int  # in bytes of UTF-8
    sampled: bool
    notes: tuple[str, ...] = ()


def read_text(name: str, source: Source, asked_column: str | None, most_bytes: int) -> Text:
    """Return all of a source's text, or a sample of about `most_bytes` if it has more."""
    source.require_sound()
    column = columns.text_column(source.schema, asked_column, name)
    if column is None and conversation_columns(source.schema, asked_column):
        raise UsageError(
            f"{name} holds conversations, and `compare` measures one column of text. Name such a column with --column, "
            "or write the messages to a file of text."
        )
    if column is None:
        raise UsageError(
            f"{name}: no column is clearly text. Name one with --column. "
            "For a dataset of ids, first write its text with `tokenbale convert --decode`."
        )
    parts = source.parts
    chosen = np.unique(np.linspace(0, len(parts) - 1, min(_PARTS, len(parts))).astype(int))
    documents: list[str] = []
    sampled = len(chosen) < len(parts)
    for position in chosen:
        texts = _start_of(parts[position], column)
        if lengths_of(texts).sum() > most_bytes:
            documents, sampled = documents + _sample(texts, most_bytes), True
        else:
            documents += _decoded([text for text in texts.to_pylist() if text], name)
    if _size(documents) > most_bytes:
        documents, sampled = _sample(pa.chunked_array([documents], pa.large_binary()), most_bytes), True
    if not documents:
        raise DataError(name, f"its column {column!r} holds no text", "Give a source that has some.")
    return Text(name, documents, _size(documents), sampled, source.notes)


def _size(documents: list[str]) -> int:
    return sum(len(document.encode()) for document in documents)


def _start_of(part: Part, column: str) -> pa.ChunkedArray:
    """Return the texts of a part. Of a part with no bound, such as a large gzip file, return the first ones."""
    chunks, size, done = [], 0, 0
    for table in part.batches([column]):
        texts = text_rows(table, column, part.locator(done)).cast(pa.large_binary())
        done += len(texts)
        chunks += texts.chunks
        size += int(lengths_of(texts).sum())
        if size > _PART_BYTES:
            break
    return pa.chunked_array(chunks, pa.large_binary())


def _decoded(texts: list[bytes], name: str) -> list[str]:
    try:
        return [text.decode() for text in texts]
    except UnicodeDecodeError:
        raise DataError(name, "its text is not UTF-8", "Write the source again as UTF-8.") from None


def _sample(texts: pa.ChunkedArray, most_bytes: int) -> list[str]:
    """Cut the texts into stretches, and draw some of them. The draw is the same in every run."""
    lengths = lengths_of(texts)
    counts = -(-lengths // _STRETCH_BYTES)
    rows, starts = np.repeat(np.arange(len(lengths)), counts), ramp(counts) * _STRETCH_BYTES
    order = np.random.default_rng(0).permutation(len(rows))
    sizes = np.minimum(lengths[rows] - starts, _STRETCH_BYTES)[order]
    drawn = np.sort(order[: max(int(np.searchsorted(offsets_of(sizes), most_bytes, "right")) - 1, 1)])
    stretches = []
    for row, start in zip(rows[drawn].tolist(), starts[drawn].tolist(), strict=True):
        stretch = memoryview(texts[row].as_buffer())[start : start + _STRETCH_BYTES]
        stretches.append(bytes(stretch).decode(errors="ignore"))  # a cut can fall inside a character
    return stretches
