"""From the path that a user gives to the files that it names, with those that are plainly no data set aside."""

import os
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from tokenbale._base.errors import DataError
from tokenbale._model.folder import CARD, MANIFEST, SIDECARS, WORK
from tokenbale._sources.walking import Walk, walk
from tokenbale._storage import hub_files, remote, storage
from tokenbale._storage.storage import File
from tokenbale._storage.urls import glob_root
from tokenbale.converters import formats
from tokenbale.converters.listing import Listing
from tokenbale.converters.shared.files import conventions, globs, repeats

WILDCARD = re.compile(r"[*?\[]")
ORPHANED = f"no {MANIFEST} lists them, so the rows lack the columns, lengths or tokenizer that they hold"


def listing_of(location: str) -> Listing:
    """The files of a file name, a `.bin/.idx` prefix, a folder or a glob, tried in that order."""
    path = hub_files.pin(storage.absolute(location))
    file = storage.stat(path)
    if file:
        return Listing(storage.parent(path), (file,), False)
    pair = tuple(filter(None, (storage.stat(path + suffix) for suffix in formats.PAIR_SUFFIXES)))
    if pair:
        return Listing(storage.parent(path), pair, False)
    found = _walk_remote(path) if storage.is_remote(path) else walk(path)
    if found.files or found.unreadable:
        return _sorted_out(path, found, pattern=None)
    if WILDCARD.search(path):
        root, found = _glob_remote(path) if storage.is_remote(path) else _glob(path)
        listing = _sorted_out(root, found, pattern=storage.relative(path, root))
        if listing.files or listing.unreadable:
            return listing
    raise _nothing_there(location, path)


def sidecars_of(listing: Listing) -> list[str]:
    return [file.path for file in listing.set_aside if _is_sidecar(file.path)]


def _is_sidecar(path: str) -> bool:
    return path.endswith((".sidecar", ".origins", ".tokenizer", ".hashes")) and SIDECARS in path.split("/")[:-1]


def _walk_remote(folder: str) -> Walk:
    found = Walk()
    for file in storage.walk(folder, hidden=True):
        hidden = re.match(r"(.*?/)??\.[^/]*/?", storage.relative(file.path, folder))
        if hidden:
            found.skipped[storage.join(folder, hidden[0])] = "it is hidden"
        else:
            found.files.append(file)
    return found


def _glob_remote(path: str) -> tuple[str, Walk]:
    matches = {*storage.glob(path), *storage.glob(path + "/**/*")}
    return glob_root(path), Walk(sorted(matches, key=lambda file: storage.natural(file.path)))


def _glob(path: str) -> tuple[str, Walk]:
    """The folder above the first wildcard, and the matches. A folder that matches brings all its files."""
    root, pattern = "/", path.split("/")[1:]
    if not path.startswith("/"):  # a drive letter
        root = path.partition("/")[0] + "/"
    # A folder that exists is no pattern, even if its name has brackets.
    while len(pattern) > 1 and (not WILDCARD.search(pattern[0]) or os.path.isdir(storage.join(root, pattern[0]))):
        root = storage.join(root, pattern.pop(0))
    fixed = pattern[: pattern.index("**")] if "**" in pattern else pattern

    def is_wanted(steps: Sequence[str], is_folder: bool) -> bool:
        if is_folder:
            return all(map(fnmatchcase, steps, fixed))
        return any(globs.matches(steps[:depth], pattern) for depth in range(len(steps), 0, -1))

    def is_hidden(name: str) -> bool:
        return name.startswith(".") and not any(step.startswith(".") and fnmatchcase(name, step) for step in pattern)

    found = walk(root, is_wanted, is_hidden)
    found.skipped.clear()  # as in a shell, the glob does not name them
    return root, found


def _sorted_out(root: str, found: Walk, pattern: str | None) -> Listing:
    """The listing of a folder, or of the glob `pattern`, with a reason for each file that is set aside."""
    files = {storage.relative(file.path, root): file for file in found.files}
    set_aside = {File(path, 0, ""): reason for path, reason in (found.skipped | found.unreadable).items()}
    for path, file in files.items():
        if _is_sidecar(file.path):
            set_aside[file] = f"it is a sidecar that no {MANIFEST} lists"
        elif storage.name(path) == MANIFEST:
            set_aside[file] = "it is the manifest of another dataset"
        elif path.lower() == CARD.lower():
            set_aside[file] = "it is the dataset's card"
    # A glob such as `*.txt` asks for every such file, whatever its name.
    if pattern is None or not re.search(r"\.\w+$", pattern):
        set_aside = conventions.descriptions(files) | set_aside
    set_aside = conventions.unfinished(files) | set_aside
    repeats.refuse_several_versions(root, files)
    leftovers = conventions.leftovers(files)
    if any(file not in set_aside and file not in leftovers for file in found.files):
        set_aside = leftovers | set_aside
    listing = Listing(
        root, tuple(found.files), pattern is None, unreadable=found.unreadable, same_files=found.same_files
    )
    return listing.without(set_aside)


def _nothing_there(location: str, path: str) -> DataError:
    if not storage.is_remote(path):
        if os.path.exists(path) and not os.path.isdir(path):
            problem = "it is a pipe or a device, and a source must be a regular file, since it is read more than once"
            return DataError(location, problem, "Save the data to a file first.")
        if os.path.islink(path) and not os.path.exists(path):
            return DataError(location, f"it is a dead link to {os.readlink(path)}", "Restore what it points to.")
    if storage.walk(storage.join(path, WORK), hidden=True):
        return DataError(
            location, "it holds only the work of an unfinished run", "Run that command again to finish it."
        )
    fix = "Check the path."
    if re.fullmatch(r"[\w-]+/[\w.-]+", location):
        fix += f" For a dataset on the Hub, write hf://datasets/{location}."
    return DataError(remote.public(location), "there is no such file, and no folder with files", fix)
