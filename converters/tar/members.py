"""Walks through the members of an archive, and says which of them are no data."""

import posixpath
import re
import tarfile
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import pyarrow as pa

from tokenbale._base import skips
from tokenbale._base.errors import RESTORE, DataError
from tokenbale._base.quantities import plural
from tokenbale._model.folder import NOT_DATA
from tokenbale._storage.storage import File
from tokenbale.converters.shared.files import conventions


class _Watched:
    """Reads a stream for `tarfile`, and notes where its last byte other than zero lies."""

    def __init__(self, stream: pa.NativeFile) -> None:
        self._stream = stream
        self.size = self.content_end = 0

    def read(self, count: int) -> bytes:
        data: bytes = self._stream.read(count)
        if content := data.rstrip(b"\0"):
            self.content_end = self.size + len(content)
        self.size += len(data)
        return data


@contextmanager
def naming(where: str) -> Iterator[None]:
    """Turns an error of `tarfile` into one that names the archive."""
    try:
        yield
    except tarfile.TarError as error:
        raise DataError(where, f"it is damaged or cut short ({error})", RESTORE) from None


def members_of(stream: pa.NativeFile, where: str) -> Generator[tuple[tarfile.TarInfo, Any], None, None]:
    """Yields each member but the folders, with a stream of a file's bytes, and then checks the end of the archive."""
    watched: Any = _Watched(stream)
    end = 0
    with naming(where), tarfile.open(fileobj=watched, mode="r|", bufsize=1 << 16) as archive:
        while member := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]  # or else memory grows with every member
            end = member.offset_data + member.size
            if not member.isdir():
                yield member, archive.extractfile(member) if member.isfile() else None
    # `tarfile` stops in silence at a missing or damaged header. A whole archive ends in a block of zeros.
    while watched.read(1 << 20):
        pass
    if watched.size < end + -end % tarfile.BLOCKSIZE + tarfile.BLOCKSIZE:
        raise DataError(where, "it is cut short", RESTORE)
    if watched.content_end > end:
        raise DataError(where, f"it is damaged after byte {end:,}, or a second archive was joined to it there", RESTORE)


def plain_path(name: str) -> str:
    """A member's path without `.`, `..` and a leading slash."""
    return posixpath.normpath(f"/{name}").lstrip("/")


def why_left_out(member: tarfile.TarInfo) -> str | None:
    """Why a member is no data, if its type or its name shows that."""
    if member.issym() or member.islnk():
        return "it is a link, and links in an archive are not followed"
    if not member.isfile():
        return "it is a pipe or a device, not a regular file"
    # Names that differ only in a number or a hash share one cached answer.
    return _reason_in_name(re.sub("[0-9a-f-]{8,}|[0-9]{4,}", "0000", plain_path(member.name)))


@lru_cache(maxsize=2048)
def _reason_in_name(path: str) -> str | None:
    steps = path.split("/")
    if any(step.startswith((".", "__MACOSX")) for step in steps):
        return "it is hidden"
    file = File(path, 0, "")
    # A stream does not show what comes later, so `merges.txt` counts as if its tokenizer lay beside it.
    beside = {"/".join([*steps[:-1], "tokenizer.json"]): File("", 0, "")} if steps[-1] == "merges.txt" else {}
    reason = (conventions.descriptions({path: file} | beside) | conventions.unfinished({path: file})).get(file)
    return reason or ("the operating system made it" if NOT_DATA.fullmatch(steps[-1]) else None)


class LeftOut:
    """Counts the members of one archive that are no data, so that the report has a line for each reason."""

    def __init__(self) -> None:
        self._found: dict[str, tuple[str, int]] = {}

    def add(self, where: str, reason: str) -> None:
        first, count = self._found.get(reason, (where, 0))
        self._found[reason] = first, count + 1

    def report(self) -> None:
        for reason, (first, count) in self._found.items():
            skips.record(first if count == 1 else f"{first}, and {plural(count - 1, 'other member')}", reason, count)
