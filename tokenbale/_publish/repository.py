"""A dataset repository on the Hub, and the requests that write to it."""

import io
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import quote

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, get_token

from tokenbale._base.errors import DataError, UsageError
from tokenbale._model.folder import CARD
from tokenbale._storage import hub_files, remote, storage
from tokenbale._storage.retry import reason_of, retrying, status_of

T = TypeVar("T")

NAME = re.compile(r"\w[\w.-]{0,95}/\w[\w.-]{0,95}", re.ASCII)
_FILES_AT_ONCE = 64


class Moved(DataError):
    """The branch is no longer at the commit that was read. Our own commit, whose answer was lost, may have moved it."""


@dataclass(frozen=True)
class Repository:
    name: str
    branch: str

    def __post_init__(self) -> None:
        if not NAME.fullmatch(self.name) or ".." in self.name or "--" in self.name:
            raise UsageError(f"{self.name!r} cannot name a dataset on the Hub. Write USER/NAME.")

    @property
    def url(self) -> str:
        return self.at(None if self.branch == "main" else self.branch)

    def at(self, revision: str | None) -> str:
        """The URL of the repository at a commit."""
        return str(hub_files.HubPath(self.name, revision, ""))

    def head(self) -> str:
        """The URL of the commit that the branch names now."""
        return hub_files.pin(self.url)

    def head_if_any(self) -> str | None:
        """Like `head`, or None if the repository or the branch does not exist."""
        try:
            return self.head()
        except hub_files.NotOnHub:
            return None

    def require_token(self) -> None:
        if not get_token():
            raise DataError(self.name, "no Hub token is set", "Run `hf auth login`, or set HF_TOKEN to a write token.")

    def _write(self, request: Callable[[], T]) -> T:
        """Make a request. A busy Hub is waited for, and a refusal is raised at once with the Hub's reason."""

        def attempt() -> T:
            try:
                return request()
            except Exception as error:
                refusal = self._refusal(error)
                if refusal is None:
                    raise
                raise refusal from None

        return retrying(self.url, attempt)

    def _refusal(self, error: Exception) -> DataError | None:
        status = status_of(error)
        if status == 412:
            return self._moved()
        if status == 401:
            problem = f"the Hub refuses the token: {reason_of(error)}"
            return DataError(self.name, problem, "Run `hf auth login` with a write token for that account.")
        if status is None or status in (408, 429) or status >= 500:
            return None
        fix = "Fix that, then run the same command again."
        if status == 403:
            fix = "Fix that. If the token may not write there, run `hf auth login` with one that may."
        return DataError(self.name, f"the Hub refused the request with status {status}: {reason_of(error)}", fix)

    def _moved(self) -> Moved:
        return Moved(self.name, "others keep committing to it", "Run the same command again when they are done.")

    def validate_card(self, card: bytes) -> None:
        """Ask the Hub whether it will accept a card, so that a refusal comes before the uploads."""

        def request() -> None:
            try:
                hub_files.api("POST", "validate-yaml", json={"content": card.decode(), "repoType": "dataset"})
            except Exception as error:
                if status_of(error) != 400:
                    raise
                problem = f"the Hub refuses this card: {reason_of(error)}"
                raise DataError(CARD, problem, "Correct its header, then run the same command again.") from None

        self._write(request)

    def create(self, private: bool) -> None:
        """Create the repository and the branch, if they do not exist."""

        def request() -> None:
            api = HfApi()
            api.create_repo(self.name, repo_type="dataset", private=private or None, exist_ok=True)
            if private and not api.dataset_info(self.name).private:
                fix = "Make it private on the Hub, or leave out --private."
                raise DataError(self.name, "it exists and is public", fix)
            # A commit, a tag or a pull request that exists must not get a branch of the same name.
            if self.branch != "main" and self.head_if_any() is None:
                api.create_branch(self.name, branch=self.branch, repo_type="dataset", exist_ok=True)

        self._write(request)

    def require_not_ignored(self, paths: Sequence[str]) -> None:
        """Refuse paths that the repository's .gitignore matches. The client would leave them out in silence."""

        def ignored(batch: Sequence[str]) -> list[str]:
            route = f"datasets/{self.name}/preupload/{quote(self.branch, safe='')}"
            body = {"files": [{"path": path, "size": 1, "sample": "AA=="} for path in batch]}
            answer = self._write(lambda: hub_files.api("POST", route, json=body))
            return [file["path"] for file in answer.json()["files"] if file.get("shouldIgnore")]

        for start in range(0, len(paths), _FILES_AT_ONCE):
            found = ignored(paths[start : start + _FILES_AT_ONCE])
            if found:
                raise DataError(self.name, f"its .gitignore would leave out {found[0]}", "Change that file on the Hub.")

    def upload(self, additions: Sequence[Any], workers: int) -> None:
        """Send large files ahead of their commit. The Hub keeps them, so a second attempt sends only the rest."""
        for start in range(0, len(additions), _FILES_AT_ONCE):
            self._upload(additions[start : start + _FILES_AT_ONCE], workers)

    def _upload(self, batch: Sequence[Any], workers: int) -> None:
        def request() -> None:
            try:
                HfApi().preupload_lfs_files(
                    self.name, batch, repo_type="dataset", revision=self.branch, num_threads=workers, free_memory=False
                )
            except (ConnectionError, RuntimeError) as error:
                # Xet drops the Hub's reason for a refusal. Asking for an upload token ourselves gets it.
                if status_of(error) in (401, 403):
                    hub_files.api("GET", f"datasets/{self.name}/xet-write-token/{quote(self.branch, safe='')}")
                raise

        self._write(request)

    def commit(self, head: str, additions: Sequence[Any], deletions: Sequence[str], message: str) -> str:
        """Commit on top of `head`, and return the new head. Raises `Moved` if the branch has moved on."""
        operations = [*additions, *(CommitOperationDelete(path, is_folder=False) for path in deletions)]

        def request() -> str:
            if self.head() != head:
                raise self._moved()
            made = HfApi().create_commit(
                self.name,
                operations,
                commit_message=message,
                repo_type="dataset",
                revision=self.branch,
                parent_commit=commit_of(head),
            )
            return self.at(made.oid)

        return self._write(request)


def commit_of(head: str) -> str | None:
    return hub_files.HubPath.parse(head).revision


def named_repository(location: str, revision: str | None) -> Repository | None:
    """The repository that `user/name` or an hf:// URL names, or None for a folder."""
    is_name = NAME.fullmatch(location) and not os.path.exists(location)
    if not (is_name or location.startswith("hf://")):
        return None
    place = hub_files.HubPath.parse(f"hf://datasets/{location}" if is_name else location)
    if place.path:
        raise UsageError(f"{location} is a path inside a dataset. Name the dataset as USER/NAME.")
    return Repository(place.repo, revision or place.revision or "main")


def addition(path: str, content: str | bytes) -> Any:
    """A file to commit, from its bytes or from where it is stored."""
    if isinstance(content, str) and storage.is_remote(content):
        return CommitOperationAdd(path, io.BufferedReader(remote.open_file(content)))  # type: ignore[type-var]
    return CommitOperationAdd(path, content)
