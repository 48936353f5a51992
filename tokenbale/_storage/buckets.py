"""Requests to a bucket or another fsspec file system. Each function tries once, and `remote` retries it."""

import posixpath
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import Any, cast

from tokenbale._base.errors import DataError, UsageError
from tokenbale._base.limits import MIB
from tokenbale._storage.urls import Entry, glob_root, scheme

_S3 = ("s3", "s3a")
_EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gcs", "gcs": "gcs"}
_VERSIONS = ("ETag", "etag", "generation", "mtime", "LastModified", "last_modified", "updated", "modify", "created")

# A forked child gets new clients from fsspec. If it collected those of its parent, it would close their sockets
# in an event loop that the two processes share.
_clients: dict[int, Any] = {}


def _locate(url: str) -> tuple[Any, str]:
    import fsspec
    from fsspec.core import url_to_fs

    protocol = scheme(url)
    try:
        fsspec.get_filesystem_class(protocol)
    except ImportError as error:
        fix = f"Install it with: pip install 'tokenbale[{_EXTRAS[protocol]}]'" if protocol in _EXTRAS else str(error)
        raise UsageError(f"{protocol}:// URLs need a package that is missing. {fix}") from None
    except ValueError:
        raise UsageError(
            f"{url}: {protocol}:// is not a known kind of URL. Use s3://, gs://, hf:// or https://."
        ) from None
    settings: dict[str, Any] = {"use_listings_cache": False}
    if protocol in _S3:
        # The default of 10 connections would queue the workers of a large machine.
        configured = fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
        settings["config_kwargs"] = {"max_pool_connections": 256, **configured}
    filesystem, path = url_to_fs(protocol + url[len(protocol) :], **settings)
    if filesystem.async_impl:
        _clients[id(filesystem)] = filesystem
    return filesystem, path


def _entry(url: str, info: dict[str, Any]) -> Entry:
    version = next((info[key] for key in _VERSIONS if info.get(key)), "")
    return url, int(info["size"]), str(version.timestamp() if isinstance(version, datetime) else version).strip('"')


def _below(folder: str, found: dict[str, dict[str, Any]]) -> list[Entry]:
    """The files in `found` that lie below `folder`, spelled as it is. Keys that end in a slash mark folders."""
    prefix = _locate(folder)[1].rstrip("/") + "/"
    return [
        _entry(f"{folder.rstrip('/')}/{name[len(prefix) :]}", info)
        for name, info in found.items()
        if info["type"] == "file" and name.startswith(prefix) and not name.endswith("/")
    ]


def stat(url: str) -> Entry | None:
    filesystem, path = _locate(url)
    info = filesystem.info(path)
    return _entry(url, info) if info["type"] == "file" else None


def walk(url: str) -> list[Entry]:
    filesystem, path = _locate(url)
    return _below(url, filesystem.find(path, detail=True))


def glob(pattern: str) -> list[Entry]:
    root = glob_root(pattern)
    if "://" not in root:
        raise UsageError(f"{pattern} has a wildcard in the bucket's name. Name one bucket for each source.")
    filesystem, path = _locate(root)
    return _below(root, filesystem.glob(path.rstrip("/") + pattern[len(root) :], detail=True))


def read(url: str, start: int, stop: int | None) -> bytes:
    filesystem, path = _locate(url)
    return cast(bytes, filesystem.cat_file(path, start=start, end=stop))


def upload(local: str, url: str) -> None:
    filesystem, path = _locate(url)
    # s3fs would otherwise hold 500 MB of parts for each worker.
    settings = {"chunksize": 16 * MIB, "max_concurrency": 4} if scheme(url) in _S3 else {}
    _in_folder(url, lambda: filesystem.put_file(local, path, **settings))


def copy(source: str, target: str) -> None:
    filesystem, path = _locate(source)
    _in_folder(target, lambda: filesystem.cp_file(path, _locate(target)[1]))


def _in_folder(url: str, write: Callable[[], object]) -> None:
    """Write a file, and make its folder if the file system has real folders. On S3 that would create a bucket."""
    try:
        write()
    except FileNotFoundError:
        filesystem, path = _locate(url)
        if filesystem.async_impl:
            raise
        filesystem.makedirs(posixpath.dirname(path), exist_ok=True)
        write()


def delete(urls: list[str]) -> None:
    """Delete at most 1,000 files of one bucket. fsspec's `rm` would expand wildcards and hide refusals."""
    filesystem, paths = _locate(urls[0])[0], [_locate(url)[1] for url in urls]
    if scheme(urls[0]) not in _S3 or len(urls) == 1:
        for path in paths:
            with suppress(FileNotFoundError):
                filesystem.rm_file(path)
        return
    bucket, keys = filesystem.split_path(paths[0])[0], [{"Key": filesystem.split_path(path)[1]} for path in paths]
    answer = filesystem.call_s3("delete_objects", Bucket=bucket, Delete={"Objects": keys, "Quiet": True})
    for refusal in answer.get("Errors", []):
        if refusal["Code"] in ("InternalError", "SlowDown"):
            raise ConnectionError(refusal["Code"])
        if refusal["Code"] != "NoSuchKey":
            problem = f"the store refused to delete it ({refusal['Code']})"
            raise DataError(f"s3://{bucket}/{refusal['Key']}", problem, "Allow s3:DeleteObject on this folder.")
