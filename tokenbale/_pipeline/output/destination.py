"""The folder that a run writes to: who may write there, the work inside it, and the commit.

A commit is a journal of moves and removals. It is written once every file is staged, and whichever run finds it
carries it out, so a kill at any step is repaired by running again.
"""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property

from tokenbale._base.errors import DataError, UsageError
from tokenbale._model import records
from tokenbale._model.manifest import (
    CARD,
    EMPTY,
    JOURNAL,
    MANIFEST,
    NOT_DATA,
    WORK,
    Config,
    Manifest,
    StoredFile,
    read_manifest,
)
from tokenbale._model.parts import Source
from tokenbale._options.options import Options
from tokenbale._storage import remote, storage
from tokenbale.converters.shared import layout_cards

_CLAIM = f"{WORK}/claim"  # names the run whose unfinished work lies here
_DAMAGED = "Remove this file, and run the command again with --overwrite."


@dataclass(frozen=True)
class Journal:
    """Paths are below the destination."""

    moves: dict[str, str]  # from and to, in order
    removals: tuple[str, ...]


@dataclass(frozen=True)
class Destination:
    folder: str
    config: str
    options: Options

    def path(self, *names: str) -> str:
        return storage.join(self.folder, *names)

    @cached_property
    def manifest(self) -> Manifest:
        return read_manifest(self.folder) or EMPTY

    @property
    def done_name(self) -> str:
        return f"{WORK}/done-{self.config}"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """One run at a time on a local folder, or any number of `--task`s. The lock ends with the process."""
        if storage.is_remote(self.folder) or sys.platform == "win32":
            yield
            return
        import fcntl

        if os.path.isfile(self.folder):
            raise UsageError(f"{self.folder} is a file. Give -o a folder.")
        was_there = os.path.isdir(self.folder)
        os.makedirs(self.folder, exist_ok=True)
        handle = os.open(self.folder, os.O_RDONLY)
        try:
            try:
                fcntl.flock(handle, (fcntl.LOCK_SH if self.options.task else fcntl.LOCK_EX) | fcntl.LOCK_NB)
            except BlockingIOError:
                was_there = True
                raise DataError(
                    self.folder, "another run is writing here", "Wait for it, or choose another folder."
                ) from None
            except OSError:
                pass  # some network file systems have no locks; the claim still keeps other runs out
            yield
        finally:
            if not was_there and not self.options.task:
                with suppress(OSError):
                    os.rmdir(self.folder)
            os.close(handle)

    def finished(self, run: str) -> Config | None:
        """The config, where this very run wrote it and its files are all there."""
        config, stamp = (read_manifest(self.folder) or EMPTY).get(self.config), storage.stat(self.path(self.done_name))
        if not (config and stamp) or storage.read(stamp.path).to_pybytes() != done_stamp(run, config):
            return None
        sizes = {file.path: file.size for file in storage.walk(self.folder)}
        return config if all(sizes.get(self.path(file.path)) == file.size for file in config.files) else None

    def require_apart(self, sources: Sequence[Source], locations: Sequence[str | Source]) -> None:
        for source, location in zip(sources, locations, strict=True):
            if not isinstance(location, str):
                continue  # its maker answers for it
            path = storage.absolute(location)
            adds_a_config = (
                source.root == self.folder
                and self.options.config
                and (source.config and source.config.name) != self.config
            )
            overlaps = storage.contains(path, self.folder) or storage.contains(self.folder, source.files[0].path)
            if overlaps and not adds_a_config:
                raise UsageError(
                    f"{remote.public(self.folder)} overlaps the source {source.label}. Give -o a folder apart from it."
                )

        self._require_apart_work(locations)

    def _require_apart_work(self, locations: Sequence[str | Source]) -> None:
        """Scratch files in plain sight would be taken for data, or for someone else's files."""
        if self.options.work_dir is None:
            return
        work = storage.absolute(self.options.work_dir)
        for folder in (self.folder, *(storage.absolute(item) for item in locations if isinstance(item, str))):
            if storage.contains(folder, work) and "/." not in "/" + storage.relative(work, folder).removeprefix(folder):
                raise UsageError(f"--work-dir lies inside {remote.public(folder)}. Give a folder apart from it.")

    def require_room(self) -> None:
        """Refuse a folder whose contents this run would replace unasked, or mix with."""
        where, others = remote.public(self.folder), [item for item in self.manifest.configs if item.name != self.config]
        if self.manifest.get(self.config) and not self.options.overwrite:
            what = "a dataset" if not self.options.config else f"a config {self.config!r}"
            raise UsageError(
                f"{where} already holds {what}. Replace it with --overwrite, or add another with --config NAME."
            )
        if clash := next((item for item in others if item.format != self.options.to), None):
            problem = f"its config {clash.name!r} is {clash.format}, and datasets reads one format in a folder"
            raise UsageError(f"{where}: {problem}. Give --to {clash.format}, or another folder.")
        names = [storage.relative(file.path, self.folder) for file in storage.walk(self.folder)]
        foreign = [] if self.manifest.configs else [name for name in names if not NOT_DATA.fullmatch(name)]
        card = layout_cards.read_card(self.folder) if foreign and self.options.config else None
        if card and card.configs and self.config not in card.configs and self.options.to == "parquet":
            foreign = [name for name in foreign if name.startswith(f"{self.config}/")]
        if foreign:
            cure = "Give -o a new or empty folder"
            cure += ", or list its configs first with `tokenbale card`." if self.options.config else "."
            raise UsageError(f"{where} holds files that tokenbale did not write, such as {foreign[0]}. {cure}")

    def claim(self, run: str) -> None:
        """Unfinished work of another run is given up only when the user says so."""
        if self.is_claimed_by_another(run):
            if not self.options.overwrite:
                raise UsageError(
                    f"{remote.public(self.folder)} holds an unfinished run with other options or other input files. "
                    "Run that command again to finish it, or give it up with --overwrite."
                )
            self.clear(keep=("text/", f"run-{run}/"))
        storage.write(self.path(_CLAIM), run.encode())

    def is_claimed_by_another(self, run: str) -> bool:
        path = self.path(_CLAIM)
        return storage.stat(path) is not None and storage.read(path).to_pybytes() != run.encode()

    def release(self) -> None:
        storage.remove([self.path(_CLAIM)], up_to=self.folder)

    def work_files(self) -> list[storage.File]:
        return [
            file
            for file in storage.walk(self.path(WORK), hidden=True, links=False)
            if not storage.name(file.path).startswith("done-")
        ]

    def clear(self, keep: tuple[str, ...] = ()) -> None:
        paths = (file.path for file in self.work_files())
        storage.remove(
            (p for p in paths if not storage.relative(p, self.path(WORK)).startswith(keep)), up_to=self.folder
        )

    @property
    def is_committing(self) -> bool:
        return storage.stat(self.path(JOURNAL)) is not None

    def commit(self, journal: Journal) -> None:
        ours = {CARD, MANIFEST, self.done_name, *(file.path for file in self._old_files())}
        present = {storage.relative(file.path, self.folder) for file in storage.walk(self.folder)}
        if taken := [target for target in journal.moves.values() if target in present and target not in ours]:
            raise DataError(
                self.path(taken[0]), "this run would replace it, and it is not this config's", "Move it away."
            )
        storage.write(self.path(JOURNAL), records.dump(journal))
        self.finish_commit()

    def _old_files(self) -> list[StoredFile]:
        old = self.manifest.get(self.config)
        return old.files if old else []

    def finish_commit(self) -> None:
        if (file := storage.stat(self.path(JOURNAL))) is None:
            return
        try:
            journal = records.load(Journal, records.read_json(file, _DAMAGED))
            moves = journal.moves
            if not all(map(storage.stays_inside, [*moves, *moves.values(), *journal.removals])):
                raise ValueError("it names a path outside the folder")
        except ValueError as error:
            raise DataError(file.path, f"it is not a sound journal: {error}", _DAMAGED) from None
        present = {storage.relative(item.path, self.folder) for item in storage.walk(self.folder, hidden=True)}
        if lost := [target for staged, target in moves.items() if not present & {staged, target}]:
            raise DataError(file.path, f"the work for {lost[0]} is gone, so this commit cannot be finished", _DAMAGED)
        for staged in filter(present.__contains__, moves):
            storage.move(self.path(staged), self.path(moves[staged]))
        storage.sync_folders(map(self.path, moves.values()))
        storage.remove(map(self.path, [*journal.removals, *moves]), up_to=self.folder)
        self.clear(keep=(storage.name(JOURNAL),))
        storage.remove([file.path], up_to=self.folder)


def done_stamp(run: str, config: Config) -> bytes:
    return f"{run} {config.stamp}\n".encode()
