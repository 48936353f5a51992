"""Renders a conversation, and says which part of the text was printed for which message."""

import copy
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from jinja2 import TemplateSyntaxError

from tokenbale._base.errors import DataError
from tokenbale._chat.rendering import budget
from tokenbale._chat.rendering.rewriting import Rewriter
from tokenbale._chat.rendering.sandbox import Sandbox

Message = dict[str, Any]
Span = tuple[int, int]  # a start and a stop in a text

FIX = "Fix the template, or give another with --chat-template."


class Refused(Exception):
    """The template raised an error on this conversation."""


@dataclass(slots=True)
class Piece:
    """What one pass of the template's loop printed for one message."""

    role: Any
    index: int | None  # None if the template loops over messages that it built itself
    spans: list[Span] = field(default_factory=list)  # more than one if an inner loop printed other messages
    interruptions: tuple[int, ...] = ()  # where those other messages start


@dataclass(slots=True)
class Rendering:
    text: str
    pieces: list[Piece]  # in the order of the text, without those that printed only white space
    tagged: list[Span]  # the `{% generation %}` blocks


class _Trace(budget.Budget):
    __slots__ = ("loops", "size", "tags")

    def __init__(self) -> None:
        super().__init__()
        self.size = 0  # of the output so far
        self.loops: list[tuple[int, int, Any]] = []  # at each pass of a loop: the size, the loop's depth, its item
        self.tags: list[tuple[int, bool]] = []  # the size, and whether a block opens there


_trace: ContextVar[_Trace] = budget.current  # type: ignore[assignment]


def _enter(item: Any, depth: int, cost: int) -> None:
    trace = _trace.get()
    trace.spend(cost + 128)  # the entry below takes memory too
    trace.loops.append((trace.size, depth, item))


def _tag(opens: bool) -> None:
    trace = _trace.get()
    trace.spend(128)
    trace.tags.append((trace.size, opens))


class Template:
    """A compiled chat template. Safe to share between threads."""

    def __init__(self, source: str, variables: dict[str, str], where: str) -> None:
        sandbox = Sandbox()
        rewriter = Rewriter()
        sandbox.filters |= {f"@{sign}": function for sign, function in budget.OPERATORS.items()}
        sandbox.filters |= {"@~": budget.concatenate, "@made": budget.made, "@enter": _enter, "@tag": _tag}
        sandbox.filters["@spend"] = lambda cost: _trace.get().spend(cost)
        try:
            tree = rewriter.visit(sandbox.parse(source))
            self._compiled = sandbox.from_string(tree.set_environment(sandbox))
        except TemplateSyntaxError as error:
            problem = f"the chat template has an error in line {error.lineno}: {error.message}"
            raise DataError(where, problem, FIX) from None
        except (RecursionError, MemoryError, SyntaxError, ValueError) as error:
            raise DataError(where, f"the chat template cannot be compiled ({str(error)[:200]})", FIX) from None
        self._variables: dict[str, Any] = {**variables, "documents": None}
        self.has_tags = rewriter.has_tags and not rewriter.has_captured_tags

    def with_variables(self, variables: dict[str, Any]) -> "Template":
        changed = copy.copy(self)
        changed._variables = self._variables | variables
        return changed

    def render(self, messages: list[Message], tools: list[Any] | None = None, *, prompt: bool = False) -> Rendering:
        """Render the messages, with a generation prompt if `prompt`. Raises Refused or LimitReached."""
        trace = _Trace()
        chunks = []
        token = _trace.set(trace)
        try:
            for chunk in self._compiled.generate(
                self._variables, messages=messages, tools=tools, add_generation_prompt=prompt
            ):
                chunks.append(chunk)
                trace.size += len(chunk)
                if trace.size > budget.TEXT_CHARACTERS:
                    raise budget.LimitReached(f"printed past the limit of {budget.TEXT_CHARACTERS:,} characters")
        except budget.LimitReached:
            raise
        except RecursionError:
            raise budget.LimitReached("calls itself past Python's limit on recursion") from None
        except Exception as error:  # a template can cause any error that Python has
            raise Refused(str(error)[:300] or type(error).__name__) from None
        finally:
            _trace.reset(token)
        text = "".join(chunks)
        return Rendering(text, _pieces(text, trace.loops, messages), _tagged(trace.tags))


def _pieces(text: str, loops: list[tuple[int, int, Any]], messages: list[Message]) -> list[Piece]:
    numbers = {id(message): number for number, message in enumerate(messages)}
    pieces: list[Piece] = []
    stack: list[tuple[int, Piece]] = []  # the loops that are at a message, with their depths
    start = 0
    for stop, depth, item in loops:
        if stack and stop > start:
            owner = stack[-1][1]
            if len(stack) > 1 and not owner.spans and text[start:stop].isspace():
                owner = stack[-2][1]
            if not owner.spans:
                pieces.append(owner)
                if len(stack) > 1:
                    stack[-2][1].interruptions += (start,)
            if owner.spans and owner.spans[-1][1] == start:
                owner.spans[-1] = (owner.spans[-1][0], stop)
            else:
                owner.spans.append((start, stop))
        start = stop
        while stack and stack[-1][0] >= depth:
            stack.pop()
        if type(item) is dict and "role" in item:
            number = numbers.get(id(item))
            # Inside a message, an unknown dict with a role is data, such as an argument of a tool call.
            if not stack or number not in (None, stack[-1][1].index):
                stack.append((depth, Piece(item["role"], number)))
    return [piece for piece in pieces if not text[piece.spans[0][0] : piece.spans[-1][1]].isspace()]


def _tagged(tags: list[tuple[int, bool]]) -> list[Span]:
    spans, start, depth = [], 0, 0
    for position, opens in tags:
        if opens and not depth:
            start = position
        depth += 1 if opens else -1
        if not depth and position > start:
            spans.append((start, position))
    return spans
