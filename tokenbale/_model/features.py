"""Carries `datasets` features, such as the names of class labels, that an Arrow type does not show.

`datasets` keeps them in the schema's metadata. We keep them on each field, so that they follow their column.
"""

import json
import re
from typing import Any

import pyarrow as pa

from tokenbale._model.columns import FEATURE, mark

_KEY = b"huggingface"
_PLAIN = {"Value", "List", "LargeList", "Sequence"}
_RICH = {"ClassLabel", "Image", "Audio", "Video", "Pdf", "Translation", "TranslationVariableLanguages"}


def marks_of(schema: pa.Schema) -> dict[str, bytes]:
    """The features in a schema that `datasets` wrote, by column. Those that the types already show are left out."""
    try:
        stated = json.loads((schema.metadata or {})[_KEY])["info"]["features"].items()
        texts = {name: json.dumps(_canonical(value)) for name, value in stated}
    except (LookupError, ValueError, TypeError, AttributeError, RecursionError):
        return {}
    kinds = {name: set(re.findall(r'"_type": "(.*?)"', text)) - _PLAIN for name, text in texts.items()}
    return {name: text.encode() for name, text in texts.items() if kinds[name] and kinds[name] <= _RICH}


def _canonical(feature: Any) -> Any:
    """Spells a feature in one way that every version of `datasets` reads. Version 3 has no `List`."""
    if isinstance(feature, list):
        feature = {"_type": "List", "feature": feature[0]}
    if _is_struct(feature):
        return {name: _canonical(member) for name, member in feature.items()}
    needless = {"id", "names_file", "num_classes"} if feature.get("names") else {"id", "names_file"}
    kept = {key: value for key, value in feature.items() if key not in needless and (key, value) != ("length", -1)}
    if inner := kept.get("feature"):
        kept["feature"] = _canonical(inner)
    if kept["_type"] == "List":
        if _is_struct(inner):  # a Sequence of a struct means a struct of lists
            return [kept["feature"]]
        kept["_type"] = "Sequence"
    return dict(sorted(kept.items()))


def _is_struct(feature: Any) -> bool:
    return not isinstance(feature, list) and not isinstance(feature.get("_type"), str)


def stating(schema: pa.Schema) -> pa.Schema:
    """The schema with its fields' features where `datasets` looks for them."""
    stated = {field.name: mark(field, FEATURE) for field in schema}
    members = ", ".join(f"{json.dumps(name)}: {text}" for name, text in stated.items() if text)
    return schema.with_metadata({_KEY: '{"info": {"features": {' + members + "}}}"}) if members else schema
