"""Trainers that read through `datasets.load_dataset`: SAELens and TRL."""

from collections.abc import Iterator
from typing import Any, ClassVar

from tokenbale._base.quantities import plural
from tokenbale._model import records
from tokenbale._model.columns import SEQ_LENGTHS
from tokenbale._model.config import DEFAULT_CONFIG, Config
from tokenbale._model.per_token import IGNORED
from tokenbale._model.ragged import is_integer_list
from tokenbale.converters.trainers.base import Facts, Trainer, local_tokenizer_advice, quoted, tokenizer_name_problems

_SAE_LENS_FILE = "sae_lens.json"


class SaeLens(Trainer):
    name = "saelens"
    formats = ("parquet", "arrow")
    columns = ("input_ids", "tokens")
    pack_defaults: ClassVar[dict[str, Any]] = {"eos": "none", "bos": "auto", "bos_at": "both"}

    def usage(self, config: Config, folder: str) -> list[str]:
        return [
            f"dataset_path={quoted(folder)},  # once pushed, its name on the Hub",
            "is_dataset_tokenized=True,",
            f"context_size={config.tally.longest},",
        ]

    def files(self, config: Config) -> dict[str, bytes]:
        if config.tokenizer is None or config.name != DEFAULT_CONFIG:
            return {}
        separators = config.separators
        bos_separates = separators.bos is not None and separators.bos_at != "row"
        facts = {
            "sae_lens_version": "6.18.0",
            "tokenizer_name": config.tokenizer.name,
            "original_dataset": config.sources[0].name,
            "original_dataset_name": None,
            "original_split": None,
            "original_data_files": None,
            "original_column_name": None,
            "context_size": config.tally.longest,
            "shuffled": bool(config.recipe.get("shuffle")),
            "seed": config.recipe.get("seed"),
            "begin_batch_token": separators.bos if separators.bos_at != "document" else None,
            "begin_sequence_token": None,
            "sequence_separator_token": separators.bos if bos_separates else separators.eos,
            "disable_concat_sequences": config.recipe.get("strategy") == "single",
        }
        return {_SAE_LENS_FILE: records.dump(facts, indent=2)}

    def problems(self, facts: Facts) -> Iterator[str]:
        if not facts.is_default_config:
            yield "It always loads the default config, and this is another one. Write it to a folder of its own."
        if "tokens" in facts.visible_columns and facts.column != "tokens":
            yield f"It would read the column 'tokens' instead of {facts.column!r}. Give --drop-columns tokens."
        if facts.lengths_differ:
            yield "It checks only the first row's length, and the rows differ in length. Pack them with --tail drop."
        config = facts.config
        if config and config.tokenizer and self._has_its_file(facts, config):
            yield from tokenizer_name_problems(config.tokenizer.name, _SAE_LENS_FILE)

    def _has_its_file(self, facts: Facts, config: Config) -> bool:
        if facts.source is None:
            return bool(self.files(config))
        return any(file.path == _SAE_LENS_FILE for file in config.indexes)

    def mask_problems(self, facts: Facts) -> Iterator[str]:
        yield from ()  # it collects activations, and has no loss over tokens

    def advice(self, config: Config) -> list[str]:
        if not self.files(config):
            return []
        return local_tokenizer_advice(self.name, config, _SAE_LENS_FILE)


class Trl(Trainer):
    name = "trl"
    formats = ("parquet", "arrow", "jsonl")
    columns = ("input_ids",)
    masks = ("labels", "assistant_masks")  # it obeys `completion_mask` only if it is told to
    pack_defaults: ClassVar[dict[str, Any]] = {"strategy": "best-fit", "tail": "keep", "seq_lengths": True}

    def allowed_values(self, strategy: str) -> dict[str, tuple[str, ...]]:
        allowed = super().allowed_values(strategy)
        if strategy == "best-fit":
            allowed["tail"] = ("keep",)
        return allowed

    def usage(self, config: Config, folder: str) -> list[str]:
        arguments = [quoted(folder)]
        if config.name != DEFAULT_CONFIG:
            arguments.append(quoted(config.name))
        return [
            f'train_dataset = load_dataset({", ".join(arguments)}, split="train")',
            "SFTConfig(padding_free=True, packing=False, max_length=None)",
        ]

    def problems(self, facts: Facts) -> Iterator[str]:
        config = facts.config
        if facts.has_added_padding:
            yield f"The rows are padded, and it needs {SEQ_LENGTHS} that add up to their length. Give --tail keep."
        elif facts.has_column(SEQ_LENGTHS):
            yield from _seq_lengths_problems(facts)
        one_document_a_row = config is not None and config.recipe.get("strategy") == "single"
        if facts.is_packed and not one_document_a_row and SEQ_LENGTHS not in facts.visible_columns:
            yield f"The rows are packed without {SEQ_LENGTHS}, so attention would cross documents. Pack with --for trl."
        if facts.tally and facts.tally.shortest == 0:
            yield 'It can fail on a row without ids, and there is one. Convert the data with --where "num_tokens > 0".'
        if facts.counts.other_labels:
            yield (
                f"It needs each label to be {IGNORED} or its own token's id, and it would find "
                f"{plural(facts.counts.other_labels, 'other label')}. If the labels are shifted, shift them back. "
                f"Mark each token that is not trained with {IGNORED}."
            )


def _seq_lengths_problems(facts: Facts) -> Iterator[str]:
    needs = f"It needs {SEQ_LENGTHS} to be a list of positive lengths that add up to the length of the row"
    fix = f"Correct the column, or convert the data with --drop-columns {SEQ_LENGTHS} to leave it out."
    unfit = facts.counts.unfit_rows(SEQ_LENGTHS)
    if SEQ_LENGTHS in facts.schema.names and not is_integer_list(facts.schema.field(SEQ_LENGTHS).type):
        yield f"{needs}, and the column holds {facts.schema.field(SEQ_LENGTHS).type}. {fix}"
    elif unfit:
        yield f"{needs}. That is not so in {plural(unfit, 'row')}. {fix}"
