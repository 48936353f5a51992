"""Datasets on the Hugging Face Hub, by URL: `hf://datasets/user/name[@revision][/path]`.

`HfFileSystem` is not used: it keeps a branch's listing for good, and lists a file's folder again in each thread
that reads it, which soon meets the Hub's limit on API calls.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any
from urllib.parse import quote, unquote

from tokenbale._base.errors import DataError, UsageError
from tokenbale._storage.retry import HUB_ACCESS, retrying
from tokenbale._storage.urls import Entry, check, glob_root, public

_URL = re.compile(
    r"(?i:hf)://datasets/(?P<repo>[\w.-]+/[\w.-]+)"
    r"(?:@(?P<revision>refs/convert/[\w.-]+|refs/pr/\d+|[^/]+))?(?:/(?P<path>.*))?",
    re.ASCII,
)
_TIMEOUT_SECONDS = 60


class NotOnHub(DataError):
    """The Hub shows no such dataset or revision."""


@dataclass(frozen=True)
class HubPath:
    """A file or folder in a dataset on the Hub."""

    repo: str
    revision: str | None
    path: str

    @staticmethod
    def parse(url: str) -> "HubPath":
        check(url)
        match = _URL.fullmatch(url)
        if match is None:
            raise UsageError(f"{url} names no Hub dataset. Write hf://datasets/user/name[@revision][/path].")
        revision = unquote(match["revision"]) if match["revision"] else None
        return HubPath(match["repo"], revision, (match["path"] or "").rstrip("/"))

    @property
    def pinned(self) -> bool:
        return bool(re.fullmatch(r"[0-9a-f]{40}", self.revision or ""))

    @property
    def download_url(self) -> str:
        from huggingface_hub import hf_hub_url

        return hf_hub_url(self.repo, self.path, repo_type="dataset", revision=self.revision)

    def __str__(self) -> str:
        revision = f"@{quote(self.revision, safe='')}" if self.revision else ""
        return f"hf://datasets/{self.repo}{revision}/{self.path}".rstrip("/")


@contextmanager
def _asking(url: str) -> Iterator[HubPath]:
    from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError, RevisionNotFoundError

    place = HubPath.parse(url)
    try:
        yield place
    except RevisionNotFoundError:
        raise NotOnHub(url, f"the dataset has no revision {place.revision}", "Name a branch, tag or commit.") from None
    except GatedRepoError:
        raise DataError(url, "the dataset is gated", HUB_ACCESS) from None
    except RepositoryNotFoundError:
        raise NotOnHub(url, "the Hub shows no such dataset", f"Check the name. {HUB_ACCESS}") from None


def at_revision(url: str, revision: str) -> str:
    """The same Hub URL at this branch, tag or commit."""
    if not url.lower().startswith("hf://"):
        raise UsageError(
            f"revision= is for a dataset on the Hub, written hf://datasets/user/name. Leave it out for {public(url)}."
        )
    place = HubPath.parse(url)
    if place.revision not in (None, revision):
        raise UsageError(f"{url} names the revision {place.revision}, and revision= names {revision}. Give only one.")
    return str(replace(place, revision=revision))


def pin(url: str) -> str:
    """The same Hub URL at the commit that it names now. Any other location comes back as it is."""
    if not url.lower().startswith("hf://") or HubPath.parse(url).pinned:
        return url
    from huggingface_hub import HfApi

    def attempt() -> str:
        with _asking(url) as place:
            info = HfApi().dataset_info(place.repo, revision=place.revision, expand=["sha"], timeout=_TIMEOUT_SECONDS)
            return str(replace(place, revision=info.sha))

    try:
        return retrying(url, attempt)
    except FileNotFoundError:
        raise DataError(
            url, "the server is no Hub, or has no such dataset", "Check the name and HF_ENDPOINT."
        ) from None


def stat(url: str) -> Entry | None:
    place = HubPath.parse(url)
    if not place.path:
        return None
    return _stat_at_commit(url) if place.pinned else _stat(url)


def _stat(url: str) -> Entry:
    from huggingface_hub import get_hf_file_metadata

    with _asking(url) as place:
        found = get_hf_file_metadata(place.download_url, timeout=_TIMEOUT_SECONDS)
    if found.size is None:
        raise DataError(url, "the Hub does not state the file's size", "Check HF_ENDPOINT and any proxy.")
    return url, found.size, found.etag or ""


_stat_at_commit = lru_cache(maxsize=4096)(_stat)


def api(method: str, route: str, **arguments: Any) -> Any:
    """The response to one request to the Hub's API, at HF_ENDPOINT. A status of 400 or more raises an error."""
    from huggingface_hub import constants
    from huggingface_hub.utils import build_hf_headers, get_session, hf_raise_for_status  # type: ignore[attr-defined]

    url = f"{constants.ENDPOINT}/api/{route}"
    response = get_session().request(method, url, headers=build_hf_headers(), timeout=_TIMEOUT_SECONDS, **arguments)
    hf_raise_for_status(response)
    return response


def next_page(response: Any) -> str | None:
    """The route of a listing's next page.

    A mirror passes on links that name the Hub itself. Only the route is taken from a link, so that every page, and
    the user's token, goes to HF_ENDPOINT.
    """
    link = response.links.get("next", {}).get("url")
    return str(link).partition("/api/")[2] if link else None


def walk(url: str, *, recursive: bool = True) -> list[Entry]:
    """The files in a folder, each with its size and its hash."""
    place = HubPath.parse(url)
    prefix = f"{place.path}/" if place.path else ""
    folder = f"datasets/{place.repo}/tree/{quote(place.revision or 'main', safe='')}/{quote(place.path, safe='')}"
    route: str | None = f"{folder.rstrip('/')}?recursive={str(recursive).lower()}"
    entries = []
    while route:
        response = retrying(url, partial(_page, url, route))
        for item in response.json():
            if item["type"] == "file" and item["path"].startswith(prefix):
                version = (item.get("lfs") or item)["oid"]
                entries.append((f"{url.rstrip('/')}/{item['path'][len(prefix) :]}", item["size"], version))
        route = next_page(response)
    return entries


def _page(url: str, route: str) -> Any:
    with _asking(url):
        return api("GET", route)


def glob(pattern: str) -> list[Entry]:
    from fsspec.utils import glob_translate

    root = glob_root(pattern)
    rest = pattern[len(root) + 1 :]
    matches = re.compile(glob_translate(rest)).match
    found = walk(root, recursive="/" in rest or "**" in rest)
    return [entry for entry in found if matches(entry[0][len(root) + 1 :])]


def read(url: str, start: int, stop: int | None) -> bytes:
    from huggingface_hub.utils import build_hf_headers, get_session, hf_raise_for_status  # type: ignore[attr-defined]

    wanted = {"Range": f"bytes={start}-{'' if stop is None else stop - 1}", "Accept-Encoding": "identity"}
    with _asking(url) as place:
        response = get_session().get(place.download_url, headers=build_hf_headers() | wanted, timeout=_TIMEOUT_SECONDS)
        hf_raise_for_status(response)
    return response.content if response.status_code == 206 else response.content[start:stop]
