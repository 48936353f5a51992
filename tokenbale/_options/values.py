"""The kinds of value that options take. A parser accepts a flag's text or a Python value, and raises ValueError."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tokenbale._base.quantities import parse_count, parse_size


@dataclass(frozen=True)
class Kind:
    parse: Callable[[Any], Any]
    annotation: str  # the Python values that it accepts, for editors and type checkers
    choices: Callable[[], Sequence[str]] | None = None


def parse_text(value: Any) -> str:
    if not isinstance(value, str | os.PathLike) or not os.fspath(value):
        raise ValueError("expected a name or a path")
    return str(os.fspath(value))


def _parse_switch(value: Any) -> bool:
    if not isinstance(value, bool):
        raise ValueError("expected True or False")
    return value


def parse_items(value: Any) -> tuple[str, ...]:
    """The items of `a,b`, of a repeated flag, or of a Python sequence."""
    values = value if isinstance(value, list | tuple) else [value]
    return tuple(item.strip() for entry in values for item in str(entry).split(",") if item.strip())


def _above_zero(parse: Callable[[Any], int]) -> Callable[[Any], int]:
    def parse_positive(value: Any) -> int:
        number = parse(value)
        if number < 1:
            raise ValueError("expected a number above 0")
        return number

    return parse_positive


def parse_token_id(value: Any) -> int:
    if not re.fullmatch(r"\d[\d_]{0,17}", str(value).strip(), re.ASCII):
        raise ValueError("expected a token id, such as 50256")
    return int(str(value).replace("_", ""))


def parse_fraction(text: str) -> float:
    """The number in `0.25` or in `25%`."""
    try:
        return float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        raise ValueError(f"{text!r} is not a number") from None


def one_of(*words: str) -> Kind:
    return listed_by(lambda: words)


def listed_by(choices: Callable[[], Sequence[str]]) -> Kind:
    """One of the words that `choices` returns when the value is parsed."""

    def parse_choice(value: Any) -> str:
        word = str(value).strip().lower().replace("_", "-")
        if word not in choices():
            raise ValueError(f"expected one of {', '.join(choices())}")
        return word

    return Kind(parse_choice, "str", choices)


SWITCH = Kind(_parse_switch, "bool")
TEXT = Kind(parse_text, "str")
PATH = Kind(parse_text, "Location")
ITEMS = Kind(parse_items, "str | Sequence[str]")
NUMBER = Kind(parse_count, "int | float | str")
COUNT = Kind(_above_zero(parse_count), "int | float | str")
SIZE = Kind(_above_zero(parse_size), "int | float | str")
TOKEN_ID = Kind(parse_token_id, "int | str")
