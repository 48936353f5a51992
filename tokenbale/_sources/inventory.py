"""The inventory of a source: each of its files is data of a split, a companion, or ignored for a stated reason."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from tokenbale._base.errors import DataError
from tokenbale._model.folder import CARD, MANIFEST, WORK
from tokenbale._model.parts import InventoryEntry, Source
from tokenbale._storage import storage
from tokenbale.converters.listing import Listing
from tokenbale.converters.shared.files import claims, repeats
from tokenbale.converters.shared.files.file_names import extension_of, some, stem_of
from tokenbale.converters.shared.files.splits import names_a_split, partition_keys
from tokenbale.converters.shared.ids.widths import LFS_POINTER

# Files at the top of a folder that belong to any dataset.
_COMPANIONS = re.compile(
    rf"{re.escape(CARD)}|{re.escape(MANIFEST)}|{re.escape(WORK)}.*|\.card/|\.gitattributes|recipe\.yaml|CITATION\.cff"
    r"|LICEN[CS]E[^/]*",
    re.I,
)
_README = re.compile(r"(^|/)(readme|licen[cs]e|notice)[^/]*$", re.I)
_UNKNOWN_FORMAT = "it is not in a format that tokenbale reads"
_LFS_POINTER_BYTES = range(120, 200)
_MOST_LOOKS = 32  # each look into a file may be a request to a server


def with_inventory(source: Source, listing: Listing) -> Source:
    """The source with an entry for every file, the partition keys of its data, and notes on what is left out."""
    data = _data_entries(source)
    paths = {storage.join(source.root, entry.path) for entry in data}
    others = list(_other_entries(source, listing, paths))
    keys_by_path = {path: partition_keys(storage.relative(path, source.root)) for path in paths}
    partitions = {path: keys for path, keys in keys_by_path.items() if keys}
    notes = [*source.notes, *_notes_on_ignored(source, listing, others)]
    if not (source.config or source.configs):
        notes += repeats.notes_on_repeats({entry.path for entry in data})
    if partitions:
        key, value = next(iter(partitions[min(partitions)].items()))
        notes.append(f"Folder names such as {key}={value or '...'} do not become columns of the rows.")
    return replace(source, inventory=(*data, *others), partitions=partitions, notes=tuple(notes))


def _data_entries(source: Source) -> list[InventoryEntry]:
    if source.inventory:  # the format knows better than its parts, which may each hold several files or none
        return [entry for entry in source.inventory if entry.role == "data" and entry.split in source.splits]
    places = dict.fromkeys((part.where, split) for split, parts in source.splits.items() for part in parts)
    return [InventoryEntry(storage.relative(path, source.root), "data", split) for path, split in places]


def _other_entries(source: Source, listing: Listing, data: set[str]) -> Iterator[InventoryEntry]:
    used = {file.path for file in source.files}
    reasons = {file.path: reason for file, reason in listing.set_aside.items()} | listing.ignored
    claimed = {file.path for file in listing.claim.data} if listing.claim else set()
    companions = {file.path for file in listing.claim.companions} if listing.claim else set()
    faults = {problem.where: problem.problem for problem in source.problems}
    stems = {stem_of(path): reason for path, reason in listing.ignored.items() if path not in data}
    paths = {*used, *reasons, *(file.path for file in listing.files)} - data
    for path in sorted(paths, key=storage.natural):
        name = storage.relative(path, source.root)
        reason: str | None
        if path in listing.ignored:
            reason = listing.ignored[path]
        elif path in companions:
            reason = _reason_of_owner(path, stems)
        elif path in faults and path not in used:
            reason = faults[path]
        elif path in used:
            reason = "it holds no rows" if path in claimed else None
        elif _COMPANIONS.fullmatch(name) and listing.is_folder:
            reason = None
        elif path in reasons:
            reason = reasons[path]
        elif path in claimed or path in source.strays:
            reason = "the dataset's index does not list it"
        else:
            reason = _UNKNOWN_FORMAT
        yield InventoryEntry(name, "ignored" if reason else "companion", reason=reason)


def _reason_of_owner(companion: str, stems: Mapping[str, str]) -> str | None:
    """Why the data file that a companion belongs to is ignored, if it is: `a.idx` goes with `a.bin`."""
    return stems.get(stem_of(companion)) or stems.get(stem_of(stem_of(companion)))


def _notes_on_ignored(source: Source, listing: Listing, entries: list[InventoryEntry]) -> Iterator[str]:
    """Name the ignored files that the user may well have meant as data."""
    if source.config or not listing.claim or listing.claim.evidence == "index" or source.configs:
        return
    unread = [entry.path for entry in entries if entry.reason == _UNKNOWN_FORMAT]
    advice = ""
    if listing.claim.evidence == "documents":
        set_aside = sorted(map(listing.relative, listing.set_aside), key=lambda path: path == CARD)
        readmes = [path for path in set_aside if _README.search(path)]
        if readmes:
            unread += readmes
            advice = " To read READMEs and licences too, give a glob such as '**/*.md' or '**/*.txt'."
    if unread:
        yield f"The source is read as the format {source.format}, which leaves out {some(unread)}.{advice}"


def unreadable_data(listing: Listing) -> list[DataError]:
    """A problem for each dead link or pipe that is named like the data, and for Git LFS pointers among the data."""
    files = listing.claim.files if listing.claim else listing.files
    compared = files if listing.unreadable else ()
    extensions = {extension_of(file.path) for file in compared} - {""}
    shapes = {_shape(step) for file in compared for step in listing.relative(file).split("/")}
    problems = []
    for path, reason in listing.unreadable.items():
        name = storage.name(path)
        may_be_folder = not extension_of(name) and (names_a_split(name) or _shape(name) in shapes)
        if not files or extension_of(name) in extensions or may_be_folder:
            problems.append(DataError(path, reason, "Restore the data that belongs there, or remove it."))
    small = [file for file in files if file.size in _LFS_POINTER_BYTES]
    for file in small[:_MOST_LOOKS]:
        if claims.first_bytes(file).startswith(LFS_POINTER):
            problems.append(DataError(file.path, "it is a Git LFS pointer, not the data", "Run `git lfs pull`."))
    return problems


def _shape(name: str) -> str:
    return re.sub(r"=.*|[0-9]+", "0", name)
