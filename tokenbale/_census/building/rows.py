"""Make the rows of a census from a tokenizer's definition and from what the Hub says of a model."""

import json
from datetime import datetime
from typing import Any

import numpy as np
import pyarrow as pa

from tokenbale._base.errors import DataError
from tokenbale._tokenizers.census_schema import MODELS, SCHEMAS, TOKENIZERS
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
_COMPONENTS = ("normalizer", "pre_tokenizer", "decoder")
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
    """Return the row of `tokenizers`, without its `tokenizer_id`."""
    extra = sorted(definition.texts.keys() - set(FIELDS))
    if extra:
        problem = f"it sets {extra[0]!r}, which a census has no column for, and its ids could change without it"
        raise DataError(definition.where, problem, "Use the file as tokenizers 0.2x saves it.")
    row: dict[str, Any] = {"hash": definition.hash}
    for name, text in definition.texts.items():
        if name == "model":
            row[name] = text  # megabytes, which are not worth decoding only to encode them again
        else:
            row[name] = None if text == b"null" else text.decode()
    return row | {"version": definition.document.get("version")}


def tokenizer_table(row: dict[str, Any]) -> pa.Table:
    """Return one row of `tokenizers` as a table. The bytes of its `model` are not copied."""
    schema, model = SCHEMAS[TOKENIZERS], row["model"]
    if isinstance(model, str):  # as a stopped crawl of release 0.1.0 left it
        model = model.encode()
    buffers = [None, pa.py_buffer(np.array([0, len(model)], np.int64)), pa.py_buffer(model)]
    column = pa.Array.from_buffers(pa.large_string(), 1, buffers).cast(schema.field("model").type)
    table = pa.Table.from_pylist([row | {"model": None}], schema)
    return table.set_column(schema.get_field_index("model"), schema.field("model"), column)


def tokenizer_columns(definition: Definition) -> dict[str, Any]:
    """Return the columns of `models` that follow from the tokenizer alone."""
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
    for name in _COMPONENTS:
        row[f"{name}_type"] = _get(document.get(name), "type")
        row[f"{name}_types"] = [step["type"] for step in definition.steps(name) if step.get("type")]
    return row


def _get(value: Any, key: str) -> Any:
    return value.get(key) if isinstance(value, dict) else None


def _snake(name: str) -> str:
    return "".join(f"_{letter.lower()}" if letter.isupper() else letter for letter in name)


def hub_columns(info: dict[str, Any]) -> dict[str, Any]:
    """Return the columns of `models` that come from the Hub's JSON. What it does not give is null."""
    row = {_snake(key): info.get(key) for key in _COPIED.split()}
    row |= {name: None if info.get(key) is None else json.dumps(info[key]) for name, key in _AS_JSON.items()}
    row |= {name: _get(info.get("cardData"), key) for name, key in _FROM_CARD.items()}
    row |= {f"{key}_params": _get(info.get(key), "total") for key in ("safetensors", "gguf")}
    row |= {_snake(key): info.get(key) for key in ("createdAt", "lastModified")}
    row["gated"] = None if info.get("gated") is None else str(info["gated"])
    row["siblings"] = [_get(item, "rfilename") for item in info["siblings"]] if info.get("siblings") else None
    row["architectures"] = _get(info.get("config"), "architectures")
    if isinstance(info.get("pipeline_tag"), str):
        row |= _task_columns(info["pipeline_tag"])
    return row


def _task_columns(task: str) -> dict[str, Any]:
    """Return the modalities of a task such as "fill-mask" or "image-text-to-text". Unknown ones are null."""
    sides = _TASKS.get(task) or [[_MODALITIES.get(word) for word in side.split("-")] for side in task.split("-to-")]
    if len(sides) != 2 or not all(map(all, sides)):
        return {"tasks": [task]}
    inputs, outputs = sides
    modalities = [item for item in dict.fromkeys([*inputs, *outputs]) if item in _MODALITIES]
    return {"tasks": [task], "modalities": modalities, "input_modalities": inputs, "output_modalities": outputs}


def models_table(rows: list[dict[str, Any]]) -> pa.Table:
    schema = SCHEMAS[MODELS]
    return pa.Table.from_pylist([{f.name: _fitted(row.get(f.name), f.type) for f in schema} for row in rows], schema)


def _fitted(value: Any, kind: pa.DataType) -> Any:
    """Convert a value to the type of its column. People type cards, so a list may be one string, for example."""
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
        if not (isinstance(value, int | float) and abs(value) < 1 << 63):
            return None
        return int(value) if types.is_integer(kind) else float(value)
    if types.is_boolean(kind):
        return bool(value)
    return (value if isinstance(value, str) else json.dumps(value)).encode(errors="replace").decode()
