"""`repair`: a new dataset from what is sound in a damaged one."""

import os
from dataclasses import replace

from typing_extensions import Unpack

from tokenbale._base.errors import UsageError
from tokenbale._base.locations import Location
from tokenbale._base.quantities import plural
from tokenbale._checks.repair.sound_rows import NothingSound, config_names, sound_rows
from tokenbale._commands.report import Report, verb
from tokenbale._commands.summaries.findings import shortened
from tokenbale._commands.summaries.write import joined_report, outcome_report
from tokenbale._model.columns import REFUSED, SEQ_LENGTHS, mark, steers_training
from tokenbale._model.config import DEFAULT_CONFIG, Config, RepairRecord
from tokenbale._model.parts import Source
from tokenbale._options.keywords import RepairOptions
from tokenbale._options.options import Options, flag_of
from tokenbale._pipeline.resolve.defaults import require_writable_names
from tokenbale._pipeline.resolve.request import Request
from tokenbale._pipeline.run import Extras, run
from tokenbale._storage import storage
from tokenbale.converters import formats
from tokenbale.converters.shared.repair import Loss

_LISTED_LOSSES = 50  # in the manifest


@verb
def repair(source: Location, destination: Location, **options: Unpack[RepairOptions]) -> Report:
    """Copy the sound rows of a damaged dataset, with a new index. `lost` lists the rest. The source is not touched.

    The copy has the source's format. It is Parquet if tokenbale cannot write that format, or if the format has no
    place for the masks or spans that come with the tokens. Every config is copied, unless `input_config`
    names one.

    >>> repair("broken", "saved").lost
    [{'file': 'shard.00002.mds', 'reason': 'the shard is cut short, ...', 'first_row': 17, 'rows': 23}]
    """
    parsed = Options.parse("repair", options)
    location, folder = os.fspath(source), os.fspath(destination)
    source_path, folder_path = storage.absolute(location), storage.absolute(folder)
    if storage.contains(source_path, folder_path) or storage.contains(folder_path, source_path):
        raise UsageError(f"{folder} overlaps the source. Give -o a folder apart from it.")
    names = () if parsed.input_config else config_names(location, parsed.reading)
    if not names:
        return _repair_config(location, folder, parsed, None)
    require_writable_names(names, location)
    reports, failures = {}, {}
    for name in names:
        try:
            reports[name] = _repair_config(location, folder, replace(parsed, input_config=name), name)
        except NothingSound as error:
            failures[name] = error
    if not reports:
        raise failures[names[0]]
    if len(names) == 1:
        return reports[names[0]]
    label = storage.name(source_path)
    lost_configs = [Loss(label, f"of its config {name!r}, {error.problem}") for name, error in failures.items()]
    report = joined_report(reports, lost=[*(loss for item in reports.values() for loss in item.lost), *lost_configs])
    return Report(dict(report), "\n\n".join([str(report), *map(_line, lost_configs)]))


def _repair_config(location: str, folder: str, options: Options, name: str | None) -> Report:
    found = sound_rows(location, options.reading, options.workers)
    source, to = _output_format(found.source)
    unreadable = {field.name: mark(field, REFUSED) for field in source.schema if mark(field, REFUSED)}
    lost = [*found.lost, *(Loss(source.root, f"its column {column!r} {why}") for column, why in unreadable.items())]
    lost = [_relative(loss, source) for loss in lost]
    lines = [shortened(_line(loss), source.root) for loss in lost]

    def finish(config: Config) -> Config:
        notes = [*config.notes, *lines[:_LISTED_LOSSES]]
        if len(lines) > _LISTED_LOSSES:
            notes.append(f"{len(lines) - _LISTED_LOSSES:,} more losses are not listed.")
        record = found.record
        if source.config and config.column:
            before, after = source.config.tally, config.tally
            record = RepairRecord(max(before.rows - after.rows, 0), before.tokens - after.tokens)
        return replace(config, command=_command(source.label, options), notes=tuple(notes), repair=record)

    writing = Options(
        to=to, drop_columns=tuple(unreadable), config=name, overwrite=options.overwrite, workers=options.workers
    )
    outcome = run(Request("convert", [source], writing), folder, Extras(amend=finish))
    other_notes = tuple(note for note in outcome.notes if note not in lines)
    report = outcome_report(replace(outcome, notes=other_notes), folder)
    if not lines and not outcome.skipped:
        lines.append("Nothing was lost." if name in (None, DEFAULT_CONFIG) else "Nothing of this config was lost.")
    for skip in outcome.skipped:
        file, _, place = storage.relative(skip.where, source.root).rpartition(", ")
        lost.append(Loss(file or place, f"{place}: {skip.problem}"))
    summary, _, usage = str(report).rpartition("\n\n")
    return Report({**report, "lost": lost}, "\n".join([summary, *lines, "", usage]))


def _output_format(source: Source) -> tuple[Source, str]:
    """Choose the format of the copy. The source gets a note if its masks rule out its own format."""
    if source.format not in formats.writable():
        return source, formats.DEFAULT
    masks = [field.name for field in source.schema if steers_training(field)]
    if source.config and SEQ_LENGTHS in masks:
        masks.remove(SEQ_LENGTHS)  # its sidecar held them, and so can the copy's
    if masks and formats.writer(source.format).needs_tokens:
        note = f"The copy is {formats.get(formats.DEFAULT).title}, which keeps {', '.join(masks)} beside the tokens."
        return replace(source, notes=(*source.notes, note)), formats.DEFAULT
    return source, source.format


def _command(label: str, options: Options) -> tuple[str, ...]:
    words = ["tokenbale", "repair", label, "-o", "OUT"]
    for option in ("eos", "input_dtype", "input_config", "input_format"):
        if option in options.given:
            words += [flag_of(option), str(getattr(options, option))]
    for entry in options.split_files:
        words += [flag_of("split_files"), entry]
    return tuple(words)


def _relative(loss: Loss, source: Source) -> Loss:
    return replace(loss, file=source.label if loss.file == source.root else storage.relative(loss.file, source.root))


def _line(loss: Loss) -> str:
    rows = "" if loss.rows is None else f", {plural(loss.rows, 'row')} from row {loss.first_row} on"
    return f"Lost from {loss.file}{rows}: {loss.reason}."
