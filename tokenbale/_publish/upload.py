"""A local dataset onto the Hub: data, card and deletions in one commit."""

import hashlib
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from tokenbale._base.errors import RESTORE, DataError
from tokenbale._execution.executors import Threads, run_all
from tokenbale._model import records
from tokenbale._model.manifest import CARD, EMPTY, MANIFEST, WORK, Manifest, StoredFile, read_manifest
from tokenbale._publish.card_merge import merge
from tokenbale._publish.repository import Moved, Repository, addition
from tokenbale._storage import storage
from tokenbale.cards.render import listed_files, read_card, update_card
from tokenbale.converters.shared.layouts import matching

_FILES_IN_A_COMMIT, _FILES_IN_A_FOLDER = 25_000, 10_000
_ATTEMPTS = 5
_SMALL = 10**7  # the Hub keeps larger files by their sha256


@dataclass
class Change:
    files: list[StoredFile]  # that the Hub lacks
    texts: dict[str, bytes]  # the card and the manifest, where they differ
    deletions: list[str] = field(default_factory=list)

    @property
    def paths(self) -> list[str]:
        return [*(file.path for file in self.files), *self.texts]


@dataclass(frozen=True)
class Push:
    root: str
    manifest: Manifest
    repository: Repository
    workers: int | None

    @property
    def files(self) -> dict[str, StoredFile]:
        return {file.path: file for config in self.manifest.configs for file in config.files}

    @property
    def _memory(self) -> str:
        """A copy of the local card as it was last pushed there."""
        return storage.join(self.root, WORK, f"done-push-{records.fingerprint(self.repository)}")

    def require_within_limits(self) -> None:
        folder, count = Counter(map(storage.parent, self.files)).most_common(1)[0]
        if len(self.files) + 2 > _FILES_IN_A_COMMIT or count > _FILES_IN_A_FOLDER:
            problem = f"it has {len(self.files):,} files, {count:,} of them in {folder or 'its top folder'}"
            limit = f"the Hub takes {_FILES_IN_A_COMMIT:,} in a commit and {_FILES_IN_A_FOLDER:,} in a folder"
            raise DataError(self.root, f"{problem}; {limit}", "Convert it with a larger --shard-size.")

    def change(self, head: str | None) -> Change:
        """What the repository at `head` needs. None stands for one that does not exist."""
        there = {storage.relative(file.path, head): file for file in storage.walk(head)} if head else {}
        where, local = storage.join(self.repository.url, CARD), read_card(storage.join(self.root, CARD)) or ""
        card = read_card(there[CARD].path) if CARD in there else None
        old = (head and MANIFEST in there and read_manifest(head)) or EMPTY
        names, merged = [config.name for config in self.manifest.configs], old
        for config in self.manifest.configs:
            merged = merged.with_config(config)
        was_ours = all(config.written_by for config in self.manifest.configs)
        if not was_ours and old.configs:
            cure = "Convert this folder with `tokenbale convert` first, or push to another repository."
            raise DataError(self.repository.name, "it has a tokenbale.json, and this folder has none", cure)
        self._require_one_format(merged)
        base = local if card is None else merge(card, local, read_card(self._memory) or "", where)
        texts = {CARD: update_card(base, merged, where, repo_id=self.repository.name).encode()}
        texts |= {MANIFEST: merged.dump()} if was_ours else {}
        listed = {name: matching(there, patterns) for name, patterns in listed_files(card or "", where).items()}
        listed |= {config.name: [file.path for file in config.files] for config in old.configs}
        kept = {path for name, paths in listed.items() if name not in names for path in paths}
        missing = [file for path, file in self.files.items() if not self._is_there(file, there.get(path))]
        if taken := [file.path for file in missing if file.path in kept]:
            raise DataError(
                self.repository.name, f"{taken[0]} belongs to another config there", "Write this one with --config."
            )
        gone = {path for name in names for path in listed.get(name, ())} - kept - self.files.keys() - texts.keys()
        differing = {
            path: data for path, data in texts.items() if path not in there or there[path].version not in _ids(data)
        }
        return Change(missing, differing, sorted(gone & there.keys()))

    def _require_one_format(self, merged: Manifest) -> None:
        if len(formats := {config.format for config in merged.configs}) > 1:
            problem = (
                f"its configs would mix {' and '.join(sorted(formats))}, and datasets reads one format in a repository"
            )
            raise DataError(self.repository.name, problem, "Push this dataset to a repository of its own.")

    def _is_there(self, file: StoredFile, other: storage.File | None) -> bool:
        if other is None or other.size != file.size:
            return False
        if other.version == file.sha256 or file.size > _SMALL:
            return other.version == file.sha256
        return other.version in _ids(storage.read(storage.join(self.root, file.path)).to_pybytes())

    def _checked(self, file: StoredFile) -> Any:
        item = addition(file.path, path := storage.join(self.root, file.path))
        if item.upload_info.sha256.hex() != file.sha256:
            raise DataError(path, "its sha256 is not the one in the manifest: it has changed", RESTORE)
        return item

    def send(self, private: bool) -> tuple[Change, str | None]:
        """What was changed, and the commit if one was needed."""
        repository, first = self.repository, None
        repository.create(private)
        for attempt in range(_ATTEMPTS):
            change = self.change(head := repository.head())
            first, commit = first or change, head.rpartition("@")[2] if first else None
            try:
                if change.paths or change.deletions:
                    additions = run_all(Threads(self.workers), "Checking", self._checked, change.files, None, "files")
                    additions += [addition(path, data) for path, data in change.texts.items()]
                    repository.upload(additions, self.workers or 8)
                    names = ", ".join(config.name for config in self.manifest.configs)
                    commit = repository.commit(head, additions, change.deletions, f"Publish {names} with tokenbale")
                break
            except Moved:
                if attempt == _ATTEMPTS - 1:
                    raise
        with suppress(OSError):  # a read-only folder; later pushes then only add to the Hub's card
            if not storage.is_remote(self.root):
                storage.write(self._memory, (read_card(storage.join(self.root, CARD)) or "").encode())
        return first or change, commit


def _ids(data: bytes) -> tuple[str, str]:
    """How the Hub may name this content: as a git blob, or by its sha256."""
    return hashlib.sha1(b"blob %d\0%b" % (len(data), data)).hexdigest(), hashlib.sha256(data).hexdigest()
