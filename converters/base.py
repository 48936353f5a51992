"""What a format provides: a `Format` object, and a `Writer` if tokenbale can write it."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, BinaryIO, ClassVar

import numpy as np
import pyarrow as pa

from tokenbale._base.errors import UsageError
from tokenbale._base.reading import ReadOptions
from tokenbale._model.config import Config, Shard
from tokenbale._model.parts import Part, Source
from tokenbale._model.ragged import Ints
from tokenbale._model.tables import row_bytes
from tokenbale._storage import storage
from tokenbale._storage.storage import File
from tokenbale.converters.listing import Claim as Claim
from tokenbale.converters.listing import Listing as Listing

ZSTD = r"zstd(?::([1-9]|1[0-9]|2[0-2]))?"  # as `--compression` spells it, with its level


@dataclass(frozen=True)
class WriteOptions:
    """What the user asked of the written files."""

    compression: str | None = None
    hashes: tuple[str, ...] = ()
    shard_size: int | None = None


Create = Callable[[str], AbstractContextManager[BinaryIO]]


@dataclass(frozen=True)
class Place:
    """Where a shard stands in its dataset."""

    config: str | None  # None for the default config, whose files start at the top of the folder
    split: str
    only_split: bool  # "train", with no other beside it
    index: int
    count: int
    stamp: str  # 8 hex digits of the content

    @property
    def folder(self) -> str:
        """`[config/][split/]`: the folder of a format that keeps one split in each."""
        return "".join(f"{step}/" for step in (self.config, None if self.only_split else self.split) if step)

    @property
    def hub_stem(self) -> str:
        """The Hub's way to name the files of a table."""
        return f"{self.config or 'data'}/{self.split}-{self.index:05d}-of-{self.count:05d}-{self.stamp}"


@dataclass(frozen=True)
class Writer(ABC):
    """Writes one format. Equal rows must give equal bytes, however they are cut into tables.

    The engine cuts rows into shards, names and hashes the files, and keeps the columns that `stores` leaves out
    in a sidecar. A writer travels to other machines, and its `repr` is part of a run's identity.
    """

    schema: pa.Schema  # of the columns to store; the engine narrows it to `stores()` before any other call
    column: str | None  # the token column
    shard_size: int
    compression: str | None = None  # as the user gave them: check them in `check_options`
    hashes: tuple[str, ...] = ()
    tokenizer_name: str | None = None
    dense: bool = False  # no list in any column is null or empty
    with_nulls: tuple[str, ...] = ()  # the columns that hold a null, at any depth
    threads: int = field(default=1, compare=False, repr=False)  # that `write` may use; they must not change the bytes

    name: ClassVar[str]
    default_shard_size: ClassVar[int]
    dtypes: ClassVar[tuple[str, ...]]  # that it can hold, narrowest first
    needs_tokens: ClassVar[bool] = True
    has_typed_columns: ClassVar[bool] = True  # where False, a column may mix numbers and strings
    keeps_boundaries: ClassVar[bool] = True  # where False, the sidecar keeps each row's length
    has_one_shard: ClassVar[bool] = False  # for each split, so one task writes all of it
    takes_mask: ClassVar[bool] = False  # it stores the column `loss`, which is True for each token to train on
    optional_suffixes: ClassVar[tuple[str, ...]] = ()  # files of a shard without which its rows can still be read

    @classmethod
    def check_options(cls, options: WriteOptions) -> None:
        """Refuse `compression`, `hashes` or a `shard_size` that the format cannot honour, before any work."""
        if options.hashes or options.compression not in (None, "none"):
            raise UsageError(f"{cls.name} files take neither --compression nor --hashes. Leave them out.")

    @classmethod
    def dtype_for_vocabulary(cls, largest_id: int) -> str | None:
        """The type that this format's trainers assume for a vocabulary, if they assume one."""
        return None

    @classmethod
    def usual_dtype(cls, largest_id: int | None, *, new_rows: bool, tokenizer_named: bool) -> str | None:
        """The type to write ids in when the user names none. None keeps the type of the source.

        `largest_id` is the vocabulary's, if it is known. `new_rows` says that the run packs or tokenizes.
        """
        return None if largest_id is None else cls.dtype_for_vocabulary(largest_id)

    def stores(self) -> list[str]:
        """The columns that the format's own files hold."""
        return [self.column] if self.column else []

    def row_sizes(self, table: pa.Table) -> Ints:
        """The bytes that each row adds to a shard before compression, by which shards are cut."""
        return row_bytes(table, self.schema)

    @property
    def needs_little_memory(self) -> bool:
        """Whether it holds no more than a part or two while it writes. The run then keeps more rows from its scan."""
        return False

    @property
    def shard_overhead(self) -> int:
        """The bytes of a shard beyond its rows."""
        return 0

    @abstractmethod
    def write(self, tables: Iterator[pa.Table], create: Create) -> dict[str, Any]:
        """Write one shard of at least one row, and return what `indexes` needs to know of it, as JSON.

        `tables` have the columns and types of `schema`, except that the token column may be any
        list of integers whose ids fit `token_dtype`. `create(".bin")` opens a file of the shard by its suffix; the
        file is write-only and cannot seek.
        """

    @abstractmethod
    def stem(self, place: Place) -> str:
        """A shard's path without suffix. It holds `place.stamp` where an index or the card lists the files."""

    def indexes(self, config: Config) -> dict[str, bytes]:
        """The files that the format's readers start from, by path."""
        return {}

    def caveats(self, config: Config) -> list[str]:
        """Notes on what the format's own readers will make of these shards."""
        return []

    def usage(self, config: Config, folder: str) -> list[str]:
        """Lines to paste into the format's own tools, for the dataset at `folder`."""
        return []

    def reopen(self, files: tuple[File, ...], shard: Shard) -> Sequence[Part]:
        """The parts of a shard that `write` made, from its files and its receipt. Damage raises DataError.

        Where there are several, each knows its `rows`. A format without column names calls its tokens `TOKENS`.
        """
        from tokenbale.converters import formats

        source = formats.get(self.name).open(Listing(storage.parent(files[0].path), files, False), ReadOptions())
        source.require_sound()
        return source.parts

    @property
    def token_dtype(self) -> np.dtype[Any]:
        dtype: np.dtype[Any] = np.dtype(str(self.schema.field(self.column).type.value_type))
        return dtype


@dataclass(frozen=True)
class Block:
    """The fewest rows of a file that can be read alone."""

    rows: int
    batches: Callable[[Sequence[str]], Iterator[pa.Table]]  # from column names


@dataclass(frozen=True)
class DatasetsReading:
    """How plain `load_dataset` reads a format. Cards are written to suit it."""

    file_names: re.Pattern[str] | None = None  # those from which it gets the same rows as we do
    skips_columns: bool = False  # a card can tell it to leave columns out
    finds_features: bool = False  # the files themselves state features such as class labels
    parses_json: bool = False  # it casts values from JSON, which not every type survives
    refuses: Callable[[Shard], bool] | None = None  # whether it would fail on a shard that we wrote
    needs_file_list: bool = False  # the card must list each shard, and so can add a config to anyone's folder


@dataclass(frozen=True)
class Format:
    """All that the rest of tokenbale knows about one format."""

    name: str
    title: str  # its name in a card, as Markdown
    claim: Callable[[Listing], Claim]  # says which files are its own, by their names and first bytes
    open: Callable[[Listing, ReadOptions], Source]  # reads indexes and headers, and at most a few rows
    writer: type[Writer] | None = None
    extension: str | None = None  # a user who gives `-o` this file extension means this format
    may_hold_null_rows: bool = False
    in_datasets: DatasetsReading | None = None  # None where `load_dataset` has no reader for it
    blocks: Callable[[str], list[Block]] | None = None  # of a file, where those are smaller than its parts
    # The module whose `REPAIR` saves rows from damaged files. Without one, a damaged part is lost whole.
    repair: str | None = None
