"""`pack`, `convert` and `unpack`."""

import os
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from tokenbale._core.errors import UsageError
from tokenbale._core.locations import Location, locations
from tokenbale._core.options import Options
from tokenbale._engine.forecast import forecast
from tokenbale._engine.rules import require_writable_names
from tokenbale._engine.run import run
from tokenbale._verbs.base import Report, verb
from tokenbale._verbs.writing_text import forecast_report, joined_report, outcome_report
from tokenbale.converters.sources import open_source

_ENDINGS = {".jsonl": "jsonl", ".mds": "mds", ".bin": "megatron", ".ds": "datatrove"}


@verb
def pack(sources: Location | Iterable[Location], destination: Location, **options: Any) -> Report:
    """Pack documents, as token ids or as text, into rows of `length` tokens.

    The report has `rows`, `tokens`, `digest`, `ledger`, `splits` and `notes`. The same call resumes a stopped run.

    >>> pack("corpus/", "packed", eos=50256).ledger["dropped"]
    971
    """
    return _write("pack", locations(sources), destination, Options.parse("pack", options))


@verb
def convert(sources: Location | Iterable[Location], destination: Location, **options: Any) -> Report:
    """Write the same rows and columns in the format `to`. With `tokenizer`, each text becomes a row of ids.

    A lone source with several configs has each of them converted, unless `input_config` or `config` names one.

    >>> convert("corpus/", "pairs", to="megatron").usage
    ['--data-path pairs/shard_00000']
    """
    parsed, paths = Options.parse("convert", options), locations(sources)
    names = (
        open_source(paths[0], parsed).configs if len(paths) == 1 and not (parsed.input_config or parsed.config) else ()
    )
    if len(names) < 2:
        return _write("convert", paths, destination, parsed)
    require_writable_names(names, paths[0])
    named = replace(parsed, given=parsed.given | {"input_config", "config"})
    reports = {
        name: _write("convert", paths, destination, replace(named, input_config=name, config=name)) for name in names
    }
    return joined_report(reports)


@verb
def unpack(source: Location, destination: Location, **options: Any) -> Report:
    """Turn packed rows back into documents: exactly where tokenbale packed them, and otherwise at the separator.

    >>> unpack("packed", "documents", decode=True, to="jsonl").rows
    8013769
    """
    return _write("unpack", [os.fspath(source)], destination, Options.parse("unpack", options))


def _write(name: str, paths: list[str], destination: Location, options: Options) -> Report:
    ending = os.path.splitext(destination)[1].lower()
    if (meant := _ENDINGS.get(ending)) and not options.given & {"to", "consumer"}:
        raise UsageError(f"-o names a folder, and --to its format. For {ending} files in it, give --to {meant}.")
    if options.dry_run:
        return forecast_report(forecast(name, paths, os.fspath(destination), options))
    return outcome_report(run(name, paths, os.fspath(destination), options), os.fspath(destination))
