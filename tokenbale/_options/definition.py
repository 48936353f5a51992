"""How an option and a verb are declared."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from tokenbale._options.values import SWITCH, Kind


@dataclass(frozen=True)
class Definition:
    help: str
    kind: Kind
    placeholder: str | None  # stands for the value in `--help`
    flag: str | None  # where the flag is not the keyword with dashes
    repeats: bool  # the flag may be given several times

    @property
    def metavar(self) -> str | None:
        """None for a switch."""
        if self.placeholder is None and self.kind.choices:
            return "|".join(self.kind.choices())
        return self.placeholder


def option(
    default: Any,
    help: str,
    kind: Kind = SWITCH,
    metavar: str | None = None,
    *,
    flag: str | None = None,
    repeats: bool = False,
) -> Any:
    """A field of a group of options."""
    return dataclasses.field(default=default, metadata={"definition": Definition(help, kind, metavar, flag, repeats)})


@dataclass(frozen=True)
class Verb:
    """A command, and the function of the same name in `tokenbale/_commands/`."""

    name: str
    summary: str
    arguments: str | None  # "SRC... -o": `...` is one or more, `[]` is optional. None where there is no command.
    options: str  # their names
    examples: tuple[str, ...] = ()
    help: Mapping[str, str] = field(default_factory=dict)  # for options that mean something of their own here
