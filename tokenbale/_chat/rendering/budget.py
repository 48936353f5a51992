"""The time and memory that a template may use for one conversation.

Nothing can interrupt a worker thread from outside. So the template itself reports each step and each value that it
makes, and an operation whose result can be far larger than its inputs is measured before it runs.
"""

import re
import string
import time
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

SECONDS = 5.0  # of processor time
TEXT_CHARACTERS = 8 << 20  # of the output, and of any one value
TOTAL_CHARACTERS = 256 << 20  # of all values together
_NUMBER_BITS = 1024
_ITEM_SIZE = 16  # what one item of a list counts as
_WIDEST_FIELD = 999
_WIDE_PERCENT_FIELD = re.compile(r"[%)][-+ #_^\d.]*?(\d{4}|\*)")


class LimitReached(Exception):
    """The message completes the sentence "The chat template ..."."""


class Budget:
    """What is left for the conversation that this thread is rendering."""

    __slots__ = ("_characters", "_next_check", "_started")

    def __init__(self) -> None:
        self._characters = TOTAL_CHARACTERS
        self._started = time.thread_time()
        self._next_check = time.monotonic() + SECONDS

    def spend(self, characters: int) -> None:
        self._characters -= characters
        if characters > TEXT_CHARACTERS:
            raise too_large()
        if self._characters < 0:
            raise LimitReached(f"went past the limit of {TOTAL_CHARACTERS:,} characters for all its steps together")
        # The wall clock is quick to read. Processor time decides, so that a busy machine does not fail a run.
        if time.monotonic() > self._next_check:
            left = SECONDS - (time.thread_time() - self._started)
            if left <= 0:
                raise LimitReached(f"ran past the limit of {SECONDS:g} seconds")
            self._next_check = time.monotonic() + left


current: ContextVar[Budget] = ContextVar("budget")


def too_large() -> LimitReached:
    return LimitReached(f"made a value past the limit of {TEXT_CHARACTERS:,} characters")


def require_room(characters: int) -> None:
    if characters > TEXT_CHARACTERS:
        raise too_large()


def size_of(value: Any) -> int:
    """Estimate the length of a value as text. A list that is held twice counts twice, as it does when printed."""
    if isinstance(value, str):
        return len(value)
    size = 0
    waiting = [value]
    while waiting and size <= TEXT_CHARACTERS:
        item = waiting.pop()
        if isinstance(item, str):
            size += len(item)
        elif isinstance(item, int):
            if item.bit_length() > _NUMBER_BITS:
                raise LimitReached(f"made a number past the limit of {_NUMBER_BITS:,} bits")
            size += item.bit_length() // 3
        elif isinstance(item, _COLLECTIONS):
            size += _ITEM_SIZE * (len(item) + 1)
            if size <= TEXT_CHARACTERS:
                waiting += item.items() if isinstance(item, dict) else item
        else:
            size += len(repr(item))
    return size


_COLLECTIONS: tuple[Any, ...] = (list, tuple, dict, set, range, type({}.keys()), type({}.values()), type({}.items()))


def made(value: Any) -> Any:
    """Charge for a new value, and return it."""
    current.get().spend(size_of(value))
    return value


def add(left: Any, right: Any) -> Any:
    value = left + right
    current.get().spend(len(value) if type(value) is str else size_of(value))
    return value


def multiply(left: Any, right: Any) -> Any:
    for count, repeated in ((left, right), (right, left)):
        if isinstance(count, int) and isinstance(repeated, str | list | tuple):
            require_room(count * size_of(repeated))
    return made(left * right)


def power(base: Any, exponent: Any) -> Any:
    if isinstance(base, int) and isinstance(exponent, int) and exponent > _NUMBER_BITS:
        raise LimitReached(f"made a number past the limit of {_NUMBER_BITS:,} bits")
    return made(base**exponent)


def modulo(left: Any, right: Any) -> Any:
    if isinstance(left, str):
        check_percent_format(left, right)
    return made(left % right)


def subtract(left: Any, right: Any) -> Any:
    return made(left - right)


def concatenate(values: Any) -> str:
    """Join values as text, as `~` and a macro's output do."""
    texts, size = [], 0
    for value in values:
        texts.append(str(value))
        size += len(texts[-1])
        if size > TEXT_CHARACTERS:
            raise too_large()
    current.get().spend(size)
    return "".join(texts)


def check_percent_format(pattern: str, values: Any) -> None:
    """Refuse a pattern for `%` or `strftime` whose result could pass the limit."""
    require_room(pattern.count("%") * (size_of(values) + _WIDEST_FIELD))
    if len(pattern) > 10_000 or _WIDE_PERCENT_FIELD.search(pattern):
        raise LimitReached(f"formats a value past the limit of {_WIDEST_FIELD} characters")


def check_brace_format(pattern: str, values: Any) -> None:
    """Refuse a pattern for `str.format` whose result could pass the limit."""
    require_room(pattern.count("{") * (size_of(values) + _WIDEST_FIELD))
    for _, name, style, _ in string.Formatter().parse(pattern):
        if "." in (name or "") or re.search(r"\d{4}|\{", style or ""):
            raise LimitReached("formats a value whose size is not known beforehand")


def check_items(value: Any) -> None:
    """Refuse to take a long text apart into a list of its characters."""
    if isinstance(value, str):
        require_room(len(value) * _ITEM_SIZE)


def check_replace(text: Any, old: Any = "", new: Any = "", count: Any = None) -> None:
    text = str(text)
    times = text.count(str(old))
    if isinstance(count, int) and count >= 0:
        times = min(times, count)
    require_room(times * size_of(new))


def check_search(text: Any, wanted: Any = None, *_: Any, **named: Any) -> None:
    """Refuse a strip or a backward search that would take too long: Python compares every pair of characters."""
    if size_of(text) * (size_of(wanted) + size_of(named)) > 64 * TEXT_CHARACTERS:
        raise LimitReached("searches a long text for another long text")


OPERATORS: dict[str, Callable[[Any, Any], Any]] = {"+": add, "-": subtract, "*": multiply, "**": power, "%": modulo}
