"""Options for cards and for the Hub."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tokenbale._options.definition import option
from tokenbale._options.values import ITEMS, TEXT, Kind, one_of


def _parse_descriptions(value: Any) -> tuple[tuple[str, str], ...]:
    """Pairs of a column and its description, from a mapping or from `COLUMN=TEXT`."""
    if isinstance(value, Mapping):
        return tuple((str(name), str(text)) for name, text in value.items())
    pairs = []
    for entry in value if isinstance(value, list | tuple) else [value]:
        name, equals, text = str(entry).partition("=")
        if not (equals and name.strip()):
            raise ValueError('expected COLUMN=TEXT, such as "score=Quality, from 0 to 5."')
        pairs.append((name.strip(), text.strip()))
    return tuple(pairs)


_DESCRIPTIONS = Kind(_parse_descriptions, "str | Sequence[str] | Mapping[str, str]")


@dataclass(frozen=True)
class Publishing:
    title: str | None = option(None, "the dataset's title", TEXT, "TEXT")
    license: tuple[str, ...] = option(
        (), "the dataset's licence, as the Hub names it, such as odc-by", ITEMS, "NAME", repeats=True
    )
    language: tuple[str, ...] = option((), "the dataset's languages, such as en,fr", ITEMS, "CODE,...", repeats=True)
    describe: tuple[tuple[str, str], ...] = option(
        (), "describe a column in the card; give it once for each column", _DESCRIPTIONS, "COLUMN=TEXT", repeats=True
    )
    private: bool = option(False, "create the repository as private")
    revision: str | None = option(None, "the branch on the Hub (default: main)", TEXT, "BRANCH")
    push: bool = option(False, "commit the new card of a dataset that is on the Hub")
    card: str | None = option(
        None,
        "publish the text of the local card or keep the Hub's, and likewise a file such as LICENSE that both sides "
        "changed (default: merge the cards, and stop at a conflict)",
        one_of("local", "hub"),
    )
