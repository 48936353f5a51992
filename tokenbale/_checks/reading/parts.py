"""Read one part, and gather all that `inspect` describes and `verify` checks."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import xxhash

from tokenbale._base import skips
from tokenbale._base.errors import RESTORE, DataError
from tokenbale._base.quantities import plural
from tokenbale._checks.reading.evidence import Evidence, sign_of_wrong_width
from tokenbale._checks.reading.labels import LabelCheck, label_columns
from tokenbale._checks.reading.row_faults import RowFaults
from tokenbale._checks.reading.survey import tables_of
from tokenbale._model.columns import SEQ_LENGTHS
from tokenbale._model.parts import Part
from tokenbale._model.ragged import Ragged, is_integer_list, row_sums
from tokenbale._model.tally import Tally
from tokenbale._model.training_counts import TrainingCounts, segments_of

_WRONG_IDS_FIX = "Check which tokenizer made the ids, and that they are read as the type that they were written in."


@dataclass(frozen=True)
class PartReading:
    """What to read of each part, and what to look for."""

    columns: tuple[str, ...]
    token_column: str | None
    ignored_columns: tuple[str, ...]
    eos: int | None
    checks_ids: bool  # False if the "token column" holds labels or the like
    largest_id: int | None  # of the vocabulary
    digest: bool  # it costs as much as all the rest; without it, a tally has only counts and extremes
    for_trainer: bool  # whether to gather `TrainingCounts`


@dataclass
class PartContents:
    """What one part holds, as far as it could be read."""

    where: str
    labels: LabelCheck
    tally: Tally = field(default_factory=Tally)
    evidence: Evidence = field(default_factory=Evidence)
    fingerprint: str = ""  # equal for parts that hold the same rows
    wrong_width: str | None = None  # why the ids seem to be read as the wrong type
    damage: DataError | None = None  # what ended the reading
    wrong_ids: RowFaults = field(default_factory=RowFaults)  # outside the vocabulary
    wrong_segments: RowFaults = field(default_factory=RowFaults)  # `seq_lengths` that do not fit in their row
    training: TrainingCounts = field(default_factory=TrainingCounts)
    skipped: list[skips.Skip] = field(default_factory=list)

    @property
    def id_faults(self) -> list[DataError]:
        return self.wrong_ids.findings(self.where, "ids outside the vocabulary are")

    @property
    def segment_faults(self) -> list[DataError]:
        return self.wrong_segments.findings(self.where, f"{SEQ_LENGTHS} do not fit the tokens")


def read_part(reading: PartReading, part: Part) -> PartContents:
    found, fingerprint = PartContents(part.where, LabelCheck(part.where)), xxhash.xxh3_128()
    try:
        with skips.collecting() as found.skipped:
            for table, rows in tables_of(part, reading.columns, reading.token_column):
                if rows is None:
                    found.tally = found.tally.then(Tally(rows=table.num_rows))
                    _hash_table(fingerprint, table)
                else:
                    _see_batch(found, part, table, rows, reading)
                    fingerprint.update(rows.offsets.data)
                    fingerprint.update(np.ascontiguousarray(rows.values).data)
    except DataError as error:
        found.damage = DataError(error.where, error.problem, error.cure)  # without the traceback, which holds buffers
    except OSError as error:
        found.damage = DataError(part.where, f"it cannot be read ({error})", RESTORE)
    found.fingerprint = fingerprint.hexdigest()
    return found


def _see_batch(found: PartContents, part: Part, table: pa.Table, rows: Ragged, reading: PartReading) -> None:
    rows_before = found.tally.rows

    def locate(row: int) -> str:
        return part.locate(rows_before + row)

    tally = Tally.of(rows) if reading.digest else _counts(rows)
    if reading.checks_ids and reading.token_column:
        _check_ids(found.wrong_ids, rows, tally, reading.largest_id, locate)
        names = label_columns(table.schema, reading.token_column, reading.ignored_columns)
        found.labels.see(table, names, rows, locate)
        if SEQ_LENGTHS in table.column_names and SEQ_LENGTHS not in map(str.casefold, reading.ignored_columns):
            _check_segments(found.wrong_segments, table[SEQ_LENGTHS], rows, locate)
    if reading.for_trainer:
        found.training += TrainingCounts.of(table, rows)
    found.tally = found.tally.then(tally)
    found.evidence.see(rows, reading.eos)
    found.wrong_width = found.wrong_width or sign_of_wrong_width(rows)


def _counts(rows: Ragged) -> Tally:
    """A tally without the digest and the histogram."""
    if not len(rows):
        return Tally()
    values, lengths = rows.values, rows.lengths
    smallest, largest = (int(values.min()), int(values.max())) if len(values) else (None, None)
    return Tally(len(rows), len(values), smallest, largest, int(lengths.min()), int(lengths.max()))


def _check_ids(faults: RowFaults, rows: Ragged, tally: Tally, limit: int | None, locate: Callable[[int], str]) -> None:
    """Find the rows with an id that is negative, or larger than the vocabulary's `limit`."""
    smallest, largest = tally.smallest_id or 0, tally.largest_id or 0
    allowed = largest if limit is None else min(limit, largest)
    if smallest >= 0 and largest <= allowed:
        return

    def fault(place: int) -> DataError:
        token = rows.values[place]
        problem = "negative" if token < 0 else f"outside the vocabulary, whose largest id is {limit}"
        return DataError(locate(rows.row_of(place)), f"id {token} is {problem}", _WRONG_IDS_FIX)

    faults.add_flagged((rows.values < 0) | (rows.values > allowed), rows, fault)


def _check_segments(faults: RowFaults, column: pa.ChunkedArray, rows: Ragged, locate: Callable[[int], str]) -> None:
    """Find the rows whose `seq_lengths` cannot be right. They may add up to less than the row, if it is padded."""
    if not is_integer_list(column.type):
        return
    pieces = segments_of(column)
    totals = row_sums(pieces.values, pieces.offsets)
    has_negative = row_sums(pieces.values < 0, pieces.offsets) > 0

    def fault(row: int) -> DataError:
        problem = (
            f"its {SEQ_LENGTHS} add up to {totals[row]:,}, and the row has {plural(int(rows.lengths[row]), 'token')}"
        )
        if has_negative[row]:
            problem = f"one of its {SEQ_LENGTHS} is negative or null"
        return DataError(
            locate(row), problem, f"Correct the row, or skip this check with --drop-columns {SEQ_LENGTHS}."
        )

    wrong = np.flatnonzero((totals > rows.lengths) | has_negative).tolist()
    faults.add(len(wrong), map(fault, wrong))


def _hash_table(fingerprint: xxhash.xxh3_128, table: pa.Table) -> None:
    for column in table.columns:
        for chunk in column.chunks:
            fingerprint.update(f"{chunk.offset} {len(chunk)}".encode())
            for buffer in filter(None, chunk.buffers()):
                fingerprint.update(buffer)
