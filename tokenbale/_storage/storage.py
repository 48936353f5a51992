"""Files by path. A path is an absolute local path or an fsspec URL; `remote` serves the URLs."""

import os
import posixpath
import re
import stat as modes
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from glob import iglob
from typing import BinaryIO

import pyarrow as pa

from tokenbale._base.errors import CHANGED, DataError
from tokenbale._storage import remote
from tokenbale._storage.syncing import SyncingFile

_NUMBER = re.compile(r"([0-9]+)")


@dataclass(frozen=True)
class File:
    """A file as it was when listed. `version` (mtime or ETag) changes when the file does."""

    path: str
    size: int
    version: str

    def __hash__(self) -> int:
        return hash(self.path)  # a string keeps its hash, and large listings look each file up many times


def is_remote(path: str) -> bool:
    return "://" in path


def absolute(location: str | os.PathLike[str]) -> str:
    path = os.fspath(location).removeprefix("file://")
    return path.rstrip("/") if is_remote(path) else os.path.abspath(os.path.expanduser(path)).replace(os.sep, "/")


def join(folder: str, *names: str) -> str:
    return posixpath.join(folder, *names)


def parent(path: str) -> str:
    return posixpath.dirname(path)


def name(path: str) -> str:
    return path.rpartition("/")[2]


def relative(path: str, folder: str) -> str:
    return path.removeprefix(folder.rstrip("/") + "/")


def contains(folder: str, path: str) -> bool:
    """Whether `path` is `folder` or lies below it, links resolved."""
    folder, path = resolve(folder), resolve(path)
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def resolve(path: str) -> str:
    """The path with every link resolved. A URL has none."""
    return path if is_remote(path) else os.path.realpath(path).replace(os.sep, "/")


def lies_inside(folder: str, path: str) -> bool:
    """Whether replacing or deleting `path` changes only what is inside `folder`.

    Links to folders on the way are resolved. A link at `path` itself is not, because those operations act on the link.
    """
    if is_remote(path) and ".." in path.split("/"):
        return False
    return name(path) not in ("", ".", "..") and contains(folder, parent(path))


def require_inside(folder: str, paths: Iterable[str]) -> None:
    """Refuse to go on if one of these paths leads out of `folder`."""
    # Paths in one folder share their answer, and resolving links is slow on a network file system.
    for path in {parent(path): path for path in paths}.values():
        if not lies_inside(folder, path):
            problem = f"it leads out of {folder}, to {resolve(path)}, and tokenbale changes nothing out there"
            raise DataError(path, problem, "If a folder on this path is a link, replace the link with a real folder.")


def stays_inside(listed: str) -> bool:
    """Whether a path that an index lists names something below the index's own folder."""
    steps = re.split(r"[/\\]", listed)
    return bool(steps[0]) and ".." not in steps and ":" not in steps[0] and "\0" not in listed


def natural(path: str) -> tuple[tuple[tuple[str | int, ...], ...], str]:
    """Sort key that puts `part-2` before `part-10`."""
    folder, slash, last = path.rpartition("/")
    return (*(_natural_folder(folder) if slash else ()), _natural_step(last)), path


@lru_cache(maxsize=256)
def _natural_folder(folder: str) -> tuple[tuple[str | int, ...], ...]:
    return tuple(map(_natural_step, folder.split("/")))


def _natural_step(step: str) -> tuple[str | int, ...]:
    pieces = _NUMBER.split(step)
    pieces[1::2] = map(int, pieces[1::2])
    return tuple(pieces)


def stat(path: str) -> File | None:
    """The file at `path`, or None where there is nothing or a folder."""
    if is_remote(path):
        found = remote.stat(path)
        return File(*found) if found else None
    try:
        status = os.stat(path)
    except (FileNotFoundError, NotADirectoryError, UnicodeEncodeError):  # the locale may be unable to spell the name
        return None
    return File(path, status.st_size, str(status.st_mtime_ns)) if modes.S_ISREG(status.st_mode) else None


def require_unchanged(file: File) -> None:
    if file.path.startswith("hf://"):
        return  # it is pinned to a commit
    if stat(file.path) != file:
        raise DataError(file.path, "it has changed since the run began", CHANGED)


def walk(folder: str, *, hidden: bool = False, links: bool = True) -> list[File]:
    """Every file below `folder`, in natural order. `hidden` includes the names that start with a dot.

    Without `links`, no link below `folder` is followed. Each link is then listed as a small file of its own.
    """
    if is_remote(folder):
        found = [File(*entry) for entry in remote.walk(folder)]
        return _sorted(file for file in found if hidden or "/." not in "/" + relative(file.path, folder))
    return _sorted(map(stat if links else _stat_link, _local_paths(folder, hidden, links, ())))


def _local_paths(folder: str, hidden: bool, links: bool, above: tuple[str, ...]) -> Iterator[str]:
    """The path of everything but folders. `above` holds the real paths of the folders that led here."""
    try:
        with os.scandir(folder) as found:
            entries = [entry for entry in found if hidden or not entry.name.startswith(".")]
    except (FileNotFoundError, NotADirectoryError):
        return
    above = (*above, resolve(folder))
    for entry in entries:
        path = join(folder, entry.name)
        if not entry.is_symlink():
            is_folder = entry.is_dir()
        else:
            is_folder = links and os.path.isdir(path)
            if is_folder and any(contains(path, earlier) for earlier in above):
                continue  # following it would go round in a circle
        if is_folder:
            yield from _local_paths(path, hidden, links, above)
        else:
            yield path


def _stat_link(path: str) -> File | None:
    """Like `stat`, but it describes a link itself."""
    try:
        status = os.lstat(path)
    except FileNotFoundError:
        return None
    return File(path, status.st_size, str(status.st_mtime_ns))


def glob(pattern: str) -> list[File]:
    if is_remote(pattern):
        return _sorted(File(*entry) for entry in remote.glob(pattern))
    return _sorted(map(stat, iglob(pattern, recursive=True)))


def _sorted(files: Iterable[File | None]) -> list[File]:
    return sorted(filter(None, files), key=lambda file: natural(file.path))


def open_file(path: str) -> pa.NativeFile:
    """Open a seekable stream. It is not memory-mapped, because a mapped file that shrinks kills the process."""
    return pa.PythonFile(remote.open_file(path), mode="r") if is_remote(path) else pa.OSFile(os.fsencode(path))


def read(path: str, start: int = 0, stop: int | None = None) -> pa.Buffer:
    """The bytes in `[start, stop)`, fewer where the file ends before `stop`."""
    if is_remote(path):
        return pa.py_buffer(remote.read(path, start, stop))
    with pa.OSFile(os.fsencode(path)) as file:
        size = file.size()
        file.seek(min(start, size))
        return file.read_buffer(max(0, min(size, size if stop is None else stop) - start))


@contextmanager
def create(path: str) -> Iterator[BinaryIO]:
    """Write a file. It appears at `path`, complete and synced to disk, when the block ends without an error."""
    if is_remote(path):
        with remote.create(path) as file:
            yield file
        return
    os.makedirs(parent(path), exist_ok=True)
    temporary = join(parent(path), f".{uuid.uuid4().hex}.tmp")
    try:
        with SyncingFile(temporary) as file:
            yield file
            file.sync()
        os.replace(temporary, path)
    except OSError as error:
        if error.errno and not error.filename:
            error.filename = parent(path)
        raise
    finally:
        with suppress(FileNotFoundError):
            os.remove(temporary)


def write(path: str, data: bytes) -> None:
    with create(path) as file:
        file.write(data)


def remove_empty_folders(path: str) -> None:
    """Remove the empty folders at and below a local path. A write that failed can leave some."""
    for folder, _, _ in () if is_remote(path) else os.walk(path, topdown=False):
        with suppress(OSError):
            os.rmdir(folder)


def move(source: str, target: str, *, within: str | None = None) -> None:
    """Rename a file, replacing any at `target`. Both paths must lie inside the folder `within`, if it is given."""
    if within is not None:
        require_inside(within, [source, target])
    if is_remote(source):
        remote.move(source, target)
    else:
        os.makedirs(parent(target), exist_ok=True)
        os.replace(source, target)


def sync_folders(paths: Iterable[str]) -> None:
    """Sync the folders of these paths, so that renames in them survive a power cut."""
    for folder in {parent(path) for path in paths if not is_remote(path) and os.name != "nt"}:
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)


def remove(paths: Iterable[str], *, up_to: str) -> None:
    """Delete these files where they exist, then the folders below `up_to` that this leaves empty.

    If a path leads out of `up_to`, nothing is deleted.
    """
    paths = list(paths)
    require_inside(up_to, paths)
    if is_remote(up_to):
        remote.remove(paths)
        return
    for path in paths:
        with suppress(FileNotFoundError):
            os.remove(path)
    for folder in sorted({parent(path) for path in paths}, reverse=True):
        with suppress(OSError):
            while folder.startswith(up_to.rstrip("/") + "/"):
                os.rmdir(folder)
                folder = parent(folder)
