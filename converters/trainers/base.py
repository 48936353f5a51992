"""What a trainer needs. `--for` writes by it, and `inspect --for` checks a dataset against it.

A writing run and `inspect` apply the same checks, so the run warns of every problem that `inspect` would find.
"""

import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import pyarrow as pa

from tokenbale._model.config import Config
from tokenbale._model.parts import Source
from tokenbale._model.per_token import loss_masks
from tokenbale._model.ragged import dtype_of
from tokenbale._model.tally import Tally
from tokenbale._storage import storage


@dataclass(frozen=True)
class Facts:
    """What is known about a dataset of token ids, whether it was just written or just inspected."""

    format: str
    schema: pa.Schema
    column: str
    paths: tuple[str, ...]
    is_packed: bool
    is_default_config: bool
    tally: Tally | None  # None where the rows were not read
    config: Config | None  # None where another tool wrote the dataset
    source: Source | None = None  # None during a writing run, whose files are not yet in place

    @property
    def dtype(self) -> str:
        return dtype_of(self.schema.field(self.column).type).name

    @property
    def visible_columns(self) -> list[str]:
        """The columns that a trainer can see. It does not read our sidecars."""
        hidden = self.config.sidecar_columns if self.config else ()
        return [name for name in self.schema.names if name not in hidden]

    @property
    def lengths_differ(self) -> bool:
        return self.tally is not None and self.tally.shortest != self.tally.longest


class Trainer:
    """One trainer's conventions. A subclass sets the attributes, and overrides the methods that it needs."""

    name: ClassVar[str]
    formats: ClassVar[tuple[str, ...]]  # the formats that it reads; `--for` writes the first
    columns: ClassVar[tuple[str, ...]] = ()  # where it looks for tokens; `--for` writes the first
    dtypes: ClassVar[tuple[str, ...]] = ()  # the id types that it reads correctly; empty means all
    hides: ClassVar[tuple[str, ...]] = ()  # columns that it would read instead of the tokens
    masks: ClassVar[tuple[str, ...]] = ()  # the loss mask columns that it obeys; empty means it trains on every token
    needs_eos: ClassVar[bool] = False  # it joins the rows into one stream, and adds nothing between them
    needs_bos: ClassVar[bool] = False  # its model expects the BOS that the tokenizer would have added
    defaults: ClassVar[dict[str, Any]] = {}
    pack_defaults: ClassVar[dict[str, Any]] = {}

    def option_defaults(self, given: Collection[str], *, packs: bool) -> dict[str, Any]:
        """The options that `--for` sets, apart from those that the user gave."""
        values = {"to": self.formats[0], **self.defaults}
        if packs:
            values.update(self.pack_defaults)
        if "strategy" in given:
            values.pop("tail", None)  # the default tail belongs to the default strategy
        return {name: value for name, value in values.items() if name not in given}

    def allowed_values(self, strategy: str) -> dict[str, tuple[str, ...]]:
        """For each option that this trainer restricts, the values that it can read."""
        allowed = {"to": self.formats}
        if self.dtypes:
            allowed["dtype"] = self.dtypes
        return allowed

    def usage(self, config: Config, folder: str) -> list[str]:
        """Lines to paste into the trainer's config. An empty list means that the format's own lines apply."""
        return []

    def files(self, config: Config) -> dict[str, bytes]:
        """The extra files that the trainer looks for beside the data, by path."""
        return {}

    def warnings(self, config: Config, *, is_default_config: bool) -> list[str]:
        """Notes for a writing run: each problem that the trainer will have with what was written.

        `is_default_config` says whether the config comes first in its folder.
        """
        if config.column is None:
            return []
        paths = tuple(file.path for shard in config.shards for file in shard.files)
        is_packed = config.rows_are == "packed"
        facts = Facts(
            config.format, config.schema, config.column, paths, is_packed, is_default_config, config.tally, config
        )
        problems = [f"{self.name} will not read this dataset correctly. {text}" for text in self._all_problems(facts)]
        return [*problems, *self.advice(config)]

    def objections(self, source: Source, column: str | None, tally: Tally | None) -> list[str]:
        """For `inspect --for`: each reason why the trainer would refuse or misread the dataset."""
        if source.format not in self.formats:
            return [f"It reads {' or '.join(self.formats)}, and this dataset is {source.format}."]
        if column is None:
            return ["No column holds token ids."]
        config = source.config
        paths = (*(file.path for file in source.files), *source.missing)
        is_default = config is None or not source.configs or config.name == source.configs[0]
        is_packed = source.rows_are == "packed"
        facts = Facts(source.format, source.schema, column, paths, is_packed, is_default, tally, config, source)
        return list(self._all_problems(facts))

    def problems(self, facts: Facts) -> Iterator[str]:
        """The problems that only this trainer has. Each is a sentence about "it", the trainer, and a fix."""
        yield from ()

    def advice(self, config: Config) -> list[str]:
        """Notes for a writing run about things that may work, and so do not fail `inspect --for`."""
        return []

    def _all_problems(self, facts: Facts) -> Iterator[str]:
        if self.columns and facts.column not in self.columns:
            wanted = " or ".join(map(repr, self.columns))
            yield f"It looks for tokens in {wanted}, and they are in {facts.column!r}."
        if self.dtypes and facts.dtype not in self.dtypes:
            yield f"It reads ids as {' or '.join(self.dtypes)}, and these are {facts.dtype}."
        for name in self.hides:
            if name in facts.visible_columns and name != facts.column:
                yield f"It would read the column {name!r} instead of the ids. Remove it with --drop-columns {name}."
        yield from self.mask_problems(facts)
        yield from self.problems(facts)

    def mask_problems(self, facts: Facts) -> Iterator[str]:
        """Reports a loss mask that the trainer would not obey."""
        config = facts.config
        if config and config.trained_tokens == config.tally.tokens:
            return
        present = loss_masks(facts.schema)
        if present and not set(present) & set(self.masks) & set(facts.visible_columns):
            yield f"It ignores the column {present[0]!r}, so it would train on every token."


def tokenizer_name_problems(name: str, file: str) -> Iterator[str]:
    """Reports a tokenizer name in `file` that `AutoTokenizer.from_pretrained` can never load."""
    is_file = name.lower().endswith((".json", ".model", ".tiktoken"))
    is_hash = len(name) >= 32 and set(name) <= set("0123456789abcdef")
    if name in ("", "unknown"):
        yield f"It loads the tokenizer that is named in {file}, and none is named. Give --tokenizer with a Hub id."
    elif is_file or is_hash or name.startswith("tiktoken:"):
        yield (
            f"It loads the tokenizer that is named in {file}, and {name!r} is no Hub id or folder. "
            "Give --tokenizer with a Hub id."
        )


def local_tokenizer_advice(trainer: str, config: Config, file: str) -> list[str]:
    """A note about a tokenizer that is recorded by the name of a local folder."""
    record = config.tokenizer
    if record is None or record.revision or any(tokenizer_name_problems(record.name, file)):
        return []
    return [
        f"{trainer} loads the tokenizer that is named in {file}, and {record.name!r} is no Hub id. "
        "Start the trainer in a folder that holds it, or give --tokenizer with a Hub id."
    ]


def first_split_folder(config: Config) -> str:
    """The folder of the first shard, relative to the dataset's folder."""
    return storage.parent(config.shards[0].files[0].path)


def quoted(path: str) -> str:
    """A path as a string literal that is valid in both YAML and Python."""
    return json.dumps(path.rstrip("/"))
