"""Options for turning text into ids, and ids into text."""

from dataclasses import dataclass

from tokenbale._options.definition import option
from tokenbale._options.values import (
    PATH,
)


@dataclass(frozen=True)
class Tokenizing:
    tokenizer: str | None = option(
        None,
        "a Hub id, id@revision, a tokenizer.json or its folder; with --census, a hash or a model id",
        PATH,
        "TOKENIZER",
    )
    from_tokenizer: str | None = option(
        None,
        "decode the source's ids with this tokenizer, then encode them with --tokenizer; "
        "auto takes the one in tokenbale.json",
        PATH,
        "TOKENIZER",
    )
    census: str | None = option(None, "look tokenizers up in this census instead of on the Hub", PATH, "CENSUS")
    decode: bool = option(False, "add a column `text` with each document's decoded text")
