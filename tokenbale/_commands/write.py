"""What `pack`, `convert` and `unpack` share."""

import os

from tokenbale._base.errors import UsageError
from tokenbale._base.locations import Location
from tokenbale._commands.report import Report
from tokenbale._commands.write_summary import forecast_report, outcome_report
from tokenbale._options.options import Options
from tokenbale._pipeline.dry_run import forecast
from tokenbale._pipeline.run import run

_ENDINGS = {".jsonl": "jsonl", ".mds": "mds", ".bin": "megatron", ".ds": "datatrove"}


def write(name: str, paths: list[str], destination: Location, options: Options) -> Report:
    ending = os.path.splitext(destination)[1].lower()
    if (meant := _ENDINGS.get(ending)) and not options.given & {"to", "consumer"}:
        raise UsageError(f"-o names a folder, and --to its format. For {ending} files in it, give --to {meant}.")
    if options.dry_run:
        return forecast_report(forecast(name, paths, os.fspath(destination), options))
    return outcome_report(run(name, paths, os.fspath(destination), options), os.fspath(destination))
