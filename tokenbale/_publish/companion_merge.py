"""Which copy of a file such as LICENSE is published, where the folder's and the Hub's differ."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from tokenbale._base.errors import DataError
from tokenbale._model.config import StoredFile
from tokenbale._publish.published import Published, git_name
from tokenbale._sources.hashed_files import sha256_of
from tokenbale._storage import storage
from tokenbale.cards.details import RECIPE_FILE
from tokenbale.cards.markdown import word_list

_GIT_HASH_LENGTH = 40


@dataclass
class CompanionChoice:
    sent: list[StoredFile] = field(default_factory=list)
    unsettled: list[str] = field(default_factory=list)  # the Hub keeps these, and nothing says which side changed
    notes: list[str] = field(default_factory=list)


def choose_copies(
    root: str, files: Iterable[StoredFile], earlier: Mapping[str, str], there: Published, winner: str | None
) -> CompanionChoice:
    """Send the files that the Hub lacks, and those that changed only here. One that both sides changed stops the push.

    `earlier` has the hash of each file when both sides last agreed. `winner` is "local" or "hub", and settles a doubt.
    """
    choice, conflicts = CompanionChoice(), []
    for file in files:
        path, base = file.path, earlier.get(file.path)
        if path not in there.files:
            choice.sent.append(file)
        elif there.has_file(root, file) or _is_unchanged_here(root, file, base):
            continue
        elif _is_unchanged_there(there.files[path], base):
            choice.sent.append(file)
        elif winner == "hub":
            choice.notes.append(f"The Hub keeps its copy of {path}, as --card hub asks.")
        elif winner == "local":
            choice.sent.append(file)
            choice.notes.append(f"Your copy of {path} replaces the Hub's, as --card local asks.")
        elif base is not None:
            conflicts.append(path)
        elif path == RECIPE_FILE:  # it must describe the data that is sent
            choice.sent.append(file)
            choice.notes.append(f"Your copy of {path} replaces the Hub's, which differs.")
        else:
            choice.unsettled.append(path)
            choice.notes.append(
                f"{path} was not sent. The Hub has a different copy, and this folder has no record of which is newer. "
                "To publish your copy and your card's text, add --card local."
            )
    if conflicts:
        raise DataError(
            word_list(conflicts),
            "your copy and the Hub's were both changed",
            "Nothing was published. Make the two copies equal, or push again with --card local or --card hub. "
            "That option publishes one side's copy, and the same side's text of the card.",
        )
    return choice


def _is_unchanged_here(root: str, file: StoredFile, base: str | None) -> bool:
    if base is None or len(base) != _GIT_HASH_LENGTH:
        return base == file.sha256
    data = storage.read(storage.join(root, file.path)).to_pybytes()
    return base == git_name(data)


def _is_unchanged_there(file: storage.File, base: str | None) -> bool:
    if base is None:
        return False
    if len(base) == len(file.version):  # both are hashes of the same kind
        return base == file.version
    return base == sha256_of(file.path)
