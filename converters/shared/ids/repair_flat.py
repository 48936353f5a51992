"""Repair for files of bare ids, such as `.bin` and `.ds`, whose index is damaged or lost."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa

from tokenbale._base import limits
from tokenbale._base.errors import DataError, UsageError
from tokenbale._base.reading import ReadOptions
from tokenbale._model.parts import TOKENS, Part
from tokenbale._model.ragged import Ragged
from tokenbale._storage.storage import File
from tokenbale.converters.shared.ids.flat import Flat, FlatPart, Numbers, rising
from tokenbale.converters.shared.repair import Attempt, Loss, Saved, sound_runs
from tokenbale.converters.shared.tables.typed_tables import TypedPart

_ROWS_AT_ONCE = 1 << 20


def save_indexed(whole: Flat, saved: Saved) -> None:
    """Save the rows whose offsets are in order and lie within the file."""
    ids, data = whole.ids, whole.ids.file

    def check(run: range) -> None:
        for first, stop in pairwise([*run[::_ROWS_AT_ONCE], run.stop]):
            offsets = rising(whole.index.offsets(first, stop), ids.count, data.path, first)
            if ids.start + offsets[-1] * ids.width > data.size:
                raise DataError(data.path, "the .bin is cut short", "")

    for run in sound_runs(whole.span, check, data.path, saved):
        saved.parts += [(part, whole.schema) for part in replace(whole, first=run.start, stop=run.stop).parts()]


@dataclass(frozen=True, repr=False)
class EndedByEos(TypedPart):
    """The ids `[start, stop)` of a file, cut into a row after each EOS."""

    ids: Numbers
    start: int
    stop: int
    eos: int
    count: int

    @property
    def rows(self) -> int:
        return self.count

    def stored(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        values = self.ids.read(self.start, self.stop)
        rows = Ragged(values, np.append(0, np.flatnonzero(values == self.eos) + 1))
        yield pa.Table.from_arrays([rows.to_arrow(self.schema.field(TOKENS).type)], schema=self.schema)


def save_by_eos(data: File, options: ReadOptions, saved: Saved) -> None:
    """Save the documents of a file whose index is lost, by cutting it after each EOS."""
    eos, dtype = options.eos, options.input_dtype
    if dtype is None or not isinstance(eos, int):
        raise UsageError(f"{data.path} has no usable .idx. To rebuild it, give --eos ID and --input-dtype DTYPE.")
    ids = Numbers(data, 0, dtype, data.size // np.dtype(dtype).itemsize)
    schema, step = Flat.stream(ids).schema, limits.PART_BYTES // ids.width
    done = 0
    for start in range(0, ids.count, step):
        ends = np.flatnonzero(ids.read(start, min(start + step, ids.count)) == eos)
        if len(ends):
            stop = start + int(ends[-1]) + 1
            saved.parts.append((EndedByEos(data, schema, ids, done, stop, eos, len(ends)), schema))
            done = stop
    if not done:
        raise DataError(data.path, f"read as {dtype}, it holds no id {eos}", "Check --eos and --input-dtype.")
    rest = data.size - done * ids.width
    if rest:
        reason = f"its last {rest // ids.width:,} ids ({rest:,} bytes) are not followed by an EOS"
        saved.lost.append(Loss(data.path, reason))


def attempt_by_eos(part: Part, options: ReadOptions) -> Attempt | None:
    """How to save a part that lacks the index that its neighbours have. It needs bare ids, and `--eos`."""
    if not isinstance(part, FlatPart) or not isinstance(options.eos, int):
        return None
    return Attempt(part.where, partial(save_by_eos, part.file, replace(options, input_dtype=part.ids.dtype)))
