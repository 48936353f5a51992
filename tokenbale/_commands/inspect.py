"""`inspect`: what a dataset is."""

import os
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from typing_extensions import Unpack

from tokenbale._base.errors import DataError
from tokenbale._base.locations import Data
from tokenbale._checks.reading.contents import Contents, read_contents
from tokenbale._checks.reading.dataset import Dataset, DatasetHints, is_empty
from tokenbale._checks.reading.evidence import separator_facts
from tokenbale._checks.reading.samples import Row, decoded, samples, whole_rows, wrong_tokenizer_warnings
from tokenbale._commands.report import Report, verb
from tokenbale._commands.summaries.findings import distinct, finding_facts
from tokenbale._commands.summaries.inspect import describe
from tokenbale._execution.starting import executor_for
from tokenbale._model.columns import REFUSED, mark
from tokenbale._model.parts import Source
from tokenbale._model.tally import Tally
from tokenbale._model.training_counts import TrainingCounts
from tokenbale._options.keywords import InspectOptions
from tokenbale._options.options import Options
from tokenbale._sources.given import opened_source
from tokenbale._sources.ignored import ignored_facts
from tokenbale.converters import trainers

if TYPE_CHECKING:
    from tokenbale._tokenizers.tokenizer import Tokenizer

Facts = dict[str, Any]


@verb
def inspect(source: Data, **options: Unpack[InspectOptions]) -> Report:
    """Describe a dataset in any format: its schema, counts, lengths, separators, digest and first rows.

    If files are missing, `rows` and `tokens` are those that the index declares, and `read` counts what is there.
    `row=5` shows one row as text, and `row="100:108"` shows several. `files=True` lists what becomes of each file.
    `consumer` asks whether that trainer would read the data correctly.

    >>> inspect("packed").tokens
    244342784
    """
    parsed = Options.parse("inspect", options)
    opened = opened_source(source, parsed)
    if parsed.given <= {"workers", "quick"} and isinstance(source, str | os.PathLike):
        census = _census_report(os.fspath(source), opened)
        if census is not None:
            return census
    notes = list(opened.notes)
    tokenizer = _tokenizer(opened, parsed, notes)
    record = tokenizer.record if tokenizer else None
    if tokenizer:
        notes += tokenizer.warnings
    dataset = Dataset(opened, DatasetHints(parsed.column, parsed.eos, parsed.input_rows, record))
    contents = None
    needs_every_row = parsed.row is None and (parsed.consumer or not parsed.files)
    if needs_every_row and not parsed.quick:
        with executor_for(parsed.workers, parsed.ray) as executor:
            contents = read_contents(dataset, executor, "Reading", digest=True, for_trainer=bool(parsed.consumer))
    tallies = _tallies(dataset, contents)
    tally = Tally.total(tallies.values()) if tallies else None
    damage = contents.damage if contents else []
    problems = distinct([*opened.problems, *damage])
    facts = {
        # An index that came without its shards is described like any other dataset.
        "ok": not damage and (not problems or bool(opened.missing)),
        **_declared(dataset),
        **_counted(dataset, contents, tallies, tally),
        **_seen_in_rows(dataset, contents, tokenizer),
        "problems": [finding_facts(problem) for problem in problems],
    }
    if parsed.files:
        facts["inventory"] = [vars(entry) for entry in opened.inventory]
    if parsed.row is not None:
        facts |= _asked_rows(dataset, parsed.row, tokenizer, notes, must_decode=bool(parsed.tokenizer))
    facts["notes"] = notes
    if parsed.consumer:
        counts = contents.training if contents else TrainingCounts()
        trainer = trainers.get(parsed.consumer)
        objections = trainer.objections(opened, dataset.column, tally if dataset.column else None, counts)
        if problems:
            objections.append("Files are missing or damaged.")
        facts["consumer"] = {"name": parsed.consumer, "reads_correctly": not objections, "objections": objections}
        facts["ok"] = facts["ok"] and not objections
    return Report(facts, describe(facts, opened, tally, problems, tokenizer))


def _census_report(location: str, source: Source) -> Report | None:
    """A census of tokenizers has a summary of its own. None for any other dataset."""
    if {"models", "tokenizers"} <= set(source.configs) and not source.problems:
        from tokenbale._census.summary import summarise
        from tokenbale._tokenizers.census_tables import NoCensus

        with suppress(NoCensus):
            return Report(*summarise(location))
    return None


def _tokenizer(source: Source, options: Options, notes: list[str]) -> "Tokenizer | None":
    """The tokenizer that the user names, or else the recorded one. Only `--row` downloads that from the Hub."""
    record = source.tokenizer
    if not options.tokenizer and (record is None or options.quick):
        return None
    from tokenbale._tokenizers.finding import find_tokenizer, recorded_tokenizer

    if options.tokenizer:
        return find_tokenizer(options.tokenizer, options.census, options.tokenizer_regex)
    assert record
    if options.census or (record.file and not source.problems):
        return recorded_tokenizer(source, options.census)
    if options.row is None:
        return None
    try:
        tokenizer, reason = recorded_tokenizer(source, None), "the dataset has no copy of it"
    except DataError as error:
        tokenizer, reason = None, error.problem
    if tokenizer is None:
        notes.append(
            f"Only ids are shown, because the tokenizer {record.name} could not be fetched: {reason}. "
            "To see text, give a copy of it with --tokenizer."
        )
    return tokenizer


def _tallies(dataset: Dataset, contents: Contents | None) -> dict[str, Tally]:
    """The tally of each split: as it was read, or else as the manifest records it."""
    if contents:
        return {name: Tally.total(part.tally for part in parts) for name, parts in contents.splits.items()}
    config = dataset.source.config
    if config and dataset.column == config.column:
        return {name: split.tally for name, split in config.splits.items()}
    return {}


def _type_name(field: pa.Field) -> str:
    if mark(field, REFUSED):
        return "not read"
    return str(field.type).replace("list<item: null>", "list<item: unknown>")


def _declared(dataset: Dataset) -> Facts:
    """What is known without reading a row."""
    source, record = dataset.source, dataset.tokenizer
    return {
        "format": source.format,
        "configs": source.configs,
        "schema": {field.name: _type_name(field) for field in source.schema},
        "column": dataset.column,
        "files": len(source.files),
        "bytes": sum(file.size for file in source.files),
        "raw_bytes": source.raw_bytes,
        "tokenizer": {"name": record.name, "hash": record.hash, "largest_id": record.largest_id} if record else None,
        "ledger": source.config.ledger if source.config else None,
        "missing": source.missing,
        "ignored": ignored_facts(source.ignored),
    }


def _counted(dataset: Dataset, contents: Contents | None, tallies: dict[str, Tally], tally: Tally | None) -> Facts:
    """The counts. If some rows could not be read, the declared counts stand in for them."""
    source = dataset.source
    is_complete = contents.is_complete if contents else bool(tallies)

    def counts(found: Tally | None, declared_rows: int | None, declared_tokens: int | None) -> Facts:
        if found is None or not is_complete:
            return {"rows": declared_rows, "tokens": declared_tokens, "digest": None}
        if dataset.column is None:
            return {"rows": found.rows, "tokens": None, "digest": None}
        return {"rows": found.rows, "tokens": found.tokens, "digest": found.digest}

    def declared_rows(split: str) -> int | None:
        rows = [part.rows for part in source.splits[split]]
        return None if None in rows or source.problems else sum(filter(None, rows))

    known = tally or Tally()
    read = {"rows": known.rows, "tokens": known.tokens if dataset.column else None}
    trained_tokens = source.config.trained_tokens if source.config and source.config.ledger else None
    if contents and contents.is_complete and contents.trained_tokens is not None:
        trained_tokens = contents.trained_tokens
    return {
        **counts(tally, source.rows, source.tokens),
        "trained_tokens": trained_tokens,
        "read": read if contents else None,
        "splits": {name: counts(tallies.get(name), declared_rows(name), None) for name in source.splits},
        "rows_are": dataset.rows_are(tally),
        **{key: getattr(known, key) for key in ("smallest_id", "largest_id", "shortest", "longest", "histogram")},
    }


def _seen_in_rows(dataset: Dataset, contents: Contents | None, tokenizer: "Tokenizer | None") -> Facts:
    warnings = [f"Nothing lists {path}, so it is not read." for path in dataset.source.strays if not is_empty(path)]
    if contents is None:
        return {"separators": None, "samples": [], "skipped": [], "warnings": warnings}
    warnings += contents.warnings()
    id_faults = [fault for part in contents.parts for fault in part.id_faults]
    segment_faults = [fault for part in contents.parts for fault in part.segment_faults]
    warnings += map(str, [*id_faults[:1], *segment_faults[:1], *contents.label_faults()[:1]])
    first_rows = samples(dataset)
    if tokenizer and not id_faults:
        warnings += wrong_tokenizer_warnings(dataset, tokenizer)
    if tokenizer:
        with suppress(DataError):  # the tokenizer lacks an id, as a warning says
            first_rows = [decoded(row, tokenizer) for row in first_rows]
    separators = None
    if dataset.column and contents.tally.rows:
        separators = separator_facts(contents.evidence, dataset.separators, documents=contents.holds_documents)
    skipped = [skip for part in contents.parts for skip in part.skipped]
    return {"separators": separators, "samples": first_rows, "skipped": skipped, "warnings": warnings}


def _asked_rows(
    dataset: Dataset, asked: int | range, tokenizer: "Tokenizer | None", notes: list[str], *, must_decode: bool
) -> Facts:
    """The key `row` for one row, or `row_range` for several."""
    dataset.source.require_sound()
    split = next(iter(dataset.source.splits))
    wanted = asked if isinstance(asked, range) else range(asked, asked + 1)
    rows: list[Row] = whole_rows(dataset, split, wanted)
    if len(rows) < len(wanted):
        notes.append(f"Row {rows[-1]['number']} is the last one of split {split!r}.")
    if tokenizer:
        try:
            rows = [decoded(row, tokenizer) for row in rows]
        except DataError as error:
            if must_decode:
                raise
            notes.append(f"Only ids are shown. {error}")
    elif dataset.column and dataset.tokenizer is None:
        notes.append("The dataset does not record its tokenizer. To see text, name it with --tokenizer.")
    return {"row_range": rows} if isinstance(asked, range) else {"row": rows[0]}
