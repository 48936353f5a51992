"""The first pass: every part of a source is read, checked and counted."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from tokenbale._base import progress
from tokenbale._execution.executors import Threads
from tokenbale._execution.spill import write_spill
from tokenbale._execution.stages import Stages
from tokenbale._model import columns, separators
from tokenbale._model.corpus import MARKS, Counts
from tokenbale._model.padding import attended_bounds
from tokenbale._model.parts import Part
from tokenbale._model.per_token import Tokens, meaning_of
from tokenbale._model.ragged import Ints, Ragged, dtype_of, from_numpy, gather, lengths_of
from tokenbale._model.tables import has_nulls, row_bytes, table_of
from tokenbale._pipeline.condition import VERDICT
from tokenbale._pipeline.scan import other_columns, row_kinds
from tokenbale._pipeline.scan.alignment import Alignment
from tokenbale._pipeline.scan.held import LAST_PARTS, Allowance, Held
from tokenbale._pipeline.scan.prepared import PaddingMarks, Prepared
from tokenbale._pipeline.scan.results import Piece, Scan, Scanned
from tokenbale._pipeline.scan.text_cache import cached
from tokenbale._pipeline.spec import Role, RunSpec, SourceSpec
from tokenbale._pipeline.steps.base import Edges, ScannedRows, Step, training_split
from tokenbale._pipeline.steps.filtering import LENGTH
from tokenbale.converters import formats
from tokenbale.converters.shared.tables.bundles import bundled

_LARGEST_WAVE = 64  # parts


@dataclass(frozen=True)
class _Questions:
    """What the scan finds out about each part of one split."""

    eos: int | None  # it counts the rows that lack these
    bos: int | None
    reads_ids: bool  # otherwise an index of the rows' lengths may be enough
    steps: tuple[Step, ...]  # those that measure
    extra_columns: tuple[str, ...]  # that those need
    edges: Edges
    source: int
    is_training: bool


def scan_all(spec: RunSpec, stages: Stages, held_bytes: int = 0) -> list[Scan]:
    """Scan the sources in order, each as far as the run's token budget needs it.

    Up to `held_bytes` of the rows stay in memory until they are next read.
    """
    scans = []
    budget = spec.token_budget
    allowance = Allowance(held_bytes)
    for number in range(len(spec.sources)):
        needed = budget[number] if isinstance(budget, tuple) else budget
        scans.append(_scan(spec, number, needed, stages, allowance))
        if isinstance(budget, int):
            training = scans[-1].splits.get(training_split(scans[-1].splits), ())
            budget = max(budget - sum(piece.found.counts.own_tokens for piece in training), 0)
    return scans


def _scan(spec: RunSpec, number: int, needed: int | None, stages: Stages, allowance: Allowance) -> Scan:
    source = spec.sources[number]
    result = Scan(spec.sources[number])
    splits = source.source.splits
    workers = Threads(spec.execution.workers).workers
    for position, (split, own_parts) in enumerate(splits.items()):
        parts = bundled(source.source, own_parts, source.text or source.ids)
        is_training = split == spec.training_split({name for item in spec.sources for name in item.source.splits})
        questions = _questions(spec, number, is_training)
        pieces = result.splits.setdefault(split, [])
        wanted = needed if split == training_split(splits) else None
        config = source.source.config
        padded = config.splits[split].padded_rows if config and source.strips_padding and not source.tokenizer else {}
        for wave in _waves(len(parts), stops_early=wanted is not None):
            if wanted is not None and sum(piece.found.counts.own_tokens for piece in pieces) >= wanted:
                result.is_whole = False
                break
            name = f"{number}-{position}-{wave.start}"
            first = sum(piece.found.counts.rows for piece in pieces)
            readable = _readable(result, parts[wave], stages, name, workers)
            ends_run = number == len(spec.sources) - 1 and position == len(splits) - 1 and wave.stop >= len(parts)
            tasks = []
            for at, (part, stored) in enumerate(readable):
                at_ends = tuple(
                    (row - first, count) for row, count in padded.items() if 0 <= row - first < (part.rows or 0)
                )
                held = Held(allowance, is_last=ends_run and at >= len(readable) - LAST_PARTS)
                prepared = replace(prepare(spec, source, part, stored, at_ends), held=held)
                tasks.append((prepared, stages.path(f"Measured/{name}/{at}.arrow")))
                first += part.rows or 0
            sizes = [part.rows or 0 for part, _ in readable]
            found = stages.map(
                f"Scanning/{name}", partial(_scan_part, questions), tasks, Scanned, sizes=sizes, unit="rows"
            )
            for (part, _), (_, stored), item in zip(tasks, readable, found, strict=True):
                if item.counts.rows:
                    pieces.append(Piece(part, stored, item))
    return result


def _questions(spec: RunSpec, number: int, is_training: bool) -> _Questions:
    source = spec.sources[number]
    extra: tuple[str, ...] = ()
    if source.condition and source.tokenizer:
        extra = (VERDICT,)
    elif source.condition:
        extra = tuple(
            name for name in source.condition.columns if name in source.source.schema.names or source.source.parsed
        )
    eos, bos = row_kinds.separators_to_count(spec.separators, source)
    steps = tuple(step for step in spec.steps if step.measures)
    return _Questions(eos, bos, _must_read_ids(spec, source), steps, extra, spec.separators.edges, number, is_training)


def _must_read_ids(spec: RunSpec, source: SourceSpec) -> bool:
    """Whether the rows may be null, or the largest id has to choose the output's type."""
    opened = source.source
    if opened.config is None and formats.get(opened.format).may_hold_null_rows:
        return True
    if source.ids is None or spec.output.dtype:
        return False
    own = dtype_of(opened.schema.field(source.ids).type).name
    return own not in formats.writer(spec.output.format).dtypes or len(spec.sources) > 1


def prepare(
    spec: RunSpec, source: SourceSpec, part: Part, stored: pa.Schema, at_ends: tuple[tuple[int, int], ...] = ()
) -> Prepared:
    """The part under a schema of its own. `stored` is its schema in the source, or in the text cache."""
    ids = source.token_column
    others = other_columns.of(source, stored)
    for other in others:
        columns.require_readable(other, part.where)
    if source.source.parsed:  # its later parts may have other columns than its first rows
        other_columns.require_carried(spec, others)
    along = [pa.field(spec.column, pa.large_list(stored.field(ids).type.value_type))] if ids else []
    own = source.named(Role.PER_TOKEN)
    along += [other_columns.per_token_field(item, stored if item.name in own else None) for item in spec.per_token]
    has_segments = source.strips_padding and bool(source.named(Role.SEGMENTS))
    return Prepared(
        part,
        ids,
        tuple(other.name for other in others),
        pa.schema([*along, *others]),
        spec.column,
        limit=spec.output.limit if ids and not columns.steers_training(stored.field(ids)) else None,
        padding=PaddingMarks(has_segments, None if source.tokenizer else source.padding_mask, at_ends),
        per_token=spec.per_token,
        own_per_token=own,
        masks=source.named(Role.MASK),
    )


def _waves(count: int, *, stops_early: bool) -> Iterator[slice]:
    """The parts to scan at a time. The waves do not depend on the workers, so neither does what is read."""
    start = 0
    while start < count:
        size = min(max(start // 4, 1), _LARGEST_WAVE) if stops_early else count
        yield slice(start, start + size)
        start += size


def _readable(
    result: Scan, parts: Sequence[Part], stages: Stages, name: str, workers: int
) -> list[tuple[Part, pa.Schema]]:
    """Parts that are cheap to read again, each with its schema."""
    source = result.source
    if not (source.source.parsed or source.tokenizer):
        return [(part, source.source.schema) for part in parts]
    found = cached(source, parts, stages, name, workers)
    for item in found:
        result.skipped += item.skipped
        result.text += item.counts
    return [piece for part, item in zip(parts, found, strict=True) for piece in item.parts(part)]


def _scan_part(questions: _Questions, task: tuple[Prepared, str]) -> Scanned:
    part, path = task
    needs_rows = questions.reads_ids or questions.steps or (questions.eos, questions.bos) != (None, None)
    if part.ids and not (needs_rows or part.others or part.per_token or part.padding != PaddingMarks()):
        lengths = part.inner.lengths(part.ids)
        found = Scanned(Counts(len(lengths), int(lengths.sum())), *_extremes(lengths))
    else:
        found = _scan_rows(questions, part, path)
    progress.advance(found.counts.rows if part.inner.rows else 0, found.counts.tokens)
    return found


def _scan_rows(questions: _Questions, part: Prepared, path: str) -> Scanned:
    stored = part.stored(questions.extra_columns)
    part.held.offer(stored)
    others = part.kept(stored, part.others)
    counts = Counts(stored.num_rows, other_bytes=int(row_bytes(others).sum()))
    found = Scanned(counts, with_nulls=tuple(name for name in part.others if has_nulls(others[name])))
    rows = None
    lengths = np.zeros(stored.num_rows, np.int64)
    marks = np.zeros(stored.num_rows, np.uint8)
    if part.ids:
        tokens, offsets = part.tokens(stored)
        rows = Ragged(tokens.ids, offsets)
        padded = lengths_of(stored[part.ids])
        lengths = rows.lengths
        marks = separators.lacking(rows, questions.eos, questions.bos)
        eos, bos = separators.totals(marks)
        other_bytes = counts.other_bytes + sum(values.nbytes for values in tokens.others.values())
        found = Scanned(
            Counts(stored.num_rows, len(tokens) + eos + bos, eos, bos, int(padded.sum()) - len(tokens), other_bytes),
            *_extremes(lengths),
            largest_id=int(rows.values.max(initial=0)) if questions.reads_ids else 0,
            with_nulls=found.with_nulls,
            null_rows=stored[part.ids].null_count,
            alignment=Alignment.of(others, padded),
            labels_unlike_ids=tokens.labels_unlike_ids(),
            joined_rows=_joined_rows(part, stored, tokens, offsets),
        )
    if not questions.steps:
        return found
    if rows is not None and part.padding == PaddingMarks():
        rows = _attended(rows, part, stored)
    shown = ScannedRows(stored, rows, questions.edges, questions.source, part.where, questions.is_training)
    measured = {LENGTH: from_numpy(lengths), MARKS: from_numpy(marks)}
    for step in questions.steps:
        measured |= step.measure(shown)
    return replace(found, scratch=(write_spill(path, table_of(measured)),))


def _attended(rows: Ragged, part: Prepared, stored: pa.Table) -> Ragged:
    """The rows without their masked padding. A plain `convert` copies that padding, but filters must not judge it."""
    masks = [name for name in part.others if meaning_of(part.schema.field(name)) == "attention"]
    if not masks or part.ids is None:
        return rows
    starts, stops = attended_bounds(stored, part.ids, masks[0])
    firsts = rows.offsets[:-1]
    return Ragged.from_lengths(gather(rows.values, firsts + starts, firsts + stops), stops - starts)


def _joined_rows(part: Prepared, stored: pa.Table, tokens: Tokens, offsets: Ints) -> int:
    """How many rows show that they hold several documents."""
    if part.padding.has_segments:
        return int(np.count_nonzero(lengths_of(stored[columns.SEQ_LENGTHS]) > 1))
    for item, values in tokens.others.items():
        if item.meaning == "positions":
            # A document starts where the positions fall and then rise. In padding they do not rise.
            starts = np.flatnonzero((values[1:-1] < values[:-2]) & (values[2:] > values[1:-1])) + 1
            rows = np.searchsorted(offsets, starts, "right") - 1
            return len(np.unique(rows[(starts > offsets[rows]) & (starts + 1 < offsets[rows + 1])]))
    return 0


def _extremes(lengths: Ints) -> tuple[int, int, int]:
    longest = int(lengths.max(initial=0))
    return int(lengths.min(initial=longest)), int(lengths[:-1].min(initial=longest)), longest
