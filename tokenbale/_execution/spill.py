"""Scratch files of Arrow tables: parsed or tokenized text, held-out documents and shuffle runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import BinaryIO

import pyarrow as pa

from tokenbale._execution.stages import Scratch
from tokenbale._model.parts import Part
from tokenbale._storage import storage


def write_table(file: BinaryIO, table: pa.Table) -> None:
    with pa.ipc.new_stream(file, table.schema) as writer:
        writer.write_table(table)


def from_bytes(data: pa.Buffer) -> pa.Table:
    return pa.ipc.open_stream(data).read_all()


def read_spill(path: str) -> pa.Table:
    return from_bytes(storage.read(path))


def write_spill(path: str, table: pa.Table) -> Scratch:
    with storage.create(path) as file:
        write_table(file, table)
        return Scratch(path, file.tell())


@dataclass(frozen=True)
class SpillPart(Part):
    """A scratch file. Columns that it lacks are left out: parsed text may have others in each part."""

    path: str
    count: int
    origin: Part  # where the rows were read, from its row `first` on
    first: int = 0

    @property
    def where(self) -> str:
        return self.origin.where

    @property
    def rows(self) -> int:
        return self.count

    def locate(self, row: int) -> str:
        return self.origin.locate(self.first + row)

    def read(self, columns: Sequence[str]) -> pa.Table:
        table = read_spill(self.path)
        present = set(table.column_names)
        return table.select([name for name in columns if name in present])
