"""What the three packing strategies share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from tokenbale._base.quantities import plural
from tokenbale._model.columns import SEQ_LENGTHS
from tokenbale._model.config import Config
from tokenbale._model.corpus import MARKS, ROW, SOURCE, Corpus
from tokenbale._model.parts import RowsAre
from tokenbale._pipeline.planners.base import AddSidecar, Planner, SplitPlan

SEGMENTS = pa.field(SEQ_LENGTHS, pa.list_(pa.int32()))
_BOOKKEEPING = pa.schema({MARKS: pa.uint8(), SOURCE: pa.int32(), ROW: pa.int64()})
# The ledger's reasons for which a packed document is cut short or missing.
_LOSSES = ("tail", "past_max_tokens", "short_documents", "truncated")


@dataclass(frozen=True)
class Packer(Planner):
    length: int
    tail: str  # "drop", "pad" or "keep": what becomes of a row that is not full
    pad: int | None = None
    has_segments: bool = False  # each row gets `seq_lengths`

    packs = True

    def rows_are(self, kinds: Sequence[RowsAre | None]) -> RowsAre:
        return "packed"

    def reads(self, others: Sequence[pa.Field], of_documents: bool) -> list[pa.Field]:
        return [*others, *_BOOKKEEPING] if of_documents else [_BOOKKEEPING.field(MARKS)]

    def schema(self, stored: pa.Schema, along: Sequence[pa.Field]) -> pa.Schema:
        size = -1 if self.tail == "keep" else self.length
        fields = [pa.field(field.name, pa.list_(field.type.value_type, size)) for field in along]
        return pa.schema([*fields, SEGMENTS] if self.has_segments else fields)

    def columns_with_nulls(self, names: Sequence[str], in_sources: object) -> list[str]:
        return []

    def why_empty(self, plan: SplitPlan) -> tuple[str, str]:
        problem = f"no document is long enough for one row of {self.length:,}"
        if "tail" in plan.dropped:
            problem = (
                f"it has {plural(plan.dropped['tail'], 'token')}, which is not enough for one row of {self.length:,}"
            )
        return problem, "Give --tail pad or --tail keep, a smaller --length, or more data."

    def describe(self, config: Config, add_sidecar: AddSidecar) -> Config:
        assert config.ledger
        return replace(
            config,
            row_length=self.length,
            packed_from=tuple(source.name for source in config.sources),
            lost_tokens=sum(config.ledger.dropped_by.get(reason, 0) for reason in _LOSSES),
            padding_tokens=config.ledger.added_by.get("padding", 0),
        )


def is_traced(corpus: Corpus) -> bool:
    """Whether the corpus's rows are documents, so that a sidecar can say where each one went."""
    return ROW in corpus.schema.names
