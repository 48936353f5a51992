"""`pack`: documents to rows of one length."""

from typing_extensions import Unpack

from tokenbale._base.locations import Data, Location
from tokenbale._commands.report import Report, verb
from tokenbale._commands.write import write
from tokenbale._options.keywords import PackOptions
from tokenbale._options.options import Options
from tokenbale._pipeline.resolve.request import Request
from tokenbale._sources.given import sources_of


@verb
def pack(sources: Data, destination: Location, **options: Unpack[PackOptions]) -> Report:
    """Pack documents, as token ids or as text, into rows of `length` tokens.

    The report has `rows`, `tokens`, `digest`, `ledger`, `splits` and `notes`. The same call resumes a stopped run.

    >>> pack("corpus/", "packed", eos=50256).ledger["dropped"]
    971
    """
    parsed = Options.parse("pack", options)
    return write(Request("pack", sources_of(sources, parsed), parsed), destination)
