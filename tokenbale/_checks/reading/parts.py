"""Read one part, and gather all that `inspect` describes and `verify` checks."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import xxhash

from tokenbale._base import skips
from tokenbale._base.errors import RESTORE, DataError
from tokenbale._checks.reading.evidence import Evidence, sign_of_wrong_width
from tokenbale._checks.reading.labels import LabelCheck, label_columns
from tokenbale._checks.reading.row_faults import RowFaults
from tokenbale._checks.reading.survey import tables_of
from tokenbale._model.parts import Part
from tokenbale._model.ragged import Ragged
from tokenbale._model.tally import Tally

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
    skipped: list[skips.Skip] = field(default_factory=list)

    @property
    def id_faults(self) -> list[DataError]:
        return self.wrong_ids.findings(self.where, "ids outside the vocabulary are")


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


def _hash_table(fingerprint: xxhash.xxh3_128, table: pa.Table) -> None:
    for column in table.columns:
        for chunk in column.chunks:
            fingerprint.update(f"{chunk.offset} {len(chunk)}".encode())
            for buffer in filter(None, chunk.buffers()):
                fingerprint.update(buffer)
