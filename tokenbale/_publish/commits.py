"""One change to a repository, as commits of the size that the Hub advises.

New files that nothing refers to yet go first. Then one commit switches the card, the indexes and the manifest, and
with them every file that a reader of the old dataset could notice. Old files are deleted in that commit and after it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from tokenbale._base.errors import RESTORE, DataError
from tokenbale._execution.executors import Threads, run_all
from tokenbale._model import records
from tokenbale._model.config import StoredFile
from tokenbale._model.folder import CARD
from tokenbale._publish.published import LEFTOVERS, Published
from tokenbale._publish.repository import Moved, Repository, addition, commit_of
from tokenbale._storage import storage

FILES_IN_A_COMMIT = 100
_MOST_FILES_IN_A_COMMIT = 25_000
_ATTEMPTS = 5


@dataclass(frozen=True)
class Change:
    """What a repository needs. Files are read from a folder, and texts are generated."""

    early: Sequence[StoredFile] = ()  # may arrive before the switch
    switched: Sequence[StoredFile] = ()
    texts: dict[str, bytes] = field(default_factory=dict)
    deletions: Sequence[str] = ()
    notes: Sequence[str] = ()

    @property
    def files(self) -> list[StoredFile]:
        return [*self.early, *self.switched]

    @property
    def paths(self) -> list[str]:
        return [*(file.path for file in self.files), *self.texts]

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files) + sum(map(len, self.texts.values()))


@dataclass
class Commit:
    paths: list[str]
    deletions: list[str]
    leftovers: list[str] | None = None  # the new content of the file of leftovers, if it changes


def commits_for(change: Change, there: Published) -> list[Commit]:
    """Split a change into commits, in order."""
    room = FILES_IN_A_COMMIT - 1  # one place is for the file of leftovers
    early, deletions = [file.path for file in change.early], list(change.deletions)
    switch = [*(file.path for file in change.switched), *change.texts]
    if len(switch) >= _MOST_FILES_IN_A_COMMIT:
        problem = f"{len(switch):,} files must be replaced together, and a commit takes {_MOST_FILES_IN_A_COMMIT:,}"
        raise DataError(there.root or "", problem, "Convert the dataset with a larger --shard-size.")
    early_count = len(early) - min(len(early), max(room - len(switch), 0))
    commits = [Commit(paths, []) for paths in _batches(early[:early_count], room)]
    if commits:
        commits[0].leftovers = sorted({*there.leftovers, *early[:early_count]})
    switch = early[early_count:] + switch
    free = max(room - len(switch), 0)
    later = deletions[free:]
    has_leftovers_file = bool(commits or later) or LEFTOVERS in there.files
    if switch or deletions or has_leftovers_file:
        commits.append(Commit(switch, deletions[:free], later or None))
    commits += [Commit([], paths) for paths in _batches(later, room)]
    if has_leftovers_file:
        commits[-1].deletions.append(LEFTOVERS)
    return commits


def _batches(paths: list[str], size: int) -> list[list[str]]:
    return [paths[start : start + size] for start in range(0, len(paths), size)]


@dataclass
class Sender:
    """Makes a change, and plans it again whenever the branch moves in the meantime."""

    repository: Repository
    message: str
    folder: str = ""  # holds the change's files
    workers: int | None = None
    _additions: dict[str, Any] = field(default_factory=dict)  # kept between attempts, since each was hashed

    def send(self, plan: Callable[[Published], Change], there: Published) -> tuple[Change, str | None]:
        """Make the change that `plan` gives. Return it as it was first planned, with the last commit if any."""
        first = change = plan(there)
        setbacks = 0
        while commits := commits_for(change, there):
            try:
                return first, commit_of(self._commit_all(change, commits, there))
            except Moved:
                remaining = len(change.paths) + len(change.deletions)
                there = Published(self.repository.head())
                change = plan(there)
                if len(change.paths) + len(change.deletions) >= remaining:
                    setbacks += 1
                if setbacks == _ATTEMPTS:
                    raise
        return first, None if change is first else commit_of(there.root or "")

    def _commit_all(self, change: Change, commits: list[Commit], there: Published) -> str:
        if ".gitignore" in there.files:
            self.repository.require_not_ignored(change.paths)
        new = [file for file in change.files if file.path not in self._additions]
        checked = run_all(Threads(self.workers), "Checking", self._checked, new, None, "files")
        self._additions |= {file.path: item for file, item in zip(new, checked, strict=True)}
        self._additions |= {path: addition(path, data) for path, data in change.texts.items()}
        # Everything is uploaded before the first commit, so that the commits follow each other closely.
        self.repository.upload([self._additions[path] for path in change.paths], self.workers or 8)
        head = there.root or ""
        for number, commit in enumerate(commits, 1):
            additions = [self._additions[path] for path in commit.paths]
            if commit.leftovers:
                additions.append(addition(LEFTOVERS, records.dump(commit.leftovers)))
            message = self.message if len(commits) == 1 else f"{self.message} ({number} of {len(commits)})"
            head = self.repository.commit(head, additions, commit.deletions, message)
            for path in commit.paths:
                del self._additions[path]
        return head

    def _checked(self, file: StoredFile) -> Any:
        path = storage.join(self.folder, file.path)
        item = addition(file.path, path)
        if item.upload_info.sha256.hex() != file.sha256:
            raise DataError(path, "its sha256 is not the one in the manifest, so it has changed", RESTORE)
        return item


def validate_card(repository: Repository, change: Change) -> None:
    if CARD in change.texts:
        repository.validate_card(change.texts[CARD])
