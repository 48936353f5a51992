"""The builder for a tokenizer census."""

from typing import Any

from tokenbale._base.errors import UsageError
from tokenbale._base.locations import Location
from tokenbale._tokenizers.census_schema import MODELS, SCHEMAS
from tokenbale._tokenizers.census_tables import open_census_source
from tokenbale.builders.corpus import CorpusBuilder


class CensusBuilder(CorpusBuilder):
    """The configs `models` and `tokenizers` of a census, stored as Parquet or as MDS."""

    def __init__(
        self, census: Location, config_name: str = MODELS, cache_dir: Location | None = None, **options: Any
    ) -> None:
        if config_name not in SCHEMAS:
            raise UsageError(f"A census has the configs {' and '.join(SCHEMAS)}, and no {config_name!r}.")
        table = open_census_source(str(census), config_name)
        super().__init__(table.root, config_name if config_name in table.configs else None, cache_dir, **options)
        self._list_configs(tuple(SCHEMAS))
