"""`remove`: take one config out of a folder or a published dataset."""

import os
from functools import partial

from typing_extensions import Unpack

from tokenbale._base.errors import DataError, UsageError
from tokenbale._base.locations import Location
from tokenbale._base.quantities import plural, show_size
from tokenbale._commands.report import Report, verb
from tokenbale._model.folder import WORK
from tokenbale._options.keywords import RemoveOptions
from tokenbale._options.options import Options
from tokenbale._pipeline.output.destination import Destination
from tokenbale._pipeline.output.journal import Journal
from tokenbale._publish.commits import Change, Sender, validate_card
from tokenbale._publish.published import Published
from tokenbale._publish.removal import removal, require_removable
from tokenbale._publish.repository import Repository, named_repository
from tokenbale._storage import remote, storage

_STAGED = f"{WORK}/remove-"


@verb
def remove(dataset: Location, **options: Unpack[RemoveOptions]) -> Report:
    """Delete one config of a folder, or of `user/name` on the Hub. The other configs and people's text stay.

    >>> remove("data", config="packed-1024", dry_run=True).deleted
    ['packed-1024/train-00000-of-00001-a3264bf1.parquet']
    """
    parsed = Options.parse("remove", options)
    location = os.fspath(dataset)
    name = parsed.config
    if name is None:
        raise UsageError("Name the config to remove, with --config NAME.")
    repository = named_repository(location, parsed.revision)
    if repository is None and parsed.revision:
        raise UsageError("--revision is for a dataset on the Hub. Leave it out for a folder.")
    commit = None
    if repository:
        label = repository.name
        before, change, commit = _remove_from_hub(repository, name, dry_run=parsed.dry_run)
    else:
        label = remote.public(location)
        before, change = _remove_from_folder(storage.absolute(location), name, dry_run=parsed.dry_run)

    size = sum(before.files[path].size for path in change.deletions)
    what = f"the config {name} from {label}: {plural(len(change.deletions), 'file')}, {show_size(size)}."
    lines = [f"Removed {what}"]
    if parsed.dry_run:
        lines = [f"Would remove {what}", *(f"  - {path}" for path in change.deletions)]
    facts = {
        "config": name,
        "deleted": list(change.deletions),
        "bytes": size,
        "commit": commit,
        "notes": list(change.notes),
        "dry_run": parsed.dry_run,
    }
    return Report(facts, "\n".join([*lines, *(f"Note: {note}" for note in change.notes)]))


def _remove_from_hub(repository: Repository, name: str, *, dry_run: bool) -> tuple[Published, Change, str | None]:
    if not dry_run:
        repository.require_token()
    before = Published(repository.head())
    if name in before.config_files or not before.leftovers:  # otherwise this finishes an interrupted removal
        require_removable(before, name, repository.name)
    change = removal(before, name)
    if dry_run:
        return before, change, None
    validate_card(repository, change)
    change, commit = Sender(repository, f"Remove {name} with tokenbale").send(partial(removal, name=name), before)
    return before, change, commit


def _remove_from_folder(folder: str, name: str, *, dry_run: bool) -> tuple[Published, Change]:
    label, destination = remote.public(folder), Destination(folder, name)
    if not Published(folder).files:
        raise DataError(label, "there is no such folder, or it is empty", "Check the path.")
    with destination.locked():
        before = Published(folder)
        if destination.is_committing and not dry_run:
            destination.finish_commit()
            before = Published(folder)
            if name not in before.config_files:
                return before, Change(notes=["An interrupted command was finished, and the config is gone."])
        require_removable(before, name, label)
        if any(not file.path.startswith(destination.path(_STAGED)) for file in destination.work_files()):
            fix = "Run that command again to finish it, then remove the config."
            raise DataError(label, "it holds the work of an unfinished run, which a removal would delete", fix)
        change = removal(before, name)
        if not dry_run:
            _commit(destination, change)
    return before, change


def _commit(destination: Destination, change: Change) -> None:
    """Switch the card and the manifest and then delete, through the journal that lets a second run finish it."""
    moves = {}
    for number, (path, data) in enumerate(change.texts.items()):
        storage.write(destination.path(f"{_STAGED}{number}"), data)
        moves[f"{_STAGED}{number}"] = path
    destination.commit(Journal(moves, (*change.deletions, destination.done_name)))
