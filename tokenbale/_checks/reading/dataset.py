"""An opened source, with what the user and the manifest say about it. `inspect` and `verify` start here."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

from tokenbale._base.errors import DataError
from tokenbale._base.reading import ReadOptions
from tokenbale._model.columns import token_column
from tokenbale._model.config import Separators, TokenizerRecord
from tokenbale._model.parts import RowsAre, Source, look_packed
from tokenbale._model.tally import Tally
from tokenbale._sources.opening import open_source
from tokenbale._storage import storage


@dataclass(frozen=True)
class DatasetHints:
    """What the user said about a dataset. It counts for more than the manifest."""

    column: str | None = None  # of the token ids
    eos: int | str = "auto"  # an id, "auto" or "none"
    rows_are: str | None = None
    tokenizer: TokenizerRecord | None = None
    ignored_columns: tuple[str, ...] = ()  # not to be checked or compared


@dataclass(frozen=True)
class Dataset:
    """One config of a dataset."""

    source: Source
    hints: DatasetHints = DatasetHints()

    @property
    def tokenizer(self) -> TokenizerRecord | None:
        return self.hints.tokenizer or self.source.tokenizer

    @cached_property
    def column(self) -> str | None:
        """The column of token ids, if there is one."""
        source = self.source
        if source.config and self.hints.column is None:
            return source.config.column
        if source.problems and not len(source.schema):
            return None
        try:
            return token_column(source.schema, self.hints.column, source.root)
        except DataError:
            return None  # the column is one that is never read, which `verify` reports

    @cached_property
    def separators(self) -> Separators:
        config, eos = self.source.config, self.hints.eos
        recorded = config.separators if config else Separators()
        if eos != "auto":
            return replace(recorded, eos=eos if isinstance(eos, int) else None)
        written_without_eos = config is not None and config.recipe.get("eos") == "none"
        if recorded.eos is None and self.tokenizer and not written_without_eos:
            return replace(recorded, eos=self.tokenizer.eos)
        return recorded

    def rows_are(self, tally: Tally | None) -> RowsAre | None:
        """Whether rows are documents or packed. If nobody says so, their lengths decide."""
        if self.column is None:
            return None
        stated = self.hints.rows_are or self.source.rows_are
        if stated:
            return cast(RowsAre, stated)
        if tally is None or not tally.rows:
            return None
        return "packed" if look_packed(tally.rows, tally.shortest, tally.longest) else "documents"


def is_empty(path: str) -> bool:
    """Whether this file has 0 bytes. Such a shard is among a source's `strays`, like one that no index lists."""
    file = storage.stat(path)
    return file is not None and file.size == 0


def try_to_open(location: str, options: ReadOptions) -> Source | DataError:
    """The source, or the damage that keeps it from being opened."""
    try:
        return open_source(location, options)
    except DataError as error:
        return error
