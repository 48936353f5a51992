"""Object stores and other fsspec filesystems, behind the functions of `storage`."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, cast

Entry = tuple[str, int, str]  # URL, size, version


def public(url: str) -> str:
    """`url` without the user, password and query in which credentials travel."""
    url = re.sub(r"(?<=://)[^/]*@", "", url)
    return re.sub(r"[?#].*", "", url) if url.startswith(("http://", "https://")) else url


def _locate(url: str) -> tuple[Any, str]:
    from fsspec.core import url_to_fs

    return cast(tuple[Any, str], url_to_fs(url, use_listings_cache=False))


def _entry(filesystem: Any, info: dict[str, Any]) -> Entry:
    return filesystem.unstrip_protocol(info["name"]), info["size"], str(info.get("ETag") or info.get("mtime"))


def stat(url: str) -> Entry | None:
    filesystem, path = _locate(url)
    try:
        info = filesystem.info(path)
    except FileNotFoundError:
        return None
    return _entry(filesystem, info) if info["type"] == "file" else None


def walk(url: str) -> list[Entry]:
    filesystem, path = _locate(url)
    return [_entry(filesystem, info) for info in filesystem.find(path, detail=True).values()]


def glob(pattern: str) -> list[Entry]:
    filesystem, path = _locate(pattern)
    return [_entry(filesystem, info) for info in filesystem.glob(path, detail=True).values() if info["type"] == "file"]


def open_file(url: str) -> BinaryIO:
    filesystem, path = _locate(url)
    return cast(BinaryIO, filesystem.open(path, "rb"))


def read(url: str, start: int, stop: int | None) -> bytes:
    filesystem, path = _locate(url)
    return cast(bytes, filesystem.cat_file(path, start, stop))


@contextmanager
def create(url: str) -> Iterator[BinaryIO]:
    # Streaming to the final name would publish partial bytes after an exception.
    filesystem, path = _locate(url)
    with tempfile.NamedTemporaryFile() as file:
        yield cast(BinaryIO, file)
        file.flush()
        filesystem.put_file(file.name, path)


def move(source: str, target: str) -> None:
    filesystem, path = _locate(source)
    filesystem.cp_file(path, _locate(target)[1])
    filesystem.rm_file(path)


def remove(urls: list[str]) -> None:
    for url in urls:
        filesystem, path = _locate(url)
        if filesystem.exists(path):
            filesystem.rm_file(path)
