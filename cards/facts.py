"""The facts about one config that several parts of a card need."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from tokenbale._base.quantities import show_size
from tokenbale._model.config import Config, Example, Shard, TokenizerRecord
from tokenbale._model.tally import Tally
from tokenbale._model.training_counts import attention_mask_of
from tokenbale.cards.findings import Findings
from tokenbale.cards.markdown import code, prose, word_list
from tokenbale.converters import formats


@dataclass(frozen=True)
class ConfigFacts:
    config: Config
    findings: Findings
    loads: bool  # whether plain `load_dataset` opens it
    changed_parents: Sequence[str]  # the configs that it was made from, and that have changed since

    @property
    def name(self) -> str:
        return self.config.name

    @cached_property
    def tally(self) -> Tally:
        return self.config.tally

    @property
    def tokenizer(self) -> TokenizerRecord | None:
        return self.config.tokenizer or self.findings.tokenizer

    @property
    def example(self) -> Example | None:
        return self.findings.example or self.config.example

    @property
    def holds_documents(self) -> bool:
        """Whether each row is known to be a document. For data that others wrote, that would be a guess."""
        return self.config.rows_are == "documents" and bool(self.config.written_by)

    @property
    def padding(self) -> int | None:
        """The number of pad ids in the rows, or None if nobody counted them."""
        config = self.config
        if config.padding_tokens is not None:
            return config.padding_tokens
        if config.ledger is None or config.untracked_padding:
            return None
        if config.rows_are == "packed" and "strategy" in config.recipe:
            return config.ledger.added_by.get("padding", 0)
        return 0 if config.separators.pad is None and not self.has_attention_mask else None

    @property
    def has_attention_mask(self) -> bool:
        return attention_mask_of(self.config.schema) is not None

    @property
    def real_tokens(self) -> int:
        return self.tally.tokens - (self.padding or 0)

    @property
    def shown_split(self) -> str | None:
        """The split that the snippet and the example use."""
        filled = [name for name, split in self.config.splits.items() if split.tally.rows]
        return "train" if "train" in filled else next(iter(filled), None)


def format_title(name: str) -> str:
    return formats.get(name).title if name in formats.readable() else prose(name)


def size_of(shards: Iterable[Shard]) -> str:
    return show_size(sum(file.size for shard in shards for file in shard.files))


def names_of(configs: Iterable[ConfigFacts]) -> str:
    return word_list([code(item.name) for item in configs])


def said_once(configs: Sequence[ConfigFacts], describe: Callable[[ConfigFacts], str]) -> str:
    """What `describe` says of each config. A text that several configs share is given once, with their names."""
    groups: dict[str, list[ConfigFacts]] = {}
    for item in configs:
        groups.setdefault(describe(item), []).append(item)
    if len(groups) == 1:
        return next(iter(groups))
    return "\n\n".join(f"For {names_of(members)}:\n\n{text}" for text, members in groups.items() if text)
