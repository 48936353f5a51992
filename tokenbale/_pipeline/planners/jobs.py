"""A job is a run of output rows that one task makes alone. A planner cuts a corpus into jobs."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field

import pyarrow as pa

from tokenbale._model.corpus import Corpus


@dataclass(frozen=True)
class Output:
    rows: pa.Table  # the token column may be any list of integers
    origins: pa.Table | None = None
    added: dict[str, int] = field(default_factory=dict)  # tokens, by reason, where the plan could not know them
    dropped: dict[str, int] = field(default_factory=dict)


class Job(ABC):
    """Subclasses are frozen dataclasses that hold no rows."""

    @property
    @abstractmethod
    def size(self) -> int:
        """About how many tokens it writes, or rows where there are none."""

    @abstractmethod
    def outputs(self) -> Iterator[Output]: ...


@dataclass(frozen=True)
class Layout:
    """The jobs of one split."""

    jobs: list[Job]
    rows: int | None = None  # None where only the jobs can tell
    added: dict[str, int] = field(default_factory=dict)
    dropped: dict[str, int] = field(default_factory=dict)
    tail_padding: int = 0
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Packing:
    length: int
    tail: str
    pad: int | None
    row_bos: int | None = None
    seed: int = 0
    traces: bool = True  # rows are documents, so their origins are kept


@dataclass(frozen=True)
class CopyJob(Job):
    corpus: Corpus

    @property
    def size(self) -> int:
        return self.corpus.tokens if self.corpus.column else self.corpus.counts.rows

    def outputs(self) -> Iterator[Output]:
        return (Output(self.corpus.read(span)) for span in self.corpus.spans)


def copy(corpus: Corpus, job_size: int) -> Layout:
    return Layout([CopyJob(corpus.pick(group)) for group in corpus.groups(job_size)], corpus.counts.rows)
