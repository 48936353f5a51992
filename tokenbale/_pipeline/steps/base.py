"""A step takes the documents of a run, and returns them changed, with its own entries for the ledger."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar

import pyarrow as pa

from tokenbale._execution.stages import Scratch, Stages
from tokenbale._model import separators
from tokenbale._model.corpus import Corpus
from tokenbale._model.ragged import Ragged

# The ids that count as a separator at the start of a document, and those that do at its end.
Edges = tuple[tuple[int, ...], tuple[int, ...]]


def training_split(names: Collection[str]) -> str:
    """The split that holdouts, mixes and `--max-tokens` draw from."""
    return next(iter(names)) if len(names) == 1 else "train"


def joined(corpora: Sequence[Corpus]) -> Corpus:
    return corpora[0].of(span for corpus in corpora for span in corpus.spans if span.counts.rows)


@dataclass(frozen=True)
class Selection:
    """The documents of each split: a corpus for each source, or one for all once a step has merged them."""

    splits: dict[str, tuple[Corpus, ...]]
    training: str
    labels: tuple[str, ...]  # of the sources, for messages
    of_documents: bool  # False where the rows are packed
    merged_from: tuple[int, ...] | None = None  # each source's training tokens, once a step has moved them

    @property
    def offered(self) -> tuple[int, ...]:
        """How many tokens each source has for training."""
        return self.merged_from or tuple(corpus.tokens for corpus in self.splits[self.training])

    def with_splits(self, splits: dict[str, tuple[Corpus, ...]]) -> "Selection":
        return replace(self, splits=self.splits | splits)


@dataclass(frozen=True)
class LedgerEntry:
    """What a step dropped from one part of a source."""

    reason: str
    source: int
    split: str
    documents: int  # that are gone altogether
    tokens: int  # without the separators that the run would have added
    separators: int  # those separators
    rows: Scratch | None = None  # a table of those documents: each one's `row` in the split, and its `tokens`


@dataclass(frozen=True)
class StepResult:
    selection: Selection
    dropped: tuple[LedgerEntry, ...] = ()
    drawn: tuple[int, ...] | None = None  # for a step that takes only so many tokens: those it took from each source
    notes: tuple[str, ...] = ()
    report: dict[str, Any] = field(default_factory=dict)  # keys for the run's report
    hashes: tuple[Scratch, ...] = ()  # files to keep with the dataset


@dataclass(frozen=True)
class ScannedRows:
    """The rows of one part, as the scan shows them to a step."""

    table: pa.Table  # as the source stores them, without the dropped columns
    ids: Ragged | None  # without padding; None where the table has no tokens
    edges: Edges
    source: int
    where: str
    is_training: bool

    @cached_property
    def bare_ids(self) -> Ragged:
        """The ids without the separators at each row's edges."""
        assert self.ids is not None
        return separators.strip(self.ids, *self.edges)


class Step(ABC):
    """Chooses or orders documents, between the scan and the planner. Subclasses are frozen dataclasses."""

    reads_everything: ClassVar[bool] = True  # if so, the scan cannot stop at `--max-tokens`
    measures: ClassVar[bool] = False  # whether it needs the scan's measurements, and so `Measured` parts
    needs_memory: ClassVar[bool] = True  # if so, the scan cannot keep rows in memory for the next stage
    copies_corpus: ClassVar[bool] = False  # whether its scratch files hold about one copy of the documents

    @property
    def files_read(self) -> dict[str, Sequence[str]]:
        """The paths that it reads beside the sources, by the flag that names them. The run must not delete them."""
        return {}

    @property
    def changes_counts(self) -> bool:
        """Whether a dry run has to carry it out in order to count the output."""
        return True

    def measure(self, rows: ScannedRows) -> dict[str, pa.Array]:
        """Columns with a value for each row, computed during the scan so that `run` need not read the source again."""
        return {}

    @abstractmethod
    def run(self, selection: Selection, stages: Stages) -> StepResult: ...
