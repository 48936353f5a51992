"""Everything that is wrong with one config of a dataset, and everything that looks like a mistake."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from tokenbale._base.errors import RESTORE, DataError
from tokenbale._checks.reading.dataset import Reading, Subject
from tokenbale._checks.verify import manifest_faults
from tokenbale._execution.executors import Executor
from tokenbale._model.columns import REFUSED, mark, require_readable
from tokenbale._model.parts import Source


@dataclass
class Verdict:
    findings: list[DataError]
    rows: int | None  # as read, or in a quick check as declared
    tokens: int | None
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def check(subject: Subject, executor: Executor) -> Verdict:
    source, config = subject.source, subject.source.config
    verdict = Verdict(list(_metadata_faults(subject)), source.rows, source.tokens, notes=list(source.notes))
    if subject.options.quick:
        return verdict
    reading = subject.read(executor, "Checking", digest=config is not None)
    verdict.rows, verdict.tokens = reading.tally.rows, reading.tally.tokens if subject.column else None
    for part in reading.parts:
        verdict.findings += [*part.foreign_ids, *filter(None, [part.damage])]
    if config:
        verdict.findings += manifest_faults.hash_faults(reading, config, executor)
        verdict.findings += manifest_faults.tally_faults(reading, config)
    elif reading.is_whole:
        verdict.findings += _count_faults(reading)
    verdict.warnings += reading.doubts()
    return verdict


def _metadata_faults(subject: Subject) -> Iterator[DataError]:
    source = subject.source
    yield from source.problems
    for path in source.missing:
        if not any(problem.where == path for problem in source.problems):
            yield DataError(path, "this file is missing", RESTORE)
    for path in source.strays:
        cure = "Remove it if it is left over from another version; otherwise the dataset is short of its rows."
        yield DataError(path, "it lies among the shards, and nothing lists it", cure)
    yield from _refused_columns(source, subject.options.drop_columns)
    if config := source.config:
        yield from manifest_faults.ledger_faults(source, config)
        if config.ledger:  # a few shards named alone have none, and no card speaks of them
            yield from manifest_faults.card_faults(source, config)
        if config.tokenizer and subject.tokenizer and subject.tokenizer is not config.tokenizer:
            from tokenbale._tokenizers.finding import require_same_vocabulary

            try:
                require_same_vocabulary(config.tokenizer, subject.tokenizer, source.root)
            except DataError as error:
                yield error


def _refused_columns(source: Source, dropped: tuple[str, ...]) -> Iterator[DataError]:
    for column in source.schema:
        if mark(column, REFUSED) and column.name not in dropped:
            try:
                require_readable(column, source.root)
            except DataError as error:
                yield error


def _count_faults(reading: Reading) -> Iterator[DataError]:
    source, tally = reading.subject.source, reading.tally
    counted_tokens = tally.tokens if reading.subject.column and not reading.subject.options.column else None
    for unit, declared, found in (("rows", source.rows, tally.rows), ("tokens", source.tokens, counted_tokens)):
        if None not in (declared, found) and declared != found:
            cure = "A shard is missing, cut short or left over from another version: restore or remove it."
            yield DataError(source.root, f"its index or card counts {declared:,} {unit}, and it holds {found:,}", cure)
