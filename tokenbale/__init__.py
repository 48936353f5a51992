"""Pack, convert, check and publish token corpora, with every token accounted for.

The names in `__all__`, and those of `tokenbale.builders`, are the public interface.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from tokenbale._base.errors import DataError, TokenbaleError, Unfinished, UsageError
from tokenbale._commands.report import Report
from tokenbale._options.verbs import VERBS as _VERBS
from tokenbale._version import VERSION as __version__

if _TYPE_CHECKING:
    from tokenbale._commands.audit import audit
    from tokenbale._commands.build import build
    from tokenbale._commands.card import card
    from tokenbale._commands.census import census
    from tokenbale._commands.compare import compare
    from tokenbale._commands.convert import convert
    from tokenbale._commands.identify import identify
    from tokenbale._commands.inspect import inspect
    from tokenbale._commands.load import load
    from tokenbale._commands.open_rows import open_rows
    from tokenbale._commands.pack import pack
    from tokenbale._commands.push import push
    from tokenbale._commands.remove import remove
    from tokenbale._commands.repair import repair
    from tokenbale._commands.search import search
    from tokenbale._commands.unpack import unpack
    from tokenbale._commands.verify import verify

__all__ = [
    "DataError",
    "Report",
    "TokenbaleError",
    "Unfinished",
    "UsageError",
    "__version__",
    "audit",
    "build",
    "card",
    "census",
    "compare",
    "convert",
    "identify",
    "inspect",
    "load",
    "open_rows",
    "pack",
    "push",
    "remove",
    "repair",
    "search",
    "unpack",
    "verify",
]


if not _TYPE_CHECKING:  # so that a type checker rejects a name that does not exist

    def __getattr__(name: str) -> object:
        """A verb is imported on first use, so that `--help` waits for no library."""
        if name not in _VERBS:
            raise AttributeError(f"module 'tokenbale' has no attribute {name!r}")
        return getattr(_import_module(f"tokenbale._commands.{name}"), name)


def __dir__() -> list[str]:
    return __all__
