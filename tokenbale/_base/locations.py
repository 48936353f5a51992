"""Sources as the public functions take them."""

import os
from collections.abc import Iterable
from typing import Any, Protocol

from tokenbale._base.errors import UsageError

Location = str | os.PathLike[str]


class _ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


# A path, a `datasets` dataset, a table, an iterable of dicts, or a list of these.
Data = Location | _ArrowStream | Iterable[Any]


def locations(sources: Location | Iterable[Location]) -> list[str]:
    items = sources if isinstance(sources, Iterable) and not isinstance(sources, str) else [sources]
    try:
        return [os.fspath(item) for item in items]
    except TypeError:
        problem = f"This function takes a path or a URL, and this is a {type(sources).__name__}"
        raise UsageError(f"{problem}. Write the rows to a folder with `tokenbale.convert` first.") from None
