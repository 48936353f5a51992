"""A job's rows, cut into shards and written under the destination's work folder, with a receipt for each file."""

import hashlib
import io
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any, BinaryIO, cast

import numpy as np
import pyarrow as pa

from tokenbale._base import progress
from tokenbale._base.errors import DataError
from tokenbale._execution.executors import ahead
from tokenbale._execution.stages import Scratch
from tokenbale._model.manifest import Shard, StoredFile
from tokenbale._model.ragged import Ints, Ragged, from_numpy, is_integer_list, lengths_of, offsets_of
from tokenbale._model.tables import row_bytes
from tokenbale._model.tally import Tally
from tokenbale._pipeline.planners.jobs import Job
from tokenbale._sources.stored import ROW_LENGTH
from tokenbale._storage import storage
from tokenbale.converters import sidecars
from tokenbale.converters.base import Writer

SIDECAR, ORIGINS = ".sidecar", ".origins"


@dataclass(frozen=True)
class WriteTask:
    job: Job
    writer: Writer
    schema: pa.Schema
    stem: str  # of its files; each shard adds its number and a suffix
    reads_ahead: bool


@dataclass(frozen=True)
class Written:
    """Paths are those of the staged files."""

    shards: tuple[Shard, ...]
    origins: StoredFile | None
    added: dict[str, int]
    dropped: dict[str, int]
    scratch: tuple[Scratch, ...]


class _Hashing(io.RawIOBase):
    def __init__(self, file: BinaryIO) -> None:
        self._file, self._size, self.digest = file, 0, hashlib.sha256()

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._size

    def write(self, data: Any) -> int:
        self.digest.update(data)
        self._file.write(data)
        self._size += (size := memoryview(data).nbytes)
        return size


@dataclass
class _Files:
    """The files that one stem gets, in the order in which they were opened."""

    stem: str
    made: dict[str, StoredFile | None] = field(default_factory=dict)

    @contextmanager
    def create(self, suffix: str) -> Iterator[BinaryIO]:
        self.made[suffix] = None
        with storage.create(self.stem + suffix) as file:
            yield cast(BinaryIO, hashing := _Hashing(file))
        self.made[suffix] = StoredFile(self.stem + suffix, hashing.tell(), hashing.digest.hexdigest())


class _Rows:
    """A job's rows, handed out a shard at a time."""

    def __init__(self, tables: Iterator[pa.Table], writer: Writer) -> None:
        self._tables, self._writer = (table for table in tables if table.num_rows), writer
        self._table: pa.Table | None = None
        self._ends: Ints = np.zeros(1, np.int64)

    def remain(self) -> bool:
        if len(self._ends) == 1:
            self._table = None  # before the next is read
            self._table = next(self._tables, None)
            if self._table is not None:
                self._ends = offsets_of(self._writer.row_sizes(self._table.select(self._writer.schema.names)))
        return self._table is not None

    def shard(self) -> Iterator[pa.Table]:
        room, least = self._writer.shard_size - self._writer.shard_overhead, 1
        while self.remain():
            assert self._table is not None
            count = max(int(np.searchsorted(self._ends, self._ends[0] + room, "right")) - 1, least)
            if not count:
                return
            room, least = room - int(self._ends[count] - self._ends[0]), 0
            table, self._table, self._ends = self._table.slice(0, count), self._table.slice(count), self._ends[count:]
            yield table


def write_job(task: WriteTask) -> Written:
    added: Counter[str] = Counter()
    dropped: Counter[str] = Counter()
    own, shards = _Files(task.stem), list[Shard]()
    with ExitStack() as stack:

        def tables() -> Iterator[pa.Table]:
            sink = None
            for output in ahead(task.job.outputs()) if task.reads_ahead else task.job.outputs():
                added.update(output.added)
                dropped.update(output.dropped)
                if output.origins is not None and output.origins.num_rows:
                    sink = sink or stack.enter_context(
                        sidecars.writer(stack.enter_context(own.create(ORIGINS)), output.origins.schema)
                    )
                    sink.add(output.origins)
                    sink.flush()
                yield output.rows.select(task.schema.names)

        rows = _Rows(tables(), task.writer)
        while rows.remain():
            shards.append(_write_shard(task, _Files(f"{task.stem}-{len(shards)}"), rows.shard()))
    files = [*(file for shard in shards for file in (*shard.files, shard.sidecar)), own.made.get(ORIGINS)]
    scratch = tuple(Scratch(file.path, file.size) for file in files if file)
    return Written(tuple(shards), own.made.get(ORIGINS), dict(added), dict(dropped), scratch)


def _write_shard(task: WriteTask, files: _Files, tables: Iterator[pa.Table]) -> Shard:
    writer, tally, arrow_bytes = task.writer, Tally(), 0
    beside = [field for field in task.schema if field.name not in writer.schema.names]
    beside += [pa.field(ROW_LENGTH, pa.int64())] * (not writer.keeps_boundaries)
    offset_bytes = 4 * sum(is_integer_list(f.type) and not pa.types.is_fixed_size_list(f.type) for f in task.schema)
    with ExitStack() as stack:
        sink = (
            stack.enter_context(sidecars.writer(stack.enter_context(files.create(SIDECAR)), pa.schema(beside)))
            if beside
            else None
        )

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
    """This is the last guard before ids are cast to the type that they are written in."""
    if writer.column is None:
        return Tally(rows=table.num_rows)
    tally, bounds = Tally.of(Ragged.from_arrow(table[writer.column])), np.iinfo(writer.token_dtype)
    for token in filter(None, (tally.smallest_id, tally.largest_id)):
        if not bounds.min <= token <= bounds.max:
            raise DataError(
                f"column {writer.column!r}", f"id {token} does not fit {bounds.dtype}", "Choose a wider --dtype."
            )
    return tally
