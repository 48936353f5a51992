"""`repair`: a new dataset from what is sound in a damaged one."""

import os
from dataclasses import replace
from typing import Any

from tokenbale._core import storage
from tokenbale._core.columns import REFUSED, mark, steers_training
from tokenbale._core.errors import UsageError
from tokenbale._core.locations import Location
from tokenbale._core.manifest import Config
from tokenbale._core.options import FORMATS, Options
from tokenbale._core.quantities import plural
from tokenbale._engine.rescue import rescue
from tokenbale._engine.run import run
from tokenbale._verbs.base import Report, verb
from tokenbale._verbs.writing_text import outcome_report
from tokenbale.converters import formats
from tokenbale.converters.salvage import Loss

_LISTED_IN_THE_CARD = 50


@verb
def repair(source: Location, destination: Location, **options: Any) -> Report:
    """Copy the sound rows of a damaged dataset, with a new index. `lost` lists the rest. The source is not touched.

    The copy has the source's format where tokenbale writes it, and is otherwise Parquet.

    >>> repair("broken", "saved").lost
    [{'file': 'shard.00002.mds', 'reason': 'the shard is cut short, ...', 'first_row': 17, 'rows': 23}]
    """
    parsed, location, folder = Options.parse("repair", options), os.fspath(source), os.fspath(destination)
    if storage.contains(*map(storage.absolute, (location, folder))) or storage.contains(
        *map(storage.absolute, (folder, location))
    ):
        raise UsageError(f"{folder} overlaps the source. Give -o a folder apart from it.")
    saved, lost = rescue(location, parsed)
    refused = tuple(field.name for field in saved.schema if mark(field, REFUSED))
    lost += [Loss(saved.root, f"its column {name!r} {mark(saved.schema.field(name), REFUSED)}") for name in refused]
    keeps_format = saved.format in FORMATS and not (
        formats.writer(saved.format).needs_tokens and any(map(steers_training, saved.schema))
    )
    writing = Options(
        to=saved.format if keeps_format else "parquet",
        drop_columns=refused,
        overwrite=parsed.overwrite,
        workers=parsed.workers,
    )
    lost = [
        replace(loss, file=storage.relative(loss.file, saved.root) if loss.file != saved.root else saved.label)
        for loss in lost
    ]
    lines = [f"Lost from {loss.file}{_rows(loss)}: {loss.reason.replace(saved.root + '/', '')}." for loss in lost]

    def finish(config: Config) -> Config:
        more = [f"{len(lines) - _LISTED_IN_THE_CARD:,} more losses are not listed."] * (
            len(lines) > _LISTED_IN_THE_CARD
        )
        flags = ("--eos", str(parsed.eos), "--input-dtype", parsed.input_dtype) if parsed.input_dtype else ()
        command = ("tokenbale", "repair", saved.label, "-o", "OUT", *flags)
        return replace(config, command=command, notes=(*config.notes, *lines[:_LISTED_IN_THE_CARD], *more))

    outcome = run("convert", [saved], folder, writing, finish)
    notes = tuple(note for note in outcome.config.notes if note not in lines)
    report = outcome_report(replace(outcome, config=replace(outcome.config, notes=notes)), folder)
    summary, _, usage = str(report).rpartition("\n\n")
    ending = lines or ["Nothing was lost."] * (not outcome.skipped)
    return Report({**report, "lost": lost}, "\n".join([summary, *ending, "", usage]))


def _rows(loss: Loss) -> str:
    return "" if loss.rows is None else f", {plural(loss.rows, 'row')} from row {loss.first_row} on"
