"""Buckets, Hub datasets and web servers, behind the functions of `storage`. Nothing here caches what can change."""

import errno
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from importlib import import_module
from typing import BinaryIO, Protocol, cast

from tokenbale._base.limits import MIB
from tokenbale._storage import buckets, downloads
from tokenbale._storage.remote_file import RemoteFile
from tokenbale._storage.retry import retrying, status_of
from tokenbale._storage.urls import Entry, check, glob_root, is_web, scheme
from tokenbale._storage.urls import public as public
from tokenbale._storage.urls import require_writable as require_writable

_DELETES_AT_ONCE = 1000  # S3's limit


class _Reader(Protocol):
    """A module whose functions make one attempt, and raise whatever their library does."""

    def stat(self, url: str) -> Entry | None: ...
    def walk(self, url: str) -> list[Entry]: ...
    def glob(self, pattern: str) -> list[Entry]: ...
    def read(self, url: str, start: int, stop: int | None) -> bytes: ...


def _reader(url: str) -> _Reader:
    check(url)
    if scheme(url) == "hf":
        name = "hub_files"
    elif is_web(url):
        name = "web"
    else:
        name = "buckets"
    return cast(_Reader, import_module(f"tokenbale._storage.{name}"))


def stat(url: str) -> Entry | None:
    with suppress(FileNotFoundError):
        return retrying(url, partial(_reader(url).stat, url))
    return None


def walk(url: str) -> list[Entry]:
    with suppress(FileNotFoundError):
        return retrying(url, partial(_reader(url).walk, url))
    return []


def glob(pattern: str) -> list[Entry]:
    """As in a shell, wildcards match no dot-files or dot-folders unless the pattern spells a leading dot."""
    with suppress(FileNotFoundError):
        found, skipped = retrying(pattern, partial(_reader(pattern).glob, pattern)), len(glob_root(pattern))
        return [entry for entry in found if "/." in pattern[skipped:] or "/." not in entry[0][skipped:]]
    return []


def _existing(url: str) -> Entry:
    entry = stat(url)
    if entry is None:
        raise FileNotFoundError(errno.ENOENT, "No such file", url)
    return entry


def open_file(url: str) -> BinaryIO:
    return cast(BinaryIO, RemoteFile(_existing(url), read, stat))


def read(url: str, start: int, stop: int | None) -> bytes:
    copy = downloads.copy_of(url)
    return copy.read(start, stop, partial(_download, url)) if copy else _download(url, start, stop)


def _download(url: str, start: int, stop: int | None) -> bytes:
    reader = _reader(url)
    if stop is not None and stop <= start:  # servers answer an empty range with the whole file
        _existing(url)
        return b""

    def attempt() -> bytes:
        try:
            return reader.read(url, start, stop)
        except Exception as error:
            if status_of(error) == 416:  # the range starts past the end
                return b""
            raise

    return retrying(url, attempt)


@contextmanager
def create(url: str) -> Iterator[BinaryIO]:
    require_writable(url)
    # Streaming to the final name would publish partial bytes after an exception, and could not be repeated.
    with tempfile.NamedTemporaryFile(prefix="tokenbale-") as file:
        yield cast(BinaryIO, file)
        file.flush()
        retrying(url, partial(buckets.upload, file.name, url))


def move(source: str, target: str) -> None:
    """Copy, then delete. Each step is retried separately, so a lost response does no harm."""
    require_writable(source)
    require_writable(target)
    if source == target:
        return
    if scheme(source) == scheme(target):
        retrying(source, partial(buckets.copy, source, target))
    else:
        with open_file(source) as old, create(target) as new:
            shutil.copyfileobj(old, new, 16 * MIB)
    remove([source])


def remove(urls: list[str]) -> None:
    by_bucket = defaultdict(list)
    for url in urls:
        require_writable(url)
        by_bucket[tuple(url.split("/", 3)[:3])].append(url)
    for found in by_bucket.values():
        for start in range(0, len(found), _DELETES_AT_ONCE):
            retrying(found[start], partial(buckets.delete, found[start : start + _DELETES_AT_ONCE]))
