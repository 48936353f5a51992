"""The origins of a dataset that we wrote. Only the blocks of its `.origins` files that are needed are read."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial

import numpy as np
import pyarrow as pa

from tokenbale._model import tables
from tokenbale._model.config import Origins
from tokenbale._model.ragged import Ints
from tokenbale._reader.guard import require_unchanged
from tokenbale._reader.origins import Places, Trace
from tokenbale._sources.origins import SIZES, STARTS
from tokenbale._storage.storage import File
from tokenbale.converters import sidecars


@dataclass(frozen=True, eq=False)
class StoredTrace(Trace):
    """The origins in a dataset's files. Their pages have checksums, so the files are not hashed."""

    files: Sequence[tuple[Origins, File]]
    in_order: bool  # the pieces follow each other, so the blocks of a file can be searched

    def places(self, starts: Ints, stops: Ints) -> Iterator[Places]:
        lows, highs = self._reach
        for number in np.flatnonzero((lows < stops[-1]) & (highs > starts[0])).tolist():
            entry, file = self.files[number]
            near = (starts < highs[number]) & (stops > lows[number])
            if not near.any():
                continue
            require_unchanged(file)
            blocks = _blocks(file, entry.start)
            chosen = set(range(len(blocks)))
            if self.in_order:
                ranges = zip(starts[near].tolist(), stops[near].tolist(), strict=True)
                chosen = {block for start, stop in ranges for block in blocks.between(start, stop)}
            for block in sorted(chosen):
                yield _places(blocks, block)

    @cached_property
    def _reach(self) -> tuple[Ints, Ints]:
        """The positions between which each file's pieces lie."""
        starts, stops = np.array([(entry.start, entry.stop) for entry, _ in self.files]).T
        return starts - self.row_length, stops + self.row_length


class _Blocks:
    """The blocks of an origins file, whose positions count from `base`."""

    def __init__(self, file: File, base: int) -> None:
        self.file, self.base = file, base
        self._blocks = [block for block in sidecars.blocks(file) if block.rows]
        self._starts: dict[int, float] = {}

    def __len__(self) -> int:
        return len(self._blocks)

    def read(self, number: int, columns: Sequence[str] | None = None) -> pa.Table:
        return tables.concat(list(self._blocks[number].batches(columns or sidecars.read_schema(self.file).names)))

    def between(self, start: int, stop: int) -> range:
        """The blocks that may have pieces between these positions."""
        numbers = range(len(self))
        first = max(bisect_right(numbers, float(start), key=self._start_of) - 1, 0)
        return range(first, bisect_left(numbers, float(stop), first, key=self._start_of))

    def _start_of(self, number: int) -> float:
        """Where the first piece of this block starts. A block of empty documents starts where the next one does."""
        if number not in self._starts:
            found = (_places(self, later).starts for later in range(number, len(self)))
            self._starts[number] = next((int(starts[0]) for starts in found if len(starts)), float("inf"))
        return self._starts[number]


_blocks = lru_cache(maxsize=256)(_Blocks)


@lru_cache(maxsize=64)
def _places(blocks: _Blocks, number: int) -> Places:
    return Places.of(blocks.read(number, [STARTS, SIZES]), blocks.base, partial(blocks.read, number))
