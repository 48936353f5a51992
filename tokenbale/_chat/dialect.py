"""Gives a template each value in a form that it can print.

Templates disagree on whether content is a string or a list of parts, on whether a tool call's arguments are an object
or JSON text, and on the content of a message that only calls a tool. A value keeps its form unless the template would
fail on it or leave it out.
"""

import json
from dataclasses import dataclass
from typing import Any

from tokenbale._chat import samples
from tokenbale._chat.conversations import Malformed, Message, is_parts, parse_json
from tokenbale._chat.rendering.template import Refused, Rendering, Template
from tokenbale._chat.samples import ASSISTANT, CALL, CALLER, USER, Shape, word

_AS_GIVEN = "as given"


@dataclass(frozen=True)
class Dialect:
    content: str = _AS_GIVEN  # or "text" or "parts"
    arguments: str = _AS_GIVEN  # or "text" or "object"
    absent_content: Any = _AS_GIVEN  # what replaces a missing content
    empty_content: Any = _AS_GIVEN  # what replaces "" beside a tool call

    def adapt(self, messages: list[Message]) -> list[Message]:
        """Return the messages in this dialect. Raises Malformed."""
        if self.content == "parts":
            return [self._adapt(message) for message in messages]
        return [
            message if len(message) == 2 and type(message.get("content")) is str else self._adapt(message)
            for message in messages
        ]

    def _adapt(self, message: Message) -> Message:
        message = dict(message)
        content = message.get("content")
        if content is None and self.absent_content != _AS_GIVEN:
            content = message["content"] = self.absent_content
        elif content == "" and "tool_calls" in message and self.empty_content != _AS_GIVEN:
            content = message["content"] = self.empty_content
        if self.content == "parts" and isinstance(content, str):
            message["content"] = [{"type": "text", "text": content}]
        elif self.content == "text" and is_parts(content):
            message["content"] = "".join(part["text"] for part in message["content"])
        if "tool_calls" in message and self.arguments != _AS_GIVEN:
            message["tool_calls"] = [self._adapt_call(call) for call in message["tool_calls"]]
        return message

    def _adapt_call(self, call: dict[str, Any]) -> dict[str, Any]:
        arguments = call["function"]["arguments"]
        if self.arguments == "text" and not isinstance(arguments, str):
            arguments = json.dumps(arguments, ensure_ascii=False)
        elif self.arguments == "object" and isinstance(arguments, str):
            arguments = parse_json(arguments or "{}", "the text of a tool call's arguments")
            if not isinstance(arguments, dict):
                raise Malformed("the arguments of a tool call are not a JSON object, and the chat template needs one")
        return {**call, "function": {**call["function"], "arguments": arguments}}


def render_sample(
    template: Template, dialect: Dialect, *shapes: Shape, has_tools: bool = False, prompt: bool = False
) -> Rendering | None:
    """Render a made-up conversation. Return None if the template refuses it."""
    conversation = samples.sample(shapes, has_tools)
    try:
        return template.render(dialect.adapt(conversation.messages), conversation.tools, prompt=prompt)
    except Refused:
        return None


def find_dialect(template: Template) -> Dialect:
    """Try each form of each value on the template."""

    def text_of(dialect: Dialect, *shapes: Shape) -> str:
        rendering = render_sample(template, dialect, *shapes)
        return rendering.text if rendering else ""

    def prints_content(form: str) -> bool:
        text = text_of(Dialect(), USER._replace(content=form), ASSISTANT._replace(content=form))
        prints_the_list = any(f"{quote}text{quote}: {quote}{word(1)}" in text for quote in "'\"")
        return word(0) in text and word(1) in text and not prints_the_list

    content = _only_form(prints_content("text"), prints_content("parts"), "parts")

    def prints_call(form: str, arguments: str, replacement: Any = _AS_GIVEN) -> bool:
        dialect = Dialect(content, _AS_GIVEN, replacement, replacement)
        return word(1, CALL) in text_of(dialect, USER, CALLER._replace(content=form, arguments=arguments))

    def takes(arguments: str) -> bool:
        return prints_call("empty", arguments) or prints_call("absent", arguments, None)

    arguments = _only_form(takes("text"), takes("object"), "object")
    usable = "text" if arguments == "text" else "object"

    def replacement_for(form: str, fallback: Any) -> Any:
        return next((value for value in (_AS_GIVEN, "", None) if prints_call(form, usable, value)), fallback)

    # A template that never prints tool calls may still fail on a missing content.
    accepts_absent = bool(text_of(Dialect(content), USER, CALLER._replace(content="absent")))
    absent = replacement_for("absent", _AS_GIVEN if accepts_absent else "")
    return Dialect(content, arguments, absent, replacement_for("empty", _AS_GIVEN))


def _only_form(takes_text: bool, takes_other: bool, other: str) -> str:
    if takes_text == takes_other:
        return _AS_GIVEN
    return "text" if takes_text else other
