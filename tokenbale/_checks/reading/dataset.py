"""A source with what is known of it beforehand, and what reading it shows. `inspect` and `verify` start here."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property

from tokenbale._base.errors import DataError
from tokenbale._base.quantities import plural
from tokenbale._checks.reading.evidence import Evidence, separator_doubts
from tokenbale._checks.reading.parts import Examined, Questions, examine
from tokenbale._checks.reading.survey import readable_columns
from tokenbale._execution.executors import Executor
from tokenbale._model.columns import steers_training, token_column
from tokenbale._model.manifest import Separators, TokenizerRecord
from tokenbale._model.parts import Source, look_packed
from tokenbale._model.tally import Tally
from tokenbale._options.options import Options

_TOO_SMALL_TO_REPEAT = 32  # tokens, or rows of a table that has none


@dataclass(frozen=True)
class Subject:
    source: Source
    options: Options
    tokenizer: TokenizerRecord | None  # the user's, or else the manifest's

    @staticmethod
    def of(source: Source, options: Options, given: TokenizerRecord | None = None) -> "Subject":
        return Subject(source, options, given or source.tokenizer)

    @cached_property
    def column(self) -> str | None:
        source, asked = self.source, self.options.column
        if source.config and asked is None:
            return source.config.column
        if source.problems and not len(source.schema):
            return None
        try:
            return token_column(source.schema, asked, source.root)
        except DataError:
            return None  # a column that is never read; `verify` reports it among the rest

    @cached_property
    def separators(self) -> Separators:
        recorded = self.source.config.separators if self.source.config else Separators()
        if self.options.eos != "auto":
            return replace(recorded, eos=self.options.eos if isinstance(self.options.eos, int) else None)
        packed_without = self.source.config is not None and self.source.config.recipe.get("eos") == "none"
        if recorded.eos is None and self.tokenizer and not packed_without:
            return replace(recorded, eos=self.tokenizer.eos)
        return recorded

    def rows_are(self, tally: Tally | None) -> str | None:
        """As the user, the format or the manifest says, or else as the rows' lengths suggest."""
        if self.column is None:
            return None
        if stated := self.options.input_rows or self.source.rows_are:
            return stated
        if tally is None or not tally.rows:
            return None
        return "packed" if look_packed(tally.rows, tally.shortest, tally.longest) else "documents"

    def read(self, executor: Executor, title: str, *, digest: bool) -> "Reading":
        check_ids = self.column is not None and not steers_training(self.source.schema.field(self.column))
        largest = self.tokenizer.largest_id if self.tokenizer else None
        columns = readable_columns(self.source)
        questions = Questions(columns, self.column, self.separators.eos, check_ids, largest, digest)
        return Reading(self, examine(self.source, questions, executor, title))


@dataclass(frozen=True)
class Reading:
    subject: Subject
    splits: dict[str, list[Examined]]

    @cached_property
    def parts(self) -> list[Examined]:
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
    def is_whole(self) -> bool:
        return not (self.damage or self.subject.source.problems)

    @property
    def holds_documents(self) -> bool:
        return self.subject.rows_are(self.tally) == "documents"

    def doubts(self) -> list[str]:
        """Likely mistakes in files that are sound."""
        doubts = []
        if self.subject.column and self.subject.options.eos != "none":
            doubts += separator_doubts(self.evidence, self.subject.separators, documents=self.holds_documents)
        if misread := [part for part in self.parts if part.width_doubt]:
            others = len({part.where for part in misread}) - 1
            where = misread[0].where + (f" and {plural(others, 'other file')}" if others else "")
            doubts.append(
                f"Wrong width: in {where}, {misread[0].width_doubt}. "
                "Where the files declare no type, give it with --input-dtype."
            )
        return doubts + self._repeats()

    def _repeats(self) -> list[str]:
        alike = defaultdict(list)
        for part in self.parts:
            if not part.damage and max(part.tally.tokens, part.tally.rows) >= _TOO_SMALL_TO_REPEAT:
                alike[part.fingerprint].append(part.where)
        pairs = dict.fromkeys((first, later) for first, *rest in alike.values() for later in rest)
        return [
            f"Repeated shard: {later} holds rows that {'it' if later == first else first} has already given."
            for first, later in pairs
        ]
