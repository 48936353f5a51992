"""The table of a dataset's columns, with a description of each column that we know."""

from collections.abc import Mapping, Sequence

import pyarrow as pa

from tokenbale._model import columns, per_token
from tokenbale._model.config import Config
from tokenbale._model.ragged import is_list
from tokenbale.cards import census_columns
from tokenbale.cards.facts import ConfigFacts, names_of
from tokenbale.cards.features import type_name
from tokenbale.cards.markdown import code, prose, table

_PER_TOKEN = {
    "labels": "The id to predict at each position. -100 marks a position that is not trained on.",
    "mask": "1 for each token that is trained on, and 0 for the others.",
    "attention": "1 for each real token, and 0 for padding.",
    "positions": "The position of each token.",
}
# Other lists whose meaning is fixed by the trainers that read them.
_BY_NAME = {
    "special_tokens_mask": "1 for each special token, and 0 for the others.",
    "token_type_ids": "The number of the segment that each token belongs to.",
    columns.SPANS: "The ranges of tokens that are not trained on.",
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
        schema, in_sidecars = item.config.schema, set(item.config.sidecar_columns)
        known = dict(census_columns.descriptions_for(schema.names))
        known |= {name: prose(" ".join(text.split())) for name, text in told.items()}
        for field in schema:
            meaning = known.get(field.name) or _meaning(item.config, field)
            key = field.name, _description(field, meaning, is_in_sidecar=field.name in in_sidecars)
            types.setdefault(key, {})[code(type_name(field.type))] = None
            owners.setdefault(key, []).append(item)
    heads = ["Column", "Type", "Description"]
    rows = [[code(name), ", ".join(types[name, text]), text] for name, text in types]
    if any(len(members) < len(configs) for members in owners.values()):
        heads.append("In configs")
        for row, members in zip(rows, owners.values(), strict=True):
            row.append("all" if len(members) == len(configs) else names_of(members))
    return table(heads, rows)


def _description(field: pa.Field, meaning: str, *, is_in_sidecar: bool) -> str:
    sentences = [meaning]
    span_end = columns.mark(field, columns.SPAN_END)
    if span_end:
        sentences.append(f"The end of each range is {prose(span_end)}.")
    if columns.mark(field, columns.JSON_TEXT):
        sentences.append("Each value is JSON text.")
    if is_in_sidecar:
        sentences.append("It is stored in `sidecars/`, which only tokenbale reads.")
    return " ".join(filter(None, sentences))


def _meaning(config: Config, field: pa.Field) -> str:
    if field.name == config.column:
        return "The token ids."
    if field.name == "text" and config.recipe.get("decode"):
        return "The document's token ids, decoded."
    if not is_list(field.type):
        return ""
    if field.name == columns.SEQ_LENGTHS and config.rows_are == "packed":
        return "The length of each document, or piece of one, in the row. Padding is not counted."
    meaning = _PER_TOKEN.get(per_token.meaning_of(field) or "") or _BY_NAME.get(field.name, "")
    if field.name == "labels" and config.chat:
        return f"{meaning} The labels are not shifted."
    if meaning and config.trained_tokens is None:
        return f"By convention: {meaning[0].lower()}{meaning[1:]}"
    return meaning
