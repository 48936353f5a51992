"""From a `RunSpec` to the jobs that make the output: scan, steps, planner. A run, a dry run and `load` share it."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from tokenbale._base import skips
from tokenbale._base.errors import DataError
from tokenbale._execution.stages import Scratch, Stages
from tokenbale._model.config import Dropped, Ledger, Separators, SourceRecord, TextRecord
from tokenbale._model.corpus import ADDED_BOS, ADDED_EOS, Corpus, Counts, Span
from tokenbale._model.parts import Part, RowsAre
from tokenbale._pipeline import notes
from tokenbale._pipeline.planners.base import SplitPlan, SplitTask
from tokenbale._pipeline.planners.joining import JoinedJob
from tokenbale._pipeline.scan import other_columns, row_kinds, schemas
from tokenbale._pipeline.scan.results import Scan
from tokenbale._pipeline.scan.scan import scan_all
from tokenbale._pipeline.scan.tokenizing import TextCounts
from tokenbale._pipeline.spec import RunSpec
from tokenbale._pipeline.steps.base import LedgerEntry, Selection, joined
from tokenbale._pipeline.steps.filtering import Measured
from tokenbale.converters.base import Writer

_SMALLEST_JOB, _LARGEST_JOB = 125_000_000, 250_000_000  # tokens, which make a Parquet file of 120 to 250 MB
_SHARDS_IN_A_JOB = 8


@dataclass(frozen=True)
class Plan:
    splits: dict[str, SplitPlan]
    taken: Counts  # of the rows that the steps passed to the planner
    dropped: tuple[LedgerEntry, ...]  # by the steps
    schema: pa.Schema
    writer: Writer
    rows_are: RowsAre | None
    separators: Separators
    sources: tuple[SourceRecord, ...]
    text: TextRecord | None
    skipped: tuple[skips.Skip, ...]
    notes: tuple[str, ...]
    report: dict[str, Any]  # the steps' own keys
    hashes: tuple[Scratch, ...]

    def ledger(self, added: Sequence[Mapping[str, int]] = (), dropped: Sequence[Mapping[str, int]] = ()) -> Ledger:
        """The ledger that the scan, the steps and the planner give, together with what the jobs added and dropped."""
        gains = Counter({"eos": self.taken.eos, "bos": self.taken.bos})
        losses = Counter({"source_padding": self.taken.padding})
        documents = Counter[str]()
        for entry in self.dropped:
            losses[entry.reason] += entry.tokens
            documents[entry.reason] += entry.documents
        read = self.taken.own_tokens + losses.total()
        for counts in (*added, *(split.added for split in self.splits.values())):
            gains.update(counts)
        for counts in (*dropped, *(split.dropped for split in self.splits.values())):
            losses.update(counts)
        written = read + gains.total() - losses.total()
        return Ledger(read, gains.total(), losses.total(), written, dict(+gains), dict(+losses), dict(+documents))


@dataclass
class _StepResults:
    """What all the steps together did."""

    selection: Selection
    dropped: list[LedgerEntry] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    report: dict[str, Any] = field(default_factory=dict)
    hashes: list[Scratch] = field(default_factory=list)
    # If a step takes only so many tokens: by source, how many it took, and how many there were.
    drawn: tuple[int, ...] | None = None
    offered: tuple[int, ...] = ()


def make_plan(spec: RunSpec, stages: Stages, job_size: int | None = None, *, held_bytes: int = 0) -> Plan:
    """Scan the sources, run the steps, and cut what is left into jobs. No output row is made yet."""
    found_notes = list(spec.notes)
    scans = scan_all(spec, stages, held_bytes)
    _require_read(scans)
    kinds = row_kinds.of_all(spec.separators, scans, found_notes)
    rows_are = spec.planner.rows_are(kinds)
    of_documents = set(kinds) - {None} == {"documents"}
    spans = [_spans(spec, number, scan, kind) for number, (scan, kind) in enumerate(zip(scans, kinds, strict=True))]
    totals = [Counts.total(span.counts for own in splits.values() for span in own) for splits in spans]
    per_token = other_columns.travelling(spec, scans, any(total.eos or total.bos for total in totals), found_notes)

    stored = schemas.stored(spec, scans)
    empty = Corpus((), schemas.working(spec, stored, per_token, of_documents), spec.column, per_token)
    schema = schemas.output(spec, scans, stored, empty.schema, per_token)
    with_nulls = schemas.with_nulls(spec, scans, schema, per_token)
    writer = spec.writer(schema, with_nulls, dense=_is_dense(spec, scans, schema))

    steps = _run_steps(spec, _first_selection(spec, scans, spans, empty, of_documents), stages)
    found_notes += steps.notes
    corpora = _filled_splits(spec, steps.selection, steps.dropped, found_notes)
    if not writer.needs_little_memory:
        for piece in (piece for scan in scans for pieces in scan.splits.values() for piece in pieces):
            piece.part.held.keep_within_allowance()
    splits = {}
    for name, corpus in corpora.items():
        size = job_size or _job_size(spec, corpus, writer)
        splits[name] = _plan_split(
            spec, SplitTask(name, corpus, name == steps.selection.training, size, stages), writer
        )
    found_notes += notes.on_reading(spec, scans)
    for scan, kind in zip(scans, kinds, strict=True):
        found_notes += notes.on_joined_rows(spec, scan, kind)
    found_notes += notes.on_columns(spec, stored, empty, schema, writer)
    found_notes += [note for split in splits.values() for note in split.notes]
    found_notes += notes.on_short_additions(spec, splits)

    taken = Counts.total(corpus.counts for corpus in corpora.values())
    padding = taken.padding if steps.drawn else sum(total.padding for total in totals)
    plan = Plan(
        splits=splits,
        taken=replace(taken, padding=padding + sum(scan.text.padding for scan in scans)),
        dropped=tuple(steps.dropped),
        schema=schema,
        writer=writer,
        rows_are=rows_are,
        separators=_separators_to_record(spec, kinds),
        sources=tuple(_source_record(number, scan, totals[number], steps) for number, scan in enumerate(scans)),
        text=_text_record(spec, scans),
        skipped=tuple(skip for scan in scans for skip in scan.skipped),
        notes=tuple(dict.fromkeys(found_notes)),
        report=steps.report,
        hashes=tuple(steps.hashes),
    )
    require_rows(spec, plan, {name: split.rows for name, split in splits.items()})
    return plan


def _first_selection(
    spec: RunSpec, scans: Sequence[Scan], spans: Sequence[dict[str, list[Span]]], empty: Corpus, of_documents: bool
) -> Selection:
    """Every document that was scanned, with a corpus for each source in each split."""
    names = [name for scan, own in zip(scans, spans, strict=True) for name in own if own[name] or not scan.is_whole]
    splits = {name: tuple(_corpus(empty, own.get(name, ()), spec) for own in spans) for name in dict.fromkeys(names)}
    labels = tuple(source.label for source in spec.sources)
    return Selection(splits, spec.training_split(splits), labels, of_documents)


def _run_steps(spec: RunSpec, selection: Selection, stages: Stages) -> _StepResults:
    results = _StepResults(selection)
    for step in spec.steps:
        result = step.run(results.selection, stages)
        if result.drawn:
            results.drawn = result.drawn
            results.offered = results.selection.offered
        results.selection = result.selection
        results.dropped += result.dropped
        results.notes += result.notes
        results.report |= result.report
        results.hashes += result.hashes
    return results


def require_rows(spec: RunSpec, plan: Plan, rows: Mapping[str, int | None]) -> None:
    """Refuse a split without rows. An addition may be too small for one, and its ledger then says so."""
    for name, count in rows.items():
        if count == 0 and spec.earlier is None:
            label = spec.sources[0].label
            where = f"{label}, split {name!r}" if len(rows) > 1 else label
            problem, fix = spec.planner.why_empty(plan.splits[name])
            raise DataError(where, problem, fix)


def _require_read(scans: Sequence[Scan]) -> None:
    for scan in scans:
        if scan.is_whole and not scan.pieces:
            raise DataError(
                scan.source.source.root, "it holds no row that can be read", "Check the path and the records."
            )


def _spans(spec: RunSpec, number: int, scan: Scan, kind: RowsAre | None) -> dict[str, list[Span]]:
    """The source's counted parts, by split, now that it is known which separators they get."""
    eos, bos = row_kinds.separators_to_add(spec.separators, scan, kind)
    first_source = len(spec.earlier.config.packed_from) if spec.earlier else 0
    unpadded = scan.unpadded
    splits: dict[str, list[Span]] = {}
    for name, pieces in scan.splits.items():
        spans = splits.setdefault(name, [])
        first = 0
        for piece in pieces:
            counts = piece.found.counts
            unadded = Counts(eos=counts.eos if eos is None else 0, bos=counts.bos if bos is None else 0)
            counts = counts.less(replace(unadded, tokens=unadded.eos + unadded.bos))
            part: Part = replace(
                piece.part, eos=eos, bos=bos, source=first_source + number, first_row=first, unpadded=unpadded
            )
            if piece.found.scratch:
                marks = (0 if eos is None else ADDED_EOS) | (0 if bos is None else ADDED_BOS)
                part = Measured(part, piece.found.scratch[0].path, counts.rows, first, marks)
            spans.append(Span(part, counts))
            first += counts.rows
    return splits


def _corpus(empty: Corpus, spans: Sequence[Span], spec: RunSpec) -> Corpus:
    """The spans under the schema that all sources share."""
    found = tuple(item.name for item in empty.per_token[len(spec.per_token) :])

    def shared(part: Any) -> Part:
        if isinstance(part, Measured):
            return replace(part, inner=shared(part.inner))
        return replace(part, schema=empty.schema, per_token=empty.per_token, own_per_token=part.own_per_token + found)

    return empty.of(Span(shared(span.part), span.counts) for span in spans)


def _filled_splits(
    spec: RunSpec, selection: Selection, dropped: Sequence[LedgerEntry], found_notes: list[str]
) -> dict[str, Corpus]:
    """Each split as one corpus, without those from which the steps dropped every document."""
    corpora = {}
    for name, own in selection.splits.items():
        corpus = joined(own)
        reasons = dict.fromkeys(entry.reason for entry in dropped if entry.split == name)
        if corpus.spans or not (reasons or spec.earlier):
            corpora[name] = corpus
        elif name == selection.training and not spec.earlier:
            problem = f"every document of the split {name!r} was dropped ({', '.join(reasons)})"
            raise DataError(", ".join(selection.labels), problem, "Check the options that drop documents.")
        elif reasons:
            found_notes.append(
                f"Every document of the split {name!r} was dropped ({', '.join(reasons)}), so it got no rows."
            )
    return corpora


def _plan_split(spec: RunSpec, task: SplitTask, writer: Writer) -> SplitPlan:
    split = spec.planner.plan(task)
    if spec.decoder and spec.column:
        from tokenbale._pipeline.planners.decoding import DecodingJob

        split = replace(split, jobs=[DecodingJob(job, spec.column, spec.decoder) for job in split.jobs])
    if writer.has_one_shard and spec.column:
        split = replace(split, jobs=[JoinedJob(tuple(split.jobs), spec.column)])
    return split


def _is_dense(spec: RunSpec, scans: Sequence[Scan], schema: pa.Schema) -> bool:
    """Whether no list in any written column is null or empty."""
    if spec.planner.packs:
        return True
    return (
        spec.planner.keeps_rows
        and len(schema) == 1
        and all(piece.found.shortest for scan in scans for piece in scan.pieces)
    )


def _job_size(spec: RunSpec, corpus: Corpus, writer: Writer) -> int:
    """About how many tokens one job writes. The number of workers has no say, so that it cannot change the files."""
    weight = max(corpus.counts.weight, 1)
    size = min(max(weight // 32, _SMALLEST_JOB), _LARGEST_JOB)
    if weight < 32 * size:  # a few jobs share out evenly over 2, 4 or 8 cores only as a power of two
        size = max(weight >> round(math.log2(max(weight / size, 1))), size // 2) + 64
    if spec.output.files.shard_size is None:
        return size
    shard = max(writer.shard_size // (writer.token_dtype.itemsize if spec.column else 2), 2)
    return shard * min(max(size // shard, 1), _SHARDS_IN_A_JOB)


def _separators_to_record(spec: RunSpec, kinds: Sequence[RowsAre | None]) -> Separators:
    separators = spec.separators
    if separators.adds_eos and ("documents" in kinds or separators.eos_is_given):
        return replace(separators.to_record, eos=separators.eos)
    return separators.to_record


def _source_record(number: int, scan: Scan, total: Counts, steps: _StepResults) -> SourceRecord:
    source = scan.source.source
    dropped = dict[str, Dropped]()
    own = [entry for entry in steps.dropped if entry.source == number]
    for entry in own:
        before = dropped.get(entry.reason, Dropped(0, 0))
        dropped[entry.reason] = Dropped(before.documents + entry.documents, before.tokens + entry.tokens)
    kept = total.tokens - sum(entry.tokens + entry.separators for entry in own)
    return SourceRecord(
        source.label,
        source.format,
        total.rows,
        total.tokens,
        used_tokens=steps.drawn[number] if steps.drawn else kept,
        training_tokens=steps.offered[number] if steps.drawn else None,
        is_whole=scan.is_whole,
        separators=total.eos + total.bos,
        dropped=dropped,
        hub_id=source.hub_id,
        license=source.license,
        language=source.language,
    )


def _text_record(spec: RunSpec, scans: Sequence[Scan]) -> TextRecord | None:
    tokenizer = next((source.tokenizer for source in spec.sources if source.tokenizer), None)
    if tokenizer is None:
        return None
    counts = sum((scan.text for scan in scans), TextCounts())
    special = sum(counts.special_strings.values()) + sum(counts.chat.special_strings.values())
    return TextRecord(counts.tokens, counts.unknown_tokens, special, tokenizer.special_tokens)
