"""Options of the verbs that study tokenizers."""

from dataclasses import dataclass
from typing import Any

from tokenbale._options.definition import option
from tokenbale._options.values import TEXT, Kind, parse_text


def _parse_sources(value: Any) -> tuple[Any, ...]:
    """Parse one source or several. A comma can be part of a path, so it separates nothing."""
    from tokenbale._sources.objects import list_sources

    return tuple(parse_text(item) if isinstance(item, str) else item for item in list_sources(value))


@dataclass(frozen=True)
class Census:
    author: str | None = option(None, "take the Hub models of this user or organisation", TEXT, "NAME")
    search: str | None = option(None, "take the Hub models whose id contains this text", TEXT, "TEXT")
    export: bool = option(False, "write one tokenizer of --census as a tokenizer.json; name it by hash or model id")
    text: tuple[Any, ...] = option(
        (),
        "measure the tokenizers on the text of this source; may be repeated",
        Kind(_parse_sources, "Data"),
        "SRC",
        repeats=True,
    )
