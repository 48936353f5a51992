"""Finds damaged and changed shards while they are read, without hashing whole files at every start."""

import os
from collections import Counter, defaultdict
from dataclasses import dataclass

from tokenbale._base.errors import RESTORE, DataError
from tokenbale._model.parts import Part, Source
from tokenbale._reader.hashes import remembered_sha256
from tokenbale._storage import storage
from tokenbale._storage.storage import File


@dataclass(frozen=True)
class Guard:
    """The files that one part depends on."""

    files: tuple[File, ...] = ()
    hashed: tuple[tuple[File, str], ...] = ()  # those that only a hash can vouch for, each with the manifest's

    def check(self) -> None:
        for file in self.files:
            require_unchanged(file)
        for file, expected in self.hashed:
            if remembered_sha256(file) != expected:
                raise DataError(file.path, "its sha256 is not the one in the manifest: it has changed", RESTORE)


def require_unchanged(file: File) -> None:
    try:
        storage.require_unchanged(file)
    except DataError:
        fix = "Restore the file, or open the dataset again once nothing writes to it."
        raise DataError(file.path, "it has changed or was removed since the dataset was opened", fix) from None


def guards_of(source: Source, split: str, *, hash_files: bool) -> list[Guard]:
    """A guard for each part of the split."""
    parts = source.splits[split]
    if source.config is None:
        return _foreign_guards(source, parts)
    files = {file.path: file for file in source.files}
    shards = {storage.join(source.root, item.files[0].path): item for item in source.config.splits[split].shards}
    sizes = Counter(file.size for shard in source.config.shards for file in shard.files)
    guards = []
    for part in parts:
        shard = shards[part.where]
        # Checksums find damage, and the size tells a shard from the others, unless two have the same size.
        vouched = [file for file in shard.files if part.has_checksums and sizes[file.size] == 1]
        listed = {item: files[storage.join(source.root, item.path)] for item in (*shard.files, shard.sidecar) if item}
        hashed = [(file, item.sha256) for item, file in listed.items() if hash_files and item not in vouched]
        guards.append(Guard(tuple(listed.values()), tuple(hashed)))
    return guards


def _foreign_guards(source: Source, parts: tuple[Part, ...]) -> list[Guard]:
    """The guards for another tool's files. A part depends on its file `a.bin`, and on `a.idx` or `a.bin.index`."""
    by_stem = defaultdict(list)
    for file in source.files:
        by_stem[os.path.splitext(file.path)[0]].append(file)
    return [Guard((*by_stem[os.path.splitext(part.where)[0]], *by_stem[part.where])) for part in parts]
