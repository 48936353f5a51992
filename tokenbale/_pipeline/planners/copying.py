"""Rows that are written as they were read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from tokenbale._base.errors import UsageError
from tokenbale._model.columns import SEQ_LENGTHS
from tokenbale._model.config import Config, Origins, Padding, Split
from tokenbale._model.corpus import MARKS, Corpus
from tokenbale._model.parts import RowsAre, Source
from tokenbale._pipeline.planners.base import AddSidecar, Job, Output, Planner, SplitPlan, SplitTask
from tokenbale._sources import origins
from tokenbale._sources.hashed_files import hashed_file
from tokenbale._storage import storage
from tokenbale.converters.shared.tables.unify import list_like


@dataclass(frozen=True)
class CopyJob(Job):
    corpus: Corpus

    @property
    def size(self) -> int:
        return self.corpus.tokens if self.corpus.column else self.corpus.counts.rows

    def outputs(self) -> Iterator[Output]:
        return (Output(self.corpus.read(span)) for span in self.corpus.spans)


@dataclass(frozen=True)
class Copier(Planner):
    sources: tuple[Source, ...]
    with_segments: tuple[bool, ...]  # for each source, whether its `seq_lengths` are copied
    unwanted: frozenset[str]  # the columns to drop, casefolded
    adds_separators: bool
    keeps_order: bool  # no row is dropped, moved or tokenized
    first_source: int = 0  # above 0 where the run appends

    keeps_rows = True

    def rows_are(self, kinds: Sequence[RowsAre | None]) -> RowsAre | None:
        read = [(kind, has) for kind, has in zip(kinds, self.with_segments, strict=True) if kind]
        if len({has for _, has in read}) > 1:
            raise UsageError(
                "Only some sources have a column seq_lengths, and one dataset cannot say which row is which. "
                "Convert them separately, or join them with `pack`."
            )
        if len({kind == "documents" for kind, _ in read}) > 1:
            raise UsageError(
                "Some sources hold packed rows and others hold documents. One dataset cannot say which row is which. "
                "Convert them separately, join them with `pack`, or give --input-rows."
            )
        if len({kind for kind, _ in read}) > 1:
            return "packed"
        return read[0][0] if read else None

    def reads(self, others: Sequence[pa.Field], of_documents: bool) -> list[pa.Field]:
        return [*others, pa.field(MARKS, pa.uint8())]

    def schema(self, stored: pa.Schema, along: Sequence[pa.Field]) -> pa.Schema:
        for field in along:
            old = stored.field(field.name)
            kind = list_like(old.type, field.type.value_type)
            if self.adds_separators and pa.types.is_fixed_size_list(kind):
                kind = pa.list_(kind.value_type)
            stored = stored.set(stored.get_field_index(field.name), old.with_type(kind))
        return stored

    def plan(self, split: SplitTask) -> SplitPlan:
        corpus = split.corpus
        return SplitPlan([CopyJob(corpus.pick(group)) for group in corpus.groups(split.job_size)], corpus.counts.rows)

    def describe(self, config: Config, add_sidecar: AddSidecar) -> Config:
        """Packed rows that were only copied keep the record of their padding and of their documents."""
        packed = [source.config for source in self.sources if source.config and source.config.rows_are == "packed"]
        if not packed:
            return config
        assert config.ledger
        is_copy = self.keeps_order and len(packed) == len(self.sources)
        is_copy = is_copy and config.rows_are == "packed" and not config.ledger.added
        hides_padding = any(
            old.untracked_padding
            or (old.separators.pad is not None and SEQ_LENGTHS in self.unwanted and SEQ_LENGTHS in old.schema.names)
            or (not is_copy and any(split.padded_rows for split in old.splits.values()))
            for old in packed
        )
        notes = list(config.notes)
        if hides_padding:
            notes.append("The rows hold padding, and its place is no longer recorded.")
        if not is_copy and any(old.origins_files for old in packed):
            notes.append("The packed rows changed, so the record of their documents was not carried over.")
        config = replace(config, untracked_padding=hides_padding, notes=tuple(notes))
        return self._with_records(config, packed, add_sidecar) if is_copy else config

    def _with_records(self, config: Config, packed: list[Config], add_sidecar: AddSidecar) -> Config:
        lengths = {old.row_length for old in packed}
        columns = {tuple(origins.fields_of(source)) for source in self.sources}
        is_alike = len(lengths) == len(columns) == 1 and len({bool(old.origins_files) for old in packed}) == 1
        if not is_alike and any(old.origins_files for old in packed):
            note = "The sources differ in row length or columns, so the record of their documents was not carried over."
            config = replace(config, notes=(*config.notes, note))
        paddings = [old.padding_tokens for old in packed]
        return replace(
            config,
            splits={
                name: self._split(name, split, add_sidecar if is_alike else None)
                for name, split in config.splits.items()
            },
            row_length=lengths.pop() if len(lengths) == 1 else None,
            packed_from=tuple(name for old in packed for name in old.packed_from),
            lost_tokens=sum(old.lost_tokens for old in packed),
            padding_tokens=None if None in paddings else sum(filter(None, paddings)),
            document_lengths=packed[0].document_lengths if len(packed) == 1 else (),
        )

    def _split(self, name: str, split: Split, add_sidecar: AddSidecar | None) -> Split:
        """The written split, with the padding and the origins of each source moved to where its rows now are."""
        rows = 0
        tokens = 0
        first_source = self.first_source
        padding, files = list[Padding](), list[Origins]()
        for source in self.sources:
            assert source.config
            old = source.config.splits.get(name, Split(()))
            padding += [Padding(rows + row, count) for row, count in old.padded_rows.items()]
            if add_sidecar:
                for item in old.origins:
                    data = origins.copy(hashed_file(source.root, item.file), self.unwanted, first_source)
                    stem = storage.name(item.file.path).rpartition("-")[0]
                    files.append(
                        Origins(add_sidecar(stem, data, origins.EXTENSION), tokens + item.start, tokens + item.stop)
                    )
            rows, tokens = rows + old.tally.rows, tokens + old.tally.tokens
            first_source += len(source.config.packed_from)
        return Split.with_padding(split.shards, tuple(files), padding)
