"""Chosen rows of a shard that we wrote: cut from a file without boundaries, or joined with their sidecar."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from tokenbale._model.parts import TOKENS, Part
from tokenbale._model.ragged import Ints, Ragged, offsets_of
from tokenbale._model.row_runs import runs_of

Placed = Iterator[tuple[int, pa.Table]]  # as `Part.read_around` gives them


def cut_from_stream(stream: Sequence[Part], lengths: Ints, rows: Ints) -> Placed:
    """These rows, from parts whose own rows are arbitrary stretches of the tokens. `lengths` are the true rows'."""
    offsets = offsets_of(lengths)
    sizes = [part.lengths(TOKENS) for part in stream]
    stretches = [(part, row) for part, own in zip(stream, sizes, strict=True) for row in range(len(own))]
    starts = offsets_of(np.concatenate(sizes))
    for run in runs_of(rows):
        first = min(int(np.searchsorted(starts, offsets[run.start], "right")), len(stretches)) - 1
        stop = max(int(np.searchsorted(starts, offsets[run.stop])), first + 1)
        values = np.concatenate([_stretch(part, row) for part, row in stretches[first:stop]])
        # Give every row that lies within what was read.
        low = int(np.searchsorted(offsets, starts[first]))
        high = int(np.searchsorted(offsets, starts[stop], "right")) - 1
        found = Ragged(values, offsets - starts[first]).slice(low, high)
        yield low, pa.Table.from_arrays([found.to_arrow()], [TOKENS])


def _stretch(part: Part, row: int) -> Ints:
    first, table = next(part.read_around([TOKENS], np.array([row])))
    return Ragged.from_arrow(table.column(0).slice(row - first, 1)).values


def side_by_side(left: Placed, right: Placed, rows: Ints) -> Placed:
    """Join the columns of two readings of the same rows, whose tables end at different rows."""
    sides = (left, right)
    held = [next(left), next(right)]
    while len(rows):
        for side, tables in enumerate(sides):
            while held[side][0] + len(held[side][1]) <= rows[0]:
                held[side] = next(tables)
        start = max(first for first, _ in held)
        stop = min(first + len(table) for first, table in held)
        one, other = (table.slice(start - first, stop - start) for first, table in held)
        yield start, with_columns_of(one, other)
        rows = rows[np.searchsorted(rows, stop) :]


def with_columns_of(table: pa.Table, other: pa.Table) -> pa.Table:
    """The columns of two tables that hold the same rows."""
    return pa.Table.from_arrays([*table.columns, *other.columns], schema=pa.schema([*table.schema, *other.schema]))
