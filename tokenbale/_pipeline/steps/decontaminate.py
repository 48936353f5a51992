"""`--decontaminate`: drops the training documents that share a run of tokens with a benchmark's texts."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from tokenbale._base.quantities import plural
from tokenbale._model.overlap import RunIndex
from tokenbale._model.ragged import Ragged, gather
from tokenbale._pipeline.steps.base import ScannedRows, StepResult
from tokenbale._pipeline.steps.filtering import Filter, Flags, Measured, Verdict

if TYPE_CHECKING:
    from tokenbale._tokenizers.queries import Queries

_SHOWN = 3


@dataclass(frozen=True)
class Decontaminate(Filter):
    queries: "Queries"
    index: RunIndex

    reason = "contaminated"

    @property
    def files_read(self) -> dict[str, Sequence[str]]:
        return {"--decontaminate": self.queries.paths}

    @property
    def digest(self) -> str:
        """A hash of the texts or ids to look for. A dataset records it, so that each addition is checked alike."""
        ids = self.queries.ids
        values = self.queries.texts if ids is None else [ids.values.tolist(), ids.lengths.tolist()]
        return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:32]

    def measure(self, rows: ScannedRows) -> dict[str, pa.Array]:
        """The ids of the documents that match, and an empty list for the others."""
        ids = rows.bare_ids
        found = self.index.find(ids).documents if rows.is_training else np.empty(0, np.int64)
        lengths = np.zeros(len(ids), np.int64)
        lengths[found] = ids.lengths[found]
        values = gather(ids.values, ids.offsets[found], ids.offsets[found + 1])
        return {self.reason: Ragged.from_lengths(values, lengths).to_arrow()}

    def judge(self, part: Measured, measurements: pa.Table, kept: Flags) -> Verdict:
        matches = Ragged.from_arrow(measurements[self.reason])
        rejected = matches.lengths > 0
        # Only the documents that earlier steps kept count for the list of texts that matched.
        queries = self.index.find(matches.take(np.flatnonzero(rejected & kept))).queries
        return Verdict(rejected, {"queries": tuple(queries.tolist())})

    def finish(self, result: StepResult, seen: Callable[[str], list[int]]) -> StepResult:
        matched = [self.queries.describe(number) for number in sorted(set(seen("queries")))]
        label = self.queries.label
        total = len(self.queries)
        too_short = self.index.too_short
        notes = [f"Of the {plural(total, 'text')} in {label}, {len(matched):,} matched a training document."]
        if total == 1:
            notes = [f"The only text in {label} matched {'a' if matched else 'no'} training document."]
        elif matched:
            rows = ", ".join(str(item["row"]) for item in matched[:_SHOWN])
            notes[0] += f" See its {'row' if len(matched) == 1 else 'rows'} {rows}, counting from 0."
        if len(matched) > _SHOWN:
            notes[0] += " --json lists the others."
        if too_short:
            notes.append(
                f"A text with fewer than {self.index.length} tokens cannot match, and {label} has {too_short:,} of "
                "those. A smaller --overlap would include them."
            )
        facts = {
            "file": label,
            "overlap": self.index.length,
            "texts": total,
            "too_short": too_short,
            "matched": matched,
        }
        return replace(result, notes=(*self.queries.notes, *notes), report={"contamination": facts})
