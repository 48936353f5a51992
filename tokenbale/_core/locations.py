"""Sources as the public functions take them."""

import os
from collections.abc import Iterable

Location = str | os.PathLike[str]


def locations(sources: Location | Iterable[Location]) -> list[str]:
    return [os.fspath(item) for item in ([sources] if isinstance(sources, str | os.PathLike) else sources)]
