"""List the Hub's models and fetch their files, within its rate limits. Nothing goes into the user's Hub cache."""

import re
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any
from urllib.parse import quote, urlencode

from huggingface_hub import constants, hf_hub_url
from huggingface_hub.utils import build_hf_headers, get_session, hf_raise_for_status  # type: ignore[attr-defined]

from tokenbale._base.errors import DataError
from tokenbale._census.building.rows import EXPAND
from tokenbale._storage.hub_files import next_page
from tokenbale._storage.retry import HUB_ACCESS, retrying

_TIMEOUT_SECONDS = 60
_PAGE_SIZE = 500
_SPARE_REQUESTS = 16  # for the requests that other threads have under way
_QUOTA = re.compile(r"r=(\d+);\s*t=(\d+)")
_EMPTY_FILE = 416  # the answer to a request for a range of no bytes
_REFUSALS = {
    "GatedRepo": "it is gated",
    "RepoNotFound": "the Hub shows no such model",
    "RevisionNotFound": "it has no such revision",
}


class Absent(DataError):
    """The Hub answered that it has no such thing, or will not give it."""


class _NoSuchFile(Absent):
    """The Hub answered 404, and not because of the model or the revision."""


class TooLarge(DataError):
    """A file is past the limit for its kind."""


@dataclass(frozen=True)
class HubQuery:
    """Which models to take from the Hub's listing."""

    author: str | None
    search: str | None
    limit: int | None


class Client:
    """Makes the requests to the Hub. It is safe to share between threads."""

    def __init__(self) -> None:
        self._pause = threading.Lock()

    def listing(self, query: HubQuery) -> Iterator[dict[str, Any]]:
        """Yield the Hub's JSON for each model."""
        return islice(self._all_pages(query), query.limit)

    def _all_pages(self, query: HubQuery) -> Iterator[dict[str, Any]]:
        page_size = min(query.limit or _PAGE_SIZE, _PAGE_SIZE)
        asked = {"author": query.author, "search": query.search, "limit": page_size, "expand": EXPAND}
        route: str | None = "models?" + urlencode({key: value for key, value in asked.items() if value}, doseq=True)
        while route:
            response = self._get(f"{constants.ENDPOINT}/api/{route}", "models")
            yield from response.json()
            route = next_page(response)

    def info(self, model: str, revision: str | None) -> dict[str, Any] | None:
        """Return the Hub's JSON for one model, or None if it gives none."""
        at = f"/revision/{quote(revision, safe='')}" if revision else ""
        url = f"{constants.ENDPOINT}/api/models/{model}{at}?{urlencode({'expand': EXPAND}, doseq=True)}"
        try:
            info = self._get(url, model).json()
        except (Absent, ValueError):
            return None
        return info if isinstance(info, dict) else None

    def file(self, model: str, name: str, revision: str | None, limit: int) -> tuple[bytes, str | None] | None:
        """Return a file's bytes and its commit, or None if there is no such file.

        No more than one byte past the limit is downloaded.
        """
        try:
            response = self._get(hf_hub_url(model, name, revision=revision), model, Range=f"bytes=0-{limit}")
        except _NoSuchFile:
            return None
        data = b"" if response.status_code == _EMPTY_FILE else response.content
        if len(data) > limit:
            raise TooLarge(model, f"its {name} is past the limit of {limit:,} bytes", "Leave this model out.")
        commits = (answer.headers.get("X-Repo-Commit") for answer in (*response.history, response))
        return data, next(filter(None, commits), None)

    def _get(self, url: str, where: str, **headers: str) -> Any:
        def attempt() -> Any:
            with self._pause:
                pass
            response = get_session().get(url, headers=build_hf_headers() | headers, timeout=_TIMEOUT_SECONDS)
            for answer in (*response.history, response):
                self._wait_for_quota(answer.headers.get("RateLimit", ""))
            _raise_for_status(response, where)
            return response

        return retrying(f"hf://{where}", attempt)

    def _wait_for_quota(self, header: str) -> None:
        """If the quota is nearly used up, make every thread wait until it is renewed."""
        quota = _QUOTA.search(header)
        if quota and int(quota[1]) < _SPARE_REQUESTS and self._pause.acquire(blocking=False):
            time.sleep(min(int(quota[2]), 600))
            self._pause.release()


def _raise_for_status(response: Any, where: str) -> None:
    status, refusal = response.status_code, _REFUSALS.get(response.headers.get("X-Error-Code", ""))
    if status == 404 and refusal is None:
        raise _NoSuchFile(where, "the Hub answers 404", HUB_ACCESS)
    if status in (400, 401, 403, 404, 410, 451):
        raise Absent(where, refusal or f"the Hub answers {status}", HUB_ACCESS)
    if status != _EMPTY_FILE:
        hf_raise_for_status(response)
