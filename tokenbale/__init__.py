"""Pack, convert, check and publish token corpora, with every token accounted for.

The names in `__all__`, and those of `tokenbale.builders`, are the public interface.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from tokenbale._core.errors import DataError, TokenbaleError, Unfinished, UsageError
from tokenbale._verbs.base import Report
from tokenbale._version import VERSION as __version__

if _TYPE_CHECKING:
    from tokenbale._verbs.carding import card
    from tokenbale._verbs.censusing import census
    from tokenbale._verbs.identifying import identify
    from tokenbale._verbs.inspecting import inspect
    from tokenbale._verbs.loading import load
    from tokenbale._verbs.pushing import push
    from tokenbale._verbs.repairing import repair
    from tokenbale._verbs.verifying import verify
    from tokenbale._verbs.writing import convert, pack, unpack

__all__ = [
    "DataError",
    "Report",
    "TokenbaleError",
    "Unfinished",
    "UsageError",
    "__version__",
    "card",
    "census",
    "convert",
    "identify",
    "inspect",
    "load",
    "pack",
    "push",
    "repair",
    "unpack",
    "verify",
]

# A verb is imported on first use, so that `--help` waits for no library.
_MODULES = {
    "card": "carding",
    "census": "censusing",
    "convert": "writing",
    "identify": "identifying",
    "inspect": "inspecting",
    "load": "loading",
    "pack": "writing",
    "push": "pushing",
    "repair": "repairing",
    "unpack": "writing",
    "verify": "verifying",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'tokenbale' has no attribute {name!r}")
    return getattr(_import_module(f"tokenbale._verbs.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
