"""Finds what `--holdout-by column:NAME` names in each source."""

from collections.abc import Sequence

import pyarrow as pa

from tokenbale._base.errors import UsageError
from tokenbale._model.columns import JSON_TEXT, mark, named
from tokenbale._pipeline.spec import Role, SourceSpec
from tokenbale._pipeline.steps.holdout import Key


def holdout_key(name: str, sources: Sequence[SourceSpec]) -> Key:
    """A column of that name comes first, then a key in folder names, and then a nested field."""
    in_folders: dict[str, str | None] = {}
    places: set[tuple[str, ...]] = set()
    for source in sources:
        keys = {} if _has_column(source, name) else _folder_keys(source, name)
        in_folders |= keys
        if not keys:
            places.add(_place(source, name))
    if len(places) > 1:
        raise UsageError(
            f"--holdout-by column:{name} names a column in one source, and a nested field in another. "
            "Convert each source with its holdout by itself, and then join the results."
        )
    column, *path = places.pop() if places else (name,)
    return Key(name, column, tuple(path), in_folders)


def _has_column(source: SourceSpec, name: str) -> bool:
    return name.casefold() in {column.strip().casefold() for column in source.source.schema.names}


def _folder_keys(source: SourceSpec, name: str) -> dict[str, str | None]:
    """The key's value for each file, or nothing if no file of the source has that key."""
    found = {
        file: value
        for file, keys in source.source.partitions.items()
        for key, value in keys.items()
        if key.casefold() == name.casefold()
    }
    return dict.fromkeys(part.where for part in source.source.parts) | found if found else {}


def _place(source: SourceSpec, name: str) -> tuple[str, ...]:
    """The column, and then the path of the field inside it."""
    first, *path = name.split(".")
    if _has_column(source, name) or not _has_column(source, first):
        first, path = name, []
    field = source.source.schema.field(named(source.source.schema, first, source.label))
    if source.roles[field.name] is Role.DROPPED and field.name.casefold() in source.unwanted:
        raise UsageError(
            f"--holdout-by column:{name} needs the column {field.name!r}, and --drop-columns removes it first. "
            "Keep the column. Or hold out with convert first, and drop the column in a second run, "
            "which keeps the splits."
        )
    if source.roles[field.name] is not Role.PER_DOCUMENT:
        raise UsageError(
            f"--holdout-by column:{name} needs a column that is kept as it is. For the text or the ids, "
            "give --holdout-by content."
        )
    if not (mark(field, JSON_TEXT) or _has_field(field.type, path)):
        raise UsageError(
            f"--holdout-by column:{name}: in {source.label}, the column {field.name!r} has no field "
            f"{'.'.join(path)!r}. It holds {field.type}."
        )
    return (first, *path)


def _has_field(kind: pa.DataType, path: Sequence[str]) -> bool:
    for name in path:
        if not pa.types.is_struct(kind) or kind.get_field_index(name) < 0:
            return False
        kind = kind.field(name).type
    return True
