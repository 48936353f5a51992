"""What a published dataset, or a folder, holds at one moment."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

from tokenbale._model import records
from tokenbale._model.config import StoredFile
from tokenbale._model.folder import CARD, MANIFEST, NOT_DATA
from tokenbale._model.manifest import EMPTY, Manifest, read_manifest
from tokenbale._storage import storage
from tokenbale.cards.document import parse_card, read_card
from tokenbale.cards.metadata import listed_files
from tokenbale.converters.shared.files.layouts import matching

# While a change takes several commits, this file lists the files that no config may need. If the change is
# interrupted, the next one deletes those that it does not need either.
LEFTOVERS = ".tokenbale-leftovers.json"

_SMALL = 10**7  # the Hub names every larger file by its SHA-256


@dataclass(frozen=True)
class Published:
    root: str | None  # a folder, or a repository at one commit; None for a repository that does not exist yet

    @cached_property
    def files(self) -> dict[str, storage.File]:
        if self.root is None:
            return {}
        return {storage.relative(file.path, self.root): file for file in storage.walk(self.root, hidden=True)}

    @cached_property
    def card(self) -> str | None:
        return read_card(self.files[CARD].path) if CARD in self.files else None

    @cached_property
    def manifest(self) -> Manifest:
        if self.root is None or MANIFEST not in self.files:
            return EMPTY
        return read_manifest(self.root) or EMPTY

    @cached_property
    def patterns(self) -> dict[str, list[str]]:
        """The paths and globs that the card lists for each config."""
        where = storage.join(self.root or "", CARD)
        return listed_files(parse_card(self.card or "", where).header, where)

    @cached_property
    def config_files(self) -> dict[str, list[str]]:
        """The files of each config, as the manifest lists them, or else the card."""
        ours = {config.name: [file.path for file in config.files] for config in self.manifest.configs}
        data = {path: file for path, file in self.files.items() if _may_be_data(path)}
        return ours | {name: matching(data, globs) for name, globs in self.patterns.items() if name not in ours}

    @cached_property
    def leftovers(self) -> list[str]:
        """The files that an interrupted change left in a repository. In a downloaded copy, the list means nothing."""
        if LEFTOVERS not in self.files or not self.files[LEFTOVERS].path.startswith("hf://"):
            return []
        try:
            listed = records.load(list[str], records.read_json(self.files[LEFTOVERS], "Delete this file on the Hub."))
        except ValueError:
            return []
        return [path for path in listed if path not in (CARD, MANIFEST, LEFTOVERS)]

    def has_bytes(self, path: str, data: bytes) -> bool:
        """Whether the Hub has this content at `path`. It names a file as git does, or by its SHA-256."""
        names = git_name(data), hashlib.sha256(data).hexdigest()
        return path in self.files and self.files[path].version in names

    def has_file(self, folder: str, file: StoredFile) -> bool:
        """Whether the Hub has the same content as this file of a folder."""
        there = self.files.get(file.path)
        if there is None or there.size != file.size:
            return False
        if there.version == file.sha256 or file.size > _SMALL:
            return there.version == file.sha256
        return self.has_bytes(file.path, storage.read(storage.join(folder, file.path)).to_pybytes())


def _may_be_data(path: str) -> bool:
    return not (path == MANIFEST or "/." in f"/{path}" or NOT_DATA.fullmatch(path))


def git_name(data: bytes) -> str:
    """The hash by which git knows a file with this content."""
    return hashlib.sha1(b"blob %d\0%b" % (len(data), data)).hexdigest()
