"""`unpack`: packed rows back to documents."""

import os

from typing_extensions import Unpack

from tokenbale._base.locations import Location
from tokenbale._commands.report import Report, verb
from tokenbale._commands.write import write
from tokenbale._options.keywords import UnpackOptions
from tokenbale._options.options import Options
from tokenbale._pipeline.resolve.request import Request


@verb
def unpack(source: Location, destination: Location, **options: Unpack[UnpackOptions]) -> Report:
    """Turn packed rows back into documents: exactly where tokenbale packed them, and otherwise at the separator.

    >>> unpack("packed", "documents", decode=True, to="jsonl").rows
    8013769
    """
    return write(Request("unpack", [os.fspath(source)], Options.parse("unpack", options)), destination)
