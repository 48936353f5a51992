"""Dataclass fields as JSON, where a field that a later release added is left out while it is empty."""

import dataclasses
from typing import Any


def optional(default: Any = None) -> Any:
    """A dataclass field that `fields_of` leaves out while it is empty. Pass `dict` for an empty dict."""
    if default is dict:
        return dataclasses.field(default_factory=dict, metadata={"optional": True})
    return dataclasses.field(default=default, metadata={"optional": True})


def fields_of(record: Any) -> dict[str, Any]:
    """The fields of a dataclass by name, without the `optional` ones that are empty."""
    values = {field: getattr(record, field.name) for field in dataclasses.fields(record)}
    return {field.name: value for field, value in values.items() if not (field.metadata and value in (None, (), {}))}
