"""Options of the tokenizer census."""

from dataclasses import dataclass

from tokenbale._options.definition import option
from tokenbale._options.values import (
    COUNT,
    TEXT,
)


@dataclass(frozen=True)
class Census:
    author: str | None = option(None, "take the Hub models of this user or organisation", TEXT, "NAME")
    search: str | None = option(None, "take the Hub models whose id contains this text", TEXT, "TEXT")
    limit: int | None = option(None, "take at most this many Hub models", COUNT, "N")
    export: bool = option(False, "write one tokenizer of --census as a tokenizer.json; name it by hash or model id")
