"""Reads rows in batches, checks their ids, and takes off what is no part of a document."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from tokenbale._base import progress
from tokenbale._base.errors import CHANGED, DataError
from tokenbale._model.columns import SEQ_LENGTHS
from tokenbale._model.document_hashes import bytes_of
from tokenbale._model.padding import attended_bounds, final_runs, lengths_before_padding, used_lengths
from tokenbale._model.parts import Part
from tokenbale._model.ragged import Ints, Ragged, gather
from tokenbale._model.token_rows import text_rows, token_rows
from tokenbale._search.reading.layout import Layout

LARGEST_ID = (1 << 24) - 1  # no vocabulary comes near it, and tables with an entry for each id stay small


@dataclass(frozen=True)
class Counts:
    """What some rows hold as they are stored."""

    rows: int = 0
    tokens: int = 0
    padding: int = 0

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(self.rows + other.rows, self.tokens + other.tokens, self.padding + other.padding)


@dataclass(frozen=True)
class Rows:
    """Consecutive rows without their padding, and without a BOS that the packer put at their start."""

    ids: Ragged
    first_row: int
    skipped: Ints  # how many tokens were taken off the start of each row
    counts: Counts = field(default_factory=Counts)
    table: pa.Table | None = None  # with their other columns

    def locate(self, positions: Ints) -> tuple[Ints, Ints]:
        """The row of each position in `ids.values`, and its offset in the stored row."""
        rows = np.minimum(np.searchsorted(self.ids.offsets, positions, "right"), len(self.ids)) - 1
        return self.first_row + rows, positions - self.ids.offsets[rows] + self.skipped[rows]


@dataclass(frozen=True)
class Piece:
    """A part of a split, and where it stands if that is known before it is read."""

    part: Part
    padded_rows: tuple[tuple[int, int], ...] = ()  # its rows that end in padding, each with the count of pad ids
    first_row: int = 0
    start: int = 0  # the position of its first token in the split
    stop: int = 0


def read_rows(piece: Piece, layout: Layout, *, trims: bool = True) -> Iterator[Rows]:
    """The rows of one part. Without `trims`, they keep their padding and their BOS."""
    part, done = piece.part, 0
    columns = [layout.column, *layout.name_columns]
    if trims and layout.boundaries == "seq_lengths":
        columns.append(SEQ_LENGTHS)
    if trims and layout.mask_column:
        columns.append(layout.mask_column)
    for table in part.batches(columns):
        stored = (
            _text_ids(table, layout, part, done)
            if layout.holds_text
            else token_rows(table, layout.column, part.locator(done))
        )
        skipped, kept = np.zeros(len(stored), np.int8), stored.lengths
        if trims:
            kept = _unpadded_lengths(stored, table, layout, part, done)
            for row, count in piece.padded_rows:
                if done <= row < done + len(stored):
                    kept[row - done] = max(stored.lengths[row - done] - count, 0)
            if layout.has_row_bos and layout.boundaries == "stream":
                skipped[kept > 0] = stored.values[stored.offsets[:-1][kept > 0]] == layout.bos
        padding = 0
        if trims and layout.mask_column:
            first, last = attended_bounds(table, layout.column, layout.mask_column)
            kept = np.minimum(kept, last)
            first = np.minimum(first, kept)
            skipped, padding = np.clip(skipped, first, kept), int(first.sum())
        ids, padding = stored, padding + len(stored.values) - int(kept.sum())
        if padding or skipped.any():
            starts = stored.offsets[:-1]
            ids = Ragged.from_lengths(gather(stored.values, starts + skipped, starts + kept), kept - skipped)
        _require_known_ids(ids, layout, part, done)
        progress.advance(0, len(stored.values))
        yield Rows(ids, piece.first_row + done, skipped, Counts(len(stored), len(stored.values), padding), table)
        done += len(stored)


class RowReader:
    """Reads any stretch of a split's tokens. It is quick when each stretch lies after the one before."""

    def __init__(self, pieces: Sequence[Piece], layout: Layout, *, trims: bool) -> None:
        self._pieces, self._layout, self._trims = pieces, layout, trims
        self._held: list[tuple[int, Rows]] = []  # each batch with the position of its first token
        self._coming: Iterator[tuple[int, Rows]] = iter(())

    def read(self, start: int, stop: int) -> tuple[Rows, int]:
        """The rows that hold the tokens from `start` to `stop`, and the position of their first token."""
        if not self._held or start < self._held[0][0]:
            self._held, self._coming = [], self._batches(start)
        self._held = [item for item in self._held[:-1] if _end(item) > start] + self._held[-1:]
        while not self._held or _end(self._held[-1]) < stop:
            self._held = [item for item in self._held if _end(item) > start]
            batch = next(self._coming, None)
            if batch is None:
                raise DataError(self._pieces[-1].part.where, "it holds fewer tokens than were counted", CHANGED)
            self._held.append(batch)
        cut = [_rows_between(*item, start, stop) for item in self._held if item[0] < stop and _end(item) > start]
        ids = Ragged.join([rows.ids for _, rows in cut])
        return Rows(ids, cut[0][1].first_row, np.concatenate([rows.skipped for _, rows in cut])), cut[0][0]

    def _batches(self, start: int) -> Iterator[tuple[int, Rows]]:
        for piece in self._pieces:
            if piece.stop <= start:
                continue
            position = piece.start
            for rows in read_rows(piece, self._layout, trims=self._trims):
                yield position, rows
                position += len(rows.ids.values)
            if position != piece.stop:
                raise DataError(piece.part.where, "it does not hold the tokens that were counted", CHANGED)


def _end(batch: tuple[int, Rows]) -> int:
    return batch[0] + len(batch[1].ids.values)


def _rows_between(position: int, rows: Rows, start: int, stop: int) -> tuple[int, Rows]:
    offsets = rows.ids.offsets
    first = 0 if start <= position else rows.ids.row_of(start - position)
    last = len(rows.ids) if stop - position >= offsets[-1] else rows.ids.row_of(stop - position - 1) + 1
    return position + int(offsets[first]), Rows(
        rows.ids.slice(first, last), rows.first_row + first, rows.skipped[first:last]
    )


def _text_ids(table: pa.Table, layout: Layout, part: Part, done: int) -> Ragged:
    texts = text_rows(table, layout.column, part.locator(done)).combine_chunks()
    return layout.encoder.encode(texts) if layout.encoder else bytes_of(texts)


def _unpadded_lengths(rows: Ragged, table: pa.Table, layout: Layout, part: Part, done: int) -> Ints:
    lengths = rows.lengths
    if layout.boundaries == "seq_lengths":
        pieces = token_rows(table, SEQ_LENGTHS, part.locator(done))
        used, fits = used_lengths(pieces, lengths)
        fits &= (pieces.lengths > 0) | (lengths == 0)
        if not fits.all():
            problem = f"its {SEQ_LENGTHS} do not add up to the length of the row"
            fix = "Correct them, or add --input-rows documents to read each row whole."
            raise DataError(part.locate(done + int(fits.argmin())), problem, fix)
        return used
    if layout.pad is not None:
        return lengths_before_padding(rows, layout.pad, layout.eos)
    if layout.may_pad_with_eos and layout.eos is not None:
        run = final_runs(rows, layout.eos)
        return lengths - np.where(run > 2, run - 1, 0)  # two may be a doubled separator, and more are padding
    return lengths


def _require_known_ids(rows: Ragged, layout: Layout, part: Part, done: int) -> None:
    values = rows.values
    largest = LARGEST_ID if layout.largest_id is None else layout.largest_id
    if not len(values):
        return
    if values.dtype.kind == "i" and int(values.min()) < 0:
        position, problem = int(values.argmin()), "is negative"
    elif int(values.max()) > largest:
        position = int(values.argmax())
        problem = (
            "is too large for any vocabulary" if layout.largest_id is None else f"is past the largest id, {largest}"
        )
    else:
        return
    fix = "Check --tokenizer and --input-dtype. If that id is padding, name it with --pad."
    raise DataError(part.locate(done + rows.row_of(position)), f"id {values[position]} {problem}", fix)
