"""What the verbs share: their options, and the report that they return."""

import inspect
import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

from tokenbale._base import terminal
from tokenbale._base.fields import fields_of
from tokenbale._options.options import definitions_for

F = TypeVar("F", bound=Callable[..., Any])


class Report(Mapping[str, Any]):
    """The result of a verb. It maps the keys that `--json` prints, also as attributes; `str` gives the summary."""

    def __init__(self, facts: Mapping[str, Any], summary: str) -> None:
        self._facts: dict[str, Any] = {"ok": True, **json.loads(json.dumps(facts, default=_plain))}
        self._summary = terminal.escape(summary)

    def __getitem__(self, key: str) -> Any:
        return self._facts[key]

    def __getattr__(self, key: str) -> Any:
        if key.startswith("_") or key not in self._facts:
            raise AttributeError(key)
        return self._facts[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._facts)

    def __len__(self) -> int:
        return len(self._facts)

    def __str__(self) -> str:
        return self._summary

    def __repr__(self) -> str:
        return f"Report({self._facts!r})"


def _plain(value: object) -> Any:
    return fields_of(value) if hasattr(value, "__dataclass_fields__") else str(value)


def verb(function: F) -> F:
    """List each option in the signature of a verb's function, so that `help()` and notebooks show them."""
    signature = inspect.signature(function)
    parameters = [item for item in signature.parameters.values() if item.kind is not item.VAR_KEYWORD]
    parameters += [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None if definition.metavar else False)
        for name, definition in definitions_for(function.__name__).items()
    ]
    function.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    return function
