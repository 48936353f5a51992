"""The rows of a census, from a tokenizer's definition and from what the Hub says of a model."""

import json
from datetime import datetime
from typing import Any

import pyarrow as pa

from tokenbale._base.errors import DataError
from tokenbale._tokenizers.census_schema import MODELS, SCHEMAS
from tokenbale._tokenizers.definition import FIELDS, Definition

_TEXT, _IMAGE, _AUDIO, _VIDEO = "text", "image", "audio", "video"
# The inputs and outputs of tasks whose names are not of the form `inputs-to-outputs`.
_TASKS = {
    **dict.fromkeys(
        ("text-generation", "text2text-generation", "fill-mask", "translation", "summarization", "question-answering"),
        ([_TEXT], [_TEXT]),
    ),
    **dict.fromkeys(
        ("text-classification", "token-classification", "zero-shot-classification", "text-ranking"),
        ([_TEXT], ["logits"]),
    ),
    **dict.fromkeys(("feature-extraction", "sentence-similarity"), ([_TEXT], ["embeddings"])),
    **dict.fromkeys(("visual-question-answering", "document-question-answering"), ([_IMAGE, _TEXT], [_TEXT])),
    "automatic-speech-recognition": ([_AUDIO], [_TEXT]),
    "zero-shot-image-classification": ([_IMAGE, _TEXT], ["logits"]),
}
_MODALITIES = {_TEXT: _TEXT, _IMAGE: _IMAGE, _AUDIO: _AUDIO, _VIDEO: _VIDEO, "speech": _AUDIO}
_COMPONENTS = {"normalizer": "normalizers", "pre_tokenizer": "pretokenizers", "decoder": "decoders"}
_COPIED = (
    "_id author downloads downloadsAllTime likes library_name pipeline_tag sha tags trendingScore baseModels "
    "transformersInfo"
)
_AS_JSON = {
    "model_index": "model-index",
    "safetensors": "safetensors",
    "gguf": "gguf",
    "config": "config",
    "card_data": "cardData",
}
_FROM_CARD = {"licenses": "license", "datasets": "datasets", "languages": "language", "metrics": "metrics"}
EXPAND = (*_COPIED.split()[1:], *_AS_JSON.values(), "gated", "createdAt", "lastModified", "siblings")


def tokenizer_row(definition: Definition) -> dict[str, Any]:
    if extra := sorted(definition.texts.keys() - set(FIELDS)):
        problem = f"it sets {extra[0]!r}, which a census has no column for, and its ids could change without it"
        raise DataError(definition.where, problem, "Use the file as tokenizers 0.2x saves it.")
    texts = {name: None if definition.texts[name] == "null" else definition.texts[name] for name in FIELDS}
    return {"hash": definition.hash, **texts, "version": definition.document.get("version")}


def shape(definition: Definition) -> dict[str, Any]:
    """The columns of `models` that follow from the tokenizer alone."""
    document, model = definition.document, definition.model
    row: dict[str, Any] = {
        "hash": definition.hash,
        "vocab_hash": definition.vocab_hash,
        "vocab_size": len(model["vocab"]),
        "model_type": definition.model_type,
        "num_merges": float(len(model.get("merges") or ())) if definition.model_type == "BPE" else None,
        "num_added_tokens": len(definition.added_tokens),
        **{f"has_{name}": document.get(name) is not None for name in (*_COMPONENTS, "post_processor")},
    }
    for name, members in _COMPONENTS.items():
        row |= {f"{name}_type": _get(document.get(name), "type"), f"{name}_types": _leaves(document.get(name), members)}
    return row


def _leaves(component: Any, members: str) -> list[Any]:
    if _get(component, "type") == "Sequence" and isinstance(component.get(members), list):
        return [leaf for item in component[members] for leaf in _leaves(item, members)]
    return [component["type"]] if _get(component, "type") else []


def _get(value: Any, key: str) -> Any:
    return value.get(key) if isinstance(value, dict) else None


def _snake(name: str) -> str:
    return "".join(f"_{letter.lower()}" if letter.isupper() else letter for letter in name)


def hub_columns(info: dict[str, Any]) -> dict[str, Any]:
    """From the Hub's own JSON. What it does not give is null."""
    row = {_snake(key): info.get(key) for key in _COPIED.split()}
    row |= {name: None if info.get(key) is None else json.dumps(info[key]) for name, key in _AS_JSON.items()}
    row |= {name: _get(info.get("cardData"), key) for name, key in _FROM_CARD.items()}
    row |= {f"{key}_params": _get(info.get(key), "total") for key in ("safetensors", "gguf")}
    row |= {_snake(key): info.get(key) for key in ("createdAt", "lastModified")}
    row["gated"] = None if info.get("gated") is None else str(info["gated"])
    row["siblings"] = [_get(item, "rfilename") for item in info["siblings"]] if info.get("siblings") else None
    row["architectures"] = _get(info.get("config"), "architectures")
    if isinstance(task := info.get("pipeline_tag"), str):
        sides = [[_MODALITIES.get(word) for word in side.split("-")] for side in task.split("-to-")]
        is_spelled = len(sides) == 2 and all(map(all, sides))
        inputs, outputs = _TASKS.get(task) or (sides if is_spelled else (None, None))
        known = inputs and list(dict.fromkeys(item for item in (*inputs, *(outputs or ())) if item in _MODALITIES))
        row |= {"tasks": [task], "modalities": known, "input_modalities": inputs, "output_modalities": outputs}
    return row


def models_table(rows: list[dict[str, Any]]) -> pa.Table:
    schema = SCHEMAS[MODELS]
    return pa.Table.from_pylist([{f.name: _fitted(row.get(f.name), f.type) for f in schema} for row in rows], schema)


def _fitted(value: Any, kind: pa.DataType) -> Any:
    """Cards are typed by people: a list may be one string, and a string may be a number or a mapping."""
    types = pa.types
    if value is None:
        return None
    if types.is_list(kind):
        return [_fitted(item, kind.value_type) for item in (value if isinstance(value, list) else [value])]
    if types.is_struct(kind):
        return {f.name: _fitted(value.get(f.name), f.type) for f in kind} if isinstance(value, dict) else None
    if types.is_timestamp(kind):
        try:
            return datetime.fromisoformat(str(value).replace("Z", "+00:00"))
        except ValueError:
            return None
    if types.is_integer(kind) or types.is_floating(kind):
        is_number = isinstance(value, int | float) and abs(value) < 1 << 63
        return (int if types.is_integer(kind) else float)(value) if is_number else None
    if types.is_boolean(kind):
        return bool(value)
    return (value if isinstance(value, str) else json.dumps(value)).encode(errors="replace").decode()
