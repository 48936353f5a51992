"""Options for looking inside a corpus, and for reading the texts to look for."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from tokenbale._base.limits import DEFAULT_OVERLAP
from tokenbale._options.definition import option
from tokenbale._options.values import COUNT, PATH, TEXT, Kind, parse_token_id


def _parse_ids(value: Any) -> tuple[int, ...]:
    """The ids in `1,2,3`, in `[1, 2, 3]` or `1 2 3` as programs print them, or in a Python sequence."""
    items = (
        value if isinstance(value, Iterable) and not isinstance(value, str) else re.findall(r"[^][,\s]+", str(value))
    )
    ids = tuple(map(parse_token_id, items))
    if not ids:
        raise ValueError("expected token ids, such as 464,7850")
    return ids


@dataclass(frozen=True)
class Searching:
    ids: tuple[int, ...] = option(
        (), "search for this run of token ids", Kind(_parse_ids, "str | Sequence[int]"), "ID,..."
    )
    queries: str | None = option(None, "a file or dataset with the texts to look for", PATH, "FILE")
    query_column: str | None = option(
        None, "the column that holds the texts to look for (default: found by its name)", TEXT, "NAME"
    )
    query_config: str | None = option(None, "the config that holds those texts, if there are several", TEXT, "NAME")
    query_split: str | None = option(None, "the split that holds those texts (default: every split)", TEXT, "NAME")
    overlap: int = option(
        DEFAULT_OVERLAP, "a document overlaps a text if they share a run of this many tokens", COUNT, "N"
    )
    strict: bool = option(False, "exit with 1 if the training data overlaps a held-out split or the --queries")
    html: str | None = option(None, "also write the audit as one web page that needs no network", PATH, "FILE")
