"""The `source` argument of a public function: paths, Python objects, or both."""

import os
from typing import Protocol

from tokenbale._base.errors import UsageError
from tokenbale._base.locations import Data
from tokenbale._base.reading import ReadOptions
from tokenbale._model.parts import Source
from tokenbale._sources import objects
from tokenbale._sources.opening import open_source
from tokenbale._storage import storage


class _Options(Protocol):
    @property
    def reading(self) -> ReadOptions: ...
    @property
    def work_dir(self) -> str | None: ...
    @property
    def ray(self) -> str | None: ...


def sources_of(given: Data, options: _Options, cache: str | None = None) -> list[str | Source]:
    """Each path as a string, and each object as an open source.

    An object's rows are saved in the folder `cache` for good, or else in a temporary folder while they are in use.
    """
    items = objects.list_sources(given)
    if all(isinstance(item, str) for item in items):
        return items
    if options.ray and not options.work_dir:
        raise UsageError(
            "Ray's workers cannot see a Python object. Give work_dir a folder or a bucket that they share, "
            "and its rows are saved there first."
        )
    work_dir = storage.absolute(options.work_dir) if options.work_dir else None
    if cache is None:
        scratch = objects.temporary_folder(work_dir)
    else:
        scratch = objects.Folder(storage.join(work_dir or storage.absolute(cache), "objects"))
    return [item if isinstance(item, str) else objects.open_object(item, scratch, options.reading) for item in items]


def one_source(given: Data, options: _Options) -> str | Source:
    if isinstance(given, str | os.PathLike):
        return os.fspath(given)
    sources = sources_of(given, options)
    if len(sources) != 1:
        raise UsageError(f"This function reads one source, and {len(sources)} were given.")
    return sources[0]


def opened_source(given: Data, options: _Options) -> Source:
    source = one_source(given, options)
    return open_source(source, options.reading) if isinstance(source, str) else source
