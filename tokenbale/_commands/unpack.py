"""`unpack`: packed rows back to documents."""

from typing_extensions import Unpack

from tokenbale._base.locations import Data, Location
from tokenbale._commands.report import Report, verb
from tokenbale._commands.write import write
from tokenbale._options.keywords import UnpackOptions
from tokenbale._options.options import Options
from tokenbale._pipeline.resolve.request import Request
from tokenbale._sources.given import one_source


@verb
def unpack(source: Data, destination: Location, **options: Unpack[UnpackOptions]) -> Report:
    """Turn packed rows back into documents.

    If tokenbale packed the rows, it restores the documents exactly. Other rows are cut at the separator.

    >>> unpack("packed", "documents", decode=True, to="jsonl").rows
    8013769
    """
    parsed = Options.parse("unpack", options)
    return write(Request("unpack", [one_source(source, parsed)], parsed), destination)
