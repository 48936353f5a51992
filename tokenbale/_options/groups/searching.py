"""Options for looking inside a corpus, and for reading the texts to look for."""

from dataclasses import dataclass

from tokenbale._options.definition import option
from tokenbale._options.values import COUNT, TEXT


@dataclass(frozen=True)
class Searching:
    query_column: str | None = option(
        None, "the column that holds the texts to look for (default: found by its name)", TEXT, "NAME"
    )
    query_config: str | None = option(None, "the config that holds those texts, if there are several", TEXT, "NAME")
    query_split: str | None = option(None, "the split that holds those texts (default: every split)", TEXT, "NAME")
    overlap: int = option(13, "a document overlaps a text if they share a run of this many tokens", COUNT, "N")
