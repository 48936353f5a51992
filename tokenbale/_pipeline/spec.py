"""`RunSpec`: every decision of a run, made once by `resolve`. Later stages see neither the verb nor the options."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import zstandard

from tokenbale._model import records
from tokenbale._model.config import ChatRecord, Config, Separators, TokenizerRecord
from tokenbale._model.parts import TOKENS, RowsAre, Source
from tokenbale._model.per_token import PerToken
from tokenbale._pipeline.planners.base import Planner
from tokenbale._pipeline.steps.base import Step, training_split
from tokenbale._pipeline.steps.decontaminate import Decontaminate
from tokenbale._version import VERSION
from tokenbale.converters import formats
from tokenbale.converters.base import WriteOptions, Writer
from tokenbale.converters.trainers import Trainer

if TYPE_CHECKING:
    from tokenbale._chat.encoder import ChatEncoder
    from tokenbale._pipeline.condition import Condition
    from tokenbale._pipeline.planners.decoding import Decoder
    from tokenbale._tokenizers.tokenizer import Tokenizer


class Role(Enum):
    """What a column of a source is to the run."""

    IDS = auto()
    TEXT = auto()  # it is tokenized
    CONVERSATION = auto()  # it is rendered with a chat template, and tokenized
    PER_TOKEN = auto()  # it is cut, joined and padded with the ids
    MASK = auto()  # it says which tokens are trained, and is rewritten as the output's one mask column
    PADDING = auto()  # it marks the padding to remove, and is not written
    SEGMENTS = auto()  # it has the lengths of the documents in each row
    PER_DOCUMENT = auto()  # it is copied as it is
    DROPPED = auto()


@dataclass(frozen=True)
class SourceSpec:
    source: Source
    roles: dict[str, Role]  # a column that only later rows of a text file have counts as PER_DOCUMENT
    location: str | None = None  # the path that the user gave; None for a source that code put together
    unwanted: frozenset[str] = frozenset()  # the names to drop, casefolded
    skips_broken: bool = False
    tokenizer: "Tokenizer | None" = None  # set if this source is tokenized
    decoder: "Decoder | None" = None  # set if its ids are decoded first
    chat: "ChatEncoder | None" = None
    condition: "Condition | None" = None
    rows_are: RowsAre | None = None  # None where the scan has to guess from the rows' lengths
    refusals: dict[str, str] = field(default_factory=dict)  # an error for each kind of rows that the run cannot take
    gets_separators: bool = True  # False where a chat template has supplied them
    strips_padding: bool = False
    padding_mask: str | None = None  # the attention mask, where it marks padding to remove

    def named(self, *roles: Role) -> tuple[str, ...]:
        return tuple(name for name, role in self.roles.items() if role in roles)

    @property
    def label(self) -> str:
        return self.source.label

    @cached_property
    def ids(self) -> str | None:
        return next(iter(self.named(Role.IDS)), None)

    @cached_property
    def text(self) -> str | None:
        return next(iter(self.named(Role.TEXT)), None)

    @property
    def token_column(self) -> str | None:
        """The column that holds the ids once any text is tokenized."""
        return TOKENS if self.text or self.chat else self.ids

    @property
    def encoders(self) -> tuple[object, ...]:
        """Its new tokenizer, its old one and its chat template. The `repr` of each follows from its content."""
        return self.tokenizer, self.decoder.tokenizer if self.decoder else None, self.chat

    @property
    def recorded(self) -> Separators:
        """The separators that its manifest records, unless its ids are made anew."""
        config = self.source.config
        return config.separators if config and not self.tokenizer else Separators()

    @property
    def is_traced(self) -> bool:
        """Whether sidecars name the documents in its packed rows."""
        config = self.source.config
        return config is not None and all(split.origins for split in config.splits.values())


@dataclass(frozen=True)
class SeparatorSpec:
    eos: int | None  # as far as the ids are known, whether or not they are added
    bos: int | None
    adds_eos: bool
    adds_bos: bool
    bos_at: str
    pad: int | None  # set if rows are padded
    of_sources: Separators  # what the sources' manifests agree on
    to_record: Separators  # for the new manifest
    eos_is_given: bool  # so it is recorded even if no row is a document

    @property
    def added_eos(self) -> int | None:
        return self.eos if self.adds_eos else None

    @property
    def added_bos(self) -> int | None:
        return self.bos if self.adds_bos else None

    @property
    def only_bos_separates(self) -> bool:
        """Whether BOS is all that stands between two documents."""
        return self.bos_at == "both" and not self.adds_eos

    @property
    def edges(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The ids that count as a separator at the start of a document, and those that do at its end."""
        firsts, lasts = {self.bos, self.of_sources.bos}, {self.eos, self.of_sources.eos}
        return tuple(sorted(i for i in firsts if i is not None)), tuple(sorted(i for i in lasts if i is not None))


@dataclass(frozen=True)
class IdLimit:
    """The largest id that may occur, and what to say about a larger one."""

    largest: int
    problem: str
    fix: str


@dataclass(frozen=True)
class OutputSpec:
    format: str
    dtype: str | None  # None where the sources' type is kept, if the format has it
    limit: IdLimit
    files: WriteOptions
    trainer: Trainer | None
    is_stored: bool  # False for `load`, which writes no file
    dropped_list: str | None = None  # the file that lists the dropped documents


@dataclass(frozen=True)
class Execution:
    """How a run is carried out. None of it changes what the run writes."""

    workers: int | None
    ray: str | None
    task: tuple[int, int] | None
    work_dir: str | None


@dataclass(frozen=True)
class Earlier:
    """The config that a run appends to."""

    config: Config
    root: str
    columns: tuple[pa.Field, ...]  # its per-document columns, which new documents must fit
    source_splits: tuple[str, ...]  # its splits, without those that `--holdout` made


@dataclass(frozen=True)
class RunSpec:
    sources: tuple[SourceSpec, ...]
    column: str | None  # the output's token column
    per_token: tuple[PerToken, ...]
    tokenizer: "Tokenizer | None"  # None where it is only recorded, and not needed
    tokenizer_record: TokenizerRecord | None
    chat_record: ChatRecord | None
    separators: SeparatorSpec
    steps: tuple[Step, ...]
    planner: Planner
    decoder: "Decoder | None"  # set if a text column is added
    output: OutputSpec
    execution: Execution
    token_budget: tuple[int, ...] | int | None  # the scan may stop after so many tokens: of each source, or in all
    recipe: dict[str, Any]  # the options that shape the output
    command: tuple[str, ...]  # the words of a command that makes it again
    notes: tuple[str, ...]
    earlier: Earlier | None = None
    settings: str = ""  # a hash of all that shapes the output, other than the sources' files

    @property
    def library_versions(self) -> dict[str, str]:
        """Of the libraries that the written bytes depend on."""
        versions = {"pyarrow": pa.__version__, "zstd": ".".join(map(str, zstandard.ZSTD_VERSION))}
        tokenizer = next((source.tokenizer for source in self.sources if source.tokenizer), None)
        return versions | {tokenizer.library_name: tokenizer.library_version} if tokenizer else versions

    @cached_property
    def identity(self) -> str:
        """A hash of everything that the output's bytes depend on. Runs with the same one share their work."""
        read = []
        for item in self.sources:
            # Two sources can list the same files and read other parts of them, as the folders of one MDS index do.
            parts = {name: [part.where for part in own] for name, own in item.source.splits.items()}
            read.append((item.source.files, parts, item.source.made_with))
        earlier = (self.earlier.config.stamp, len(self.earlier.config.additions)) if self.earlier else None
        return records.fingerprint(self.settings, read, earlier, VERSION, self.library_versions)

    def training_split(self, names: Collection[str]) -> str:
        """The split to train on, given the sources' splits. An addition may hold nothing but held-out splits."""
        return training_split({*names, *(self.earlier.source_splits if self.earlier else ())})

    @property
    def benchmark_digest(self) -> str | None:
        return next((step.digest for step in self.steps if isinstance(step, Decontaminate)), None)

    @property
    def tokenizes(self) -> bool:
        return any(source.tokenizer for source in self.sources)

    @property
    def changes_tokens(self) -> bool:
        """Whether a written row can hold other tokens than the row that was read."""
        return not self.planner.keeps_rows or self.tokenizes or self.separators.adds_eos or self.separators.adds_bos

    def writer(self, schema: pa.Schema, with_nulls: Sequence[str] = (), *, dense: bool = False) -> Writer:
        """A writer for those columns of `schema` that the format has a place for."""
        kind = formats.writer(self.output.format)
        files = self.output.files
        name = self.tokenizer_record.name if self.tokenizer_record else None
        size = files.shard_size or kind.default_shard_size
        writer = kind(schema, self.column, size, files.compression, files.hashes, name, dense, tuple(with_nulls))
        stored = set(writer.stores())
        return replace(writer, schema=pa.schema([field for field in schema if field.name in stored]))
