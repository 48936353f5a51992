"""What a trainer needs. `--for` writes by it, and `inspect --for` checks a dataset against it.

A writing run and `inspect` apply the same checks, so the run warns of every problem that `inspect` would find.
"""

import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import pyarrow as pa

from tokenbale._base.quantities import plural
from tokenbale._model.config import Config
from tokenbale._model.parts import Source
from tokenbale._model.per_token import loss_masks, meaning_of
from tokenbale._model.ragged import dtype_of
from tokenbale._model.tally import Tally
from tokenbale._model.training_counts import TrainingCounts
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
    counts: TrainingCounts  # of the rows that were read or written
    source: Source | None = None  # None during a writing run, whose files are not yet in place

    @property
    def dtype(self) -> str:
        return dtype_of(self.schema.field(self.column).type).name

    @property
    def visible_columns(self) -> list[str]:
        """The columns that a trainer can see. It does not read our sidecars."""
        hidden = self.config.sidecar_columns if self.config else ()
        return [name for name in self.schema.names if name not in hidden]

    def has_column(self, name: str) -> bool:
        """Whether a trainer sees this column. In a text file, it may first appear in a late row."""
        if name in self.schema.names:
            return name in self.visible_columns
        return name in self.counts.fitting_rows

    @property
    def has_added_padding(self) -> bool:
        """Whether tokenbale padded the rows."""
        return self.config is not None and self.config.separators.pad is not None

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
    masks: ClassVar[tuple[str, ...]] = ()  # it obeys the first that is there; without one, it trains on every token
    obeys_attention_mask: ClassVar[bool] = False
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

    def warnings(self, config: Config, counts: TrainingCounts, *, is_default_config: bool) -> list[str]:
        """Notes for a writing run: each problem that the trainer will have with what was written.

        `is_default_config` says whether the config comes first in its folder.
        """
        if config.column is None:
            return []
        paths = tuple(file.path for shard in config.shards for file in shard.files)
        is_packed = config.rows_are == "packed"
        facts = Facts(
            config.format,
            config.schema,
            config.column,
            paths,
            is_packed,
            is_default_config,
            config.tally,
            config,
            counts,
        )
        problems = [f"{self.name} will not read this dataset correctly. {text}" for text in self._all_problems(facts)]
        return [*problems, *self.advice(config)]

    def objections(self, source: Source, column: str | None, tally: Tally | None, counts: TrainingCounts) -> list[str]:
        """For `inspect --for`: each reason why the trainer would refuse or misread the dataset."""
        if source.format not in self.formats:
            return [f"It reads {' or '.join(self.formats)}, and this dataset is {source.format}."]
        if column is None:
            return ["No column holds token ids."]
        config = source.config
        paths = (*(file.path for file in source.files), *source.missing)
        is_default = config is None or not source.configs or config.name == source.configs[0]
        is_packed = source.rows_are == "packed"
        facts = Facts(source.format, source.schema, column, paths, is_packed, is_default, tally, config, counts, source)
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
        if facts.tally and (facts.tally.smallest_id or 0) < 0:
            yield f"It has no embedding for a negative id, and the rows hold {facts.tally.smallest_id}."
        yield from self.mask_problems(facts)
        if self.misreads_padding(facts) and not facts.has_added_padding:
            yield (
                "It ignores the column 'attention_mask', so it would take the padding in the rows for text. "
                f"`tokenbale pack --for {self.name}` removes such padding."
            )
        yield from self.problems(facts)

    def mask_problems(self, facts: Facts) -> Iterator[str]:
        """Reports a loss mask that the trainer could not use, or would not obey."""
        obeyed = self.obeyed_mask(facts)
        if obeyed:
            yield from _obeyed_mask_problems(facts, obeyed)
            return
        config = facts.config
        if config and config.trained_tokens == config.tally.tokens:
            return
        present = loss_masks(facts.schema)
        if present:
            yield f"It ignores the column {present[0]!r}, so it would train on every token."

    def obeyed_mask(self, facts: Facts) -> str | None:
        return next((name for name in self.masks if facts.has_column(name)), None)

    def misreads_padding(self, facts: Facts) -> bool:
        """Whether the padding that an attention mask marks would change what the model learns."""
        counts, obeyed = facts.counts, self.obeyed_mask(facts)
        if self.obeys_attention_mask or not counts.padding:
            return False
        if obeyed is None:
            return True
        # Padding that is not trained does no harm at the end of a row, because no real token attends to it.
        return bool(counts.inner_padding or counts.trained_padding.get(obeyed))


def _obeyed_mask_problems(facts: Facts, name: str) -> Iterator[str]:
    counts = facts.counts
    needs = f"It needs one whole number for each token in the column {name!r}"
    fix = f"Correct the column. If it is not meant to say which tokens are trained, convert with --drop-columns {name}."
    if name in facts.schema.names and meaning_of(facts.schema.field(name)) is None:
        yield f"{needs}, and the column holds {facts.schema.field(name).type}. {fix}"
    elif counts.unfit_rows(name):
        yield f"{needs}. Some are missing or left over in {plural(counts.unfit_rows(name), 'row')}. {fix}"
    elif counts.overruled.get(name):
        yield (
            f"It obeys only the column {name!r}, so it would train on {plural(counts.overruled[name], 'token')} "
            "that another loss mask leaves out. Keep only the column that is right."
        )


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
