"""What a caller asks for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from tokenbale._base.errors import DataError, UsageError
from tokenbale._model.parts import Source
from tokenbale._options.options import Options
from tokenbale._sources.opening import open_source, open_sources
from tokenbale._storage import storage


@dataclass(frozen=True)
class Opened:
    source: Source
    options: Options  # that apply to it
    location: str | None  # as an absolute path


@dataclass(frozen=True)
class Request:
    verb: str  # "pack", "convert" or "unpack"
    sources: Sequence[str | Source]
    options: Options
    source_options: Sequence[Options] = ()  # if set, the options that were given for each source alone
    parents: Mapping[int, str] = field(default_factory=dict)  # by position, sources that are the destination's configs

    def open(self, options: Options) -> list[Opened]:
        """Each source, opened and sound, with the options that apply to it."""
        if not self.sources:
            raise UsageError("Give at least one source.")
        each = [options.updated(own) for own in self.source_options] or [options] * len(self.sources)
        locations = [
            item for item, own in zip(self.sources, each, strict=True) if isinstance(item, str) and own == options
        ]
        alike = iter(open_sources(locations, options.reading) if locations else ())
        opened: list[Opened] = []
        for item, own in zip(self.sources, each, strict=True):
            location = storage.absolute(item) if isinstance(item, str) else None
            if isinstance(item, str):
                item = next(alike) if own == options else open_source(item, own.reading)
            item.require_sound()
            if not item.parts or not len(item.schema):
                raise DataError(
                    item.label or item.root, "it holds no rows", "Check the path, and that its writer finished."
                )
            if len(opened) in self.parents:
                item = _as_parent(item, self.parents[len(opened)])
            opened.append(Opened(item, own, location))
        return opened


def notes_on_shared_files(opened: Sequence[Opened]) -> list[str]:
    """Say so if two sources with the same options hold the same file, directly or through a link."""
    first_with: dict[str, int] = {}
    for number, item in enumerate(opened if len(opened) > 1 else ()):
        for entry in item.source.inventory:
            if entry.role != "data":
                continue
            first = first_with.setdefault(storage.resolve(storage.join(item.source.root, entry.path)), number)
            if first != number and opened[first].options == item.options:
                return [
                    f"Sources {first + 1} and {number + 1} both hold the file {entry.path}, so its rows are read "
                    "twice. If you did not mean that, leave out one of them."
                ]
    return []


def _as_parent(source: Source, config: str) -> Source:
    """The source under its config's name. The folder's name, card and other configs say nothing about it."""
    inventory = tuple(entry for entry in source.inventory if entry.role != "ignored")
    return replace(source, label=config, license=(), language=(), inventory=inventory)
