"""Datasets on the Hugging Face Hub, by URL: `hf://datasets/user/name[@revision][/path]`."""

import re
from dataclasses import dataclass, replace
from urllib.parse import quote, unquote

from tokenbale._core.errors import DataError, UsageError

_URL = re.compile(
    r"hf://datasets/(?P<repo>[\w.-]+/[\w.-]+)"
    r"(?:@(?P<revision>refs/convert/[\w.-]+|refs/pr/\d+|[^/]+))?(?:/(?P<path>.*))?",
    re.ASCII,
)
SIGN_IN = "For a private or gated dataset, get access and run `hf auth login`, or set HF_TOKEN."


@dataclass(frozen=True)
class HubPath:
    repo: str
    revision: str | None
    path: str

    @staticmethod
    def parse(url: str) -> "HubPath":
        if not (match := _URL.fullmatch(url)):
            raise UsageError(f"{url} names no Hub dataset. Write hf://datasets/user/name[@revision][/path].")
        return HubPath(match["repo"], match["revision"] and unquote(match["revision"]), match["path"] or "")

    @property
    def pinned(self) -> bool:
        return bool(re.fullmatch(r"[0-9a-f]{40}", self.revision or ""))

    def __str__(self) -> str:
        revision = f"@{quote(self.revision, safe='')}" if self.revision else ""
        return f"hf://datasets/{self.repo}{revision}/{self.path}".rstrip("/")


def pin(url: str) -> str:
    """The same Hub URL at the commit that it names now. Any other location comes back as it is."""
    if not url.startswith("hf://") or (place := HubPath.parse(url)).pinned:
        return url
    from huggingface_hub import HfApi
    from huggingface_hub.errors import RepositoryNotFoundError, RevisionNotFoundError

    try:
        commit = HfApi().dataset_info(place.repo, revision=place.revision, expand=["sha"], timeout=30).sha
    except RevisionNotFoundError:
        raise DataError(url, f"the dataset has no revision {place.revision}", "Name a branch, tag or commit.") from None
    except RepositoryNotFoundError:
        raise DataError(url, "the Hub shows no such dataset", f"Check the name. {SIGN_IN}") from None
    return str(replace(place, revision=commit))
