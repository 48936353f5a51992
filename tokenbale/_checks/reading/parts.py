"""One pass over every part that goes on past damage: what `inspect` describes and `verify` judges."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyarrow as pa
import xxhash

from tokenbale._base import skips
from tokenbale._base.errors import RESTORE, DataError
from tokenbale._base.quantities import plural
from tokenbale._checks.reading.evidence import Evidence, width_doubt
from tokenbale._checks.reading.survey import extent, tables_of
from tokenbale._execution.executors import Executor, run_all
from tokenbale._model.parts import Part, Source
from tokenbale._model.ragged import Ragged
from tokenbale._model.tally import Tally

_LISTED_ROWS = 20  # of each part; a wrong tokenizer puts an id out of range in every row


@dataclass(frozen=True)
class Questions:
    columns: tuple[str, ...]  # to read
    column: str | None  # the token column
    eos: int | None = None
    check_ids: bool = False
    largest_id: int | None = None  # of the vocabulary
    digest: bool = False  # costs as much as the rest together; without it a tally has only counts and extremes


@dataclass
class Examined:
    """What one part holds, as far as it could be read."""

    where: str
    tally: Tally = field(default_factory=Tally)
    evidence: Evidence = field(default_factory=Evidence)
    fingerprint: str = ""  # equal for parts that hold the same
    width_doubt: str | None = None
    damage: DataError | None = None  # what ended the reading
    foreign_ids: list[DataError] = field(default_factory=list)
    skipped: list[skips.Skip] = field(default_factory=list)


def examine(source: Source, questions: Questions, executor: Executor, title: str) -> dict[str, list[Examined]]:
    found = iter(run_all(executor, title, partial(_examine_part, questions), source.parts, *extent(source)))
    return {split: [next(found) for _ in parts] for split, parts in source.splits.items()}


def _examine_part(questions: Questions, part: Part) -> Examined:
    found, content, foreign_rows = Examined(part.where), xxhash.xxh3_128(), 0
    try:
        with skips.collecting() as found.skipped:
            for table, pieces in tables_of(part, questions.columns, questions.column):
                if questions.column is None:
                    found.tally = found.tally.then(Tally(rows=table.num_rows))
                    _hash_table(content, table)
                for rows in pieces:
                    tally = Tally.of(rows) if questions.digest else _counts(rows)
                    foreign_rows += _note_foreign_ids(found, part, rows, tally, questions)
                    found.tally = found.tally.then(tally)
                    found.evidence.see(rows, questions.eos)
                    found.width_doubt = found.width_doubt or width_doubt(rows)
                    content.update(rows.offsets.data)
                    content.update(np.ascontiguousarray(rows.values).data)
    except DataError as error:
        found.damage = DataError(error.where, error.problem, error.cure)  # without the traceback, which holds buffers
    except OSError as error:
        found.damage = DataError(part.where, f"it cannot be read ({error})", RESTORE)
    if more := foreign_rows - len(found.foreign_ids):
        problem = f"ids outside the vocabulary are in {plural(more, 'more row')}"
        found.foreign_ids.append(DataError(part.where, problem, found.foreign_ids[0].cure))
    found.fingerprint = content.hexdigest()
    return found


def _counts(rows: Ragged) -> Tally:
    if not len(rows):
        return Tally()
    values, lengths = rows.values, rows.lengths
    smallest, largest = (int(values.min()), int(values.max())) if len(values) else (None, None)
    return Tally(len(rows), len(values), smallest, largest, int(lengths.min()), int(lengths.max()))


def _note_foreign_ids(found: Examined, part: Part, rows: Ragged, tally: Tally, questions: Questions) -> int:
    """List the first rows with an id outside the vocabulary, and count them all."""
    largest = (tally.largest_id or 0) if questions.largest_id is None else questions.largest_id
    if not questions.check_ids or ((tally.smallest_id or 0) >= 0 and (tally.largest_id or 0) <= largest):
        return 0
    places = np.flatnonzero((rows.values < 0) | (rows.values > min(largest, np.iinfo(rows.values.dtype).max)))
    numbers, firsts = np.unique(np.searchsorted(rows.offsets, places, "right") - 1, return_index=True)
    room = _LISTED_ROWS - len(found.foreign_ids)
    for row, token in zip(numbers[:room].tolist(), rows.values[places[firsts[:room]]].tolist(), strict=True):
        problem = f"id {token} is " + ("negative" if token < 0 else f"past the vocabulary's largest id, {largest}")
        cure = "Check which tokenizer made the ids, and that they are read as the type that they were written in."
        found.foreign_ids.append(DataError(part.locate(found.tally.rows + row), problem, cure))
    return len(numbers)


def _hash_table(content: xxhash.xxh3_128, table: pa.Table) -> None:
    for column in table.columns:
        for chunk in column.chunks:
            content.update(f"{chunk.offset} {len(chunk)}".encode())
            for buffer in filter(None, chunk.buffers()):
                content.update(buffer)
