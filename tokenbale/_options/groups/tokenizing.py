"""Options for turning text into ids, and ids into text."""

from dataclasses import dataclass

from tokenbale._options.definition import option
from tokenbale._options.values import PATH, TEXT, one_of


@dataclass(frozen=True)
class Tokenizing:
    tokenizer: str | None = option(
        None,
        "a Hub id (or id@revision), a tokenizer file or its folder, or tiktoken:NAME; "
        "with --census, a hash or a model id",
        PATH,
        "TOKENIZER",
    )
    tokenizer_regex: str | None = option(
        None, "the pattern that splits text, for a tiktoken rank file or a vocab.json that needs one", TEXT, "PATTERN"
    )
    special_tokens: str = option(
        "text",
        "encode a special token's string in the text, such as <|im_start|>, as plain text or as the token's id",
        one_of("text", "ids"),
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
