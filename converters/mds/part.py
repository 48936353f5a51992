"""The rows of one MDS shard, decoded column by column."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from tokenbale._base import limits
from tokenbale._model.columns import mark, require_readable
from tokenbale._model.ragged import Ints, is_list
from tokenbale._storage.storage import File
from tokenbale.converters.mds.columns import SHAPE_OF, Arrays, Cells, dtype_name, require, shape_field
from tokenbale.converters.mds.index import Entry
from tokenbale.converters.mds.sample_reader import read_runs
from tokenbale.converters.mds.shard import Shard
from tokenbale.converters.shared.tables.typed_tables import TypedPart


@dataclass(frozen=True, repr=False)
class ShardPart(TypedPart):
    entry: Entry
    codec: str | None
    run: range  # of the shard's rows

    @staticmethod
    def whole(file: File, schema: pa.Schema, entry: Entry, codec: str | None) -> "ShardPart":
        return ShardPart(file, schema, entry, codec, range(entry.samples))

    def cut(self) -> list["ShardPart"]:
        """Cut the shard into parts of at most `PART_ROWS` rows, because each row costs memory.

        Each part decodes it anew.
        """
        step = limits.PART_ROWS
        return [replace(self, run=self.run[at : at + step]) for at in range(0, self.rows, step)]

    @property
    def rows(self) -> int:
        return len(self.run)

    def locate(self, row: int) -> str:
        return f"{self.where}, row {self.run.start + row}"

    def shard(self) -> Shard:
        return Shard.read(self.file, self.codec, self.entry).only(self.run)

    @property
    def has_checksums(self) -> bool:
        return self.codec is not None

    def read_around(self, columns: Sequence[str], rows: Ints) -> Iterator[tuple[int, pa.Table]]:
        if self.codec or self.entry.raw_data.hashes:
            yield 0, next(self.stored(columns))
            return
        for shard in read_runs(self.file, self.entry, rows + self.run.start):
            part = replace(self, run=range(shard.first, shard.first + len(shard.offsets) - 1))
            yield shard.first - self.run.start, part._table(shard, columns)

    def read_start(self, columns: Sequence[str], count: int) -> pa.Table:
        return replace(_ShardStart(**vars(self)), run=self.run[:count]).read(columns)

    def stored(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        yield self._table(self.shard(), columns)

    def _table(self, shard: Shard, columns: Sequence[str]) -> pa.Table:
        for name in columns:
            require_readable(self.schema.field(name), self.where)
        cells = shard.cells()
        found = [self._column(cells, self.schema.field(name)) for name in columns]
        kept = [item for item in found if item]
        return pa.Table.from_arrays([array for _, array in kept], schema=pa.schema([item for item, _ in kept]))

    def lengths(self, column: str) -> Ints:
        if column not in self.entry.columns or not self.entry.columns[column].is_array:
            return super().lengths(column)
        return self._arrays(self.shard().cells()[column]).counts

    def _column(self, cells: dict[str, Cells], wanted: pa.Field) -> tuple[pa.Field, pa.Array] | None:
        owner = mark(wanted, SHAPE_OF)
        if owner in cells:
            shapes = cells[owner].arrays(None).shapes
            return None if shapes is None else (wanted, shapes.to_arrow(wanted.type))
        column = cells.get(wanted.name)
        if column is None:
            return wanted, pa.nulls(self.rows, wanted.type)
        if column.encoding.name == "json" and is_list(wanted.type):
            return wanted, column.json_lists(wanted.type)
        own = column.encoding.field(wanted.name, self._dtype(wanted.name))
        return own, column.lists(self._arrays(column), own.type) if is_list(own.type) else column.plain(own.type)

    def _dtype(self, name: str) -> str | None:
        kind = self.schema.field(name).type
        return dtype_name(kind.value_type if is_list(kind) else kind)

    def _arrays(self, cells: Cells) -> Arrays:
        arrays = cells.arrays(self._dtype(cells.name))
        if arrays.shapes is not None and self.schema.get_field_index(shape_field(cells.name).name) < 0:
            problem = f"column {cells.name!r} is not flat here, as it is in the first rows"
            require(arrays.shapes.lengths == 1, cells.fault, problem)
        return arrays


@dataclass(frozen=True, repr=False)
class _ShardStart(ShardPart):
    """Early rows of a shard, from only as many of its bytes as they need."""

    def shard(self) -> Shard:
        shard = Shard.peek(self.file, self.codec, self.run.stop)
        is_enough = len(shard.offsets) > self.run.stop and shard.header.layout == self.entry.layout
        return shard.only(self.run) if is_enough else super().shard()
