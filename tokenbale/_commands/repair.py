"""`repair`: a new dataset from what is sound in a damaged one."""

import os
from dataclasses import replace

from typing_extensions import Unpack

from tokenbale._base.errors import UsageError
from tokenbale._base.locations import Location
from tokenbale._base.quantities import plural
from tokenbale._checks.repair.sound_rows import NothingSound, config_names, sound_rows
from tokenbale._commands.report import Report, verb
from tokenbale._commands.write_summary import joined_report, outcome_report
from tokenbale._model.columns import REFUSED, SEQ_LENGTHS, mark, steers_training
from tokenbale._model.manifest import DEFAULT_CONFIG, Config
from tokenbale._options.keywords import RepairOptions
from tokenbale._options.options import Options, flag_of
from tokenbale._pipeline.resolve.rules import require_writable_names
from tokenbale._pipeline.run import run
from tokenbale._storage import storage
from tokenbale.converters import formats
from tokenbale.converters.shared.repair import Loss

_LISTED_IN_THE_CARD = 50


@verb
def repair(source: Location, destination: Location, **options: Unpack[RepairOptions]) -> Report:
    """Copy the sound rows of a damaged dataset, with a new index. `lost` lists the rest. The source is not touched.

    The copy has the source's format where tokenbale writes it and no mask or span comes with the tokens, and is
    otherwise Parquet. Every config is copied, unless `input_config` names one.

    >>> repair("broken", "saved").lost
    [{'file': 'shard.00002.mds', 'reason': 'the shard is cut short, ...', 'first_row': 17, 'rows': 23}]
    """
    parsed, location, folder = Options.parse("repair", options), os.fspath(source), os.fspath(destination)
    if storage.contains(*map(storage.absolute, (location, folder))) or storage.contains(
        *map(storage.absolute, (folder, location))
    ):
        raise UsageError(f"{folder} overlaps the source. Give -o a folder apart from it.")
    if parsed.input_config or not (names := config_names(location, parsed.reading)):
        return _repair(location, folder, parsed, None)
    require_writable_names(names, location)
    reports, failures = {}, {}
    for name in names:
        try:
            reports[name] = _repair(location, folder, replace(parsed, input_config=name), name)
        except NothingSound as error:
            failures[name] = error
    if not reports:
        raise failures[names[0]]
    if len(names) == 1:
        return reports[names[0]]
    label = storage.name(storage.absolute(location))
    gone = [Loss(label, f"of its config {name!r}, {error.problem}") for name, error in failures.items()]
    report = joined_report(reports, lost=[*(loss for item in reports.values() for loss in item.lost), *gone])
    return Report(
        dict(report), "\n\n".join([str(report), *(f"Lost from {loss.file}: {loss.reason}." for loss in gone)])
    )


def _repair(location: str, folder: str, parsed: Options, name: str | None) -> Report:
    saved, lost = sound_rows(location, parsed.reading, parsed.workers)
    refused = tuple(field.name for field in saved.schema if mark(field, REFUSED))
    lost += [Loss(saved.root, f"its column {name!r} {mark(saved.schema.field(name), REFUSED)}") for name in refused]
    keeps_format = saved.format in formats.writable()
    if keeps_format and formats.writer(saved.format).needs_tokens:
        steering = [field.name for field in saved.schema if steers_training(field)]
        if unplaced := [name for name in steering if not (saved.config and name == SEQ_LENGTHS)]:
            keeps_format, note = False, f"The copy is Parquet, which keeps {', '.join(unplaced)} beside the tokens."
            saved = replace(saved, notes=(*saved.notes, note))
    writing = Options(
        to=saved.format if keeps_format else "parquet",
        drop_columns=refused,
        config=name,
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
        given = (option for option in ("eos", "input_dtype", "input_config") if option in parsed.given)
        flags = [word for option in given for word in (flag_of(option), str(getattr(parsed, option)))]
        command = ("tokenbale", "repair", saved.label, "-o", "OUT", *flags)
        return replace(config, command=command, notes=(*config.notes, *lines[:_LISTED_IN_THE_CARD], *more))

    outcome = run("convert", [saved], folder, writing, finish)
    notes = tuple(note for note in outcome.config.notes if note not in lines)
    report = outcome_report(replace(outcome, config=replace(outcome.config, notes=notes)), folder)
    summary, _, usage = str(report).rpartition("\n\n")
    nothing = "Nothing was lost." if name in (None, DEFAULT_CONFIG) else "Nothing of this config was lost."
    ending = lines or [nothing] * (not outcome.skipped)
    for skip in outcome.skipped:
        file, _, place = storage.relative(skip.where, saved.root).rpartition(", ")
        lost.append(Loss(file or place, f"{place}: {skip.problem}"))
    return Report({**report, "lost": lost}, "\n".join([summary, *ending, "", usage]))


def _rows(loss: Loss) -> str:
    return "" if loss.rows is None else f", {plural(loss.rows, 'row')} from row {loss.first_row} on"
