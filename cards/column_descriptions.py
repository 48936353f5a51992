"""The table of a dataset's columns, with a description of each column that we know."""

from collections.abc import Mapping, Sequence

import pyarrow as pa

from tokenbale._model import columns
from tokenbale._model.manifest import Config
from tokenbale._model.ragged import is_list
from tokenbale.cards import census_columns
from tokenbale.cards.facts import ConfigFacts, names_of
from tokenbale.cards.features import type_name
from tokenbale.cards.markdown import code, prose, table

# Lists whose meaning is fixed by the trainers that read them.
_TRAINING_COLUMNS = {
    "labels": "The id to predict at each position. -100 marks a position that is not trained on.",
    "attention_mask": "1 for each real token, and 0 for padding.",
    "loss_mask": "1 for each token that is trained on, and 0 for the others.",
    "completion_mask": "1 for each token of the completion, and 0 for those of the prompt.",
    "assistant_masks": "1 for each token that the assistant wrote, and 0 for the others.",
    "special_tokens_mask": "1 for each special token, and 0 for the others.",
    "position_ids": "The position of each token.",
    "token_type_ids": "The number of the segment that each token belongs to.",
    "loss_masking_spans": "The ranges of tokens that are not trained on.",
    "chosen_span": "The range of tokens of the preferred answer.",
    "rejected_span": "The range of tokens of the rejected answer.",
}


def columns_section(configs: Sequence[ConfigFacts], told: Mapping[str, str]) -> str:
    """One table for all configs that hold tokens, and one for each other config."""
    with_tokens = [item for item in configs if item.config.column]
    groups = [with_tokens] if with_tokens else []
    groups += [[item] for item in configs if not item.config.column]
    if len(groups) == 1:
        return _table(groups[0], told)
    return "\n\n".join(f"For {names_of(group)}:\n\n{_table(group, told)}" for group in groups)


def _table(configs: Sequence[ConfigFacts], told: Mapping[str, str]) -> str:
    types: dict[tuple[str, str], dict[str, None]] = {}
    owners: dict[tuple[str, str], list[ConfigFacts]] = {}
    for item in configs:
        for field in item.config.schema:
            key = field.name, _description(item.config, field, told)
            types.setdefault(key, {})[code(type_name(field.type))] = None
            owners.setdefault(key, []).append(item)
    heads = ["Column", "Type", "Description"]
    rows = [[code(name), ", ".join(types[name, text]), text] for name, text in types]
    if any(len(members) < len(configs) for members in owners.values()):
        heads.append("In configs")
        for row, members in zip(rows, owners.values(), strict=True):
            row.append("all" if len(members) == len(configs) else names_of(members))
    return table(heads, rows)


def _description(config: Config, field: pa.Field, told: Mapping[str, str]) -> str:
    sentences = [prose(" ".join(told.get(field.name, "").split())) or _meaning(config, field)]
    span_end = columns.mark(field, columns.SPAN_END)
    if span_end:
        sentences.append(f"The end of each range is {prose(span_end)}.")
    if columns.mark(field, columns.JSON_TEXT):
        sentences.append("Each value is JSON text.")
    if field.name in config.sidecar_columns:
        sentences.append("It is stored in `sidecars/`, which only tokenbale reads.")
    return " ".join(filter(None, sentences))


def _meaning(config: Config, field: pa.Field) -> str:
    if field.name == config.column:
        return "The token ids."
    census = census_columns.descriptions_for(config.schema.names)
    if census:
        return census.get(field.name, "")
    if field.name == "text" and config.recipe.get("decode"):
        return "The document's token ids, decoded."
    if not is_list(field.type):
        return ""
    if field.name == columns.SEQ_LENGTHS and config.rows_are == "packed":
        return "The length of each document, or piece of one, in the row. Padding is not counted."
    meaning = _TRAINING_COLUMNS.get(field.name, "")
    if field.name == "labels" and not pa.types.is_signed_integer(field.type.value_type):
        return ""
    if field.name == "labels" and config.chat:
        return f"{meaning} The labels are not shifted."
    if meaning and config.trained_tokens is None:
        return f"By convention: {meaning[0].lower()}{meaning[1:]}"
    return meaning
