"""The reports of the verbs that write."""

import json
from collections.abc import Iterable

from tokenbale._base import skips
from tokenbale._base.quantities import plural, show_size
from tokenbale._commands.report import Report
from tokenbale._model.manifest import DEFAULT_CONFIG, Config, Ledger, Manifest
from tokenbale._pipeline.dry_run import Forecast
from tokenbale._pipeline.output.record import notes_of
from tokenbale._pipeline.run import Outcome
from tokenbale._sources.stored import writer_of
from tokenbale._storage import remote
from tokenbale.cards.figures import ledger_lines
from tokenbale.cards.metadata import loadable
from tokenbale.converters import trainers


def outcome_report(outcome: Outcome, folder: str) -> Report:
    config, tally, folder = outcome.config, outcome.config.tally, remote.public(folder)
    files = [file for shard in config.shards for file in shard.files]
    splits = {name: {"rows": split.tally.rows, "tokens": split.tally.tokens} for name, split in config.splits.items()}
    facts = {
        "dry_run": False,
        "destination": folder,
        "config": config.name,
        "format": config.format,
        "rows": tally.rows,
        "tokens": tally.tokens if config.column else None,
        "digest": tally.digest if config.column else None,
        "splits": splits,
        "shards": len(config.shards),
        "files": len(files),
        "bytes": sum(file.size for file in files),
        "ledger": config.ledger,
        "sources": config.sources,
        "notes": config.notes,
        "skipped": outcome.skipped,
        "usage": _usage(config, folder, outcome.options.consumer),
    }
    what = _counts(tally.rows, facts["tokens"]) + f" in {plural(len(files), config.format + ' file')}"
    place = folder if config.name == DEFAULT_CONFIG else f"{folder}, config {config.name}"
    lines = [
        f"{place} was already complete: {what}."
        if outcome.was_complete
        else f"Wrote {place}: {what} ({show_size(sum(f.size for f in files))})."
    ]
    lines += _details(
        {name: split["rows"] for name, split in splits.items()},
        config.ledger if config.column else None,
        config.notes,
        outcome.skipped,
    )
    return Report(facts, "\n".join([*lines, "", *facts["usage"]]))  # type: ignore[misc]


def joined_report(reports: dict[str, Report], **facts: object) -> Report:
    """The first config's keys, and under `by_config` those of each."""
    each = {name: dict(report) for name, report in reports.items()}
    return Report(
        {**next(iter(each.values())), "configs": list(each), "by_config": each, **facts},
        "\n\n".join(map(str, reports.values())),
    )


def forecast_report(forecast: Forecast) -> Report:
    intake, plan, ledger = forecast.intake, forecast.plan, forecast.ledger
    rows, width = sum(forecast.rows.values()), plan.writer.token_dtype.itemsize if intake.column else 0
    size = ledger.written * width + plan.taken.other_bytes
    jobs = [job for layout in plan.layouts.values() for job in layout.jobs if job.size]
    total = sum(job.size for job in jobs)
    shards = sum(-(-size * job.size // total // plan.writer.shard_size) for job in jobs)
    scratch = size * (intake.options.shuffle + (intake.tokenizes or any(item.source.parsed for item in intake.inputs)))
    facts = {
        "dry_run": True,
        "format": intake.options.to,
        "rows": rows,
        "tokens": ledger.written if intake.column else None,
        "splits": {name: {"rows": count} for name, count in forecast.rows.items()},
        "shards": shards,
        "bytes": size,
        "scratch_bytes": scratch,
        "ledger": ledger,
        "sources": plan.sources,
        "notes": notes_of(intake, plan),
        "skipped": plan.skipped,
    }
    lines = [
        f"Would write {_counts(rows, facts['tokens'])} in about {plural(shards, intake.options.to + ' shard')}.",
        f"Disk needed: {show_size(size)} before compression"
        + (f", and up to {show_size(scratch)} of scratch." if scratch else "."),
        *_details(forecast.rows, ledger if intake.column else None, notes_of(intake, plan), plan.skipped),
    ]
    return Report(facts, "\n".join(lines))


def _counts(rows: int, tokens: object) -> str:
    return plural(rows, "row") + (f" with {plural(tokens, 'token')}" if isinstance(tokens, int) else "")


def _details(
    splits: dict[str, int], ledger: Ledger | None, notes: Iterable[str], skipped: Iterable[skips.Skip]
) -> list[str]:
    lines = [f"  {name}: {plural(rows, 'row')}" for name, rows in splits.items() if list(splits) != ["train"]]
    lines += [f"  {line}" for line in ledger_lines(ledger)] if ledger else []
    return [
        *lines,
        *(f"Note: {note}" for note in notes),
        *(f"Skipped {skip.where}: {skip.problem}." for skip in skipped),
    ]


def _usage(config: Config, folder: str, consumer: str | None) -> list[str]:
    lines = (consumer and trainers.usage(consumer, config, folder)) or writer_of(config).usage(config, folder)
    # load_dataset takes a bare name such as "text" for one of its own loaders.
    arguments = json.dumps(folder if "/" in folder else f"./{folder}") + (
        "" if config.name == DEFAULT_CONFIG else f", {json.dumps(config.name)}"
    )
    loads = loadable(Manifest(1, (config,))) and "://" not in folder
    return lines or [f"datasets.load_dataset({arguments})" if loads else f"tokenbale.load({arguments})"]
