"""What `datasets` knows of a column beyond its Arrow type. It keeps that on the schema, and we on each field."""

import json
import re

import pyarrow as pa

from tokenbale._core.columns import FEATURE, mark

_KEY = b"huggingface"
_PLAIN = {"Value", "List", "LargeList", "Sequence"}
_RICH = {"ClassLabel", "Image", "Audio", "Video", "Pdf", "Translation", "TranslationVariableLanguages"}


def marks_of(schema: pa.Schema) -> dict[str, bytes]:
    """By column, the features that a schema of `datasets` states and its types do not show."""
    try:
        stated = json.loads((schema.metadata or {})[_KEY])["info"]["features"].items()
        # datasets 3 has no List.
        texts = {name: json.dumps(value).replace('"_type": "List"', '"_type": "Sequence"') for name, value in stated}
    except (LookupError, ValueError, TypeError, AttributeError, RecursionError):
        return {}
    kinds = {name: set(re.findall(r'"_type": "(.*?)"', text)) - _PLAIN for name, text in texts.items()}
    return {name: text.encode() for name, text in texts.items() if kinds[name] and kinds[name] <= _RICH}


def stating(schema: pa.Schema) -> pa.Schema:
    """The schema with its fields' features where `datasets` looks for them."""
    members = ", ".join(f"{json.dumps(field.name)}: {text}" for field in schema if (text := mark(field, FEATURE)))
    return schema.with_metadata({_KEY: '{"info": {"features": {' + members + "}}}"}) if members else schema
