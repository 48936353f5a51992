"""The builder for token corpora and tables, in every format."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import datasets
import pyarrow as pa

from tokenbale._base.locations import Data, Location
from tokenbale._model import features
from tokenbale._model.tables import regroup
from tokenbale._options.options import Options
from tokenbale._pipeline.in_memory import plan_to_read
from tokenbale._sources.given import sources_of
from tokenbale.builders.shards import Shard
from tokenbale.builders.views import View

_BATCH_BYTES = 4 << 20
_KEY = getattr(datasets.builder, "Key", lambda shard, batch: f"{shard}_{batch}")  # datasets 3 takes any key


class CorpusBuilder(datasets.ArrowBasedBuilder):  # type: ignore[misc]
    """A source's rows as a Hugging Face dataset, with one shard for each part.

    `config_name` is `documents` for the rows as stored, `packed-N` for rows of N tokens, a sub-folder of a merged
    MDS index, or a config of the source's own. `builder_configs` has them by name.
    The options are those of `tokenbale.load`.
    """

    builder_configs: Any = None  # `datasets` keeps these for each class, and ours depend on the source

    def __init__(
        self,
        source: Data,
        config_name: str | None = None,
        cache_dir: Location | None = None,
        **options: Any,
    ) -> None:
        self._scans = os.path.join(cache_dir or datasets.config.HF_DATASETS_CACHE, "tokenbale-scans")
        parsed = Options.parse("load", options)
        self._view = View.of(sources_of(source, parsed, self._scans), config_name, parsed)
        self._has_planned = False
        self._list_configs(tuple(dict.fromkeys([*self._view.names, self._view.name])))
        super().__init__(
            cache_dir=os.fspath(cache_dir) if cache_dir else None,
            dataset_name="tokenbale",
            config_name=self._view.name,
            hash=self._view.fingerprint,
        )

    def _list_configs(self, names: Sequence[str]) -> None:
        self.config_names = tuple(names)
        self.builder_configs = {}
        for name in names:
            with suppress(datasets.builder.InvalidConfigName):  # such as a nested folder of MDS shards
                self.builder_configs[name] = datasets.BuilderConfig(name)
        self.BUILDER_CONFIGS = list(self.builder_configs.values())
        self.DEFAULT_CONFIG_NAME = names[0]

    def download_and_prepare(self, *arguments: Any, **options: Any) -> None:
        """Prepare the dataset. The list of dropped documents is written even if `datasets` has the rows cached."""
        self._has_planned = False
        super().download_and_prepare(*arguments, **options)
        spec = self._view.spec
        if spec and spec.output.dropped_list and not self._has_planned:
            plan_to_read(spec, self._scans)

    def _info(self) -> datasets.DatasetInfo:
        return datasets.DatasetInfo()

    def _split_generators(self, dl_manager: Any) -> list[datasets.SplitGenerator]:
        schema, splits = self._view.shards(self._scans, streaming=dl_manager.is_streaming)
        self._has_planned = True
        self.info.features = datasets.Features.from_arrow_schema(features.stating(schema))
        return [
            datasets.SplitGenerator(name, gen_kwargs={"shards": shards}) for name, shards in splits.items() if shards
        ]

    def _generate_tables(self, shards: list[Shard]) -> Iterator[tuple[Any, pa.Table]]:
        schema = self.info.features.arrow_schema
        for number, shard in enumerate(shards):
            for batch, table in enumerate(regroup(shard.tables(), _BATCH_BYTES)):
                yield _KEY(number, batch), pa.Table.from_arrays(table.columns, schema=schema)
