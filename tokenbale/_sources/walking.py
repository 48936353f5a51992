"""A walk through a local folder that loses nothing: it also reports dead links, pipes and files reached twice."""

import os
import stat
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from tokenbale._storage import storage
from tokenbale._storage.storage import File
from tokenbale.converters.listing import SameFile

_MOST_VISITS = 64  # of one folder. Links between folders can multiply the paths to it without end.

Inode = tuple[int, int]


@dataclass
class Walk:
    files: list[File] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)  # why, by path; a folder's path ends in "/"
    unreadable: dict[str, str] = field(default_factory=dict)  # the same for dead links and pipes
    same_files: dict[str, SameFile] = field(default_factory=dict)


def walk(
    root: str,
    is_wanted: Callable[[Sequence[str], bool], bool] = lambda steps, is_folder: True,
    is_hidden: Callable[[str], bool] = lambda name: name.startswith("."),
) -> Walk:
    """What lies below `root`. `is_wanted` gets each relative path as steps, and whether it is a folder."""
    found = Walk()
    paths_to: dict[object, list[tuple[str, bool]]] = defaultdict(list)
    visits: Counter[Inode] = Counter()
    waiting: list[tuple[tuple[str, ...], tuple[Inode, ...], bool]] = [((), (), False)]
    while waiting:
        steps, above, is_linked = waiting.pop()
        folder = storage.join(root, *steps)
        prefix = storage.join(folder, "")
        for entry in _entries(folder):
            path, below = prefix + entry.name, (*steps, entry.name)
            status = _status(entry)
            is_folder = status is not None and stat.S_ISDIR(status.st_mode)
            if not is_wanted(below, is_folder):
                continue
            if is_hidden(entry.name):
                found.skipped[path + "/" if is_folder else path] = "it is hidden"
            elif status is None:
                found.unreadable[path] = (
                    f"it is a dead link to {os.readlink(path)}" if entry.is_symlink() else "it is gone"
                )
            elif is_folder:
                inode = (status.st_dev, status.st_ino)
                visits[inode] += 1
                loops = entry.is_symlink() and (inode in above or storage.contains(path, folder))
                if loops or (status.st_ino and visits[inode] > _MOST_VISITS):
                    found.skipped[path + "/"] = "it links to a folder that is read already, or to one above it"
                else:
                    waiting.append((below, (*above, inode), is_linked or entry.is_symlink()))
            elif stat.S_ISREG(status.st_mode):
                found.files.append(File(path, status.st_size, str(status.st_mtime_ns)))
                paths_to[_identity(entry, status)].append((path, is_linked or entry.is_symlink()))
            else:
                found.unreadable[path] = "it is a pipe or a device, not a regular file"
    found.files.sort(key=lambda file: storage.natural(file.path))
    for identity, paths in paths_to.items():
        if len(paths) > 1:
            found.same_files.update({path: SameFile(identity, is_link) for path, is_link in paths})
    return found


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return list(entries)
    except (FileNotFoundError, NotADirectoryError):
        return []


def _status(entry: os.DirEntry[str]) -> os.stat_result | None:
    """The status of what an entry points to, or None for a dead link."""
    try:
        return entry.stat()
    except PermissionError:
        raise
    except OSError:
        return None


def _identity(entry: os.DirEntry[str], status: os.stat_result) -> object:
    """A value that two paths share if they are one file."""
    if entry.is_symlink() and "blobs" in os.readlink(entry.path).split("/")[-2:-1]:
        return entry.path  # the Hub's cache stores equal files once, and each is still a file of the dataset
    if not status.st_ino:  # some file systems have no inode numbers
        return os.path.realpath(entry.path)
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns
