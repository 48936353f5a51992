"""Turns a table's rows into checked conversations, in the form that chat templates expect."""

import json
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import pyarrow as pa

from tokenbale._base import limits
from tokenbale._chat.columns import COMPLETION, SYSTEM, TOOLS, VARIABLES, plain_name
from tokenbale._model.columns import JSON_TEXT, mark
from tokenbale._model.ragged import is_list, lengths_of, offsets_of

Message = dict[str, Any]

_ROLES = {
    **{role: role for role in ("system", "developer", "user", "assistant", "tool")},
    **{role: role for role in ("ipython", "function", "environment")},  # some templates' names for a tool
    **dict.fromkeys(("gpt", "chatgpt", "model", "bot", "function_call"), "assistant"),
    **dict.fromkeys(("observation", "function_response"), "tool"),
    "human": "user",
}
REASONING_KEYS = ("reasoning_content", "thinking", "reasoning")
# The keys by which a message can say whether it is trained, each with the value that means no.
_SWITCHES = {"weight": 0, "train": False, "training": False, "masked": True, "loss": False, "loss_mask": 0}
_EXAMPLE = '{"role": "user", "content": "Hello"}'


class Malformed(Exception):
    """A row is not a conversation. The message says why."""


@dataclass(slots=True)
class Conversation:
    messages: list[Message]
    tools: list[Any] | None = None
    prompt_length: int = 0  # how many of the messages came from a `prompt` column, which is never trained
    variables: dict[str, Any] | None = None  # for the template, such as `enable_thinking`


def read_rows(table: pa.Table, columns: tuple[str, ...]) -> list[dict[str, Any]]:
    """Return each row's values by the usual names of their columns. The first column is named "first"."""
    present = {plain_name(name): name for name in reversed(table.column_names)}
    keys = ["first", *map(plain_name, columns[1:])]
    values = []
    for name in columns:
        found = name if name in table.column_names else present.get(plain_name(name))
        if found is None:
            values.append([None] * table.num_rows)
            continue
        column = [value for chunk in table[found].chunks for value in _to_python(chunk)]
        if mark(table.schema.field(found), JSON_TEXT):
            column = [value if value is None else _JsonText(value) for value in column]
        values.append(column)
    return [dict(zip(keys, row, strict=True)) for row in zip(*values, strict=True)]


class _JsonText(str):
    """A value that is still to be parsed. That happens row by row, so that an error names its row."""


def _to_python(array: pa.Array) -> list[Any]:
    """Convert like `to_pylist`, but leave out the null that Arrow adds for each key that an object lacks."""
    values: list[Any]
    if is_list(array.type):
        items = _to_python(array.flatten())
        values = [items[start:stop] for start, stop in pairwise(offsets_of(lengths_of(array)).tolist())]
    elif pa.types.is_struct(array.type):
        values = [{} for _ in range(len(array))]
        for field, child in zip(array.type, array.flatten(), strict=True):
            name = field.name
            for record, value in zip(values, _to_python(child), strict=True):
                if value is not None:
                    record[name] = value
    elif pa.types.is_nested(array.type) or pa.types.is_temporal(array.type) or pa.types.is_decimal(array.type):
        return list(json.loads(json.dumps(array.to_pylist(maps_as_pydicts="lossy"), default=str)))
    else:
        return list(array.to_pylist())
    if array.null_count:
        valid = array.is_valid().to_pylist()
        return [value if is_valid else None for value, is_valid in zip(values, valid, strict=True)]
    return values


def conversation_of(row: dict[str, Any], columns: tuple[str, ...]) -> Conversation:
    """Check one row of `read_rows`. Raises Malformed."""
    row = {key: parse_json(value, "it") if type(value) is _JsonText else value for key, value in row.items()}
    if COMPLETION in row:
        prompt = _messages(row["first"], columns[0], "user")
        conversation = Conversation(prompt + _messages(row[COMPLETION], columns[1], "assistant"), None, len(prompt))
    else:
        conversation = Conversation(_messages(row["first"], columns[0], None))
    system = row.get(SYSTEM)
    if system:
        if not isinstance(system, str):
            raise Malformed("its 'system' is not text")
        first = conversation.messages[0]
        if first["role"] != "system":
            conversation.messages.insert(0, {"role": "system", "content": system})
        elif first["content"] != system:
            raise Malformed("it has a 'system' column and also a different system message")
    if row.get(TOOLS):
        # An empty list counts as no tools, as in TRL. Llama's template would print its whole preamble for it.
        conversation.tools = _objects(row[TOOLS], "its 'tools'") or None
    variables = row.get(VARIABLES)
    if variables:
        conversation.variables = (
            parse_json(variables, f"its {VARIABLES!r}") if isinstance(variables, str) else variables
        )
        if not isinstance(conversation.variables, dict | None):
            raise Malformed(f"its {VARIABLES!r} is not an object")
    return conversation


def parse_json(text: str, what: str) -> Any:
    try:
        value = json.loads(text)
        if text.count("[") + text.count("{") > limits.NESTING and _depth(value) > limits.NESTING:
            raise ValueError(f"it is nested past the limit of {limits.NESTING} levels")
        if "\\u" in text:
            json.dumps(value, ensure_ascii=False).encode()
    except (ValueError, RecursionError) as error:
        raise Malformed(f"{what} is not valid JSON ({str(error)[:100]})") from None
    return value


def _depth(value: Any) -> int:
    if isinstance(value, dict):
        value = list(value.values())
    return 1 + max(map(_depth, value), default=0) if isinstance(value, list) else 0


def _objects(value: Any, what: str) -> list[dict[str, Any]] | None:
    """Return a list of JSON objects. The list, or each object, may be given as JSON text."""
    if isinstance(value, str):
        value = parse_json(value, what)
    if value is None:
        return None
    if isinstance(value, dict):
        value = [value]
    if isinstance(value, list):
        value = [parse_json(item, what) if isinstance(item, str) else item for item in value]
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        raise Malformed(f"{what} is not a list of objects")
    return value


def _messages(value: Any, column: str, role_of_text: str | None) -> list[Message]:
    if value is None:
        raise Malformed(f"it has no {column!r}")
    if isinstance(value, str) and role_of_text:
        return [{"role": role_of_text, "content": value}]
    if isinstance(value, str) and value.lstrip().startswith("["):
        value = parse_json(value, f"its {column!r}")
    if not isinstance(value, list):
        raise Malformed(f"its {column!r} is not a list of messages such as {_EXAMPLE}")
    if not value:
        raise Malformed(f"its {column!r} is an empty list")
    messages = []
    for number, item in enumerate(value, 1):
        try:
            messages.append(_message(item))
        except Malformed as error:
            raise Malformed(f"in message {number} of {column!r}, {error}") from None
    return messages


def _message(item: Any) -> Message:
    if isinstance(item, str) and item.lstrip().startswith("{"):
        item = parse_json(item, "the text")
    if not isinstance(item, dict):
        raise Malformed(f"an object such as {_EXAMPLE} is expected")
    given = item.get("role")
    if len(item) == 2 and type(given) is str and _ROLES.get(given) == given and type(item.get("content")) is str:
        return item
    message = {key: value for key, value in item.items() if value is not None}
    if "role" not in message and "from" in message:
        message["role"] = message.pop("from")
        if "value" in message:
            message["content"] = message.pop("value")
    if "role" not in message:
        raise Malformed("there is no 'role'")
    given = plain_name(str(message["role"]))
    if given not in _ROLES:
        raise Malformed(f"the role {str(message['role'])[:40]!r} is not system, user, assistant or tool")
    message["role"] = _ROLES[given]
    if given == "function_call":
        message["tool_calls"] = _objects(message.pop("content", None), "the function call") or []
    elif "function_call" in message and "tool_calls" not in message:
        message["tool_calls"] = _objects(message.pop("function_call"), "'function_call'") or []
    if "tool_calls" in message:
        message["tool_calls"] = [_call(call) for call in _objects(message["tool_calls"], "'tool_calls'") or []]
        if not message["tool_calls"]:
            del message["tool_calls"]  # some templates take the mere key for a call
    _add_reasoning_keys(message)
    _check_content(message)
    return message


def _call(call: dict[str, Any]) -> dict[str, Any]:
    if "function" not in call:
        function = {key: call[key] for key in ("name", "arguments") if key in call}
        call = {**call, "type": "function", "function": function}
    function = call["function"]
    if not isinstance(function, dict) or not isinstance(function.get("name"), str):
        raise Malformed("a tool call has no function name")
    if function.get("arguments") is None:
        function["arguments"] = {}
    if not isinstance(function["arguments"], str | dict):
        raise Malformed("the arguments of a tool call are neither an object nor JSON text")
    return call


def _add_reasoning_keys(message: Message) -> None:
    """Offer the reasoning under both names that templates read, as transformers does."""
    for key in REASONING_KEYS:
        if key in message:
            if not isinstance(message[key], str):
                raise Malformed(f"{key!r} is not text")
            message["reasoning_content"] = message[key]
            message.setdefault("thinking", message[key])
            return


def _check_content(message: Message) -> None:
    content = message.get("content")
    if content is None:
        if message["role"] != "assistant" or not ("tool_calls" in message or "reasoning_content" in message):
            raise Malformed("there is no 'content'")
    elif message["role"] == "tool" and not isinstance(content, str) and not is_parts(content):
        return  # a tool may answer with any JSON value
    elif is_parts(content):
        for part in content:
            if part["type"] != "text":
                raise Malformed(f"the content has a part of type {str(part['type'])[:40]!r}; only text can be packed")
            if not isinstance(part.get("text"), str):
                raise Malformed("a part of the content has no 'text'")
    elif not isinstance(content, str):
        raise Malformed("'content' is neither text nor a list of text parts")


def is_switched_off(message: Message) -> bool:
    """Whether a message asks not to be trained, as OpenAI, Axolotl and others spell that. Raises Malformed."""
    for key, off in _SWITCHES.items():
        value = message.get(key)
        if value not in (None, 0, 1):
            raise Malformed(f"an assistant's {key!r} is {repr(value)[:40]}, and only 0, 1, true or false can be obeyed")
        if value == off:
            return True
    return False


def is_parts(content: Any) -> bool:
    """Whether the content is a list such as [{"type": "text", "text": "Hello"}]."""
    return isinstance(content, list) and all(isinstance(part, dict) and "type" in part for part in content)
