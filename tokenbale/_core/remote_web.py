"""Single attempts at a file on a web server. fsspec's client needs aiohttp, and takes any failure for absence."""

from contextlib import suppress
from functools import cache
from http.client import HTTPResponse, IncompleteRead
from netrc import netrc
from typing import cast
from urllib import request
from urllib.error import HTTPError
from urllib.parse import quote, urlsplit

from tokenbale._core.errors import DataError, UsageError
from tokenbale._core.limits import MIB
from tokenbale._core.progress import log
from tokenbale._core.remote_urls import Entry


def _get(url: str, start: int, stop: int | None) -> HTTPResponse:
    passwords, address = request.HTTPPasswordMgrWithDefaultRealm(), urlsplit(url)
    with suppress(FileNotFoundError):
        if login := netrc().hosts.get(address.hostname or ""):
            passwords.add_password(None, f"{address.scheme}://{address.netloc}/", login[0], login[2] or "")
    headers = {"Range": f"bytes={start}-{'' if stop is None else stop - 1}", "User-Agent": "tokenbale"}
    asked = request.Request(address._replace(path=quote(address.path, safe="/%:@+,=")).geturl(), headers=headers)
    return cast(HTTPResponse, request.build_opener(request.HTTPBasicAuthHandler(passwords)).open(asked, timeout=60))


def stat(url: str) -> Entry | None:
    try:
        with _get(url, 0, 1) as response:
            headers = response.headers
            size = headers.get("Content-Range" if response.status == 206 else "Content-Length", "").rpartition("/")[2]
    except HTTPError as error:
        if error.code != 416:  # an empty file has no first byte
            raise
        return url, 0, ""
    if headers.get_content_type() == "text/html":
        return None  # a folder's index, or an error page sent as a success
    if not size.isdigit():
        raise DataError(url, "the server does not state the file's size", "Download the file, and name the copy.")
    return url, int(size), (headers["ETag"] or headers["Last-Modified"] or "").strip('"')


def walk(url: str) -> list[Entry]:
    return []


def glob(pattern: str) -> list[Entry]:
    raise UsageError(f"{pattern}: a web server lists no files. Name each file by its own URL.")


def read(url: str, start: int, stop: int | None) -> bytes:
    with _get(url, start, stop) as response:
        if response.status == 206:
            return response.read()
        if start > 16 * MIB:
            _warn_of_no_ranges(url)
        for skipped in range(0, start, MIB):
            response.read(min(MIB, start - skipped))
        data = response.read(None if stop is None else stop - start)
        if response.length and (stop is None or len(data) < stop - start):
            raise IncompleteRead(data, response.length)
        return data


@cache
def _warn_of_no_ranges(url: str) -> None:
    log.warning("%s: the server sends no byte ranges, so each read starts over. A downloaded copy is faster", url)
