"""`--drop-repetitive`: drops the documents in which a short run of tokens repeats many times in a row."""

from dataclasses import dataclass

import pyarrow as pa

from tokenbale._model.ragged import to_numpy
from tokenbale._model.repetition import repetitive
from tokenbale._pipeline.steps.base import ScannedRows
from tokenbale._pipeline.steps.filtering import (
    Filter,
    Flags,
    Measured,
    Verdict,
    flags_column,
)


@dataclass(frozen=True)
class DropRepetitive(Filter):
    reason = "repetitive"

    def measure(self, rows: ScannedRows) -> dict[str, pa.Array]:
        return {self.reason: flags_column(repetitive(rows.bare_ids))}

    def judge(self, part: Measured, measurements: pa.Table, kept: Flags) -> Verdict:
        return Verdict(to_numpy(measurements[self.reason]) > 0)
