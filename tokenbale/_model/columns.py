"""What the columns of a table mean: which holds tokens or text, and which steer training."""

import re

import pyarrow as pa

from tokenbale._base.errors import DataError, UsageError
from tokenbale._model.ragged import is_integer_list, is_list

TOKEN_NAMES = ("input_ids", "tokens", "token_ids", "ids")
TEXT_NAMES = ("text", "content", "document")
SEQ_LENGTHS = "seq_lengths"
SPANS = "loss_masking_spans"  # the ranges of tokens that are not trained
# Tokenizers write these beside the ids. A model trains the same without them.
OPTIONAL_MASKS = ("token_type_ids", "special_tokens_mask")

# Field metadata that readers set and writers honour.
JSON_TEXT = b"tokenbale.json"  # b"1": each string is a JSON value, such as a column whose type varies
NUMBERS_AND_STRINGS = b"tokenbale.numbers_and_strings"  # b"1": each JSON value is an integer or a string
SPAN_END = b"tokenbale.span_end"  # b"included" or b"excluded"
FEATURE = b"tokenbale.feature"  # the JSON of a `datasets` feature that the type does not show, such as class labels
REFUSED = b"tokenbale.refused"  # why the column is never read, such as that it is pickled

_STEERING = re.compile(r"mask|^loss|^labels?$|_spans?$|^spans?$|^(position|token_type)_ids$|^seq_lengths$", re.I)


def is_json(kind: pa.DataType) -> bool:
    """Whether it is Arrow's own type for JSON text."""
    return getattr(kind, "extension_name", None) == "arrow.json"


def is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def mark(field: pa.Field, key: bytes) -> str | None:
    """The value that a reader stored under `key` in the field's metadata."""
    value = (field.metadata or {}).get(key)
    return None if value is None else str(value.decode())


def steers_training(field: pa.Field) -> bool:
    """Whether the column is a mask, labels or spans, which change what a model learns from the tokens."""
    if not is_list(field.type) or is_text(field.type.value_type):  # a list of strings named "labels" is a list of tags
        return False
    return bool(_STEERING.search(field.name))


def named(schema: pa.Schema, name: str, where: str) -> str:
    """The column that the user means by `name`, in any letter case."""
    matches: list[str] = [item for item in schema.names if item == name]
    if not matches:
        matches = [item for item in schema.names if item.strip().casefold() == name.strip().casefold()]
    if len(matches) != 1:
        raise UsageError(f"{where}: no single column is named {name!r}. Its columns are: {_listing(schema)}.")
    return matches[0]


def token_column(schema: pa.Schema, asked: str | None, where: str) -> str | None:
    """The column of token ids, or None where there is none or `asked` names text."""
    if asked is not None:
        field = schema.field(named(schema, asked, where))
        require_readable(field, where)
        if not (is_integer_list(field.type) or is_text(field.type)):
            raise UsageError(
                f"{where}: column {field.name!r} holds {field.type}, neither token ids nor text. "
                f"Give --column one of: {_listing(schema)}."
            )
        return field.name if is_integer_list(field.type) else None
    for field in _by_name(schema, TOKEN_NAMES):
        require_readable(field, where)
        if is_integer_list(field.type):
            return str(field.name)
    others = [field.name for field in schema if is_integer_list(field.type) and not steers_training(field)]
    # Beside text, a list of integers may be anything, such as line offsets or topic ids.
    return others[0] if len(others) == 1 and not _by_name(schema, TEXT_NAMES) else None


def text_column(schema: pa.Schema, asked: str | None, where: str) -> str | None:
    """The column of text, or None where there is none or `asked` names something else."""
    if asked is not None:
        name = named(schema, asked, where)
        return name if is_text(schema.field(name).type) else None
    fields = _by_name(schema, TEXT_NAMES)
    if not fields and len(schema) == 1 and not _by_name(schema, TOKEN_NAMES):
        fields = list(schema)
    return next((field.name for field in fields if is_text(field.type) or field.type == pa.null()), None)


def no_tokens(schema: pa.Schema, where: str) -> UsageError:
    """The error for a source in which no column holds token ids."""
    if text := text_column(schema, None, where):
        return UsageError(f"{where}: column {text!r} holds text, and none holds token ids. Pass --tokenizer.")
    if spelled := [field.name for field in _by_name(schema, TOKEN_NAMES) if is_text(field.type)]:
        return UsageError(
            f"{where}: column {spelled[0]!r} holds strings, not lists of ids. Write the ids as JSON Lines or Parquet, "
            f"or if it is text, give --column {spelled[0]} and --tokenizer."
        )
    advice = ""
    if {name.casefold() for name in schema.names} & {"prompt", "instruction", "question", "chosen"}:
        advice = " To fine-tune, give it a column 'messages', or the two columns 'prompt' and 'completion'."
    return UsageError(
        f"{where}: no column is clearly token ids or text. Name one with --column, and for text give --tokenizer. "
        f"Its columns are: {_listing(schema)}.{advice}"
    )


def readable(schema: pa.Schema) -> tuple[str, ...]:
    """Every column but those that are never read, such as pickled ones."""
    return tuple(field.name for field in schema if not mark(field, REFUSED))


def require_readable(field: pa.Field, where: str) -> None:
    if reason := mark(field, REFUSED):
        fix = f"Change that in the source, or leave it out with --drop-columns {field.name}."
        raise DataError(where, f"column {field.name!r} {reason}", fix)


def _by_name(schema: pa.Schema, names: tuple[str, ...]) -> list[pa.Field]:
    return [field for name in names for field in schema if field.name.strip().casefold() == name]


def _listing(schema: pa.Schema) -> str:
    return ", ".join(f"{field.name} ({field.type})" for field in schema) or "none"


def holds_tool_structs(kind: pa.DataType) -> bool:
    """Whether this is a list of messages or tools that has a tool's arguments or parameters as a struct."""
    return is_list(kind) and _has_tool_struct(kind)


def _has_tool_struct(kind: pa.DataType) -> bool:
    if is_list(kind):
        return _has_tool_struct(kind.value_type)
    if not pa.types.is_struct(kind):
        return False
    if any(
        field.name in ("arguments", "parameters", "input_schema") and pa.types.is_struct(field.type) for field in kind
    ):
        return True
    return any(_has_tool_struct(field.type) for field in kind)
