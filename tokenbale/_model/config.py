"""`Config`: the manifest's record of one dataset, and the records inside it. Their field names are stored."""

import base64
import hashlib
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Literal

import pyarrow as pa

from tokenbale._base.fields import optional
from tokenbale._model.tally import Tally

DEFAULT_CONFIG = "default"


@dataclass(frozen=True)
class StoredFile:
    path: str  # below the dataset's folder
    size: int
    sha256: str


@dataclass(frozen=True)
class Shard:
    """The receipt of one run of rows: the file, or the few files, that hold it."""

    files: tuple[StoredFile, ...]  # in the order that the writer made them
    tally: Tally  # only `rows` where the table has no tokens
    arrow_bytes: int
    sidecar: StoredFile | None = None  # the columns and row lengths that the format has no place for
    details: dict[str, Any] = field(default_factory=dict)  # what the writer needs for its index


@dataclass(frozen=True)
class Origins:
    """A sidecar that names the documents in the packed tokens `[start, stop)` of a split, give or take a row."""

    file: StoredFile
    start: int
    stop: int


@dataclass(frozen=True)
class Padding:
    """Pad ids at the end of one row."""

    row: int
    tokens: int


@dataclass(frozen=True)
class Split:
    shards: tuple[Shard, ...]
    origins: tuple[Origins, ...] = ()
    tail_padding: int = 0  # pad ids that end the last row; rows with `seq_lengths` state their own
    inner_padding: tuple[Padding, ...] = optional(())  # rows that were last before an append; needs version 2

    def only(self, shards: tuple[Shard, ...]) -> "Split":
        """Some of this split's shards, with the padding that lies in them."""
        wanted = {shard.files for shard in shards}
        padded = self.padded_rows
        padding = []
        old_row = new_row = 0
        for shard in self.shards:
            if shard.files in wanted:
                inside = [row for row in padded if old_row <= row < old_row + shard.tally.rows]
                padding += [Padding(row - old_row + new_row, padded[row]) for row in inside]
                new_row += shard.tally.rows
            old_row += shard.tally.rows
        return Split.with_padding(shards, (), padding)

    @staticmethod
    def with_padding(shards: tuple[Shard, ...], origins: tuple[Origins, ...], padding: list[Padding]) -> "Split":
        last_row = sum(shard.tally.rows for shard in shards) - 1
        tail = sum(item.tokens for item in padding if item.row == last_row)
        return Split(shards, origins, tail, tuple(item for item in padding if item.row != last_row))

    @property
    def padded_rows(self) -> dict[int, int]:
        """How many pad ids end each row that has some, by row number. Rows with `seq_lengths` are not listed."""
        rows = {item.row: item.tokens for item in self.inner_padding}
        if self.tail_padding:
            rows[sum(shard.tally.rows for shard in self.shards) - 1] = self.tail_padding
        return rows

    @property
    def tally(self) -> Tally:
        return Tally.total(shard.tally for shard in self.shards)


@dataclass(frozen=True)
class Ledger:
    """read + added - dropped = written, in tokens, with each reason for adding and dropping."""

    read: int
    added: int
    dropped: int
    written: int
    added_by: dict[str, int] = field(default_factory=dict)
    dropped_by: dict[str, int] = field(default_factory=dict)
    dropped_documents: dict[str, int] = optional(dict)  # by reason, where whole documents were dropped


@dataclass(frozen=True)
class TokenizerRecord:
    name: str  # a Hub id, a census hash, or the base name of a local file or folder
    hash: str
    vocab_hash: str
    ids_hash: str  # like `vocab_hash`, with the added tokens: equal where every id means the same
    largest_id: int
    revision: str | None = None  # set where `name` is a Hub id
    eos: int | None = None
    bos: int | None = None
    special_text: str = ""  # what became of special-token strings in the text
    file: StoredFile | None = None  # a copy, where the Hub has none
    file_ids_hash: str | None = optional()  # `ids_hash` without the tokens that tokenizer_config.json adds
    library: str | None = optional()  # the one that runs it, where that is not `tokenizers`


@dataclass(frozen=True)
class Separators:
    eos: int | None = None
    bos: int | None = None
    bos_at: Literal["document", "row", "both"] = "document"
    pad: int | None = None


@dataclass(frozen=True)
class Dropped:
    documents: int
    tokens: int  # without separators


@dataclass(frozen=True)
class SourceRecord:
    name: str
    format: str
    rows: int
    tokens: int  # with separators
    used_tokens: int  # in a mix or under --max-tokens, those taken for training
    training_tokens: int | None = None  # then, those that there were to take from; the ratio is its epochs
    is_whole: bool = True  # False where only its start was read, and the counts are those of the start
    separators: int | None = optional()  # how many of `tokens` the run added
    dropped: dict[str, Dropped] = optional(dict)  # by reason; `rows` and `tokens` include them
    digest: str | None = optional()  # of what was read, if the source was read in full
    hub_id: str | None = optional()
    license: tuple[str, ...] = optional(())  # as the source's own card states it
    language: tuple[str, ...] = optional(())


@dataclass(frozen=True)
class Parent:
    """A config of the same folder that this config was made from, as it was then."""

    config: str
    stamp: str


@dataclass(frozen=True)
class TextRecord:
    """What a run saw in the text that it tokenized."""

    tokens: int
    unknown_tokens: int
    special_strings: int  # such as <|endoftext|>
    special_tokens: str  # "text" or "ids": how those strings were encoded


@dataclass(frozen=True)
class ChatRecord:
    """How conversations became tokens."""

    template: str
    train_on: str
    variables: dict[str, str] = field(default_factory=dict)  # such as the date that the template printed


@dataclass(frozen=True)
class Example:
    """The start of the first row, for the card."""

    ids: tuple[int, ...]  # empty where the table has no tokens
    text: str | None  # those ids decoded, where the tokenizer is known
    values: dict[str, str]  # the other columns, shortened


@dataclass(frozen=True)
class RepairRecord:
    """What `repair` could not save. A count is None where the damaged files do not tell."""

    lost_rows: int | None
    lost_tokens: int | None


@dataclass(frozen=True)
class InputFile:
    """A data file that a run read in full. No path is recorded, since the manifest is published."""

    name: str
    folder: str  # a hash of the names of its folders, from the source's own down
    size: int
    content: str  # a hash of its bytes, or the store's own tag for them
    depth: int = 1  # how many folders those are
    in_train: bool = field(default=False, compare=False)  # whether the source had it in the split `train`


@dataclass(frozen=True)
class Addition:
    """What one `--append` added."""

    sources: tuple[str, ...]
    rows: int
    tokens: int


@dataclass(frozen=True)
class BuiltSource:
    options: str  # a hash of how it was read and tokenized
    state: str | None = optional()  # a hash of what no digest covers, such as the splits of its files
    growing: str | None = optional()  # with `append: true`: `options` without those that may change between additions


@dataclass(frozen=True)
class Built:
    """What `build` compares with a recipe, to tell whether a config is up to date."""

    options: str  # a hash of those that apply to the whole config
    sources: tuple[BuiltSource, ...]
    stamp: str  # the config's, as `build` left it
    first_stamp: str  # and before anything was appended


@dataclass(frozen=True)
class Config:
    """One dataset in a folder. A folder that others wrote has no ledger, recipe or command."""

    name: str
    format: str
    arrow_schema: str  # of the rows as our reader returns them: see `schema`
    column: str | None  # the token column
    splits: dict[str, Split]
    sidecar_columns: tuple[str, ...] = ()  # those of the schema that the shards' sidecars hold
    rows_are: Literal["documents", "packed", "stream"] | None = None
    row_length: int | None = None  # of packed rows
    packed_from: tuple[str, ...] = ()  # the sources that origins refer to by number
    lost_tokens: int = 0  # that packing dropped, and `unpack` cannot give back
    untracked_padding: bool = False  # the rows hold padding that neither `seq_lengths` nor `tail_padding` places
    separators: Separators = Separators()
    tokenizer: TokenizerRecord | None = None
    sources: tuple[SourceRecord, ...] = ()
    ledger: Ledger | None = None
    recipe: dict[str, Any] = field(default_factory=dict)  # every option that shaped the output
    command: tuple[str, ...] = ()  # the words of a command that makes it again
    indexes: tuple[StoredFile, ...] = ()  # the format's own index files, and a consumer's
    notes: tuple[str, ...] = ()
    written_by: str = ""
    made_from: tuple[Parent, ...] = optional(())
    library_versions: dict[str, str] = optional(dict)
    text: TextRecord | None = optional()
    chat: ChatRecord | None = optional()
    trained_tokens: int | None = optional()  # where the rows have labels or a loss mask
    document_lengths: tuple[int, ...] = optional(())  # of the documents before packing, like `Tally.histogram`
    additions: tuple[Addition, ...] = optional(())
    inputs: tuple[InputFile, ...] = optional(())
    hashes: tuple[StoredFile, ...] = optional(())  # of the documents, so that `--dedup` covers them in an append
    benchmark_digest: str | None = optional()  # of the texts of `--decontaminate`
    example: Example | None = optional()
    padding_tokens: int | None = optional()  # pad ids in the rows; None where that is unknown
    repair: RepairRecord | None = optional()
    built: Built | None = optional()  # set where a recipe file declares the config

    @property
    def schema(self) -> pa.Schema:
        return decode_schema(self.arrow_schema)

    @property
    def shards(self) -> list[Shard]:
        return [shard for split in self.splits.values() for shard in split.shards]

    @property
    def tally(self) -> Tally:
        return Tally.total(shard.tally for shard in self.shards)

    @property
    def origins_files(self) -> list[StoredFile]:
        return [origins.file for split in self.splits.values() for origins in split.origins]

    @property
    def files(self) -> list[StoredFile]:
        """Every file that belongs to this config."""
        files = [file for shard in self.shards for file in (*shard.files, shard.sidecar)]
        files += [*self.origins_files, *self.hashes]
        if self.tokenizer:
            files.append(self.tokenizer.file)
        return [file for file in (*files, *self.indexes) if file]

    def narrowed(self, splits: dict[str, Split]) -> "Config":
        """This config with some of its shards, less the facts that hold only for all of them."""
        if splits == self.splits:
            return self
        kept = {}
        for name, split in splits.items():
            whole = self.splits[name]
            kept[name] = whole if split.shards == whole.shards else whole.only(split.shards)
        return replace(self, splits=kept, ledger=None, indexes=())

    @property
    def first_sources(self) -> tuple[SourceRecord, ...]:
        """The sources of the run that made the config, without those of later additions."""
        return self.sources[: len(self.sources) - sum(len(addition.sources) for addition in self.additions)]

    @property
    def stamp(self) -> str:
        """Changes with any data file's bytes. In the card, it keeps `load_dataset` from serving cached rows."""
        return hashlib.sha256(
            "".join(file.sha256 for shard in self.shards for file in shard.files).encode()
        ).hexdigest()


def encode_schema(schema: pa.Schema) -> str:
    return base64.b64encode(schema.serialize()).decode()


@lru_cache(maxsize=64)
def decode_schema(text: str) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(text, validate=True)))
