"""Options that say which files and columns of a source to read."""

from dataclasses import dataclass

from tokenbale._base.names import DTYPES
from tokenbale._options.definition import option
from tokenbale._options.values import (
    ITEMS,
    TEXT,
    one_of,
)


@dataclass(frozen=True)
class Reading:
    column: str | None = option(
        None, "the column that holds token ids or text (default: found by its name)", TEXT, "NAME"
    )
    drop_columns: tuple[str, ...] = option((), "columns to leave out", ITEMS, "NAME,...", repeats=True)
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
