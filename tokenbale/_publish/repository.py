"""A dataset repository on the Hub: what it holds at one commit, and a commit on top of that."""

import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, errors, get_token

from tokenbale._base.errors import DataError, UsageError
from tokenbale._storage import hub_files, remote, storage
from tokenbale._storage.retry import retrying, status_of

NAME = re.compile(r"\w[\w.-]{0,95}/\w[\w.-]{0,95}", re.ASCII)
_UPLOADS_AT_ONCE = 64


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
        return str(hub_files.HubPath(self.name, None if self.branch == "main" else self.branch, ""))

    def require_token(self) -> None:
        if not get_token():
            raise DataError(self.name, "no Hub token is set", "Run `hf auth login`, or set HF_TOKEN to a write token.")

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except errors.HfHubHTTPError as error:
            if (status := status_of(error)) in (401, 403):
                problem = "the Hub refuses the token" if status == 401 else "the token may not write there"
                raise DataError(
                    self.name, problem, "Run `hf auth login` with a write token for that account."
                ) from None
            if status == 412:
                raise Moved(self.name, "others keep committing to it", "Push again when they are done.") from None
            raise

    def create(self, private: bool) -> None:
        def attempt() -> None:
            with self._writing():
                api = HfApi()
                api.create_repo(self.name, repo_type="dataset", private=private or None, exist_ok=True)
                if private and not api.dataset_info(self.name).private:
                    raise DataError(
                        self.name, "it exists and is public", "Make it private on the Hub, or leave out --private."
                    )
                if self.branch != "main":
                    api.create_branch(self.name, branch=self.branch, repo_type="dataset", exist_ok=True)

        retrying(self.url, attempt)

    def head(self) -> str:
        """The URL of the branch as it is now."""
        return hub_files.pin(self.url)

    def upload(self, additions: Sequence[Any], workers: int) -> None:
        """Send large files ahead of the commit. The Hub keeps them, so a second attempt sends only the rest."""
        for start in range(0, len(additions), _UPLOADS_AT_ONCE):

            def attempt(batch: Sequence[Any] = additions[start : start + _UPLOADS_AT_ONCE]) -> None:
                with self._writing():
                    HfApi().preupload_lfs_files(
                        self.name,
                        batch,
                        repo_type="dataset",
                        revision=self.branch,
                        num_threads=workers,
                        free_memory=False,
                    )

            retrying(self.url, attempt)
        if ignored := [item.path_in_repo for item in additions if item._should_ignore]:
            raise DataError(self.name, f"its .gitignore would leave out {ignored[0]}", "Change that file on the Hub.")

    def commit(self, head: str, additions: Sequence[Any], deletions: Sequence[str], message: str) -> str:
        operations = [*additions, *(CommitOperationDelete(path, is_folder=False) for path in deletions)]
        parent = hub_files.HubPath.parse(head).revision

        def attempt() -> str:
            if self.head() != head:
                raise Moved(self.name, "others keep committing to it", "Push again when they are done.")
            with self._writing():
                made = HfApi().create_commit(
                    self.name,
                    operations,
                    commit_message=message,
                    repo_type="dataset",
                    revision=self.branch,
                    parent_commit=parent,
                )
            return str(made.oid)

        return retrying(self.url, attempt)


def addition(path: str, content: str | bytes) -> Any:
    """A file to commit, from its bytes or from where it is stored. Making one hashes it."""
    is_remote = isinstance(content, str) and storage.is_remote(content)
    return CommitOperationAdd(path, io.BufferedReader(remote.open_file(str(content))) if is_remote else content)  # type: ignore[type-var]
