"""Files by path. A path is an absolute local path or an fsspec URL; `remote` serves the URLs."""

import os
import posixpath
import re
import stat as modes
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from glob import iglob
from typing import BinaryIO

import pyarrow as pa

from tokenbale._base.errors import CHANGED, DataError
from tokenbale._storage import remote


@dataclass(frozen=True)
class File:
    """A file as it was when listed. `version` (mtime or ETag) changes when the file does."""

    path: str
    size: int
    version: str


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
    return posixpath.basename(path)


def relative(path: str, folder: str) -> str:
    return path.removeprefix(folder.rstrip("/") + "/")


def contains(folder: str, path: str) -> bool:
    """Whether `path` is `folder` or lies below it, links resolved."""
    folder, path = (item if is_remote(item) else os.path.realpath(item) for item in (folder, path))
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def stays_inside(listed: str) -> bool:
    """Whether a path that an index lists names something below the index's own folder."""
    steps = re.split(r"[/\\]", listed)
    return bool(steps[0]) and ".." not in steps and ":" not in steps[0] and "\0" not in listed


def natural(path: str) -> tuple[list[list[str | int]], str]:
    """Sort key that puts `part-2` before `part-10`."""
    steps = (re.split(r"([0-9]+)", step) for step in path.split("/"))
    return [[int(piece) if i % 2 else piece for i, piece in enumerate(step)] for step in steps], path


def stat(path: str) -> File | None:
    """The file at `path`, or None where there is nothing or a folder."""
    if is_remote(path):
        found = remote.stat(path)
        return File(*found) if found else None
    try:
        status = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return File(path, status.st_size, str(status.st_mtime_ns)) if modes.S_ISREG(status.st_mode) else None


def require_unchanged(file: File) -> None:
    if not file.path.startswith("hf://") and stat(file.path) != file:  # those are pinned to a commit
        raise DataError(file.path, "it is not as it was when the run began", CHANGED)


def walk(folder: str, *, hidden: bool = False, links: bool = True) -> list[File]:
    """Every file below `folder` in natural order. `hidden` takes in dot-names, and `links` linked folders."""
    if is_remote(folder):
        found = [File(*entry) for entry in remote.walk(folder)]
        return _sorted(file for file in found if hidden or "/." not in "/" + relative(file.path, folder))
    paths = []
    for top, folders, names in os.walk(folder, followlinks=links, onerror=_raise_unless_absent):
        folders[:] = [item for item in folders if (hidden or item[0] != ".") and not contains(join(top, item), top)]
        paths += [join(top, item) for item in names if hidden or item[0] != "."]
    return _sorted(map(stat, paths))


def glob(pattern: str) -> list[File]:
    if is_remote(pattern):
        return _sorted(File(*entry) for entry in remote.glob(pattern))
    return _sorted(map(stat, iglob(pattern, recursive=True)))


def _sorted(files: Iterable[File | None]) -> list[File]:
    return sorted(filter(None, files), key=lambda file: natural(file.path))


def _raise_unless_absent(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError | NotADirectoryError):
        raise error


def open_file(path: str) -> pa.NativeFile:
    """A seekable stream. Nothing is mapped: a file that shrinks under a map kills the process."""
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
    """A file that appears at `path` whole and durable when the block ends, or not at all."""
    if is_remote(path):
        with remote.create(path) as file:
            yield file
        return
    os.makedirs(parent(path), exist_ok=True)
    temporary = join(parent(path), f".{uuid.uuid4().hex}.tmp")
    try:
        with open(temporary, "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, path)
    except OSError as error:
        error.filename = error.filename or (parent(path) if error.errno else None)
        raise
    finally:
        with suppress(FileNotFoundError):
            os.remove(temporary)


def write(path: str, data: bytes) -> None:
    with create(path) as file:
        file.write(data)


def move(source: str, target: str) -> None:
    if is_remote(source):
        remote.move(source, target)
    else:
        os.makedirs(parent(target), exist_ok=True)
        os.replace(source, target)


def sync_folders(paths: Iterable[str]) -> None:
    """Make the renames that gave these paths outlast a power cut."""
    for folder in {parent(path) for path in paths if not is_remote(path) and os.name != "nt"}:
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)


def remove(paths: Iterable[str], *, up_to: str) -> None:
    """Delete these files where they exist, then the folders below `up_to` that this leaves empty."""
    paths = list(paths)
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
