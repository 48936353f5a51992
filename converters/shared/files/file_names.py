"""The parts of a file name."""

import re
from collections.abc import Sequence

from tokenbale._storage import storage

_COMPRESSIONS = ("gz", "gzip", "zst", "zstd", "bz2", "xz", "lz4")
COMPRESSION = re.compile(rf"\.({'|'.join(_COMPRESSIONS)})$", re.I)


def extension_of(path: str) -> str:
    """The file extension in lower case, without that of any compression: "jsonl" for `a.JSONL.gz`."""
    stem, dot, extension = path.rpartition("/")[2].lower().rpartition(".")
    if dot and extension in _COMPRESSIONS:
        _, dot, extension = stem.rpartition(".")
    return extension if dot else ""


def stem_of(path: str) -> str:
    """The path without its file extension and that of any compression."""
    path = COMPRESSION.sub("", path)
    return path.rpartition(".")[0] if "." in storage.name(path) else path


def some(paths: Sequence[str]) -> str:
    """The first three paths, and a count of the rest, for a message."""
    shown = ", ".join(paths[:3])
    return f"{shown} and {len(paths) - 3:,} more" if len(paths) > 3 else shown
