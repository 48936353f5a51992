"""Text on its way to a terminal. A name or a value from users' data must not act as a command there."""

import logging
import os
import re
import sys

# Control codes except tab and line feed, Unicode line breaks, and the marks that reverse the direction of text.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


class Escaped(str):
    """Text that needs no more escaping. The only control codes in it are our own colours."""


def escape(text: str) -> str:
    r"""Spell out each control code, so that ESC is shown as `\x1b`. Tabs and line feeds stay."""
    if isinstance(text, Escaped):
        return text
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def one_line(text: str) -> str:
    """Like `escape`, for a name that must stay on its line."""
    return escape(text).replace("\n", r"\n").replace("\t", r"\t")


def escape_log_record(record: logging.LogRecord) -> bool:
    """A logging filter that escapes each message."""
    record.msg, record.args = escape(record.getMessage()), None
    return True


def has_colour() -> bool:
    """Whether results go to a terminal whose user has not switched colours off."""
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def green(text: str) -> str:
    """Colour the text green, and underline it so that spaces show too."""
    return f"\x1b[4;32m{text}\x1b[0m"
