"""`verify`: is a dataset sound, and does it hold the same rows as another."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from typing_extensions import Unpack

from tokenbale._base.errors import DataError, UsageError
from tokenbale._base.locations import Location
from tokenbale._base.quantities import plural
from tokenbale._checks.reading.dataset import Subject
from tokenbale._checks.verify.compare import compare
from tokenbale._checks.verify.faults import Verdict, check
from tokenbale._commands.findings import finding_facts, finding_lines, shortened
from tokenbale._commands.report import Report, verb
from tokenbale._execution.executors import Executor
from tokenbale._execution.starting import executor_for
from tokenbale._model.manifest import TokenizerRecord
from tokenbale._model.parts import Source
from tokenbale._options.keywords import VerifyOptions
from tokenbale._options.options import Options
from tokenbale._sources.opening import open_source


@verb
def verify(source: Location, **options: Unpack[VerifyOptions]) -> Report:
    """Check a dataset in any format, and every config in its folder. Nothing is written.

    Damage raises nothing: `ok` is False, and `findings` lists each fault with its file and row. `warnings` lists
    likely mistakes in files that are sound. With `against`, every row and column is also compared.

    >>> verify("packed", against="copy").ok
    True
    """
    parsed, location = Options.parse("verify", options), os.fspath(source)
    if parsed.quick and parsed.against:
        raise UsageError("--against reads every row, and --quick reads none. Leave out one of them.")
    tokenizer = _given_tokenizer(parsed)
    opened = list(_open_configs(location, parsed))
    sources = [item for item in opened if isinstance(item, Source)]
    with executor_for(parsed.workers, parsed.ray) as executor:
        subjects = [Subject.of(item, parsed, tokenizer) for item in sources]
        verdicts = [check(subject, executor) for subject in subjects]
        if parsed.against and subjects:
            _compare_all(subjects, verdicts, parsed.against, executor)
    findings = [item for item in opened if isinstance(item, DataError)]
    findings += [finding for verdict in verdicts for finding in verdict.findings]
    findings = list({(finding.where, finding.problem): finding for finding in findings}.values())
    facts: dict[str, Any] = {
        "ok": not findings,
        "format": sources[0].format if sources else None,
        "configs": [_config_name(item, parsed, number) for number, item in enumerate(sources) if item.configs],
        "files": len({file.path for item in sources for file in item.files}),
        "rows": _total(verdict.rows for verdict in verdicts),
        "tokens": _total(verdict.tokens for verdict in verdicts),
        "quick": parsed.quick,
        "findings": [finding_facts(finding) for finding in findings],
        "warnings": list(dict.fromkeys(warning for verdict in verdicts for warning in verdict.warnings)),
        "notes": list(dict.fromkeys(note for verdict in verdicts for note in verdict.notes)),
    }
    details = [
        *finding_lines(findings),
        *(f"Warning: {warning}" for warning in facts["warnings"]),
        *(f"Note: {note}" for note in facts["notes"]),
    ]
    details = [shortened(line, sources[0].root) for line in details] if sources else details
    return Report(facts, "\n".join([*details, _conclusion(sources[0].label if sources else "", facts, parsed)]))


def _given_tokenizer(options: Options) -> TokenizerRecord | None:
    if options.tokenizer is None:
        return None
    from tokenbale._tokenizers.finding import find_tokenizer

    return find_tokenizer(options.tokenizer, options.census).record


def _open_configs(location: str, options: Options) -> Iterator[Source | DataError]:
    """Every config, or the one that the options speak of."""
    yield (first := _opened(location, options))
    if isinstance(first, Source) and not (options.input_config or options.input_split or options.column):
        yield from (_opened(location, replace(options, input_config=name)) for name in first.configs[1:])


def _opened(location: str, options: Options) -> Source | DataError:
    try:
        return open_source(location, options.reading)
    except DataError as error:
        return error


def _config_name(source: Source, options: Options, number: int) -> str:
    return source.config.name if source.config else options.input_config or source.configs[number]


def _compare_all(subjects: list[Subject], verdicts: list[Verdict], location: str, executor: Executor) -> None:
    """Each config with its namesake; the first, failing that, with the other dataset's default."""
    options = replace(subjects[0].options, input_config=None, input_split=None)
    try:
        default = _other(location, options)
        for number, (subject, verdict) in enumerate(zip(subjects, verdicts, strict=True)):
            name = _config_name(subject.source, subject.options, number) if subject.source.configs else None
            if name in default.source.configs[1:]:
                other = _other(location, replace(options, input_config=name))
            elif number == 0 or name in default.source.configs:
                other = default
            else:
                cure = "To compare one config, name it with --input-config."
                verdict.findings.append(DataError(default.source.root, f"it lacks the config {name!r}", cure))
                continue
            if (split := subject.options.input_split) in other.source.splits:
                other = replace(other, source=replace(other.source, splits={split: other.source.splits[split]}))
            verdict.findings += other.source.problems
            if subject.source.problems or other.source.problems:
                verdict.notes.append("The rows were not compared, since files are missing or damaged.")
                continue
            findings, notes = compare(subject, other, executor)
            verdict.findings += findings
            verdict.notes += notes
    except DataError as error:
        verdicts[0].findings.append(error)


def _other(location: str, options: Options) -> Subject:
    """The other dataset, whose token column may have another name than the one that `--column` gives."""
    try:
        other = Subject.of(open_source(location, options.reading), options)
        other.column  # noqa: B018
    except UsageError:
        if options.column is None:
            raise
        return _other(location, replace(options, column=None))
    return other


def _total(counts: Iterable[int | None]) -> int | None:
    known = [count for count in counts if count is not None]
    return sum(known) if known else None


def _conclusion(label: str, facts: dict[str, Any], options: Options) -> str:
    if not facts["ok"]:
        return f"Failed: {plural(len(facts['findings']), 'finding')}."
    counts = [plural(facts[f"{unit}s"], unit) for unit in ("file", "row", "token") if facts[f"{unit}s"] is not None]
    counts += [plural(len(facts["configs"]), "config")] if facts["configs"][1:] else []
    text = f"{'The metadata of ' if options.quick else ''}{label} is sound: {facts['format']}, {', '.join(counts)}."
    text += " No row was read." if options.quick else ""
    return text + (" The other dataset holds the same." if options.against else "")
