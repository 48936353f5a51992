"""The SHA-256 of files, remembered on this machine so that a file is hashed once and not at every start."""

import os
import re
from contextlib import suppress
from functools import lru_cache

from tokenbale._model import records
from tokenbale._sources.hashed_files import sha256_of
from tokenbale._storage import storage
from tokenbale._storage.storage import File


def cache_folder(name: str) -> str:
    """A folder for what this machine remembers between runs."""
    return storage.join(storage.absolute(os.environ.get("XDG_CACHE_HOME") or "~/.cache"), "tokenbale", name)


def remembered_sha256(file: File) -> str:
    """The file's hash. A file that was written to since it was last hashed is hashed again."""
    # A copy can keep the size and the modification time of the file that it replaces, but not its change time.
    changed_at = 0 if storage.is_remote(file.path) else os.stat(file.path).st_ctime_ns
    return _sha256(file, changed_at)


@lru_cache(maxsize=1 << 16)
def _sha256(file: File, changed_at: int) -> str:
    note = storage.join(cache_folder("sha256"), records.fingerprint(file, changed_at))
    with suppress(OSError):
        known = storage.read(note).to_pybytes()
        if re.fullmatch(rb"[0-9a-f]{64}", known):
            return str(known.decode())
    digest = sha256_of(file.path)
    storage.require_unchanged(file)
    with suppress(OSError):  # without a writable cache, each process hashes for itself
        storage.write(note, digest.encode())
    return digest
