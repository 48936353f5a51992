"""Options for separators, and for cutting documents into rows."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tokenbale._options.definition import option
from tokenbale._options.values import (
    COUNT,
    TOKEN_ID,
    Kind,
    one_of,
    parse_items,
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


def _parse_fill(value: Any) -> tuple[tuple[str, float], ...]:
    items = [f"{name}={fill}" for name, fill in value.items()] if isinstance(value, Mapping) else parse_items(value)
    fills: dict[str, float] = {}
    for item in items:
        name, _, text = (word.strip() for word in item.rpartition("="))
        text = {"true": "1", "false": "0"}.get(text.lower(), text)
        if not name or name in fills or not re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", text, re.I):
            raise ValueError("expected NAME=NUMBER, such as token_weights=0, with each name once")
        fills[name] = int(text) if text.lstrip("+-").isdigit() else float(text)
    return tuple(fills.items())


_FILL = Kind(_parse_fill, "str | Sequence[str] | Mapping[str, float]")
_SEPARATOR = Kind(_parse_separator, "int | str")


@dataclass(frozen=True)
class Packing:
    length: int = option(1024, "the number of tokens in a row", COUNT, "N")
    eos: int | str = option(
        "auto",
        "the id that ends each document; auto takes it from tokenbale.json or the tokenizer",
        _SEPARATOR,
        "auto|none|ID",
    )
    bos: int | str = option("none", "the id that starts each document or row", _SEPARATOR, "none|auto|ID")
    bos_at: str = option(
        "document", "put BOS at the start of each document, each row, or both", one_of("document", "row", "both")
    )
    pad: int | None = option(None, "the id that pads rows (default: EOS)", TOKEN_ID, "ID")
    tail: str = option(
        "drop",
        "what to do with a row that is not full (default: drop; with best-fit, pad; for conversations, usually keep)",
        one_of("drop", "pad", "keep"),
    )
    strategy: str = option(
        "concat",
        "concat joins documents and cuts them into rows; best-fit keeps them whole if they fit; "
        "single puts one in each row (default: concat; for conversations, best-fit)",
        one_of("concat", "best-fit", "single"),
    )
    seq_lengths: bool = option(
        False, "add a column `seq_lengths` with the length of each document in a row, as best-fit does"
    )
    too_long: str | None = option(
        None,
        "what to do with a document that is longer than a row "
        "(default: stop if rows have labels, and otherwise what the strategy does)",
        one_of("stop", "drop", "truncate", "split"),
    )
    fill: tuple[tuple[str, float], ...] = option(
        (),
        "this column has one value for each token, and gets VALUE at added separators and padding; may be repeated",
        _FILL,
        "NAME=VALUE",
        repeats=True,
    )
