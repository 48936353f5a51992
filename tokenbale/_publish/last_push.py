"""What a folder and a repository last had in common. It tells who has changed the card or a LICENSE since."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace

from tokenbale._base.errors import DataError, TokenbaleError
from tokenbale._base.progress import log
from tokenbale._model import records
from tokenbale._model.folder import CARD, WORK
from tokenbale._publish.repository import Repository
from tokenbale._storage import storage
from tokenbale.cards.document import read_card

# `hf download --local-dir` leaves this for each file. Its lines are the commit that it came from, and its hash.
_DOWNLOAD_RECORD = ".cache/huggingface/download/{}.metadata"


@dataclass(frozen=True)
class LastPush:
    root: str
    repository: Repository

    @property
    def _card_path(self) -> str:
        return storage.join(self.root, WORK, f"done-push-{records.fingerprint(self.repository)}")

    @property
    def _files_path(self) -> str:
        return f"{self._card_path}-files"

    def card(self, head: str, *, was_pushed_to: bool) -> str | None:
        """The card as it was last pushed from this folder or downloaded into it, whichever came later.

        `was_pushed_to` is False where the Hub's card shows no trace of a push, as in a repository that was made anew.
        """
        pushed = self._pushed_card(head) if was_pushed_to else None
        download = self._download_record(CARD)
        if download and (pushed is None or int(download.version) > int(pushed.version)):
            downloaded = self._downloaded_card(download.path)
            if downloaded is not None:
                return downloaded
        return read_card(pushed.path) if pushed else None

    def _download_record(self, path: str) -> storage.File | None:
        if storage.is_remote(self.root):
            return None
        return storage.stat(storage.join(self.root, _DOWNLOAD_RECORD.format(path)))

    def _pushed_card(self, head: str) -> storage.File | None:
        file, main = storage.stat(self._card_path), replace(self.repository, branch="main")
        if file is None and main != self.repository and main.head_if_any() == head:  # a new branch
            return storage.stat(replace(self, repository=main)._card_path)
        return file

    def _downloaded_card(self, record: str) -> str | None:
        commit = storage.read(record, 0, 40).to_pybytes().decode(errors="replace")
        if not re.fullmatch("[0-9a-f]{40}", commit):
            return None
        try:
            return read_card(storage.join(self.repository.at(commit), CARD))
        except DataError:
            return None  # it was downloaded from another repository

    def files(self) -> dict[str, str]:
        """The SHA-256 that each file beside the card had when it was last pushed."""
        if storage.stat(self._files_path):
            with suppress(ValueError):
                return records.load(dict[str, str], json.loads(storage.read(self._files_path).to_pybytes()))
        return {}

    def hashes(self, paths: Iterable[str]) -> dict[str, str]:
        """The hash that each file had when it was last pushed or downloaded, whichever came later.

        It is a SHA-256, or the name that git gives the file. A branch without a push of its own starts from main's.
        """
        main = replace(self, repository=replace(self.repository, branch="main"))
        last = self if storage.stat(self._files_path) else main
        record, pushed = storage.stat(last._files_path), last.files()
        found = {}
        for path in paths:
            if path in pushed:
                found[path] = pushed[path]
            download = self._download_record(path)
            if download and (not record or path not in pushed or int(download.version) > int(record.version)):
                lines = storage.read(download.path).to_pybytes().decode(errors="replace").splitlines()
                if len(lines) > 1:
                    found[path] = lines[1]
        return found

    def remember(self, card: str, files: dict[str, str]) -> None:
        """Store the local card and the hashes of the files beside it, after a push."""
        try:
            storage.write(self._card_path, card.encode())
            storage.write(self._files_path, records.dump(files))
        except (OSError, TokenbaleError):
            log.warning("Note: the folder is read-only, so the next push cannot tell which side changed the card.")
