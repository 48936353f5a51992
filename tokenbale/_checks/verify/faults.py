"""Find everything that is wrong with one config of a dataset, and everything that looks like a mistake."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from tokenbale._base.errors import RESTORE, DataError
from tokenbale._checks.reading.contents import Contents, read_contents
from tokenbale._checks.reading.dataset import Dataset, is_empty
from tokenbale._checks.verify import manifest_faults
from tokenbale._execution.executors import Executor
from tokenbale._model.columns import REFUSED, mark, require_readable


@dataclass
class CheckResult:
    findings: list[DataError]
    rows: int | None  # as read, or as declared if only the metadata was checked
    tokens: int | None
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def check_metadata(dataset: Dataset) -> CheckResult:
    """Check indexes and headers, and read no row."""
    source = dataset.source
    result = CheckResult(list(_metadata_faults(dataset)), source.rows, source.tokens, notes=list(source.notes))
    if source.config:
        result.warnings += manifest_faults.outdated_warnings(source, source.config)
    return result


def check_everything(dataset: Dataset, executor: Executor) -> CheckResult:
    result, config = check_metadata(dataset), dataset.source.config
    contents = read_contents(dataset, executor, "Checking", digest=config is not None)
    result.rows = contents.tally.rows
    result.tokens = contents.tally.tokens if dataset.column else None
    for part in contents.parts:
        result.findings += part.id_faults + part.segment_faults
        if part.damage:
            result.findings.append(part.damage)
    label_faults = contents.label_faults()
    result.findings += label_faults
    if config:
        result.findings += manifest_faults.hash_faults(contents, config, executor)
        result.findings += manifest_faults.tally_faults(contents, config)
        if not label_faults:
            result.findings += manifest_faults.trained_token_faults(contents, config)
    elif contents.is_complete:
        result.findings += _count_faults(contents)
    result.warnings += contents.warnings()
    return result


def _metadata_faults(dataset: Dataset) -> Iterator[DataError]:
    source, config = dataset.source, dataset.source.config
    yield from source.problems
    reported = {problem.where for problem in source.problems}
    for path in source.missing:
        if path not in reported:
            yield DataError(path, "this file is missing", RESTORE)
    for path in source.strays:
        fix = "If it is left over from another version, remove it. Otherwise the dataset lacks its rows."
        problem = "it is empty" if is_empty(path) else "it lies among the shards, and nothing lists it"
        yield DataError(path, problem, fix)
    yield from _unreadable_columns(dataset)
    if config is None:
        return
    yield from manifest_faults.ledger_faults(source, config)
    if config.ledger:  # otherwise only some of the shards were named, and the card does not describe those
        yield from manifest_faults.card_faults(source, config)
    if config.tokenizer and dataset.hints.tokenizer:
        from tokenbale._tokenizers.finding import require_same_vocabulary

        try:
            require_same_vocabulary(config.tokenizer, dataset.hints.tokenizer, source.root)
        except DataError as error:
            yield error


def _unreadable_columns(dataset: Dataset) -> Iterator[DataError]:
    for column in dataset.source.schema:
        if mark(column, REFUSED) and column.name not in dataset.hints.ignored_columns:
            try:
                require_readable(column, dataset.source.root)
            except DataError as error:
                yield error


def _count_faults(contents: Contents) -> Iterator[DataError]:
    """Compare the counts that another writer's index or card declares with what was read."""
    dataset, source = contents.dataset, contents.dataset.source
    counts = [("rows", source.rows, contents.tally.rows)]
    if dataset.column and not dataset.hints.column:
        counts.append(("tokens", source.tokens, contents.tally.tokens))
    for unit, declared, found in counts:
        if declared is not None and declared != found:
            fix = "A shard is missing, cut short or left over from another version. Restore or remove it."
            yield DataError(source.root, f"its index or card counts {declared:,} {unit}, and it holds {found:,}", fix)
