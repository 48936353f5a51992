"""One job in place of several, for a format that has one file for each split."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from tokenbale._model.ragged import lengths_of
from tokenbale._pipeline.planners.base import Job, Output
from tokenbale._sources import origins


@dataclass(frozen=True)
class JoinedJob(Job):
    jobs: tuple[Job, ...]
    column: str

    @property
    def size(self) -> int:
        return sum(job.size for job in self.jobs)

    def outputs(self) -> Iterator[Output]:
        written = 0
        for job in self.jobs:
            start = written  # each job counts the places in its origins from its own first token
            for output in job.outputs():
                written += int(lengths_of(output.rows[self.column]).sum())
                if output.origins is None:
                    yield output
                else:
                    yield replace(output, origins=origins.moved(output.origins, start))
