"""What `pack`, `convert` and `unpack` share."""

import os

from tokenbale._base.errors import UsageError
from tokenbale._base.locations import Location
from tokenbale._commands.report import Report
from tokenbale._commands.summaries.write import forecast_report, outcome_report
from tokenbale._pipeline.dry_run import Forecast, dry_run
from tokenbale._pipeline.resolve.request import Request
from tokenbale._pipeline.run import Extras, run
from tokenbale.converters import formats


def write(request: Request, destination: Location, extras: Extras | None = None) -> Report:
    folder = os.fspath(destination)
    if not request.options.given & {"to", "consumer"}:
        _require_folder_name(folder)
    result = dry_run(request, folder) if request.options.dry_run else run(request, folder, extras)
    if isinstance(result, Forecast):
        return forecast_report(result)
    return outcome_report(result, folder, request.options.consumer, dry_run=request.options.dry_run)


def _require_folder_name(folder: str) -> None:
    """Refuse `-o corpus.jsonl`, which would give a folder of Parquet files with that name."""
    extension = os.path.splitext(folder)[1].lower()
    if not extension:
        return
    for name in formats.writable():
        if formats.get(name).extension == extension:
            raise UsageError(f"-o names a folder, and --to its format. For {extension} files in it, give --to {name}.")
