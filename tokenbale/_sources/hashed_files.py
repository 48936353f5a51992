"""Files that a manifest lists with their SHA-256. Each is checked before its rows are used."""

import hashlib
import threading
from dataclasses import dataclass

from tokenbale._base.errors import RESTORE, DataError
from tokenbale._model.config import StoredFile
from tokenbale._storage import storage
from tokenbale._storage.storage import File


@dataclass(frozen=True)
class HashedFile:
    """A file and the sha256 that it was written with."""

    file: File
    sha256: str

    def check(self) -> None:
        """Hash the file, once in each process."""
        with _locks.setdefault(self, threading.Lock()):
            if self not in _sound:
                if sha256_of(self.file.path) != self.sha256:
                    raise DataError(
                        self.file.path, "its sha256 is not the one in the manifest: it has changed", RESTORE
                    )
                _sound.add(self)

    def forget(self) -> None:
        """Let the next `check` hash the file again."""
        _sound.discard(self)


_sound: set[HashedFile] = set()
_locks: dict[HashedFile, threading.Lock] = {}


def sha256_of(path: str) -> str:
    digest = hashlib.sha256()
    with storage.open_file(path) as file:
        while block := file.read_buffer(8 << 20):
            digest.update(block)
    return digest.hexdigest()


def hashed_file(root: str, stored: StoredFile) -> HashedFile:
    """The file that the manifest of the folder `root` lists. It must exist, and is not hashed yet."""
    path = storage.join(root, stored.path)
    file = storage.stat(path)
    if file is None:
        raise DataError(path, "the manifest lists this file, and it is missing", RESTORE)
    return HashedFile(file, stored.sha256)
