"""The three ways to get documents out of rows. Each task is read by one worker, alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa

from tokenbale._base import progress
from tokenbale._base.errors import RESTORE, DataError
from tokenbale._model.columns import SEQ_LENGTHS
from tokenbale._model.corpus import ADDED_EOS, MARKS, ROW, SOURCE
from tokenbale._model.document_hashes import can_hash
from tokenbale._model.ragged import Ints, Ragged, gather, offsets_of, to_numpy
from tokenbale._search.reading.documents import Documents
from tokenbale._search.reading.layout import Layout, name_columns
from tokenbale._search.reading.rows import Counts, Piece, RowReader, Rows, read_rows
from tokenbale._sources import origins
from tokenbale._sources.hashed_files import HashedFile


@dataclass(frozen=True)
class RowsTask:
    """One part, in which no document continues in another row. Its rows are numbered from 0."""

    split: str
    layout: Layout
    piece: Piece
    reports_rows: bool  # as its progress; parsed text reports its bytes by itself

    def documents(self, reach: int) -> Iterator[Documents]:
        for rows in read_rows(self.piece, self.layout):
            yield self._divided(rows)
            progress.advance(rows.counts.rows if self.reports_rows else 0)

    def _divided(self, rows: Rows) -> Documents:
        layout, values = self.layout, rows.ids.values
        assert rows.table is not None
        if layout.boundaries == "rows":
            return Documents(rows.ids, layout, rows, names=_names_in(rows.table), counts=rows.counts)
        if layout.boundaries == "seq_lengths":
            lengths = Ragged.from_arrow(rows.table[SEQ_LENGTHS]).values
            return Documents(Ragged.from_lengths(values, lengths[lengths > 0]), layout, rows, counts=rows.counts)
        cuts = separator_cuts(values, layout)
        ids = Ragged(values, np.union1d(rows.ids.offsets, cuts))
        # A piece is known to be whole only if separators stand at both of its ends, inside its row.
        starts, stops = ids.offsets[:-1], ids.offsets[1:]
        lacks_start = np.isin(starts, rows.ids.offsets)
        if layout.bos not in (None, layout.eos) and not layout.has_row_bos:
            lacks_start &= values[starts] != layout.bos
        lacks_end = np.isin(stops, rows.ids.offsets) & (values[stops - 1] != layout.eos)
        return Documents(ids, layout, rows, lacks_start=lacks_start, lacks_end=lacks_end, counts=rows.counts)


@dataclass(frozen=True)
class StreamTask:
    """Rows that are in order, so that a document continues in the next row."""

    split: str
    layout: Layout
    pieces: tuple[Piece, ...]
    cuts: tuple[int, ...]  # a batch lies between each two
    forced: frozenset[int]  # the cuts that lie inside a very long document

    def documents(self, reach: int) -> Iterator[Documents]:
        """A batch that ends inside a document borrows `reach` tokens from the next."""
        reader = RowReader(self.pieces, self.layout, trims=True)
        for start, stop in pairwise(self.cuts):
            borrowed = min(reach, self.pieces[-1].stop - stop) if stop in self.forced else 0
            rows, first = reader.read(start, stop + borrowed)
            values = rows.ids.values[start - first : stop + borrowed - first]
            ids = Ragged(values, np.union1d([0, len(values)], separator_cuts(values, self.layout)))
            lacks_start, lacks_end = np.zeros((2, len(ids)), bool)
            # Some writers, such as llm.c, put EOS before each document. The first one then ends no document here.
            lacks_start[0] = start in self.forced or (start == 0 and values[0] == self.layout.eos)
            lacks_end[-1] = stop in self.forced
            yield Documents(
                ids,
                self.layout,
                rows,
                row_starts=np.array([start - first]),
                lacks_start=lacks_start,
                lacks_end=lacks_end,
                borrowed=borrowed,
            )
            progress.advance(stop - start)


@dataclass(frozen=True)
class OriginsTask:
    """The documents that one of our origins files places in packed rows."""

    split: str
    layout: Layout
    pieces: tuple[Piece, ...]
    file: HashedFile
    start: int  # the position from which the file counts
    stop: int
    sources: tuple[str, ...]

    def documents(self, reach: int) -> Iterator[Documents]:
        reader = RowReader(self.pieces, self.layout, trims=False)
        for table in origins.read(self.file):
            if not table.num_rows:
                continue
            starts, sizes = Ragged.from_arrow(table[origins.STARTS]), Ragged.from_arrow(table[origins.SIZES]).values
            used_starts, used_sizes = starts.values[sizes > 0] + self.start, sizes[sizes > 0]
            rows, first = reader.read(*self._extent(used_starts, used_sizes))
            values = gather(rows.ids.values, used_starts - first, used_starts + used_sizes - first)
            sources = pa.array(self.sources, pa.string()).take(table[SOURCE])
            yield Documents(
                Ragged(values, offsets_of(sizes)[starts.offsets]),
                self.layout,
                rows,
                own_starts=offsets_of(used_sizes)[: max(len(used_sizes), 1)],
                row_starts=used_starts - first if len(used_starts) else np.zeros(1, np.int64),
                lacks_end=to_numpy(table[origins.LOST]) > 0,
                has_added_eos=to_numpy(table[MARKS]) & ADDED_EOS > 0,
                names=_names_in(table) | {"source": sources, "source_row": table[ROW]},
                own_sources=_names_in(table).get("source") if len(self.sources) == 1 else None,
                # The plan counts every token as padding, until a document claims it.
                counts=Counts(padding=0 if self.layout.has_row_bos else -len(values)),
            )
        progress.advance(self.stop - self.start)

    def _extent(self, starts: Ints, sizes: Ints) -> tuple[int, int]:
        first, end = self.pieces[0].start, self.pieces[-1].stop
        if not len(starts):
            return min(self.start, end - 1), min(self.start + 1, end)
        low, high = int(starts.min()), int((starts + sizes).max())
        if low < first or high > end:
            raise DataError(self.file.file.path, "it lists documents that lie beyond the end of the rows", RESTORE)
        return low, high


Task = RowsTask | StreamTask | OriginsTask


def separator_cuts(values: Ints, layout: Layout) -> Ints:
    """The positions after each EOS and before each BOS, ascending."""
    cuts = np.empty(0, np.int64)
    if layout.eos is not None:
        cuts = np.flatnonzero(values == layout.eos) + 1
    if layout.bos not in (None, layout.eos):
        cuts = np.union1d(cuts, np.flatnonzero(values == layout.bos))
    return cuts


def _names_in(table: pa.Table) -> dict[str, pa.ChunkedArray]:
    return {name.casefold(): table[name] for name in name_columns(table.column_names) if can_hash(table[name].type)}
