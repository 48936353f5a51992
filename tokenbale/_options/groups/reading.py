"""Options that say which files and columns of a source to read."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tokenbale._base.names import DTYPES
from tokenbale._options.definition import option
from tokenbale._options.values import ITEMS, TEXT, Kind, listed_by, one_of
from tokenbale.converters import formats


def _parse_split_files(value: Any) -> tuple[str, ...]:
    """Each "NAME=GLOB" of a repeated flag, or of a mapping from a split's name to one glob or several."""
    if isinstance(value, Mapping):
        value = [f"{name}={glob}" for name, globs in value.items() for glob in _as_list(globs)]
    entries = tuple(str(entry).strip() for entry in _as_list(value))
    if not all(re.fullmatch(r"\w{1,100}=.+", entry, re.ASCII) for entry in entries):
        raise ValueError("expected a split's name and a glob, such as 'validation=dev-*.jsonl'")
    return entries


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


_SPLIT_FILES = Kind(_parse_split_files, "str | Sequence[str] | Mapping[str, str | Sequence[str]]")


@dataclass(frozen=True)
class Reading:
    column: str | None = option(
        None, "the column that holds token ids or text (default: found by its name)", TEXT, "NAME"
    )
    drop_columns: tuple[str, ...] = option((), "columns to leave out", ITEMS, "NAME,...", repeats=True)
    input_format: str | None = option(
        None,
        "the format to read, if a folder holds several or the file names do not show it",
        listed_by(formats.readable),
        "FORMAT",
    )
    split_files: tuple[str, ...] = option(
        (),
        "put the files that GLOB matches in the split NAME, whatever their names or the card say; may be repeated",
        _SPLIT_FILES,
        "NAME=GLOB",
        repeats=True,
    )
    input_config: str | None = option(None, "the config to read, if the source has several", TEXT, "NAME")
    input_split: str | None = option(None, "read only this split (default: every split)", TEXT, "NAME")
    input_dtype: str | None = option(
        None, "the type of the ids, such as uint16, for files that do not state it", one_of(*DTYPES), "DTYPE"
    )
    input_rows: str | None = option(
        None,
        "whether each row of the source is a document or is packed "
        "(default: read from tokenbale.json, or guessed from the row lengths)",
        one_of("documents", "packed"),
    )
    in_order: bool = option(False, "the rows were never shuffled, so join a document that continues in the next row")
    on_error: str = option(
        "stop", "what to do with a broken text record; skip goes on and lists each one", one_of("stop", "skip")
    )
