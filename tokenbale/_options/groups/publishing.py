"""Options for cards and for the Hub."""

from dataclasses import dataclass

from tokenbale._options.definition import option
from tokenbale._options.values import (
    TEXT,
)


@dataclass(frozen=True)
class Publishing:
    private: bool = option(False, "create the repository as private")
    revision: str | None = option(None, "the branch on the Hub (default: main)", TEXT, "BRANCH")
    push: bool = option(False, "commit the new card of a dataset that is on the Hub")
