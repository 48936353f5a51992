"""The folder that a run writes to: who may write there, the work inside it, and the commit."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property

from tokenbale._base.errors import DataError, UsageError
from tokenbale._model.config import Config
from tokenbale._model.folder import JOURNAL, NOT_DATA, WORK
from tokenbale._model.manifest import EMPTY, Manifest, read_manifest
from tokenbale._model.parts import Source
from tokenbale._pipeline.output import journal
from tokenbale._pipeline.output.journal import Journal
from tokenbale._storage import remote, storage
from tokenbale.cards.details import RECIPE_FILE
from tokenbale.converters import formats
from tokenbale.converters.shared.files import layout_cards

_CLAIM = f"{WORK}/claim"  # names the run whose unfinished work lies here


@dataclass(frozen=True)
class Destination:
    folder: str
    config: str
    config_is_named: bool = False  # by the user, who then means to keep the folder's other contents
    overwrite: bool = False
    is_shared: bool = False  # with the other tasks of a job array

    def path(self, *names: str) -> str:
        return storage.join(self.folder, *names)

    @cached_property
    def manifest(self) -> Manifest:
        return read_manifest(self.folder) or EMPTY

    @property
    def done_name(self) -> str:
        return done_name(self.config)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """One run at a time on a local folder, or any number of `--task`s. The lock ends with the process."""
        if storage.is_remote(self.folder) or sys.platform == "win32":
            yield
            return
        import fcntl

        if os.path.isfile(self.folder):
            raise UsageError(f"{self.folder} is a file. Give -o a folder.")
        storage.require_inside(self.folder, [self.path(_CLAIM)])
        was_there = os.path.isdir(self.folder)
        os.makedirs(self.folder, exist_ok=True)
        handle = os.open(self.folder, os.O_RDONLY)
        try:
            try:
                fcntl.flock(handle, (fcntl.LOCK_SH if self.is_shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
            except BlockingIOError:
                was_there = True
                raise DataError(
                    self.folder, "another run is writing here", "Wait for it, or choose another folder."
                ) from None
            except OSError:
                pass  # some network file systems have no locks; the claim still keeps other runs out
            yield
        finally:
            if not was_there and not self.is_shared:
                with suppress(OSError):
                    os.rmdir(self.folder)
            os.close(handle)

    def finished(self, run: str) -> Config | None:
        """The config, where this very run wrote it and its files are all there."""
        config = (read_manifest(self.folder) or EMPTY).get(self.config)
        stamp = storage.stat(self.path(self.done_name))
        if not (config and stamp) or not storage.read(stamp.path).to_pybytes().startswith(done_stamp(run, config)):
            return None
        sizes = {file.path: file.size for file in storage.walk(self.folder)}
        return config if all(sizes.get(self.path(file.path)) == file.size for file in config.files) else None

    def require_apart(self, sources: Sequence[tuple[str, Source]], work_dir: str | None) -> None:
        """Refuse a source that this run could overwrite, or that would take the run's files for its own next time.

        Each source comes with the path that the user gave for it.
        """
        old = self.manifest.get(self.config)
        folder = storage.resolve(self.folder)
        replaced = {storage.join(folder, file.path) for file in old.files} if old else set()
        for location, source in sources:
            inside = [
                path for path in (storage.resolve(file.path) for file in source.files) if path.startswith(f"{folder}/")
            ]
            adds_a_config = (
                self.config_is_named and storage.resolve(source.root) == folder and replaced.isdisjoint(inside)
            )
            if (inside or storage.contains(location, self.folder)) and not adds_a_config:
                raise UsageError(
                    f"{remote.public(self.folder)} overlaps the source {source.label}. Give -o a folder apart from it."
                )
        for outer in (self.folder, *(location for location, _ in sources)):
            # Scratch files in plain sight would be taken for data, or for someone else's files.
            if (
                work_dir
                and storage.contains(outer, work_dir)
                and "/." not in storage.resolve(work_dir).removeprefix(storage.resolve(outer))
            ):
                raise UsageError(f"--work-dir lies inside {remote.public(outer)}. Give a folder apart from it.")
            if work_dir and storage.resolve(outer) == storage.resolve(storage.join(work_dir, "text")):
                raise UsageError(
                    f"--work-dir would put scratch files into {remote.public(outer)}. Give another folder."
                )

    def require_kept(self, flag: str, paths: Iterable[str]) -> None:
        """Refuse to replace a config that holds a file which an option reads."""
        old = self.manifest.get(self.config)
        replaced = {storage.resolve(self.path(file.path)) for file in old.files} if old else set()
        if not replaced.isdisjoint(map(storage.resolve, paths)):
            raise UsageError(
                f"{flag} reads the dataset in {remote.public(self.folder)}, which this run would delete. "
                "Give -o another folder."
            )

    def require_room(self, format: str, *, is_append: bool = False) -> None:
        """Refuse a folder whose contents this run would replace unasked, or mix with."""
        where = remote.public(self.folder)
        if self.manifest.get(self.config) and not (self.overwrite or is_append):
            what = f"a config {self.config!r}" if self.config_is_named else "a dataset"
            raise UsageError(
                f"{where} already holds {what}. Replace it with --overwrite, add to it with --append, "
                "or add another config with --config NAME."
            )
        for other in self.manifest.configs:
            if other.name != self.config and other.format != format:
                problem = (
                    f"its config {other.name!r} is {other.format}, and `datasets` reads only one format in a folder"
                )
                raise UsageError(f"{where}: {problem}. Give --to {other.format}, or another folder.")
        foreign = [] if self.manifest.configs else self._foreign_files(format)
        if foreign:
            fix = "Give -o a new or empty folder"
            if self.config_is_named:
                fix += ", or list its configs first with `tokenbale card`"
            raise UsageError(f"{where} holds files that tokenbale did not write, such as {foreign[0]}. {fix}.")

    def _foreign_files(self, format: str) -> list[str]:
        """The files of others that `datasets` would mix with this config's."""
        names = [storage.relative(file.path, self.folder) for file in storage.walk(self.folder)]
        foreign = [name for name in names if not NOT_DATA.fullmatch(name) and name not in (RECIPE_FILE, "CITATION.cff")]
        reading = formats.get(format).in_datasets
        if foreign and self.config_is_named and reading and reading.needs_file_list:
            card = layout_cards.read_card(self.folder)
            if card and card.configs and self.config not in card.configs:
                return [name for name in foreign if name.startswith(f"{self.config}/")]
        return foreign

    def claim(self, run: str, *, is_append: bool = False) -> None:
        """Mark the folder's unfinished work as this run's.

        Another run's work is given up only with `--overwrite`, or by an append, whose sources grow between its runs.
        """
        if self.is_claimed_by_another(run):
            if not (self.overwrite or is_append):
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

    def commit(self, planned: Journal) -> None:
        journal.start(self.folder, replace(planned, replaced=self.manifest.get(self.config)))
        self.finish_commit()

    def finish_commit(self) -> None:
        file = storage.stat(self.path(JOURNAL))
        if file is None:
            return
        journal.carry_out(self.folder, file)
        self.clear(keep=(storage.name(JOURNAL),))
        storage.remove([file.path], up_to=self.folder)


def done_name(config: str) -> str:
    """The file that a finished run leaves: its `done_stamp`, and then the memo of its sources' hashes."""
    return f"{WORK}/done-{config}"


def done_stamp(run: str, config: Config) -> bytes:
    return f"{run} {config.stamp}\n".encode()
