"""The reading options in a dataset's card, such as `sep: ";"`. A reader obeys each one, or refuses the dataset."""

import codecs
from collections.abc import Callable, Mapping
from typing import Any

from tokenbale._base.errors import DataError
from tokenbale.converters.shared.files.layouts import Layout

Check = Callable[[Any], bool]

# These tune how `datasets` works, or how it types the values. They do not choose rows or fields.
_HARMLESS = {
    "batch_size", "block_size", "chunksize", "converters", "dtype", "engine", "features", "float_precision",
    "keep_default_na", "low_memory", "memory_map", "na_filter", "newlines_in_values", "use_threads",
    "on_bad_lines", "on_bad_files", "encoding_errors", "fragment_scan_options", "license", "language",
}  # fmt: skip


def obeyed(layout: Layout, checks: Mapping[str, Check]) -> dict[str, Any]:
    """The card's options that pass their check. Any other option that could change the rows becomes a problem."""
    options = {}
    for name, value in layout.card_options.items():
        if name in checks and checks[name](value):
            options[name] = value
        elif layout.card and _may_change_rows(name, value):
            problem = f"its reading option {name!r} has the value {str(value)[:80]!r}, which tokenbale cannot obey"
            fix = "Load the dataset with `datasets` and pass that object, or name the files with a glob."
            layout.problems.append(DataError(layout.card.path, problem, fix))
    return options


def _may_change_rows(name: str, value: Any) -> bool:
    if name == "na_values":  # the texts that stand for a missing value
        return value not in (None, "", [], [""])
    return name not in _HARMLESS and value is not None


def is_string(value: Any) -> bool:
    return isinstance(value, str)


def is_character(value: Any) -> bool:
    return isinstance(value, str) and len(value) == 1 and value not in "\r\n"


def is_count(value: Any) -> bool:
    return type(value) is int and 0 <= value < 1 << 31


def is_names(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, str) for item in value)


def is_encoding(value: Any) -> bool:
    try:
        "a".encode(value)
    except (LookupError, TypeError, ValueError):
        return False
    return True


def is_utf8(value: Any) -> bool:
    return is_encoding(value) and codecs.lookup(value).name in ("utf-8", "utf-8-sig")


def encoding_of(options: Mapping[str, Any]) -> str:
    """The encoding to decode with. For UTF-8, it is the one that removes a byte-order mark."""
    stated = options.get("encoding", "utf-8")
    return "utf-8-sig" if is_utf8(stated) else str(stated)
