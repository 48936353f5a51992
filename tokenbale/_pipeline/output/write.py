"""A job's rows, cut into shards and written under the destination's work folder, with a receipt for each file."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pyarrow as pa

from tokenbale._base import limits, progress
from tokenbale._base.errors import DataError
from tokenbale._base.threads import map_in_order
from tokenbale._execution.executors import ahead
from tokenbale._execution.stages import Scratch
from tokenbale._model.config import Example, Shard, StoredFile
from tokenbale._model.per_token import count_trained
from tokenbale._model.ragged import Ints, Ragged, from_numpy, is_integer_list, lengths_of, offsets_of
from tokenbale._model.tables import row_bytes
from tokenbale._model.tally import Tally, total_if_known
from tokenbale._model.training_counts import TrainingCounts, count_padding
from tokenbale._pipeline.output.files import Files, Finisher
from tokenbale._pipeline.planners.base import Job, Output
from tokenbale._sources import origins
from tokenbale._sources.stored import ROW_LENGTH
from tokenbale.cards.example import example_of
from tokenbale.converters import sidecars
from tokenbale.converters.base import Writer
from tokenbale.converters.shared.tables.unify import conform

SIDECAR = ".sidecar"


@dataclass(frozen=True)
class WriteTask:
    job: Job
    writer: Writer
    schema: pa.Schema
    stem: str  # of its files; each shard adds its number and a suffix
    reads_ahead: bool
    keeps_example: bool
    for_trainer: bool = False  # whether to gather `TrainingCounts`
    threads: int = 1  # more where there are fewer jobs than workers


@dataclass(frozen=True)
class Written:
    """The receipt of one job. Its paths are those of the staged files."""

    shards: tuple[Shard, ...]
    origins_file: StoredFile | None
    added: dict[str, int]
    dropped: dict[str, int]
    scratch: tuple[Scratch, ...]
    trained: int | None  # tokens; None where the rows have no labels or mask
    document_lengths: tuple[int, ...]  # of the packed documents, like `Tally.histogram`
    example: Example | None
    padding: int | None = None  # tokens that an attention mask marks; None where the rows have no such mask
    training: TrainingCounts = field(default_factory=TrainingCounts)


class _Rows:
    """A job's rows, handed out a shard at a time."""

    def __init__(self, tables: Iterator[pa.Table], writer: Writer) -> None:
        self._tables = (table for table in tables if table.num_rows)
        self._writer = writer
        self._table: pa.Table | None = None
        self._ends: Ints = np.zeros(1, np.int64)

    def shards(self) -> Iterator[Iterator[pa.Table]]:
        """The tables of each shard. Those of one shard must be used up before the next is asked for."""
        while self._remain():
            yield self._shard()

    def _remain(self) -> bool:
        if len(self._ends) == 1:
            self._table = None  # before the next is read
            self._table = next(self._tables, None)
            if self._table is not None:
                self._ends = offsets_of(self._writer.row_sizes(self._table.select(self._writer.schema.names)))
        return self._table is not None

    def _shard(self) -> Iterator[pa.Table]:
        room = self._writer.shard_size - self._writer.shard_overhead
        least = 1
        while self._remain():
            assert self._table is not None
            count = max(int(np.searchsorted(self._ends, self._ends[0] + room, "right")) - 1, least)
            if not count:
                return
            room = room - int(self._ends[count] - self._ends[0])
            least = 0
            table = self._table.slice(0, count)
            self._table = self._table.slice(count)
            self._ends = self._ends[count:]
            yield table


@dataclass
class _Seen:
    """What a job's outputs add up to."""

    added: Counter[str] = field(default_factory=Counter)
    dropped: Counter[str] = field(default_factory=Counter)
    trained: int | None = 0
    document_lengths: Ints = field(default_factory=lambda: np.zeros(64, np.int64))
    example: Example | None = None
    padding: int | None = 0
    training: TrainingCounts = field(default_factory=TrainingCounts)

    def add(self, output: Output, rows: pa.Table, task: WriteTask) -> None:
        self.added.update(output.added)
        self.dropped.update(output.dropped)
        if self.trained is not None:
            self.trained = total_if_known([self.trained, count_trained(rows, task.writer.column)])
        if self.padding is not None and rows.num_rows:
            self.padding = total_if_known([self.padding, count_padding(rows, task.writer.column)])
        if task.for_trainer and task.writer.column and rows.num_rows:
            ids = Ragged.from_arrow(rows[task.writer.column])
            self.training += TrainingCounts.of(rows.select(task.writer.schema.names), ids)
        if output.origins is not None:
            self.document_lengths += np.bincount(np.frexp(origins.document_lengths(output.origins))[1], minlength=64)
        if task.keeps_example and self.example is None and rows.num_rows:
            self.example = example_of(rows.select(task.writer.schema.names), task.writer.column)


def write_job(task: WriteTask) -> Written:
    seen = _Seen()
    with Finisher() as finisher, ExitStack() as stack:
        own = Files(task.stem, finisher)

        def tables() -> Iterator[pa.Table]:
            sink = None
            outputs = task.job.outputs()
            if task.reads_ahead:
                outputs = ahead(outputs)
            for output in outputs:
                if output.origins is not None and output.origins.num_rows:
                    if sink is None:
                        file = stack.enter_context(own.create(origins.EXTENSION))
                        sink = stack.enter_context(sidecars.writer(file, output.origins.schema))
                    sink.add(output.origins)
                    sink.flush()
                rows = _typed(output.rows, task)
                seen.add(output, rows, task)
                yield rows

        shards = _write_shards(task, finisher, _Rows(tables(), task.writer).shards())
    origins_file = own.made.get(origins.EXTENSION)
    files = [*(file for shard in shards for file in (*shard.files, shard.sidecar)), origins_file]
    scratch = tuple(Scratch(file.path, file.size) for file in files if file)
    histogram = tuple(np.trim_zeros(seen.document_lengths, "b").tolist())
    return Written(
        tuple(shards),
        origins_file,
        dict(seen.added),
        dict(seen.dropped),
        scratch,
        seen.trained,
        histogram,
        seen.example,
        seen.padding,
        seen.training,
    )


def _typed(rows: pa.Table, task: WriteTask) -> pa.Table:
    """The output's columns in their types. The writer casts the ids itself, which is faster."""
    fields = [rows.field(field.name) if field.name == task.writer.column else field for field in task.schema]
    return conform(rows.select(task.schema.names), pa.schema(fields), "the output")


def _write_shards(task: WriteTask, finisher: Finisher, shards: Iterable[Iterable[pa.Table]]) -> list[Shard]:
    """Small shards are written side by side, one on each thread. The writer of a large one gets all the threads."""
    at_once = task.threads if task.writer.shard_size <= limits.PART_BYTES else 1
    if at_once > 1:
        shards = map(list, shards)
    else:
        task = replace(task, writer=replace(task.writer, threads=task.threads))
    return list(map_in_order(partial(_write_shard, task, finisher), enumerate(shards), at_once))


def _write_shard(task: WriteTask, finisher: Finisher, shard: tuple[int, Iterable[pa.Table]]) -> Shard:
    number, tables = shard
    files = Files(f"{task.stem}-{number}", finisher)
    writer = task.writer
    tally = Tally()
    arrow_bytes = 0
    stored = set(writer.schema.names)
    beside = [field for field in task.schema if field.name not in stored]
    if not writer.keeps_boundaries:
        beside.append(pa.field(ROW_LENGTH, pa.int64()))
    offset_bytes = 4 * sum(is_integer_list(f.type) and not pa.types.is_fixed_size_list(f.type) for f in task.schema)
    with ExitStack() as stack:
        sink = None
        if beside:
            file = stack.enter_context(files.create(SIDECAR))
            sink = stack.enter_context(sidecars.writer(file, pa.schema(beside)))

        def counted() -> Iterator[pa.Table]:
            nonlocal tally, arrow_bytes
            for table in tables:
                own = _tally(table, writer)
                tally = tally.then(own)
                arrow_bytes += int(row_bytes(table, task.schema).sum()) + offset_bytes * table.num_rows
                if sink and not writer.keeps_boundaries:
                    table = table.append_column(ROW_LENGTH, from_numpy(lengths_of(table[writer.column])))
                if sink:
                    sink.add(table.select([field.name for field in beside]))
                yield table.select(writer.schema.names)
                progress.advance(own.tokens if writer.column else own.rows)

        details = writer.write(counted(), files.create)
    sidecar = files.made.pop(SIDECAR, None)
    return Shard(tuple(filter(None, files.made.values())), tally, arrow_bytes, sidecar, details)


def _tally(table: pa.Table, writer: Writer) -> Tally:
    """Count the rows, and refuse an id that would not survive the cast to the written type."""
    if writer.column is None:
        return Tally(rows=table.num_rows)
    tally = Tally.of(Ragged.from_arrow(table[writer.column]))
    bounds = np.iinfo(writer.token_dtype)
    for token in filter(None, (tally.smallest_id, tally.largest_id)):
        if not bounds.min <= token <= bounds.max:
            raise DataError(
                f"column {writer.column!r}", f"id {token} does not fit {bounds.dtype}", "Choose a wider --dtype."
            )
    return tally
