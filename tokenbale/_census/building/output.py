"""The folder of a census. This is the only module of the census that uses the pipeline."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any

from tokenbale._model.config import Config
from tokenbale._model.parts import Source
from tokenbale._options.options import Options
from tokenbale._pipeline.output.destination import Destination
from tokenbale._pipeline.resolve.request import Request
from tokenbale._pipeline.run import Extras, run
from tokenbale._tokenizers.census_schema import MODELS, SCHEMAS
from tokenbale._tokenizers.census_tables import Table, open_table

_WRITERS = 2  # each holds tens of tokenizers in memory


@dataclass(frozen=True)
class Output:
    folder: str
    format: str
    keeps_format: bool  # the user named none, so an existing census stays in its own
    shard_size: int | None
    overwrite: bool
    workers: int | None

    def locking(self, work_folder: str) -> AbstractContextManager[Any]:
        """Keep a second run out of the folder in which the crawl keeps its progress."""
        return Destination(work_folder, MODELS).locked()

    def prepared(self) -> tuple["Output", dict[str, Table]]:
        """Check the folder. Return this output with its final format, and the tables to add to."""
        output, destination = self, Destination(self.folder, MODELS)
        with destination.locked():
            destination.finish_commit()
            manifest = destination.manifest
            if manifest.configs and self.keeps_format:
                output = replace(self, format=manifest.configs[0].format)
            Destination(self.folder, MODELS, config_is_named=True, overwrite=True).require_room(
                output._options(MODELS).to
            )
        if self.overwrite:
            return output, {}
        return output, {name: open_table(self.folder, name) for name in SCHEMAS if manifest.get(name)}

    def write(self, table: str, source: Source, command: tuple[str, ...]) -> None:
        """Replace one table."""

        def describe(config: Config) -> Config:
            return replace(config, command=command, sources=(), ledger=None, notes=())

        run(Request("convert", [source], self._options(table)), self.folder, Extras(amend=describe))

    def _options(self, table: str) -> Options:
        return Options(to=self.format, shard_size=self.shard_size, config=table, overwrite=True, workers=_WRITERS)
