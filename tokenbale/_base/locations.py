"""Sources as the public functions take them."""

import os
from collections.abc import Iterable

from tokenbale._base.errors import UsageError

Location = str | os.PathLike[str]


def locations(sources: Location | Iterable[Location]) -> list[str]:
    items = sources if isinstance(sources, Iterable) and not isinstance(sources, str) else [sources]
    try:
        return [os.fspath(item) for item in items]
    except TypeError:
        problem = f"A source is a path or a URL, and this is a {type(sources).__name__}"
        raise UsageError(f"{problem}. Write a `datasets` object with `to_parquet` first.") from None
