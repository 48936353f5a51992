"""Which columns of a table hold conversations. Every run asks this, so it imports nothing heavy."""

import re

import pyarrow as pa

from tokenbale._model.columns import JSON_TEXT, TEXT_NAMES, is_text, mark
from tokenbale._model.ragged import is_list

MESSAGE_NAMES = ("messages", "conversations", "conversation")
PROMPT, COMPLETION, TOOLS, SYSTEM = "prompt", "completion", "tools", "system"
VARIABLES = "chat_template_kwargs"
_MESSAGES = b"tokenbale.messages"  # a mark that is never stored
_JSON_MESSAGES = re.compile(r'\s*\[\s*\{\s*"(role|from|content|value)"\s*:')


def plain_name(name: str) -> str:
    return name.strip().casefold()


def conversation_columns(schema: pa.Schema, asked_column: str | None) -> tuple[str, ...] | None:
    """Return the columns that hold conversations, or None if there are none or `asked_column` names something else.

    The first is the list of messages, or the prompt. A schema may come from a file's first rows alone, and later rows
    can have tools. So the result also names the optional columns that the schema lacks.
    """
    fields = {plain_name(field.name): field for field in reversed(list(schema))}
    asked = None if asked_column is None else plain_name(asked_column)
    tools, variables, system = (fields[name].name if name in fields else name for name in (TOOLS, VARIABLES, SYSTEM))
    for name in MESSAGE_NAMES if asked is None else (asked,):
        field = None if name in (PROMPT, COMPLETION) and {PROMPT, COMPLETION} <= set(fields) else fields.get(name)
        if field is not None and _holds_messages(field):
            is_sharegpt = name == "conversations" or "from" in _keys(field.type)
            if is_sharegpt:
                return field.name, tools, variables, system
            return field.name, tools, variables
    pair = [fields[name] for name in (PROMPT, COMPLETION) if name in fields and _is_side(fields[name])]
    if len(pair) < 2 or asked not in (None, PROMPT, COMPLETION):
        return None
    if asked is not None and _is_plain_text(fields[asked]):
        return None  # `--column prompt` on a column of strings asks for that text alone
    return pair[0].name, pair[1].name, tools, variables


def may_hold_json_messages(field: pa.Field, asked_column: str | None) -> bool:
    """Whether only its values can tell if the column holds text or messages."""
    name = plain_name(field.name)
    if name in MESSAGE_NAMES:
        return _is_plain_text(field)
    is_asked = asked_column is not None and name == plain_name(asked_column)
    return is_asked and is_text(field.type) and name not in (*TEXT_NAMES, PROMPT, COMPLETION)


def as_json_messages(field: pa.Field) -> pa.Field:
    """Mark a column of strings as one that holds conversations, whatever its name."""
    return field.with_metadata({JSON_TEXT: b"1", _MESSAGES: b"1"})


def starts_with_json_messages(column: pa.ChunkedArray) -> bool:
    """Whether one of the first strings is the JSON text of a list of messages."""
    if not is_text(column.type):
        return False
    starts = (value.as_buffer().to_pybytes()[:200] for value in column.slice(0, 8) if value.is_valid)
    return any(_JSON_MESSAGES.match(start.decode(errors="replace")) for start in starts)


def _holds_messages(field: pa.Field) -> bool:
    if _keys(field.type) & {"role", "from"} or mark(field, _MESSAGES):
        return True
    if plain_name(field.name) not in MESSAGE_NAMES:
        return False
    # Under a usual name, anything that could be a list of messages is read as one, so that a fault gets its own error.
    if is_list(field.type):
        return not pa.types.is_integer(field.type.value_type)
    return bool(mark(field, JSON_TEXT))


def _is_side(field: pa.Field) -> bool:
    return is_text(field.type) or bool(_keys(field.type) & {"role", "from"})


def _is_plain_text(field: pa.Field) -> bool:
    return is_text(field.type) and not mark(field, JSON_TEXT)


def _keys(kind: pa.DataType) -> set[str]:
    if is_list(kind) and pa.types.is_struct(kind.value_type):
        return {field.name for field in kind.value_type}
    return set()
