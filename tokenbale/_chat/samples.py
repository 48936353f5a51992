"""Made-up conversations whose every text is a unique word. Rendering one shows where a template puts each text."""

import json
import re
from typing import Any, NamedTuple

from tokenbale._chat.conversations import Conversation, Message

CONTENT, REASONING, CALL = "c", "r", "a"
WORD = re.compile(r"Zq(\d+)([cra])qZ")  # the message's number, and which of its texts this is
TOOLS_WORD = "ZqtoolsqZ"


class Shape(NamedTuple):
    """What a template's branches usually depend on in one message."""

    role: str
    content: str = "text"  # or "parts", "empty" or "absent"
    has_reasoning: bool = False
    calls: int = 0
    arguments: str = "object"  # or "text"


SYSTEM, USER, ASSISTANT, TOOL = Shape("system"), Shape("user"), Shape("assistant"), Shape("tool")
CALLER = Shape("assistant", "empty", calls=1)
_PLAIN = {shape.role: shape for shape in (SYSTEM, USER, ASSISTANT, TOOL)}


def word(number: int, kind: str = CONTENT) -> str:
    return f"Zq{number}{kind}qZ"


def shape_of(message: Message) -> Shape:
    role = message["role"]
    content = message.get("content")
    if len(message) == 2 and content and type(content) is str and role in _PLAIN:
        return _PLAIN[role]
    if content is None:
        form = "absent"
    elif content in ("", []):
        form = "empty"
    else:
        form = "parts" if isinstance(content, list) else "text"
    calls = message.get("tool_calls", ())
    is_text = any(isinstance(call["function"]["arguments"], str) for call in calls)
    return Shape(role, form, bool(message.get("reasoning_content")), len(calls), "text" if is_text else "object")


def sample(shapes: tuple[Shape, ...], has_tools: bool = False) -> Conversation:
    messages: list[Message] = []
    unanswered: list[str] = []
    for number, shape in enumerate(shapes):
        message: Message = {"role": shape.role}
        if shape.content == "parts":
            message["content"] = [{"type": "text", "text": word(number)}]
        elif shape.content != "absent":
            message["content"] = word(number) if shape.content == "text" else ""
        if shape.has_reasoning:
            message["reasoning_content"] = message["thinking"] = word(number, REASONING)
        if shape.calls:
            # Mistral's templates want ids of nine letters and digits.
            unanswered = [f"c{number:04}{call:04}" for call in range(shape.calls)]
            message["tool_calls"] = [_call(call_id, number, shape) for call_id in unanswered]
        if shape.role == "tool":
            message |= {"name": "look_up", "tool_call_id": unanswered.pop(0) if unanswered else "c00000000"}
        messages.append(message)
    return Conversation(messages, [_tool()] if has_tools else None)


def _call(call_id: str, number: int, shape: Shape) -> dict[str, Any]:
    arguments = {"query": word(number, CALL)}
    function = {"name": "look_up", "arguments": json.dumps(arguments) if shape.arguments == "text" else arguments}
    return {"type": "function", "id": call_id, "function": function}


def _tool() -> dict[str, Any]:
    properties = {"query": {"type": "string", "description": "What to look up."}}
    parameters = {"type": "object", "properties": properties, "required": ["query"]}
    return {"type": "function", "function": {"name": "look_up", "description": TOOLS_WORD, "parameters": parameters}}
