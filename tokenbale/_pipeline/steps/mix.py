"""So many tokens from each source, in whole documents, interleaved by how far each has got through its share."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa

from tokenbale._base import limits
from tokenbale._base.errors import UsageError
from tokenbale._base.quantities import plural
from tokenbale._execution.stages import Stages
from tokenbale._model import tables
from tokenbale._model.corpus import Corpus, Counts, Span, Window
from tokenbale._model.parts import Part
from tokenbale._pipeline.steps.base import Selection, Step, StepResult, joined

_PARTS_IN_A_TASK = 8  # neighbours share the spans that they read


@dataclass(frozen=True)
class Share:
    window: Window
    tokens: int  # of the whole share
    may_exceed: bool  # its last document may end past it


@dataclass(frozen=True)
class Mixed(Part):
    shares: tuple[Share, ...]

    @property
    def where(self) -> str:
        return next(span.part.where for share in self.shares for span in share.window.near.spans)

    def pieces(self) -> list[tuple[int, pa.Table, np.ndarray]]:
        """A share's number, some of its rows, and how far through the share each starts."""
        return [
            (number, table, positions / share.tokens)
            for number, share in enumerate(self.shares)
            for table, positions in share.window.rows(end_by=None if share.may_exceed else share.tokens, again=True)
        ]

    def read(self, columns: Sequence[str]) -> pa.Table:
        _, pieces, progress = zip(*self.pieces(), strict=True)
        return tables.take(
            tables.concat(pieces).select(list(columns)), np.argsort(np.concatenate(progress), kind="stable")
        )


@dataclass(frozen=True)
class _Counted:
    parts: tuple[tuple[Counts, ...], ...]  # by part, then by share


def _count(parts: list[Mixed]) -> _Counted:
    def by_share(part: Mixed) -> tuple[Counts, ...]:
        counted = [(at, Counts.of(table, part.shares[at].window.near.column)) for at, table, _ in part.pieces()]
        return tuple(Counts.total(item for at, item in counted if at == number) for number in range(len(part.shares)))

    return _Counted(tuple(map(by_share, parts)))


def token_shares(total: int, weights: Sequence[float]) -> tuple[int, ...]:
    """Whole numbers that add up to `total`, in proportion to the weights."""
    ends = [round(total * sum(weights[:at]) / sum(weights)) for at in range(len(weights) + 1)]
    return tuple(stop - start for start, stop in pairwise(ends))


@dataclass(frozen=True)
class Mix(Step):
    """Interleaves the sources so that each has its share of the training tokens."""

    weights: tuple[float, ...]
    max_tokens: int | None  # without it, the mix is as large as the sources allow
    may_repeat: bool
    may_exceed: bool  # the last document may end past a share, because the planner cuts at the very token

    reads_everything = False

    def run(self, selection: Selection, stages: Stages) -> StepResult:
        corpora = [joined([corpus]) for corpus in selection.splits[selection.training]]
        targets = self._targets(selection.offered)
        for label, tokens, target in zip(selection.labels, selection.offered, targets, strict=True):
            if not target or not tokens or (tokens < target and not self.may_repeat):
                raise UsageError(
                    f"{label} has {plural(tokens, 'token')} to train on, and its share is {target:,}. "
                    "Change --weights or --max-tokens, or add --repeat to read it again."
                )
        corpus, used = _interleaved(corpora, targets, self.may_exceed, stages)
        if 0 in used:
            label = selection.labels[used.index(0)]
            raise UsageError(f"The first document of {label} is longer than its whole share. Raise --max-tokens.")
        return StepResult(selection.with_splits({selection.training: (corpus,)}), drawn=tuple(used))

    def _targets(self, offered: Sequence[int]) -> Sequence[int]:
        if self.max_tokens:
            return token_shares(self.max_tokens, self.weights)
        pairs = list(zip(offered, self.weights, strict=True))
        scale = min(tokens / weight for tokens, weight in pairs)
        return [min(round(scale * weight), tokens) for tokens, weight in pairs]


@dataclass(frozen=True)
class Take(Step):
    """Takes the first tokens of the training split."""

    max_tokens: int
    may_repeat: bool
    may_exceed: bool

    reads_everything = False

    def run(self, selection: Selection, stages: Stages) -> StepResult:
        whole = joined(selection.splits[selection.training])
        offered = selection.offered
        if whole.tokens <= self.max_tokens and not (self.may_repeat and whole.tokens):
            note = f"The sources hold {plural(whole.tokens, 'token')}, fewer than --max-tokens."
            return StepResult(selection, drawn=offered, notes=(note,) if whole.tokens < self.max_tokens else ())
        corpus, (total,) = _interleaved([whole], [self.max_tokens], self.may_exceed, stages)
        taken = selection.with_splits({selection.training: (corpus,)})
        if selection.merged_from:
            note = "The sources were shuffled together, so the tokens used from each one are an estimate."
            drawn = tuple(tokens * total // sum(offered) for tokens in offered)
            return StepResult(taken, drawn=drawn, notes=(note,) if len(offered) > 1 else ())
        epochs, rest = divmod(total, whole.tokens)
        drawn = tuple(
            epochs * tokens + min(max(rest - sum(offered[:at]), 0), tokens) for at, tokens in enumerate(offered)
        )
        return StepResult(taken, drawn=drawn)


def _interleaved(
    corpora: Sequence[Corpus], targets: Sequence[int], may_exceed: bool, stages: Stages
) -> tuple[Corpus, list[int]]:
    """The mix and the tokens taken from each corpus. One that has fewer than its target is read again."""
    repeated = [
        corpus.of(corpus.spans * -(-target // corpus.tokens)) for corpus, target in zip(corpora, targets, strict=True)
    ]
    whole: tuple[Span, ...] = ()
    if len(corpora) == 1:  # only its last span has to be cut
        whole = repeated[0].spans[: int(np.searchsorted(repeated[0].starts[1:], targets[0], "right"))]
        targets = [targets[0] - int(repeated[0].starts[len(whole)])]
        repeated = [repeated[0].of(repeated[0].spans[len(whole) :])]
    weight = sum(
        item.counts.weight * target // max(item.tokens, 1) for item, target in zip(repeated, targets, strict=True)
    )
    count = -(-weight // (limits.PART_BYTES // 4))
    parts = [
        Mixed(
            tuple(
                Share(item.window(target * at // count, target * (at + 1) // count), target, may_exceed)
                for item, target in zip(repeated, targets, strict=True)
            )
        )
        for at in range(count)
    ]
    tasks = [parts[at : at + _PARTS_IN_A_TASK] for at in range(0, count, _PARTS_IN_A_TASK)]
    counts = [item for counted in stages.map("Mixing", _count, tasks, _Counted) for item in counted.parts]
    used = [sum(item[number].tokens for item in counts) for number in range(len(corpora))]
    used[0] += sum(span.counts.tokens for span in whole)
    spans = (Span(part, Counts.total(item)) for part, item in zip(parts, counts, strict=True))
    return corpora[0].of([*whole, *(span for span in spans if span.counts.rows)]), used
