"""The first pass: every part is read, checked and counted, and the sources become corpora of one schema."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pyarrow as pa

from tokenbale._base import progress, skips
from tokenbale._execution.stages import Stages
from tokenbale._model import columns, separators
from tokenbale._model.corpus import ADDED_BOS, ADDED_EOS, Counts
from tokenbale._model.parts import Part
from tokenbale._model.ragged import lengths_of
from tokenbale._model.tables import has_nulls, row_bytes
from tokenbale._pipeline.resolve import dtypes, output_columns, separating
from tokenbale._pipeline.resolve.intake import Input, Intake
from tokenbale._pipeline.scan.prepared import Prepared
from tokenbale._pipeline.scan.text_cache import ids_name, ingest

_LARGEST_WAVE = 64  # parts


@dataclass(frozen=True)
class Scanned:
    counts: Counts  # with the separators that documents would get
    shortest: int
    shortest_but_last: int
    longest: int
    largest_id: int = 0  # 0 where only the lengths were read
    with_nulls: tuple[str, ...] = ()
    null_rows: int = 0


@dataclass(frozen=True)
class Piece:
    part: Prepared
    stored: pa.Schema
    found: Scanned


@dataclass
class Scan:
    """What one source holds."""

    input: Input
    splits: dict[str, list[Piece]] = field(default_factory=dict)
    skipped: list[skips.Skip] = field(default_factory=list)
    empty_texts: int = 0
    is_whole: bool = True  # False where `--max-tokens` was reached before its end

    @property
    def pieces(self) -> list[Piece]:
        return [piece for pieces in self.splits.values() for piece in pieces]

    @property
    def all_end(self) -> bool:
        """Whether no row lacks the last id that was looked for."""
        return not any(piece.found.counts.eos for piece in self.pieces)


def main_split(names: Collection[str]) -> str:
    """The split that `--holdout`, `--weights` and `--max-tokens` draw from."""
    return next(iter(names)) if len(names) == 1 else "train"


def prepare(intake: Intake, item: Input, part: Part, stored: pa.Schema, padding: int = 0) -> Prepared:
    """The part under a schema of its own. Packed rows lose their padding, unless they are copied or traced."""
    ids, unwanted = ids_name(item), intake.options.unwanted
    strips = intake.verb == "pack" or (intake.verb == "unpack" and not item.is_traced)
    others = [f for f in stored if f.name != ids and f.name not in item.dropped and f.name.casefold() not in unwanted]
    for other in others:
        columns.require_readable(other, part.where)
    tokens = [pa.field(intake.column, pa.large_list(stored.field(ids).type.value_type))] if ids else []
    if item.source.parsed:  # its later parts may have other columns than the first rows
        output_columns.require_carried(intake, others)
    checks_ids = ids and not columns.steers_training(stored.field(ids))
    return Prepared(
        part,
        ids,
        tuple(other.name for other in others),
        pa.schema([*tokens, *others]),
        intake.column,
        dtypes.ceiling(intake) if checks_ids else None,
        strips and item.has_segments,
        padding if strips else 0,
    )


def scan(intake: Intake, number: int, needed: int | None, stages: Stages) -> Scan:
    """`needed` is the count of training tokens after which the rest of the source may stay unread."""
    item = intake.inputs[number]
    source, result = item.source, Scan(item)
    may_hold_nulls = source.format in ("parquet", "arrow", "jsonl") and source.config is None
    task = partial(
        _scan_part, *separating.to_count(intake, item), may_hold_nulls or dtypes.depends_on_ids(intake, item)
    )
    for split, parts in source.splits.items():
        pieces, wanted = result.splits.setdefault(split, []), needed if split == main_split(source.splits) else None
        for wave in _waves(len(parts), wanted is not None):
            if wanted is not None and sum(p.found.counts.own_tokens for p in pieces) >= wanted:
                result.is_whole = False
                break
            name = f"{number}-{list(source.splits).index(split)}-{wave.start}"
            readable = _readable(intake, result, parts[wave], stages, name)
            prepared = [prepare(intake, item, part, stored) for part, stored in readable]
            if source.config and prepared and wave.stop >= len(parts):
                prepared[-1] = prepare(intake, item, *readable[-1], source.config.splits[split].tail_padding)
            sizes = [part.inner.rows or 0 for part in prepared]
            found = stages.map(f"Scanning/{name}", task, prepared, Scanned, sizes=sizes, unit="rows")
            pieces += [
                Piece(p, stored, f)
                for p, (_, stored), f in zip(prepared, readable, found, strict=True)
                if f.counts.rows
            ]
    return result


def _waves(count: int, stops_early: bool) -> Iterator[slice]:
    """The waves do not depend on the workers, so neither does what is read."""
    start = 0
    while start < count:
        size = min(max(start // 4, 1), _LARGEST_WAVE) if stops_early else count
        yield slice(start, start + size)
        start += size


def _readable(
    intake: Intake, result: Scan, parts: Sequence[Part], stages: Stages, name: str
) -> list[tuple[Part, pa.Schema]]:
    item = result.input
    if not (item.source.parsed or item.tokenizes):
        return [(part, item.source.schema) for part in parts]
    ingested = ingest(intake, item, parts, stages, name)
    result.skipped += [skip for done in ingested for skip in done.skipped]
    result.empty_texts += sum(done.empty_texts for done in ingested)
    return [piece for part, done in zip(parts, ingested, strict=True) for piece in done.parts(part)]


def _scan_part(eos: int | None, bos: int | None, needs_ids: bool, part: Prepared) -> Scanned:
    if part.ids and not (needs_ids or part.others or part.tail_padding or (eos, bos) != (None, None)):
        lengths = part.inner.lengths(part.ids)
        found = Scanned(Counts(len(lengths), int(lengths.sum())), *_extremes(lengths))
    else:
        stored = part.stored()
        others = part.kept(stored, part.others)
        with_nulls = tuple(name for name in part.others if has_nulls(others[name]))
        counts = Counts(stored.num_rows, other_bytes=int(row_bytes(others).sum()))
        found = Scanned(counts, 0, 0, 0, with_nulls=with_nulls)
        if part.ids:
            marks = separators.lacking(rows := part.tokens(stored), eos, bos)
            ends, starts = int((marks & ADDED_EOS > 0).sum()), int((marks & ADDED_BOS > 0).sum())
            padding = int(lengths_of(stored[part.ids]).sum()) - len(rows.values)
            counts = replace(counts, tokens=len(rows.values) + ends + starts, eos=ends, bos=starts, padding=padding)
            largest = int(rows.values.max(initial=0)) if needs_ids else 0
            found = Scanned(counts, *_extremes(rows.lengths), largest, with_nulls, stored[part.ids].null_count)
    progress.advance(found.counts.rows if part.inner.rows else 0, found.counts.tokens)
    return found


def _extremes(lengths: np.ndarray) -> tuple[int, int, int]:
    longest = int(lengths.max(initial=0))
    return int(lengths.min(initial=longest)), int(lengths[:-1].min(initial=longest)), longest
