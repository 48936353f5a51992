"""The sound rows of a damaged MDS shard or `.bin`, as parts, and the rows that are lost."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np
import pyarrow as pa

from tokenbale._base import limits
from tokenbale._base.errors import DataError, UsageError
from tokenbale._base.reading import ReadOptions
from tokenbale._model.columns import readable
from tokenbale._model.parts import TOKENS, Part
from tokenbale._model.ragged import Ragged
from tokenbale._storage.storage import File
from tokenbale.converters.mds import reader as mds
from tokenbale.converters.mds.index import Entry
from tokenbale.converters.mds.reader import ShardPart
from tokenbale.converters.mds.shard import Shard, codec_of, read_start
from tokenbale.converters.megatron import index as megatron_index
from tokenbale.converters.shared import flat
from tokenbale.converters.shared.flat import Flat, Numbers
from tokenbale.converters.shared.typed_tables import TypedPart

_MOST_CHECKS = 4000  # for each file; rows that are still in doubt then count as lost


@dataclass(frozen=True)
class Loss:
    file: str
    reason: str
    first_row: int | None = None
    rows: int | None = None  # None where nothing says how many


@dataclass
class Saved:
    parts: list[tuple[Part, pa.Schema]] = field(default_factory=list)
    lost: list[Loss] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


Step = Callable[[Saved], None]
Steps = dict[str, list[tuple[str, Step]]]  # by split: a file, and how to save its rows


def lose(loss: Loss, saved: Saved) -> None:
    saved.lost.append(loss)


def save_part(part: Part, schema: pa.Schema, saved: Saved) -> None:
    """All of its rows, or none."""
    try:
        part.read(readable(schema))
        saved.parts.append((part, schema))
    except DataError as error:
        saved.lost.append(Loss(part.where, error.problem, getattr(part, "first", getattr(part, "start", 0)), part.rows))


def _sound_runs(rows: range, check: Callable[[range], object], where: str, saved: Saved) -> list[range]:
    """The runs of rows that pass `check`, found by halving. The others are added to the losses."""
    waiting, sound, checks = [rows], list[range](), 0
    while waiting:
        run, checks = waiting.pop(), checks + 1
        try:
            if run:
                check(run)
                joins = sound and sound[-1].stop == run.start
                sound.append(range(sound.pop().start, run.stop) if joins else run)
        except DataError as error:
            last = saved.lost[-1] if saved.lost else Loss("", "")
            if len(run) > 1 and checks < _MOST_CHECKS:
                waiting += [run[len(run) // 2 :], run[: len(run) // 2]]
            elif last.file == where and (last.first_row or 0) + (last.rows or 0) == run.start:
                saved.lost[-1] = replace(last, rows=(last.rows or 0) + len(run))
            else:
                saved.lost.append(Loss(where, error.problem, run.start, len(run)))
    return sound


@dataclass(frozen=True, repr=False)
class ShardRows(ShardPart):
    """Rows of a shard that is not sound as a whole."""

    def shard(self) -> Shard:
        return _remains(self.file, self.entry).only(self.run)


def _remains(file: File, entry: Entry) -> Shard:
    return Shard.parse(read_start(file, codec_of(file), entry.raw_data.bytes, salvage=True), file.path)


def save_shard(file: File, listed: Entry | None, options: ReadOptions, saved: Saved, rows: int | None = None) -> None:
    """The shard's own header is believed over its index entry, but its hashes and checksum must hold."""
    try:
        entry = mds.own_entry(file)
    except DataError:
        saved.lost.append(
            Loss(file.path, "it is damaged or cut short within its first block", 0, listed.samples if listed else rows)
        )
        return
    stored = listed and (listed.zip_data if codec_of(file) else listed.raw_data)
    if listed and stored and stored.bytes == file.size and (stored.hashes or listed.raw_data.hashes):
        entry = replace(entry, raw_data=replace(entry.raw_data, hashes=listed.raw_data.hashes))
        entry = replace(entry, zip_data=listed.zip_data) if codec_of(file) else entry
    whole = ShardPart.whole(file, pa.schema([]), entry, codec_of(file))
    schema = mds.schema_of(whole, options, saved.notes)
    try:
        Shard.read(file, whole.codec, entry)
    except DataError as error:
        # In a frame of full length, a failed checksum does not say which rows are wrong.
        is_cut = stored.bytes > file.size if stored else len(_remains(file, entry).data) < entry.raw_data.bytes
        if "hash" in error.problem or (codec_of(file) and not (is_cut and _ends_early(file))):
            saved.lost.append(Loss(file.path, error.problem, 0, entry.samples))
            return
    shard = _remains(file, entry)

    def check(run: range) -> None:
        for cells in shard.only(run).cells().values():
            if cells.encoding.is_array:
                cells.arrays(None)
            elif cells.encoding.name in ("str", "json"):
                cells.plain(pa.string())

    runs = _sound_runs(range(entry.samples), check, file.path, saved)
    saved.parts += [(ShardRows(file, schema, entry, whole.codec, run), schema) for run in runs]


def _ends_early(file: File) -> bool:
    try:
        read_start(file, codec_of(file), limits.SHARD_BYTES)
    except DataError as error:
        return "truncated" in error.problem.lower()
    return False


def save_pair(index_file: File, data: File, saved: Saved) -> None:
    index, ids = megatron_index.typed(megatron_index.read_index(index_file), data, saved.notes)
    if ids.end < data.size:
        raise DataError(data.path, "it is longer than its index says, so they may not belong together", "")
    save_flat(Flat(ids, index, (index_file, data)), saved)


def save_flat(whole: Flat, saved: Saved) -> None:
    index, ids, data = whole.index, whole.ids, whole.ids.file

    def check(run: range) -> None:
        for first, stop in pairwise([*run[:: 1 << 20], run.stop]):
            if (
                ids.start + flat.rising(index.offsets(first, stop), ids.count, data.path, first)[-1] * ids.width
                > data.size
            ):
                raise DataError(data.path, "the .bin is cut short", "")

    for run in _sound_runs(whole.span, check, data.path, saved):
        saved.parts += [(part, whole.schema) for part in replace(whole, first=run.start, stop=run.stop).parts()]


@dataclass(frozen=True, repr=False)
class EndedByEos(TypedPart):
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


def save_bare(data: File, options: ReadOptions, saved: Saved) -> None:
    """Documents from a `.bin` whose index is lost."""
    if options.input_dtype is None or not isinstance(eos := options.eos, int):
        raise UsageError(f"{data.path} has no usable .idx. To rebuild it, give --eos ID and --input-dtype DTYPE.")
    ids = Numbers(data, 0, options.input_dtype, data.size // np.dtype(options.input_dtype).itemsize)
    schema, cuts, step = flat.Flat.stream(ids).schema, [0], limits.PART_BYTES // ids.width
    for start in range(0, ids.count, step):
        if len(ends := np.flatnonzero(ids.read(start, min(start + step, ids.count)) == eos)):
            cuts.append(int(ends[-1]) + start + 1)
            saved.parts.append((EndedByEos(data, schema, ids, cuts[-2], cuts[-1], eos, len(ends)), schema))
    if not cuts[1:]:
        raise DataError(data.path, f"read as {ids.dtype}, it holds no id {eos}", "Check --eos and --input-dtype.")
    if rest := data.size - cuts[-1] * ids.width:
        saved.lost.append(Loss(data.path, f"its last {rest // ids.width:,} ids ({rest:,} bytes) end in no EOS"))
