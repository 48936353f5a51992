"""Requests for a file on a web server. Each function tries once, and `remote` retries it.

fsspec's client is not used: where a server ignores a byte range, it returns the whole file as that range.
"""

from http.client import HTTPResponse
from typing import cast
from urllib import request
from urllib.error import HTTPError
from urllib.parse import quote

from tokenbale._base.errors import DataError, UsageError
from tokenbale._storage.urls import Entry


def _get(url: str, start: int, stop: int | None) -> HTTPResponse:
    headers = {"Range": f"bytes={start}-{'' if stop is None else stop - 1}", "User-Agent": "tokenbale"}
    response = request.urlopen(request.Request(quote(url, safe="/%:@+,=[]"), headers=headers), timeout=60)
    if response.status != 206:
        response.close()
        raise DataError(url, "the server cannot send parts of a file", "Download the file, and name the copy.")
    return cast(HTTPResponse, response)


def stat(url: str) -> Entry | None:
    try:
        with _get(url, 0, 1) as response:
            headers = response.headers
    except HTTPError as error:
        if error.code != 416:  # an empty file has no first byte
            raise
        return url, 0, ""
    size = int(headers["Content-Range"].rpartition("/")[2])
    return url, size, (headers["ETag"] or headers["Last-Modified"] or "").strip('"')


def walk(url: str) -> list[Entry]:
    return []


def glob(pattern: str) -> list[Entry]:
    raise UsageError(f"{pattern}: wildcards do not work on a web server. Name each file by its own URL.")


def read(url: str, start: int, stop: int | None) -> bytes:
    with _get(url, start, stop) as response:
        return response.read()
