"""Read a source part by part, and count what it holds. Cards for datasets without a manifest need this."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from tokenbale._base import progress
from tokenbale._execution.executors import Executor, run_all
from tokenbale._model.columns import readable
from tokenbale._model.parts import ALL_COLUMNS, Part, Source
from tokenbale._model.ragged import Ragged
from tokenbale._model.tally import Tally, total_if_known
from tokenbale._model.token_rows import token_rows
from tokenbale._model.training_counts import count_padding


@dataclass(frozen=True)
class PartSurvey:
    tally: Tally  # only `rows` where there is no token column
    arrow_bytes: int
    padding: int | None  # tokens that an attention mask marks; None where no such mask fits the rows


def survey(source: Source, column: str | None, executor: Executor) -> dict[str, list[PartSurvey]]:
    """What each part of each split holds. Damage raises DataError."""
    task = partial(_survey_part, readable_columns(source), column)
    found = iter(run_all(executor, "Reading", task, source.parts, *progress_total(source)))
    return {split: [next(found) for _ in parts] for split, parts in source.splits.items()}


def readable_columns(source: Source) -> tuple[str, ...]:
    return ALL_COLUMNS if source.parsed else readable(source.schema)


def progress_total(source: Source) -> tuple[int | None, str]:
    """The total and the unit of a progress bar over `tables_of`."""
    if source.parsed:
        return sum(file.size for file in source.files), "bytes"
    return source.rows, "rows"


def tables_of(part: Part, columns: tuple[str, ...], column: str | None) -> Iterator[tuple[pa.Table, Ragged | None]]:
    """Each batch of a part, with its token rows if it has any."""
    done = 0
    for table in part.batches(columns):
        rows = None if column is None else token_rows(table, column, part.locator(done))
        tokens = 0 if rows is None else len(rows.values)
        # Parsed parts count their own bytes.
        progress.advance(0 if columns == ALL_COLUMNS else table.num_rows, tokens)
        yield table, rows
        done += table.num_rows


def _survey_part(columns: tuple[str, ...], column: str | None, part: Part) -> PartSurvey:
    tally, size = Tally(), 0
    padding: int | None = 0
    for table, rows in tables_of(part, columns, column):
        tally = tally.then(Tally(rows=table.num_rows) if rows is None else Tally.of(rows))
        size += table.nbytes
        if table.num_rows:
            padding = total_if_known([padding, count_padding(table, column)])
    return PartSurvey(tally, size, padding)
