"""The parsed options of one call."""

import dataclasses
import difflib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tokenbale._base.errors import UsageError
from tokenbale._base.reading import ReadOptions
from tokenbale._options.definition import Definition
from tokenbale._options.groups.census import Census
from tokenbale._options.groups.chat import Chat
from tokenbale._options.groups.checking import Checking
from tokenbale._options.groups.filtering import Filtering
from tokenbale._options.groups.ordering import Ordering
from tokenbale._options.groups.packing import Packing
from tokenbale._options.groups.publishing import Publishing
from tokenbale._options.groups.reading import Reading
from tokenbale._options.groups.running import Running
from tokenbale._options.groups.searching import Searching
from tokenbale._options.groups.tokenizing import Tokenizing
from tokenbale._options.groups.writing import Writing
from tokenbale._options.verbs import VERBS


@dataclass(frozen=True)
class Options(
    Reading, Tokenizing, Chat, Writing, Packing, Filtering, Ordering, Checking, Searching, Census, Publishing, Running
):
    given: frozenset[str] = frozenset()  # the names of the options that the caller set

    @staticmethod
    def parse(verb: str, values: Mapping[str, Any]) -> "Options":
        """Options from keywords or flags. None leaves an option at its default."""
        known = definitions_for(verb)
        parsed = {}
        for name, value in values.items():
            if name not in known:
                close = "".join(f" Did you mean {match!r}?" for match in difflib.get_close_matches(name, known, 1))
                raise UsageError(f"{verb} has no option {name!r}.{close}")
            if value is None:
                continue
            try:
                parsed[name] = known[name].kind.parse(value)
            except ValueError as error:
                raise UsageError(f"{flag_of(name)} {_as_typed(value)}: {error}.") from None
        given = frozenset(name for name, value in parsed.items() if value != () and value is not False)
        return Options(**parsed, given=given)

    def updated(self, other: "Options") -> "Options":
        """These options, with those that were given in `other` set as they are there."""
        return dataclasses.replace(
            self, **{name: getattr(other, name) for name in other.given}, given=self.given | other.given
        )

    @property
    def reading(self) -> ReadOptions:
        """The part of these options that readers get."""
        same = {
            field.name: getattr(self, field.name)
            for field in dataclasses.fields(ReadOptions)
            if field.name in DEFINITIONS
        }
        prefers_text = bool(self.tokenizer and not self.from_tokenizer)
        return ReadOptions(**same, prefers_text=prefers_text, reads_start_only=bool(self.max_tokens))

    @property
    def unwanted(self) -> set[str]:
        """`drop_columns`, casefolded."""
        return {name.casefold() for name in self.drop_columns}


def _as_typed(value: Any) -> str:
    text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    return text if len(text) < 200 and text.isprintable() else f"<{type(value).__name__}>"


_FIELDS = [(group.__name__, field) for group in Options.__bases__ for field in dataclasses.fields(group)]
DEFINITIONS: dict[str, Definition] = {field.name: field.metadata["definition"] for _, field in _FIELDS}
GROUP_OF = {field.name: title for title, field in _FIELDS}


def definitions_for(verb: str) -> dict[str, Definition]:
    names = VERBS[verb].options.split()
    return {name: definition for name, definition in DEFINITIONS.items() if name in names}


def help_of(name: str, verb: str | None = None) -> str:
    if verb and name in VERBS[verb].help:
        return VERBS[verb].help[name]
    definition = DEFINITIONS[name]
    default = getattr(Options, name)
    states_its_default = "(default: " in definition.help
    if definition.metavar and default not in (None, ()) and not states_its_default:
        return f"{definition.help} (default: {default})"
    return definition.help


def flag_of(name: str) -> str:
    return DEFINITIONS[name].flag or "--" + name.replace("_", "-")
