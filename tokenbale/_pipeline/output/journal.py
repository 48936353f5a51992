"""A commit is a journal of moves and removals. It is written once every file is staged.

Whichever run finds a journal carries it out, so running the command again repairs a kill at any step.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tokenbale._base.errors import DataError
from tokenbale._base.fields import optional
from tokenbale._base.progress import log
from tokenbale._model import records
from tokenbale._model.config import Config
from tokenbale._model.folder import JOURNAL, MANIFEST, WORK
from tokenbale._model.manifest import EMPTY, read_manifest
from tokenbale._pipeline.output.ownership import written_files
from tokenbale._storage import storage
from tokenbale.cards.details import RECIPE_FILE
from tokenbale.cards.render import is_generated

_DAMAGED = "Remove this file, and run the command again with --overwrite."


@dataclass(frozen=True)
class Journal:
    """Paths are relative to the dataset's folder."""

    moves: dict[str, str]  # from and to, in order
    removals: tuple[str, ...]
    replaced: Config | None = optional()  # the config that the commit replaces or removes


def _replaceable(old: Sequence[Config]) -> Callable[[str], bool]:
    ours = {MANIFEST, RECIPE_FILE, *(path for config in old for path in written_files(config))}
    return lambda path: path in ours or is_generated(path) or path.startswith(f"{WORK}/")


def _require_safe(folder: str, journal: Journal, may_replace: Callable[[str], bool]) -> set[str]:
    """Refuse a journal that would write outside the folder or over others' files. Returns the folder's files."""
    storage.require_inside(
        folder, [storage.join(folder, path) for path in (JOURNAL, *journal.moves, *journal.moves.values())]
    )
    present = {storage.relative(file.path, folder) for file in storage.walk(folder, hidden=True, links=False)}
    for staged, target in journal.moves.items():
        if staged in present and target in present and not may_replace(target):
            raise DataError(
                storage.join(folder, target),
                "this run would replace it, and tokenbale did not write it for this config",
                "Move it away.",
            )
    return present


def start(folder: str, journal: Journal) -> None:
    """Write the journal. From then on, the commit will be finished by this run or the next."""
    _require_safe(folder, journal, _replaceable([journal.replaced] if journal.replaced else []))
    storage.write(storage.join(folder, JOURNAL), records.dump(journal))


def carry_out(folder: str, file: storage.File) -> None:
    """Do the moves and removals that are not done yet. The journal itself stays."""
    journal = _read(file)
    # The journals of release 0.1.0 do not name the config that they replace.
    may_replace = _replaceable([journal.replaced] if journal.replaced else (read_manifest(folder) or EMPTY).configs)
    present = _require_safe(folder, journal, may_replace)
    for staged, target in journal.moves.items():
        if staged not in present and target not in present:
            raise DataError(file.path, f"the work for {target} is gone, so this commit cannot be finished", _DAMAGED)
    for staged, target in journal.moves.items():
        if staged in present:
            storage.move(storage.join(folder, staged), storage.join(folder, target), within=folder)
    storage.sync_folders(storage.join(folder, target) for target in journal.moves.values())
    removals = []
    for path in journal.removals:
        if may_replace(path) and storage.lies_inside(folder, storage.join(folder, path)):
            removals.append(path)
        elif storage.stat(storage.join(folder, path)):
            log.warning("Did not delete %s, because nothing shows that tokenbale wrote it there.", path)
    storage.remove((storage.join(folder, path) for path in (*removals, *journal.moves)), up_to=folder)


def _read(file: storage.File) -> Journal:
    try:
        journal = records.load(Journal, records.read_json(file, _DAMAGED))
        if not all(map(storage.stays_inside, [*journal.moves, *journal.moves.values(), *journal.removals])):
            raise ValueError("it names a path outside the folder")
        if not all(staged.startswith(f"{WORK}/") for staged in journal.moves):
            raise ValueError("it moves a file that no run has staged")
    except ValueError as error:
        raise DataError(file.path, f"it is not a valid journal: {error}", _DAMAGED) from None
    return journal
