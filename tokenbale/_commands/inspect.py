"""`inspect`: what a dataset is."""

import os
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from typing_extensions import Unpack

from tokenbale._base.errors import DataError
from tokenbale._base.locations import Location
from tokenbale._checks.reading.dataset import Reading, Subject
from tokenbale._checks.reading.evidence import separator_facts
from tokenbale._checks.reading.samples import first_token, samples, whole_row
from tokenbale._commands.findings import finding_facts
from tokenbale._commands.inspect_summary import describe
from tokenbale._commands.report import Report, verb
from tokenbale._execution.starting import executor_for
from tokenbale._model.columns import REFUSED, mark
from tokenbale._model.parts import Source
from tokenbale._model.tally import Tally
from tokenbale._options.keywords import InspectOptions
from tokenbale._options.options import Options
from tokenbale._sources.opening import open_source
from tokenbale.converters.trainers import objections

if TYPE_CHECKING:
    from tokenbale._tokenizers.tokenizer import Tokenizer


@verb
def inspect(source: Location, **options: Unpack[InspectOptions]) -> Report:
    """Describe a dataset in any format: its schema, counts, lengths, separators, digest and first rows.

    Where files are missing, `rows` and `tokens` are those that the index declares, and `read` counts the rest.
    `row` shows one row and the documents in it. `consumer` asks whether that trainer would read the data correctly.

    >>> inspect("packed").tokens
    244342784
    """
    parsed, location = Options.parse("inspect", options), os.fspath(source)
    opened = open_source(location, parsed.reading)
    if {"models", "tokenizers"} <= set(opened.configs) and not (opened.problems or parsed.given - {"workers", "quick"}):
        from tokenbale._census.summary import summarise
        from tokenbale._tokenizers.census_tables import NoCensus

        with suppress(NoCensus):
            return Report(*summarise(location))
    tokenizer = _tokenizer(opened, parsed)
    subject = Subject.of(opened, parsed, tokenizer.record if tokenizer else None)
    reading = None
    if parsed.row is None and not parsed.quick:
        with executor_for(parsed.workers, parsed.ray) as executor:
            reading = subject.read(executor, "Reading", digest=True)
    tallies = _tallies(subject, reading)
    tally = Tally.total(tallies.values()) if tallies else None
    damage = reading.damage if reading else []
    problems = list({(item.where, item.problem): item for item in (*opened.problems, *damage)}.values())
    facts = {
        # An index that came without its shards is described like any other dataset.
        "ok": not damage and (not problems or bool(opened.missing)),
        **_declared(subject),
        **_counted(subject, reading, tallies, tally),
        "problems": [finding_facts(problem) for problem in problems],
        **_seen(subject, reading, tokenizer),
    }
    if parsed.row is not None:
        facts["row"] = _row(subject, parsed.row, tokenizer)
    if parsed.consumer:
        reasons = objections(parsed.consumer, opened, subject.column, tally if subject.column else None)
        reasons += ["Files are missing or damaged."] if problems else []
        facts["consumer"] = {"name": parsed.consumer, "reads_correctly": not reasons, "objections": reasons}
        facts["ok"] = facts["ok"] and not reasons
    return Report(facts, describe(facts, opened, tally, problems, tokenizer))


def _tokenizer(source: Source, options: Options) -> "Tokenizer | None":
    """The one that is named, or the manifest's where it is at hand: describing a folder asks nothing of the Hub."""
    record = source.tokenizer
    at_hand = record and (options.census or (record.file and not source.problems))
    if not (options.tokenizer or (at_hand and not options.quick)):
        return None
    from tokenbale._tokenizers.finding import find_tokenizer, recorded_tokenizer

    if options.tokenizer:
        return find_tokenizer(options.tokenizer, options.census)
    return recorded_tokenizer(source, options.census)


def _tallies(subject: Subject, reading: Reading | None) -> dict[str, Tally]:
    """Each split's, as read or else from our manifest."""
    if reading:
        return {name: Tally.total(part.tally for part in parts) for name, parts in reading.splits.items()}
    config = subject.source.config
    if config and subject.column == config.column:
        return {name: split.tally for name, split in config.splits.items()}
    return {}


def _declared(subject: Subject) -> dict[str, Any]:
    source, record = subject.source, subject.tokenizer
    return {
        "format": source.format,
        "configs": source.configs,
        "schema": {field.name: "not read" if mark(field, REFUSED) else str(field.type) for field in source.schema},
        "column": subject.column,
        "files": len(source.files),
        "bytes": sum(file.size for file in source.files),
        "raw_bytes": source.raw_bytes,
        "tokenizer": record and {"name": record.name, "hash": record.hash, "largest_id": record.largest_id},
        "ledger": source.config and source.config.ledger,
        "missing": source.missing,
        "notes": source.notes,
    }


def _counted(
    subject: Subject, reading: Reading | None, tallies: dict[str, Tally], tally: Tally | None
) -> dict[str, Any]:
    source = subject.source
    is_whole = reading.is_whole if reading else bool(tallies)

    def counts(item: Tally | None, rows: int | None, tokens: int | None) -> dict[str, Any]:
        if item is None or not is_whole:
            return {"rows": rows, "tokens": tokens, "digest": None}
        tokens, digest = (item.tokens, item.digest) if subject.column else (None, None)
        return {"rows": item.rows, "tokens": tokens, "digest": digest}

    def declared_rows(split: str) -> int | None:
        rows = [part.rows for part in source.splits[split]]
        return None if None in rows or source.problems else sum(filter(None, rows))

    known = tally or Tally()
    return {
        **counts(tally, source.rows, source.tokens),
        "read": reading and {"rows": known.rows, "tokens": known.tokens if subject.column else None},
        "splits": {name: counts(tallies.get(name), declared_rows(name), None) for name in source.splits},
        "rows_are": subject.rows_are(tally),
        **{key: getattr(known, key) for key in ("smallest_id", "largest_id", "shortest", "longest", "histogram")},
    }


def _seen(subject: Subject, reading: Reading | None, tokenizer: "Tokenizer | None") -> dict[str, Any]:
    warnings = [f"Nothing lists {path}, so it is not read." for path in subject.source.strays]
    if reading is None:
        return {"separators": None, "samples": [], "skipped": [], "warnings": warnings}
    warnings += reading.doubts()
    if foreign := next((fault for part in reading.parts for fault in part.foreign_ids), None):
        warnings.append(str(foreign))
    try:
        first_rows = samples(subject, tokenizer)
    except DataError:
        first_rows = samples(subject, None)  # the tokenizer lacks an id, as the warning says
    separators = None
    if subject.column and reading.tally.rows:
        separators = separator_facts(reading.evidence, subject.separators, documents=reading.holds_documents)
    skipped = [skip for part in reading.parts for skip in part.skipped]
    return {"separators": separators, "samples": first_rows, "skipped": skipped, "warnings": warnings}


def _row(subject: Subject, number: int, tokenizer: "Tokenizer | None") -> dict[str, Any]:
    source, documents = subject.source, None
    source.require_sound()
    split = next(iter(source.splits))
    row = whole_row(subject, split, number, tokenizer)
    if source.config and source.config.splits[split].origins:
        from tokenbale._sources.origins import documents_in

        start = first_token(source, source.config, split, number)
        documents = documents_in(source.root, source.config, split, start, start + row["length"])
    return row | {"documents": documents}
