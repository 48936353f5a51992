"""Read the tables of a stored census, in any format."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from tokenbale._base import progress
from tokenbale._base.errors import RESTORE, DataError, TokenbaleError, UsageError
from tokenbale._base.reading import ReadOptions
from tokenbale._execution.executors import Threads, run_all
from tokenbale._model.parts import Part, Source
from tokenbale._model.ragged import Ints, offsets_of
from tokenbale._sources.opening import listing_of, open_source
from tokenbale._storage import remote, storage
from tokenbale._tokenizers.census_schema import MODELS, SCHEMAS, TOKENIZERS
from tokenbale.converters import formats
from tokenbale.converters.base import Block
from tokenbale.converters.shared.tables.unify import conform

_NEEDED = {MODELS: {"id", "hash", "vocab_hash", "tokenizer_id"}, TOKENIZERS: set(SCHEMAS[TOKENIZERS].names)}


class NoCensus(UsageError):
    """The location holds something else than a census."""


@dataclass(frozen=True)
class Table:
    """One table of a census. It can be huge, so it gives a few columns of every row, or a few whole rows."""

    name: str
    source: Source

    @cached_property
    def blocks(self) -> list[Block]:
        blocks_of = formats.get(self.source.format).blocks
        if blocks_of is None:
            return [Block(self._count(part), part.batches) for part in self.source.parts]
        # Reading a part would hash its whole file first. A block is read alone, and its own checksums guard it.
        paths = list(dict.fromkeys(part.where for part in self.source.parts))
        found = run_all(self.threads(None), "Opening", blocks_of, paths, None, "files")
        return [block for blocks in found for block in blocks]

    @cached_property
    def starts(self) -> Ints:
        return offsets_of([block.rows for block in self.blocks])

    @property
    def rows(self) -> int:
        return int(self.starts[-1])

    def threads(self, workers: int | None) -> Threads:
        return Threads(workers or (8 if storage.is_remote(self.source.root) else 2))

    def batches(self, block: Block, columns: Sequence[str]) -> Iterator[pa.Table]:
        """Yield the rows of a block in the census's own types, which another format may have widened."""
        wanted = pa.schema(map(SCHEMAS[self.name].field, columns))
        for table in block.batches([name for name in columns if name in self.source.schema.names]):
            progress.advance()
            yield conform(table, wanted, self.source.root)

    def read(self, columns: Sequence[str]) -> pa.Table:
        """Return these columns of every row. Use it for small columns only."""

        def read_block(block: Block) -> list[pa.Table]:
            return list(self.batches(block, columns))

        found = run_all(self.threads(None), "Reading", read_block, self.blocks, None, "rows")
        empty = SCHEMAS[self.name].empty_table().select(columns)
        return pa.concat_tables([empty, *(table for tables in found for table in tables)])

    def row(self, position: int, columns: Sequence[str]) -> pa.Table:
        number = int(np.searchsorted(self.starts, position, "right")) - 1
        position -= int(self.starts[number])
        for table in self.batches(self.blocks[number], columns):
            if position < table.num_rows:
                return table.slice(position, 1)
            position -= table.num_rows
        raise DataError(self.source.root, f"its table {self.name!r} has fewer rows than it declares", RESTORE)

    @staticmethod
    def _count(part: Part) -> int:
        return part.read(["hash"]).num_rows if part.rows is None else part.rows


def open_table(census: str, name: str) -> Table:
    return Table(name, open_census_source(census, name))


def open_census_source(census: str, name: str) -> Source:
    """Open a table. It is the config of this name or, if each table was converted by itself, the sub-folder."""
    root = listing_of(census).root
    try:
        source = open_source(census, ReadOptions(input_config=name))
    except TokenbaleError as error:
        source = None
        with suppress(TokenbaleError):
            source = open_source(storage.join(root, name), ReadOptions())
        if source is None and isinstance(error, DataError):
            raise
    if source is None or not is_table(source, name):
        raise NoCensus(
            f"{remote.public(census)} is not a tokenizer census: it has no table {name!r} with a census's columns. "
            "Give the folder that `tokenbale census` wrote, or hf://datasets/USER/NAME."
        )
    source.require_sound()
    return source


def is_table(source: Source, name: str) -> bool:
    return _NEEDED[name] <= set(source.schema.names) or (bool(source.problems) and not source.schema.names)
