"""The one way to read YAML. Its size, its depth and the size of its expanded aliases are all bounded."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import yaml

from tokenbale._base import limits
from tokenbale._base.errors import DataError
from tokenbale._storage import storage
from tokenbale._storage.storage import File

MOST_LEVELS = 3 * limits.NESTING  # in a card, each level of a nested column takes two levels of YAML
MOST_VALUES = 500_000
MOST_CHARACTERS = 4 * limits.YAML_BYTES

_SHORTEN = "Shorten it, or use fewer aliases."
_TYPED = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_ALL_TEXT = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


def read(file: File, fix: str) -> Any:
    """The value in a YAML file."""
    limits.check_size(file.path, "the file", file.size, limits.YAML_BYTES, fix)
    return load(storage.read(file.path).to_pybytes(), file.path, fix)


def load(text: str | bytes, where: str, fix: str, *, first_line: int = 1, all_text: bool = False) -> Any:
    """The value in `text`. With `all_text`, every scalar stays a string, so that `no` and `1.10` are kept as typed.

    Bad YAML raises a DataError that names `where`, the line and `fix`. `text` starts on line `first_line` of its file.
    """
    with _reporting_errors(where, fix, first_line):
        _check_limits(text, where, fix)
        return yaml.load(text, _ALL_TEXT if all_text else _TYPED)


def compose(text: str, where: str, fix: str, *, first_line: int = 1) -> yaml.Node | None:
    """The nodes of `text`, or None if it is empty. A node's `start_mark.line` counts from 0 within `text`."""
    with _reporting_errors(where, fix, first_line):
        _check_limits(text, where, fix)
        return yaml.compose(text, _TYPED)


def events(text: str, where: str, fix: str, *, first_line: int = 1) -> list[yaml.Event]:
    """The parser's events for `text`, which show where its scalars, anchors and aliases are."""
    with _reporting_errors(where, fix, first_line):
        _check_limits(text, where, fix)
        return list(yaml.parse(text, _TYPED))


@contextmanager
def _reporting_errors(where: str, fix: str, first_line: int) -> Iterator[None]:
    try:
        yield
    # PyYAML raises the built-in errors for values such as `2024-13-45` and `!!bool maybe`.
    except (yaml.YAMLError, ValueError, LookupError, AttributeError, OverflowError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{where}, line {mark.line + first_line}" if mark else where
        problem = getattr(error, "problem", None) or str(error).partition("\n")[0]
        raise DataError(place, f"it is not valid YAML ({problem[:200]})", fix) from None


def _check_limits(text: str | bytes, where: str, fix: str) -> None:
    """Measure the document as if each alias were written out, without building it."""
    limits.check_size(where, "its YAML", len(text), limits.YAML_BYTES, fix)
    values = characters = 0
    anchors: dict[str, tuple[int, int, int]] = {}  # the values, characters and levels that each stands for
    starts: list[tuple[str | None, int, int]] = []  # of the open collections: anchor, and the counts before it
    deepest = [0]  # for the document and each open collection, the deepest level reached inside it
    for event in yaml.parse(text, _TYPED):
        if isinstance(event, yaml.ScalarEvent):
            values, characters = values + 1, characters + len(event.value)
            if event.anchor:
                anchors[event.anchor] = (1, len(event.value), 0)
        elif isinstance(event, yaml.CollectionStartEvent):
            starts.append((event.anchor, values, characters))
            deepest.append(len(starts))
            values += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, values_before, characters_before = starts.pop()
            level = deepest.pop()
            deepest[-1] = max(deepest[-1], level)
            if anchor:
                anchors[anchor] = (values - values_before, characters - characters_before, level - len(starts))
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                problem = f"the alias *{event.anchor} is undefined or contains itself"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)
            more_values, more_characters, levels = anchors[event.anchor]
            values, characters = values + more_values, characters + more_characters
            deepest[-1] = max(deepest[-1], len(starts) + levels)
        if deepest[-1] > MOST_LEVELS:
            raise DataError(where, f"its YAML is nested past the limit of {MOST_LEVELS} levels", fix)
        if values > MOST_VALUES or characters > MOST_CHARACTERS:
            limit = f"{MOST_VALUES:,} values or {MOST_CHARACTERS:,} characters"
            raise DataError(where, f"its YAML, with each alias written out, is past the limit of {limit}", _SHORTEN)
