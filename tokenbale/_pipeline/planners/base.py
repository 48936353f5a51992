"""A planner cuts a corpus into jobs. A job is a run of output rows that one task makes alone."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import pyarrow as pa

from tokenbale._execution.stages import Stages
from tokenbale._model.config import Config, StoredFile
from tokenbale._model.corpus import Corpus
from tokenbale._model.parts import RowsAre


@dataclass(frozen=True)
class Output:
    rows: pa.Table  # the token column and the per-token columns may be any type of list
    origins: pa.Table | None = None
    added: dict[str, int] = field(default_factory=dict)  # tokens by reason, where the plan could not know them
    dropped: dict[str, int] = field(default_factory=dict)


class Job(ABC):
    """Makes a run of output rows. Subclasses are frozen dataclasses that hold no rows."""

    @property
    @abstractmethod
    def size(self) -> int:
        """About how many tokens it writes, or how many rows where the table has no tokens."""

    @abstractmethod
    def outputs(self) -> Iterator[Output]: ...


@dataclass(frozen=True)
class SplitPlan:
    """The jobs of one split, and the ledger entries that are known before they run."""

    jobs: list[Job]
    rows: int | None = None  # None where only the jobs can tell
    added: dict[str, int] = field(default_factory=dict)
    dropped: dict[str, int] = field(default_factory=dict)
    tail_padding: int = 0
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class SplitTask:
    """A split to plan."""

    name: str
    corpus: Corpus
    is_training: bool
    job_size: int  # about how many tokens one job should write
    stages: Stages


# Stores a sidecar from its name, its bytes and its file extension.
AddSidecar = Callable[[str, bytes, str], StoredFile]


class Planner(ABC):
    """Cuts each split into jobs, and says which columns they write. Subclasses are frozen dataclasses."""

    keeps_rows: ClassVar[bool] = False  # each row that is read becomes one row of the output
    only_cuts: ClassVar[bool] = False  # it adds no token, so any per-token column can travel without a fill value
    packs: ClassVar[bool] = False

    @abstractmethod
    def rows_are(self, kinds: Sequence[RowsAre | None]) -> RowsAre | None:
        """What the output's rows are, given what the rows of each source are."""

    @abstractmethod
    def reads(self, others: Sequence[pa.Field], of_documents: bool) -> list[pa.Field]:
        """What its jobs need beside the tokens: some of the sources' `others`, and bookkeeping columns."""

    @abstractmethod
    def schema(self, stored: pa.Schema, along: Sequence[pa.Field]) -> pa.Schema:
        """The output's columns. `along` has the token column first, and then the per-token columns."""

    def columns_with_nulls(self, names: Sequence[str], in_sources: Collection[str]) -> list[str]:
        """Those of the output's per-document columns that hold a null."""
        return [name for name in names if name in in_sources]

    @abstractmethod
    def plan(self, split: SplitTask) -> SplitPlan: ...

    def why_empty(self, plan: SplitPlan) -> tuple[str, str]:
        """The problem and the fix, for a split that gets no row."""
        return "no row is left to write", "Raise --max-tokens above the length of the first document."

    def describe(self, config: Config, add_sidecar: AddSidecar) -> Config:
        """The written config, with the facts that `unpack` and a later `pack` need."""
        return config
