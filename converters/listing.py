"""The files of a source as a format sees them (`Listing`), and the format's answer on which are its own (`Claim`)."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple, get_args

from tokenbale._storage import storage
from tokenbale._storage.storage import File
from tokenbale.converters.shared.files.file_names import extension_of

CardUse = Literal["all", "files", "none"]  # how much of a folder's card to believe

# Why a format takes files for its own, the strongest reason first: an index or a header that only this format has;
# their file extension; they could be documents, or just notes; or nothing speaks against it.
Evidence = Literal["index", "extension", "documents", "guess"]
EVIDENCE: tuple[Evidence, ...] = get_args(Evidence)


@dataclass(frozen=True)
class Claim:
    """The files that a format could read. An empty claim means that it finds none."""

    data: tuple[File, ...] = ()
    companions: tuple[File, ...] = ()  # such as indexes
    evidence: Evidence = "extension"
    ruled_out: Mapping[File, str] = field(default_factory=dict)  # files that only look like its own, and why
    has_header: bool = False  # so a file of 0 bytes was never written

    @cached_property
    def files(self) -> dict[File, None]:
        """The data and its companions, as an ordered set."""
        return dict.fromkeys((*self.data, *self.companions))

    @property
    def size(self) -> int:
        return sum(file.size for file in self.data)


class SameFile(NamedTuple):
    """One of several paths to a file."""

    identity: object  # equal for all of them
    is_link: bool


@dataclass(frozen=True)
class Listing:
    """The files that a user's path names, in natural order.

    For a folder they are all the files below it. For a file, a glob or a `.bin/.idx` prefix they are the matches
    alone, and a reader finds their companions with `find`.
    """

    root: str
    files: tuple[File, ...]  # those that may be data, or an index of it
    is_folder: bool
    card: CardUse = "all"
    set_aside: Mapping[File, str] = field(default_factory=dict)  # the others, each with the reason
    unreadable: Mapping[str, str] = field(default_factory=dict)  # what each dead link or pipe is, by path
    same_files: Mapping[str, SameFile] = field(default_factory=dict)  # by path
    names_tell_nothing: bool = False  # no format has claimed a file by its name, so all may look into the files
    claim: Claim | None = None  # of the format that was chosen
    split_files: tuple[str, ...] = ()  # each "NAME=GLOB" that the user gave

    # These two are filled while the source is opened.
    ignored: dict[str, str] = field(default_factory=dict)  # why a data file is not read, by path
    matched_split_files: set[str] = field(default_factory=set)

    @property
    def data(self) -> tuple[File, ...]:
        """The data files of the chosen format."""
        return self.claim.data if self.claim else self.files

    @cached_property
    def _by_path(self) -> dict[str, File]:
        files = (*self.set_aside, *self.files)
        return {file.path: file for file in files if file.version or file not in self.set_aside}

    def find(self, path: str) -> File | None:
        """The file at this full path, even if it is set aside or the listing lacks it."""
        if path in self._by_path:
            return self._by_path[path]
        was_walked = path.startswith(self.root + "/") and "/." not in path.removeprefix(self.root)
        return None if self.is_folder and was_walked else storage.stat(path)

    def with_suffix(self, *suffixes: str) -> list[File]:
        """The files whose names end in one of these lower-case suffixes, in any letter case."""
        if not any(f"{suffix}\0" in self._joined_paths for suffix in suffixes):
            return []
        return [file for file in self.files if file.path.lower().endswith(suffixes)]

    @cached_property
    def _joined_paths(self) -> str:
        """Every format asks for its own files, and one search of this tells most of them that there are none."""
        return "\0".join(file.path for file in self.files).lower() + "\0"

    @cached_property
    def by_extension(self) -> dict[str, list[File]]:
        """The files by their extension, as `extension_of` gives it."""
        groups: dict[str, list[File]] = {}
        for file in self.files:
            groups.setdefault(extension_of(file.path), []).append(file)
        return groups

    def relative(self, file: File) -> str:
        return storage.relative(file.path, self.root)

    def ignore(self, file: File, reason: str) -> None:
        """Record why a data file is not read. The first reason stands."""
        self.ignored.setdefault(file.path, reason)

    def without(self, reasons: Mapping[File, str]) -> "Listing":
        """This listing with more files set aside."""
        files = tuple(file for file in self.files if file not in reasons)
        return replace(self, files=files, set_aside={**reasons, **self.set_aside})

    def with_files(self, wanted: Collection[File]) -> "Listing":
        """This listing with some files no longer set aside."""
        restored = [file for file in self.set_aside if file in wanted]
        if not restored:
            return self
        files = tuple(sorted((*self.files, *restored), key=lambda file: storage.natural(file.path)))
        return replace(self, files=files, set_aside={f: why for f, why in self.set_aside.items() if f not in wanted})
