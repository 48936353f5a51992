"""What a dataset turns out to hold when every row is read."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property, partial

from tokenbale._base.errors import DataError
from tokenbale._base.quantities import plural
from tokenbale._checks.reading.dataset import Dataset
from tokenbale._checks.reading.evidence import Evidence, separator_warnings
from tokenbale._checks.reading.labels import SHIFTED_WARNING, are_shifted
from tokenbale._checks.reading.parts import PartContents, PartReading, read_part
from tokenbale._checks.reading.survey import progress_total, readable_columns
from tokenbale._execution.executors import Executor, run_all
from tokenbale._model.columns import steers_training
from tokenbale._model.tally import Tally
from tokenbale._model.training_counts import TrainingCounts

_TOO_SMALL_TO_REPEAT = 32  # tokens, or rows of a table without tokens; smaller shards may be equal by chance


@dataclass(frozen=True)
class Contents:
    dataset: Dataset
    splits: dict[str, list[PartContents]]

    @cached_property
    def parts(self) -> list[PartContents]:
        return [part for parts in self.splits.values() for part in parts]

    @cached_property
    def tally(self) -> Tally:
        return Tally.total(part.tally for part in self.parts)

    @cached_property
    def evidence(self) -> Evidence:
        evidence = Evidence()
        for part in self.parts:
            evidence.add(part.evidence)
        return evidence

    @property
    def damage(self) -> list[DataError]:
        return [part.damage for part in self.parts if part.damage]

    @property
    def is_complete(self) -> bool:
        """Whether every row could be read."""
        return not (self.damage or self.dataset.source.problems)

    @property
    def holds_documents(self) -> bool:
        return self.dataset.rows_are(self.tally) == "documents"

    @property
    def trained_tokens(self) -> int | None:
        """How many tokens the labels or loss masks leave to train on. None if there are neither."""
        counts = [part.labels.trained_tokens for part in self.parts if part.labels.trained_tokens is not None]
        return sum(counts) if counts else None

    @property
    def training(self) -> TrainingCounts:
        return TrainingCounts.total(part.training for part in self.parts)

    @cached_property
    def labels_are_shifted(self) -> bool:
        return are_shifted([part.labels for part in self.parts])

    def label_faults(self) -> list[DataError]:
        return [fault for part in self.parts for fault in part.labels.faults(shifted=self.labels_are_shifted)]

    def warnings(self) -> list[str]:
        """Likely mistakes in files that are sound."""
        warnings = []
        if self.dataset.column and self.dataset.hints.eos != "none":
            config = self.dataset.source.config
            warnings += separator_warnings(
                self.evidence,
                self.dataset.separators,
                documents=self.holds_documents,
                has_conversations=bool(config and config.chat),
            )
        if self.labels_are_shifted:
            warnings.append(SHIFTED_WARNING)
        return warnings + self._wrong_widths() + self._repeated_shards()

    def _wrong_widths(self) -> list[str]:
        parts = [part for part in self.parts if part.wrong_width]
        if not parts:
            return []
        where = parts[0].where
        other_files = len({part.where for part in parts}) - 1
        if other_files:
            where += f" and {plural(other_files, 'other file')}"
        return [
            f"Wrong width: in {where}, {parts[0].wrong_width}. "
            "If the files do not state the type of their ids, give it with --input-dtype."
        ]

    def _repeated_shards(self) -> list[str]:
        files_by_content = defaultdict(list)
        for part in self.parts:
            if not part.damage and max(part.tally.tokens, part.tally.rows) >= _TOO_SMALL_TO_REPEAT:
                files_by_content[part.fingerprint].append(part.where)
        warnings = []
        for first, *others in files_by_content.values():
            for later in others:
                if later == first:
                    warnings.append(f"Repeated shard: {later} holds a long run of rows twice.")
                else:
                    warnings.append(f"Repeated shard: {later} holds the same rows as {first}.")
        return list(dict.fromkeys(warnings))


def read_contents(
    dataset: Dataset, executor: Executor, title: str, *, digest: bool, for_trainer: bool = False
) -> Contents:
    """Read every part. Damage ends the reading of its own part only."""
    source, column = dataset.source, dataset.column
    reading = PartReading(
        columns=readable_columns(source),
        token_column=column,
        ignored_columns=dataset.hints.ignored_columns,
        eos=dataset.separators.eos,
        checks_ids=column is not None and not steers_training(source.schema.field(column)),
        largest_id=dataset.tokenizer.largest_id if dataset.tokenizer else None,
        digest=digest,
        for_trainer=for_trainer,
    )
    found = iter(run_all(executor, title, partial(read_part, reading), source.parts, *progress_total(source)))
    return Contents(dataset, {split: [next(found) for _ in parts] for split, parts in source.splits.items()})
