"""Helpers with which a format says which files are its own."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence

from tokenbale._storage import storage
from tokenbale._storage.storage import File
from tokenbale.converters.listing import Claim, Evidence, Listing
from tokenbale.converters.shared.files.conventions import has_side_name
from tokenbale.converters.shared.files.file_names import COMPRESSION, extension_of
from tokenbale.converters.shared.streams import start_of

_SIDE_ARRAY = re.compile(
    r"(^|[-._])(masks?|labels?|offsets?|lengths?|lens|idx|index|indices|boundaries|(position|segment|doc)_ids)[-._\d]",
    re.I,
)
_CORPUS_EXTENSIONS = ("bin", "npy", "jsonl", "parquet", "arrow")
_MOST_SAMPLES = 64  # each look into a file may be a request to a server


def first_bytes(file: File, count: int = 4096) -> bytes:
    data: bytes = storage.read(file.path, 0, count).to_pybytes()
    return data


def sampled_series(files: Iterable[File]) -> list[list[File]]:
    """Groups of files whose names differ only in their numbers or hashes, so that one can speak for its group.

    Only the first groups are given, as many as are worth a look.
    """
    groups = defaultdict(list)
    for file in files:
        groups[re.sub(r"[0-9a-f-]{8,}|[0-9]+", "0", storage.name(file.path))].append(file)
    return list(groups.values())[:_MOST_SAMPLES]


def is_side_array(file: File) -> bool:
    """Whether a file is named like `offsets.npy` or `train_labels.bin`."""
    return bool(_SIDE_ARRAY.search(storage.name(file.path)))


def side_arrays(listing: Listing, files: Sequence[File]) -> list[File]:
    """Those of `files` that are named like a side array, if another file of any format may hold the corpus."""
    found = list(filter(is_side_array, files))
    if not found or len(found) < len(files):
        return found
    others = (file for extension in _CORPUS_EXTENSIONS for file in listing.by_extension.get(extension, ()))
    return found if any(not (is_side_array(file) or has_side_name(file.path)) for file in others) else []


def top_folders(folders: Collection[str]) -> list[str]:
    """The folders that lie in none of the others."""
    return [
        folder
        for folder in folders
        if not any(folder[: slash.start()] in folders for slash in re.finditer("/", folder))
    ]


def by_extension(
    *extensions: str, start: bytes | None = None, has_header: bool = False, evidence: Evidence = "extension"
) -> Callable[[Listing], Claim]:
    """The `claim` of a format whose files have one of these extensions, compressed or not.

    `start` is a regular expression for the first bytes, which finds files that lack the extension.
    `has_header` says that even a file with no rows has some bytes.
    """

    def claim(listing: Listing) -> Claim:
        own = {file for extension in extensions for file in listing.by_extension.get(extension, ())}
        if start:
            own.update(_by_content(listing, re.compile(start), own))
        data = tuple(file for file in listing.files if file in own) if own else ()
        return Claim(data, evidence=evidence, has_header=has_header)

    return claim


def _by_content(listing: Listing, start: re.Pattern[bytes], known: set[File]) -> list[File]:
    """The files that start in the right way, among those whose names tell nothing, such as Hive's `000000_0`."""
    files: Sequence[File] = listing.files
    if not listing.names_tell_nothing:
        files = [file for file in listing.by_extension.get("", ()) if _has_only_a_number(file.path)]
    unknown = [file for file in files if file.size and file not in known]
    return [file for series in sampled_series(unknown) if start.match(_first_content(series[0])) for file in series]


def _has_only_a_number(path: str) -> bool:
    """Whether a name has a number and no file extension but that of a compression, as `part-00000.gz` has."""
    return not extension_of(path) and bool(re.search(r"\d", COMPRESSION.sub("", storage.name(path))))


def _first_content(file: File) -> bytes:
    """The first bytes, decompressed if they can be. A Parquet file named `a.gzip` is not itself compressed."""
    content = start_of(file, 64) if COMPRESSION.search(file.path) else b""
    return content or first_bytes(file, 64)
