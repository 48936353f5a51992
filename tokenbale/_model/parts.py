"""What a reader makes of its files: a `Source`, whose splits are lists of `Part`s."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

import pyarrow as pa

from tokenbale._base.errors import DataError
from tokenbale._model.config import Config, TokenizerRecord
from tokenbale._model.ragged import Ints, lengths_of
from tokenbale._storage.storage import File

TOKENS = "input_ids"  # the token column's name where a format has no names

RowsAre = Literal["documents", "packed", "stream"]


class Part(ABC):
    """About `limits.PART_BYTES` of consecutive rows that one worker reads alone.

    Subclasses are frozen dataclasses that hold no rows and no open files. They travel to other machines, and
    their `repr` keys the cached results of work on them, so it must state all that the rows depend on.
    """

    @property
    @abstractmethod
    def where(self) -> str:
        """The file to name in a message."""

    @abstractmethod
    def read(self, columns: Sequence[str]) -> pa.Table:
        """These columns, in this order. Damage raises DataError and never gives fewer or other rows."""

    def batches(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        """The same rows in tables of bounded size. Parts that cannot be cut up front, like a gzip file, override it."""
        yield self.read(columns)

    def read_start(self, columns: Sequence[str], count: int) -> pa.Table:
        """At least the first `count` rows, or all of fewer. Override it where that costs less than the whole part.

        It may skip checks that need the whole file, so use it only on a part that the run also reads whole.
        """
        return self.read(columns)

    def read_around(self, columns: Sequence[str], rows: Ints) -> Iterator[tuple[int, pa.Table]]:
        """Tables that hold at least these ascending rows, each with the number of its first row, in order.

        Override it where the format can read less than the whole part. The tables may keep the file's own types and
        lack the columns that it lacks. No file is hashed, or checked for having changed.
        """
        first = 0
        for table in self.batches(columns):
            stop = first + table.num_rows
            if rows.searchsorted(first) < rows.searchsorted(stop):
                yield first, table
            if stop > rows[-1]:
                return
            first = stop

    @property
    def has_checksums(self) -> bool:
        """Whether reading finds any damage without a hash of the file, if we wrote the file."""
        return False

    def lengths(self, column: str) -> Ints:
        """Tokens in each row, as int64. Override it where an index has them."""
        return lengths_of(self.read([column]).column(0))

    @property
    def rows(self) -> int | None:
        """The row count, where it is known without reading."""
        return None

    def count_rows(self) -> int | None:
        """The row count, where it is known without reading the rows. Unlike `rows`, it may fetch a footer."""
        return self.rows

    @property
    def size(self) -> int:
        """The stored bytes of a parsed part, which its progress counts."""
        return 0

    def locator(self, first_row: int) -> Callable[[int], str]:
        """`locate`, for a batch that starts at this row of the part."""
        return lambda row: self.locate(first_row + row)

    def locate(self, row: int) -> str:
        """Where this part's row `row` is, for a message."""
        return f"{self.where}, row {row}"

    def without(self, paths: Collection[str]) -> "Part | None":
        """This part less the rows of these files, or None if none is left. A part of several files overrides it."""
        return None if self.where in paths else self


@dataclass(frozen=True)
class InventoryEntry:
    """One file under a source, and what becomes of it."""

    path: str  # relative to the source's root; a hidden folder is one entry, which ends in "/"
    role: Literal["data", "companion", "ignored"]  # a companion is an index, a sidecar or a card
    split: str | None = None  # of a data file
    reason: str | None = None  # why it is ignored, such as "index.json does not list it"


@dataclass(frozen=True)
class Source:
    """One dataset, opened from its metadata alone.

    Opening collects what is wrong in `problems` and goes on, so that `inspect` can describe a damaged dataset and
    `verify` can list every fault. Whatever reads rows calls `require_sound` first.
    """

    format: str
    root: str  # the folder that its files lie below
    schema: pa.Schema
    splits: dict[str, tuple[Part, ...]]  # "train" where the format has no splits
    files: tuple[File, ...]  # every file that the rows depend on, indexes included

    rows_are: RowsAre | None = None  # None where neither format nor manifest says; a stream has no boundaries
    # Parsed text. Its parts are costly to read and may each find other columns and types than `schema`, which is
    # that of the first rows. They accept any column names, and `ALL_COLUMNS`; the engine reads them once.
    parsed: bool = False
    files_are_documents: bool = False  # each file is one row, which holds all its text
    rows: int | None = None  # as the metadata declares them, missing files included
    tokens: int | None = None
    raw_bytes: int | None = None

    problems: tuple[DataError, ...] = ()
    missing: tuple[str, ...] = ()  # listed files that are absent; `problems` reports them too
    strays: tuple[str, ...] = ()  # data files that the index does not list
    notes: tuple[str, ...] = ()  # evidence used, and what cannot be carried over
    groups: dict[str, tuple[Part, ...]] = field(default_factory=dict)  # sub-folders of a merged MDS index

    configs: tuple[str, ...] = ()  # every config in the folder, the default first
    config: Config | None = None  # our manifest's record of these rows
    label: str = ""  # its name in manifests and cards, free of local paths and credentials
    made_with: str = ""  # what its rows depend on, other than the content of its files

    inventory: tuple[InventoryEntry, ...] = ()  # every file; one that two splits share has an entry for each
    # By `Part.where`, the keys and values of Hive folders such as `lang=en/`. Hive's mark for a null gives None.
    partitions: dict[str, dict[str, str | None]] = field(default_factory=dict)
    license: tuple[str, ...] = ()  # as its own card states them
    language: tuple[str, ...] = ()
    hub_id: str | None = None  # "user/name", for a source on the Hub

    def require_sound(self) -> None:
        if self.problems:
            first = self.problems[0]
            more = len(self.problems) - 1
            rest = f" `tokenbale verify` lists {more} more." if more else ""
            raise DataError(first.where, first.problem, first.cure + rest)

    @property
    def ignored(self) -> tuple[InventoryEntry, ...]:
        return tuple(entry for entry in self.inventory if entry.role == "ignored")

    @property
    def tokenizer(self) -> TokenizerRecord | None:
        """The one that our manifest records."""
        return self.config.tokenizer if self.config else None

    @property
    def parts(self) -> list[Part]:
        return [part for parts in self.splits.values() for part in parts]


ALL_COLUMNS = ("*",)


def look_packed(rows: int, shortest: int | None, longest: int | None) -> bool:
    """Many rows of one length. Fewer or shorter ones may be documents that happen to be equally long."""
    return rows >= 8 and shortest == longest and (longest or 0) >= 4
