"""`verify`: check a dataset for damage, or compare it with another."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from typing_extensions import Unpack

from tokenbale._base.errors import DataError, UsageError
from tokenbale._base.locations import Location
from tokenbale._base.quantities import plural
from tokenbale._base.reading import ReadOptions
from tokenbale._checks.reading.dataset import Dataset, DatasetHints, try_to_open
from tokenbale._checks.reading.samples import wrong_tokenizer_warnings
from tokenbale._checks.verify.against import compare_configs
from tokenbale._checks.verify.faults import CheckResult, check_everything, check_metadata
from tokenbale._commands.report import Report, verb
from tokenbale._commands.summaries.findings import distinct, finding_facts, finding_lines, shortened
from tokenbale._execution.executors import Executor
from tokenbale._execution.starting import executor_for
from tokenbale._model.parts import InventoryEntry, Source
from tokenbale._options.keywords import VerifyOptions
from tokenbale._options.options import Options
from tokenbale._sources.ignored import ignored_facts, ignored_lines

if TYPE_CHECKING:
    from tokenbale._tokenizers.tokenizer import Tokenizer


@verb
def verify(source: Location, **options: Unpack[VerifyOptions]) -> Report:
    """Check a dataset in any format, and every config in its folder. Nothing is written.

    Damage raises no error. Instead `ok` is False, and `findings` has the file and row of each fault. `warnings` lists
    likely mistakes in files that are sound. With `against`, every row and column is also compared.

    >>> verify("packed", against="copy").ok
    True
    """
    if not isinstance(source, str | os.PathLike):
        raise UsageError(
            f"`verify` checks the files at one path or URL, and this has the type {type(source).__name__}. "
            "To look at the rows of a Python object, use `tokenbale.inspect`."
        )
    parsed = Options.parse("verify", options)
    location = os.fspath(source)
    if parsed.quick and parsed.against:
        raise UsageError("--against reads every row, and --quick reads none. Leave out one of them.")
    tokenizer = _given_tokenizer(parsed)
    record = tokenizer.record if tokenizer else None
    hints = DatasetHints(parsed.column, parsed.eos, parsed.input_rows, record, parsed.drop_columns)
    opened = list(_open_configs(location, parsed.reading))
    sources = [item for item in opened if isinstance(item, Source)]
    datasets = [Dataset(item, hints) for item in sources]
    names = [_config_name(item, parsed.input_config, number) for number, item in enumerate(sources)]
    with executor_for(parsed.workers, parsed.ray) as executor:
        results = [_check(dataset, tokenizer, executor, quick=parsed.quick) for dataset in datasets]
        if parsed.against and datasets:
            results.append(compare_configs(datasets, names, parsed.against, parsed.reading, executor))
    findings = [item for item in opened if isinstance(item, DataError)]
    findings = distinct([*findings, *(finding for result in results for finding in result.findings)])
    facts: dict[str, Any] = {
        "ok": not findings,
        "format": sources[0].format if sources else None,
        "configs": list(filter(None, names)),
        "files": len({file.path for item in sources for file in item.files}),
        "rows": _total(result.rows for result in results),
        "tokens": _total(result.tokens for result in results),
        "quick": parsed.quick,
        "findings": [finding_facts(finding) for finding in findings],
        "ignored": ignored_facts(_ignored_by_all(sources)),
        "warnings": list(dict.fromkeys(warning for result in results for warning in result.warnings)),
        "notes": list(dict.fromkeys(note for result in results for note in result.notes)),
    }
    return Report(facts, _summary(facts, findings, sources, compared=bool(parsed.against)))


def _check(dataset: Dataset, tokenizer: "Tokenizer | None", executor: Executor, *, quick: bool) -> CheckResult:
    result = check_metadata(dataset) if quick else check_everything(dataset, executor)
    if tokenizer:
        result.notes += tokenizer.warnings
        if not quick and not result.findings:
            result.warnings += wrong_tokenizer_warnings(dataset, tokenizer)
    return result


def _summary(facts: dict[str, Any], findings: list[DataError], sources: list[Source], *, compared: bool) -> str:
    lines = [
        *finding_lines(findings),
        *ignored_lines(facts["ignored"]),
        *(f"Warning: {warning}" for warning in facts["warnings"]),
        *(f"Note: {note}" for note in facts["notes"]),
    ]
    if sources:
        lines = [shortened(line, sources[0].root) for line in lines]
    if findings:
        lines.append(f"Failed: {plural(len(findings), 'finding')}.")
    else:
        lines.append(_success(sources[0].label, facts, compared=compared))
    return "\n".join(lines)


def _given_tokenizer(options: Options) -> "Tokenizer | None":
    if options.tokenizer is None:
        return None
    from tokenbale._tokenizers.finding import find_tokenizer

    return find_tokenizer(options.tokenizer, options.census, options.tokenizer_regex)


def _open_configs(location: str, options: ReadOptions) -> Iterator[Source | DataError]:
    """Open every config. If the options name a config, a split or a column, open only the one that they refer to."""
    first = try_to_open(location, options)
    yield first
    if isinstance(first, Source) and not (options.input_config or options.input_split or options.column):
        yield from (try_to_open(location, replace(options, input_config=name)) for name in first.configs[1:])


def _config_name(source: Source, asked: str | None, number: int) -> str | None:
    if not source.configs:
        return None
    if source.config:
        return source.config.name
    return asked or source.configs[number]


def _ignored_by_all(sources: list[Source]) -> list[InventoryEntry]:
    """The files that no config uses."""
    used = {entry.path for source in sources for entry in source.inventory if entry.role != "ignored"}
    ignored = {entry.path: entry for source in sources for entry in source.ignored}
    return [entry for path, entry in ignored.items() if path not in used]


def _total(counts: Iterable[int | None]) -> int | None:
    known = [count for count in counts if count is not None]
    return sum(known) if known else None


def _success(label: str, facts: dict[str, Any], *, compared: bool) -> str:
    counts = [plural(facts[f"{unit}s"], unit) for unit in ("file", "row", "token") if facts[f"{unit}s"] is not None]
    if len(facts["configs"]) > 1:
        counts.append(plural(len(facts["configs"]), "config"))
    text = f"{label} is sound: {facts['format']}, {', '.join(counts)}."
    if facts["quick"]:
        return f"The metadata of {text} No row was read."
    return f"{text} The other dataset holds the same." if compared else text
