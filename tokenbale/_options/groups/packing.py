"""Options for separators, and for cutting documents into rows."""

from dataclasses import dataclass
from typing import Any

from tokenbale._options.definition import option
from tokenbale._options.values import (
    COUNT,
    TOKEN_ID,
    Kind,
    one_of,
    parse_token_id,
)


def _parse_separator(value: Any) -> int | str:
    word = str(value).strip().lower()
    if word in ("auto", "none"):
        return word
    try:
        return parse_token_id(value)
    except ValueError:
        raise ValueError("expected auto, none or a token id, such as 50256") from None


_SEPARATOR = Kind(_parse_separator, "int | str")


@dataclass(frozen=True)
class Packing:
    length: int = option(1024, "the number of tokens in a row", COUNT, "N")
    eos: int | str = option("auto", "the id that ends each document", _SEPARATOR, "auto|none|ID")
    bos: int | str = option("none", "the id that starts each document or row", _SEPARATOR, "none|auto|ID")
    bos_at: str = option(
        "document", "put BOS at the start of each document, each row, or both", one_of("document", "row", "both")
    )
    pad: int | None = option(None, "the id that pads rows (default: EOS)", TOKEN_ID, "ID")
    tail: str = option(
        "drop",
        "what to do with a row that is not full; with best-fit, the default is pad",
        one_of("drop", "pad", "keep"),
    )
    strategy: str = option(
        "concat",
        "concat joins documents and cuts them into rows; best-fit keeps them whole; single puts one in each row",
        one_of("concat", "best-fit", "single"),
    )
