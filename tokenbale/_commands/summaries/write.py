"""The reports of the verbs that write."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from tokenbale._base import skips
from tokenbale._base.quantities import plural, show_size
from tokenbale._commands.report import Report
from tokenbale._model.config import DEFAULT_CONFIG, Config, Ledger, SourceRecord, TextRecord
from tokenbale._model.manifest import Manifest
from tokenbale._model.parts import Source
from tokenbale._pipeline.dry_run import Forecast
from tokenbale._pipeline.run import Outcome
from tokenbale._sources.ignored import ignored_facts, ignored_lines
from tokenbale._sources.stored import writer_of
from tokenbale._storage import remote
from tokenbale.cards.figures import ledger_lines
from tokenbale.cards.metadata import loadable
from tokenbale.converters import trainers


def outcome_report(outcome: Outcome, folder: str, trainer: str | None = None, *, dry_run: bool = False) -> Report:
    config = outcome.config
    tally = outcome.config.tally
    folder = remote.public(folder)
    files = [file for shard in config.shards for file in shard.files]
    splits = {name: {"rows": split.tally.rows, "tokens": split.tally.tokens} for name, split in config.splits.items()}
    facts: dict[str, Any] = {
        "dry_run": dry_run,
        "destination": folder,
        "config": config.name,
        "format": config.format,
        "rows": tally.rows,
        "tokens": tally.tokens if config.column else None,
        "trained_tokens": config.trained_tokens,
        "digest": tally.digest if config.column else None,
        "splits": splits,
        "shards": len(config.shards),
        "files": len(files),
        "bytes": sum(file.size for file in files),
        "ledger": config.ledger,
        "sources": config.sources,
        **_text_facts(config.text),
        "ignored": _ignored(outcome.sources),
        "notes": outcome.notes,
        "skipped": outcome.skipped,
        "usage": _usage(config, folder, trainer),
        **outcome.report,
    }
    if dry_run:
        facts["scratch_bytes"] = 0
    what = f"{_counts(config)} in {plural(len(files), config.format + ' file')}"
    place = folder if config.name == DEFAULT_CONFIG else f"{folder}, config {config.name}"
    new = outcome.added or config
    if outcome.added:
        facts["appended"] = {"rows": new.tally.rows, "tokens": new.tally.tokens, "ledger": new.ledger}
    is_unchanged = outcome.was_complete and outcome.added is not None
    if is_unchanged:
        headline = f"Nothing is new. {place} still has {what}."
    elif outcome.was_complete:
        headline = f"{place} was already complete: {what}."
    elif outcome.added:
        headline = f"Added {_counts(new)} to {place}. It now has {what}."
    else:
        headline = f"Wrote {place}: {what} ({show_size(facts['bytes'])})."
    lines = [
        headline,
        *_split_lines(
            {name: split.tally.rows for name, split in new.splits.items()}, "new row" if outcome.added else "row"
        ),
        *_count_lines(new.ledger if config.column and not is_unchanged else None, new.sources, new.trained_tokens),
        *_remarks(facts["ignored"], outcome.notes, outcome.skipped),
    ]
    return Report(facts, "\n".join([*lines, "", *facts["usage"]]))


def joined_report(reports: dict[str, Report], **facts: object) -> Report:
    """The first config's keys, and under `by_config` those of each."""
    each = {name: dict(report) for name, report in reports.items()}
    return Report(
        {**next(iter(each.values())), "configs": list(each), "by_config": each, **facts},
        "\n\n".join(map(str, reports.values())),
    )


def forecast_report(forecast: Forecast) -> Report:
    spec, plan, ledger = forecast.spec, forecast.plan, forecast.ledger
    facts: dict[str, Any] = {
        "dry_run": True,
        "format": spec.output.format,
        "rows": sum(forecast.rows.values()),
        "tokens": ledger.written if spec.column else None,
        "trained_tokens": forecast.trained_tokens,
        "splits": {name: {"rows": count} for name, count in forecast.rows.items()},
        "shards": forecast.shards,
        "bytes": forecast.size,
        "scratch_bytes": forecast.scratch_size,
        "ledger": ledger,
        "sources": plan.sources,
        **_text_facts(plan.text),
        "ignored": _ignored([item.source for item in spec.sources]),
        "notes": forecast.notes,
        "skipped": plan.skipped,
        **plan.report,
    }
    what = _rows_and_tokens(facts["rows"], facts["tokens"])
    disk = f"Disk needed: {show_size(forecast.size)} before compression"
    if forecast.scratch_size:
        disk += f", and up to {show_size(forecast.scratch_size)} of scratch"
    lines = [
        f"Would {'add' if spec.earlier else 'write'} {what} in about "
        f"{plural(forecast.shards, spec.output.format + ' shard')}.",
        f"{disk}.",
        *_split_lines(forecast.rows),
        *_count_lines(ledger if spec.column else None, plan.sources, forecast.trained_tokens),
        *_remarks(facts["ignored"], forecast.notes, plan.skipped),
    ]
    return Report(facts, "\n".join(lines))


def _text_facts(text: TextRecord | None) -> dict[str, Any]:
    if text is None:
        return {}
    return {"unknown_share": text.unknown_tokens / max(text.tokens, 1), "special_strings": text.special_strings}


def _ignored(sources: Sequence[Source]) -> list[dict[str, Any]]:
    return [{"source": source.label, **entry} for source in sources for entry in ignored_facts(source.ignored)]


def _counts(config: Config) -> str:
    return _rows_and_tokens(config.tally.rows, config.tally.tokens if config.column else None)


def _rows_and_tokens(rows: int, tokens: int | None) -> str:
    return plural(rows, "row") if tokens is None else f"{plural(rows, 'row')} with {plural(tokens, 'token')}"


def _split_lines(splits: Mapping[str, int], noun: str = "row") -> list[str]:
    if list(splits) == ["train"]:
        return []
    return [f"  {name}: {plural(rows, noun)}" for name, rows in splits.items()]


def _count_lines(ledger: Ledger | None, sources: Sequence[SourceRecord], trained: int | None) -> Iterator[str]:
    if ledger:
        yield from (f"  {line}" for line in ledger_lines(ledger))
    if ledger and trained is not None:
        yield f"  {trained:,} of the written tokens are trained ({trained / max(ledger.written, 1):.1%})."
    for source in sources:
        counts = {reason.replace("_", " "): item.documents for reason, item in source.dropped.items() if item.documents}
        if counts:
            reasons = ", ".join(f"{reason}: {count:,}" for reason, count in counts.items())
            yield (
                f"Dropped {sum(counts.values()):,} of the {plural(source.rows, 'document')} in {source.name} "
                f"({reasons})."
            )


def _remarks(ignored: list[dict[str, Any]], notes: Iterable[str], skipped: Iterable[skips.Skip]) -> list[str]:
    return [
        *ignored_lines(ignored),
        *(f"Note: {note}" for note in notes),
        *(f"Skipped {skip.where}: {skip.problem}." for skip in skipped),
    ]


def _usage(config: Config, folder: str, trainer: str | None) -> list[str]:
    """The lines that a user pastes to read the dataset."""
    lines = trainers.get(trainer).usage(config, folder) if trainer else []
    lines = lines or writer_of(config).usage(config, folder)
    if lines:
        return lines
    # load_dataset takes a bare name such as "text" for one of its own loaders.
    arguments = [folder if "/" in folder else f"./{folder}"]
    if config.name != DEFAULT_CONFIG:
        arguments.append(config.name)
    opens_in_datasets = loadable(Manifest(1, (config,))) and "://" not in folder
    function = "datasets.load_dataset" if opens_in_datasets else "tokenbale.load"
    return [f"{function}({', '.join(map(json.dumps, arguments))})"]
