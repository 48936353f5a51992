"""The Hub's listing of models and their files, within its rate limits. Nothing goes into the user's cache."""

import re
import threading
import time
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote, urlencode

from huggingface_hub import constants, hf_hub_url
from huggingface_hub.utils import build_hf_headers, get_session, hf_raise_for_status  # type: ignore[attr-defined]

from tokenbale._base import limits
from tokenbale._base.errors import DataError
from tokenbale._census.rows import EXPAND
from tokenbale._storage.retry import HUB_ACCESS, retrying

_TIMEOUT_SECONDS = 60
_PAGE = 500
_SPARE_REQUESTS = 16  # for those that other threads have under way
_QUOTA = re.compile(r"r=(\d+);\s*t=(\d+)")
_REFUSALS = {
    "GatedRepo": "it is gated",
    "RepoNotFound": "the Hub shows no such model",
    "RevisionNotFound": "it has no such revision",
}


class Absent(DataError):
    """The Hub answered that it has no such thing, or will not give it."""


class Client:
    def __init__(self) -> None:
        self._pause = threading.Lock()

    def _get(self, url: str, where: str, **headers: str) -> Any:
        def attempt() -> Any:
            with self._pause:
                pass
            response = get_session().get(url, headers=build_hf_headers() | headers, timeout=_TIMEOUT_SECONDS)
            for answer in (*response.history, response):
                self._respect(answer.headers.get("RateLimit", ""))
            if response.status_code in (400, 401, 403, 404, 410, 451):
                problem = _REFUSALS.get(
                    response.headers.get("X-Error-Code", ""), f"the Hub answers {response.status_code}"
                )
                raise Absent(where, problem, HUB_ACCESS)
            if response.status_code != 416:  # an empty file has no first byte
                hf_raise_for_status(response)
            return response

        return retrying(f"hf://{where}", attempt)

    def _respect(self, header: str) -> None:
        """Where the quota is nearly used up, every thread waits for its next window."""
        quota = _QUOTA.search(header)
        if quota and int(quota[1]) < _SPARE_REQUESTS and self._pause.acquire(blocking=False):
            time.sleep(min(int(quota[2]), 600))
            self._pause.release()

    def listing(self, author: str | None, search: str | None, limit: int | None) -> Iterator[dict[str, Any]]:
        asked = {"author": author, "search": search, "limit": min(limit or _PAGE, _PAGE), "expand": EXPAND}
        url = f"{constants.ENDPOINT}/api/models?" + urlencode({k: v for k, v in asked.items() if v}, doseq=True)
        count = 0
        while url.startswith(f"{constants.ENDPOINT}/"):  # the token goes to no other host
            response = self._get(url, "models")
            for info in response.json():
                yield info
                if (count := count + 1) == limit:
                    return
            url = response.links.get("next", {}).get("url", "")

    def info(self, model: str, revision: str | None) -> dict[str, Any] | None:
        at = f"/revision/{quote(revision, safe='')}" if revision else ""
        try:
            url = f"{constants.ENDPOINT}/api/models/{model}{at}?{urlencode({'expand': EXPAND}, doseq=True)}"
            info = self._get(url, model).json()
        except (Absent, ValueError):
            return None
        return info if isinstance(info, dict) else None

    def file(self, model: str, name: str, revision: str | None, limit: int) -> tuple[bytes, str | None]:
        """Its bytes and its commit. No more than one byte past the limit is asked for."""
        try:
            response = self._get(hf_hub_url(model, name, revision=revision), model, Range=f"bytes=0-{limit}")
        except Absent as error:
            raise Absent(model, f"it has no {name}", "") if error.problem.endswith("404") else error from None
        data = b"" if response.status_code == 416 else response.content
        limits.check_size(model, name, len(data), limit, "")
        commits = (answer.headers.get("X-Repo-Commit") for answer in (*response.history, response))
        return data, next(filter(None, commits), None)
