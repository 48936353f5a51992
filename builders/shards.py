"""The pieces of a builder's split. `datasets` shares them out among its workers."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import pyarrow as pa

from tokenbale._base.errors import DataError
from tokenbale._model.parts import ALL_COLUMNS, Part
from tokenbale._pipeline.planners.base import Job
from tokenbale.converters.shared.tables.unify import conform


class Shard(Protocol):
    def tables(self) -> Iterator[pa.Table]: ...


@dataclass(frozen=True)
class StoredShard:
    """A part of a source, as it is stored."""

    part: Part
    schema: pa.Schema
    is_parsed: bool  # then `schema` describes only the first rows
    unwanted: frozenset[str]  # the names of the columns to drop, casefolded

    def tables(self) -> Iterator[pa.Table]:
        known = set(self.schema.names)
        for table in self.part.batches(ALL_COLUMNS if self.is_parsed else self.schema.names):
            for name in table.column_names:
                if name not in known and name.casefold() not in self.unwanted:
                    fix = f"Load it without streaming, or leave it out with drop_columns={name!r}."
                    raise DataError(self.part.where, f"it has a column {name!r} that the first rows lack", fix)
            yield conform(table, self.schema, self.part.where)


@dataclass(frozen=True)
class PlannedShard:
    """The rows that one job of a plan makes."""

    job: Job
    schema: pa.Schema

    def tables(self) -> Iterator[pa.Table]:
        return (conform(output.rows, self.schema, "the packed rows") for output in self.job.outputs())
