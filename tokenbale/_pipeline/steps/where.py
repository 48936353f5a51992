"""`--where`: keeps the documents for which a condition holds."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from tokenbale._base.quantities import plural
from tokenbale._model.ragged import from_numpy, to_numpy
from tokenbale._pipeline.condition import HOLDS, IS_NULL, VERDICT, Condition
from tokenbale._pipeline.steps.base import ScannedRows, StepResult
from tokenbale._pipeline.steps.filtering import LENGTH, Filter, Flags, Measured, Verdict


@dataclass(frozen=True)
class Where(Filter):
    conditions: tuple[Condition | None, ...]  # one for each source
    reads_text: bool

    reason = "filtered"

    def measure(self, rows: ScannedRows) -> dict[str, pa.Array]:
        condition = self.conditions[rows.source]
        if condition is None:
            return {VERDICT: from_numpy(np.full(rows.table.num_rows, HOLDS, np.uint8))}
        if VERDICT in rows.table.column_names:  # it was decided while the text was still there
            return {VERDICT: rows.table[VERDICT].combine_chunks()}
        lengths = rows.bare_ids.lengths if condition.counts_tokens else None
        return {VERDICT: from_numpy(condition.verdicts(rows.table, rows.where, lengths))}

    def judge(self, part: Measured, measurements: pa.Table, kept: Flags) -> Verdict:
        verdicts = to_numpy(measurements[VERDICT])
        nulls = int((verdicts == IS_NULL).sum())
        empty = int(((verdicts != HOLDS) & (to_numpy(measurements[LENGTH]) == 0)).sum())
        return Verdict(verdicts != HOLDS, {"null": (nulls,), "without tokens": (empty,)})

    def finish(self, result: StepResult, seen: Callable[[str], list[int]]) -> StepResult:
        nulls = sum(seen("null"))
        notes = []
        if nulls:
            notes.append(
                f"--where dropped {plural(nulls, 'document')} because the condition was null, as it is where a value "
                "is missing. To keep those, write it as COALESCE(condition, TRUE)."
            )
        if self.reads_text and any(seen("without tokens")):
            notes.append("Text that --where rejects by its other columns is not tokenized, so it counts as 0 tokens.")
        return replace(result, notes=tuple(notes), report={"filtered_null": nulls})
