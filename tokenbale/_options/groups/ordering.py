"""Options that choose the split and the order of documents."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tokenbale._options.definition import option
from tokenbale._options.values import (
    COUNT,
    NUMBER,
    Kind,
    parse_fraction,
    parse_items,
    parse_text,
)


def _parse_holdout(value: Any) -> tuple[tuple[str, float], ...]:
    items = [f"{name}={share}" for name, share in value.items()] if isinstance(value, Mapping) else parse_items(value)
    pairs = [re.fullmatch(r"(\w{1,100})\s*=\s*(\S+)", item, re.ASCII) for item in items]
    shares = {pair[1]: parse_fraction(pair[2]) for pair in pairs if pair}
    if len(shares) != len(pairs):
        raise ValueError("expected NAME=FRACTION, such as validation=0.001, with each name once")
    if {"train", "all", "sidecars"} & shares.keys():
        raise ValueError("expected NAME=FRACTION with a name other than 'train', 'all' and 'sidecars'")
    if not all(share > 0 for share in shares.values()) or sum(shares.values()) >= 1:
        raise ValueError("expected fractions above 0 that add up to less than 1")
    return tuple(shares.items())


def _parse_weights(value: Any) -> tuple[float, ...]:
    weights = tuple(map(parse_fraction, parse_items(value)))
    if not weights or not all(0 < weight < float("inf") for weight in weights):
        raise ValueError("expected one number above 0 for each source, such as 70,30")
    return weights


def _parse_holdout_by(value: Any) -> str:
    kind, colon, name = parse_text(value).strip().partition(":")
    kind, name = kind.lower(), name.strip()
    if kind in ("position", "content") and not colon:
        return kind
    if kind != "column" or not name:
        raise ValueError("expected position, content, or column:NAME such as column:url")
    return f"column:{name}"


_HOLDOUT_BY = Kind(_parse_holdout_by, "str")
_HOLDOUT = Kind(_parse_holdout, "str | Sequence[str] | Mapping[str, float | str]")
_WEIGHTS = Kind(_parse_weights, "str | Sequence[float | str]")


@dataclass(frozen=True)
class Ordering:
    shuffle: bool = option(False, "shuffle all the documents, or all the rows if they are packed already")
    seed: int = option(0, "the seed of --shuffle, --holdout and best-fit", NUMBER, "N")
    holdout: tuple[tuple[str, float], ...] = option(
        (),
        "move this share of the documents to a split of this name; may be repeated",
        _HOLDOUT,
        "NAME=FRACTION",
        repeats=True,
    )
    holdout_by: str = option(
        "position",
        "what decides a document's split; with content or a column, it stays the same when data is added",
        _HOLDOUT_BY,
        "position|content|column:NAME",
    )
    weights: tuple[float, ...] = option(
        (), "mix the sources so that they have these shares of the tokens", _WEIGHTS, "W,W,..."
    )
    max_tokens: int | None = option(None, "take at most this many tokens for training, such as 10B", COUNT, "N")
    repeat: bool = option(False, "read a source again if it has too few tokens for --max-tokens")
    reshuffle: bool = option(False, "with --shuffle and --repeat, shuffle each pass over a source anew")
