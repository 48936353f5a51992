"""From an intake to the jobs that write the output, and all that is known of it beforehand."""

import math
from dataclasses import dataclass, replace

import pyarrow as pa

from tokenbale._base import skips
from tokenbale._base.errors import DataError
from tokenbale._base.quantities import plural
from tokenbale._execution.stages import Stages
from tokenbale._model.corpus import Corpus, Counts, Span
from tokenbale._model.manifest import Separators, SourceRecord
from tokenbale._pipeline.planners import concat, fitting, jobs, unpacking
from tokenbale._pipeline.planners.jobs import Layout, Packing
from tokenbale._pipeline.resolve import dtypes, notes, output_columns, separating
from tokenbale._pipeline.resolve.intake import Intake, agreed, decoder_of
from tokenbale._pipeline.scan import row_kinds, schemas
from tokenbale._pipeline.scan.scan import Scan, main_split, prepare, scan
from tokenbale._pipeline.steps import ordering
from tokenbale.converters.base import Writer

_SMALLEST_JOB, _LARGEST_JOB = 125_000_000, 250_000_000  # tokens, which make a Parquet file of 120 to 250 MB
_SHARDS_IN_A_JOB = 8


@dataclass(frozen=True)
class Plan:
    layouts: dict[str, Layout]
    taken: Counts  # of the rows that go into the layouts
    schema: pa.Schema
    writer: Writer
    rows_are: str | None
    separators: Separators
    sources: tuple[SourceRecord, ...]
    skipped: tuple[skips.Skip, ...]


def check_early(intake: Intake) -> None:
    """Refuse what the sources' schemas already rule out."""
    dtypes.require_fitting(
        intake, {"--eos": intake.separator("eos"), "--bos": intake.separator("bos"), "--pad": intake.options.pad}
    )
    for item in intake.inputs:
        unread = (*item.dropped, item.ids, item.text)
        output_columns.require_carried(intake, [field for field in item.source.schema if field.name not in unread])
        if not (item.source.parsed or item.tokenizes):
            prepare(intake, item, item.source.parts[0], item.source.schema)
        row_kinds.check_early(intake, item)
    if intake.verb == "pack":
        _packing(intake, True)


def make_plan(intake: Intake, stages: Stages, job_size: int | None = None) -> Plan:
    scans = _scan_all(intake, stages)
    kinds = row_kinds.of_all(intake, scans)
    separating.require_one_way(
        intake, [item.all_end for item, kind in zip(scans, kinds, strict=True) if item.pieces and kind == "documents"]
    )
    stored = schemas.stored(intake, scans)
    packing = _packing(intake, set(kinds) == {"documents"}) if intake.verb == "pack" else None
    working = schemas.working(intake, stored, packing)
    sources = [
        _corpora(intake, at, item, kind, working) for at, (item, kind) in enumerate(zip(scans, kinds, strict=True))
    ]
    splits, draws = ordering.order(intake, sources, stages)
    schema = schemas.output(intake, scans, stored, working)
    found = [piece.found for item in scans for piece in item.pieces]
    with_nulls = [] if packing else schemas.with_nulls(intake, scans, schema)
    is_dense = bool(packing) or (len(schema) == 1 and intake.verb == "convert" and min(f.shortest for f in found) > 0)
    writer = output_columns.writer_for(intake, schema, with_nulls, dense=is_dense)
    layouts = {
        name: _layout(intake, name, corpus, packing, job_size or _job_size(intake, corpus, writer), stages)
        for name, corpus in splits.items()
    }
    intake.notes.extend([*notes.on_reading(intake, scans), *notes.on_separators(intake)])
    intake.notes.extend(notes.on_columns(intake, stored, schema, writer, bool(packing and packing.traces)))
    totals = [Counts.total(corpus.counts for corpus in own.values()) for own in sources]
    records = [
        SourceRecord(item.input.source.label, item.input.source.format, total.rows, total.tokens, *draw, item.is_whole)
        for item, total, draw in zip(scans, totals, draws or [(t.tokens, None) for t in totals], strict=True)
    ]
    plan = Plan(
        layouts,
        Counts.total(corpus.counts for corpus in splits.values()),
        schema,
        writer,
        {"pack": "packed", "unpack": "documents"}.get(intake.verb) or agreed(kinds) or (intake.column and "packed"),
        separating.to_record(intake, packing, "documents" in kinds),
        tuple(records),
        tuple(skip for item in scans for skip in item.skipped),
    )
    require_rows(intake, plan, {name: layout.rows for name, layout in layouts.items()})
    return plan


def require_rows(intake: Intake, plan: Plan, rows: dict[str, int | None]) -> None:
    options = intake.options
    for name in (name for name, count in rows.items() if count == 0):
        where = f"{intake.label}, split {name!r}" if len(rows) > 1 else intake.label
        if intake.verb != "pack":
            raise DataError(where, "no row is left to write", "Raise --max-tokens past the first document's length.")
        tail = plan.layouts[name].dropped.get("tail")
        problem = "no document is" if tail is None else f"it has {plural(tail, 'token')}, which is not"
        cure = "Give --tail pad or --tail keep, a smaller --length" + (
            ", or a larger --holdout." if options.holdout else ", or more data."
        )
        raise DataError(where, f"{problem} enough for one row of {options.length:,}", cure)


def _scan_all(intake: Intake, stages: Stages) -> list[Scan]:
    options, scans = intake.options, []
    shares = ordering.needed_tokens(options, len(intake.inputs))
    left = None if options.shuffle or options.holdout else options.max_tokens
    for number in range(len(intake.inputs)):
        scans.append(scan(intake, number, shares[number] if shares and left is not None else left, stages))
        if left is not None and not shares:
            counts = Counts.total(
                piece.found.counts for piece in scans[-1].splits.get(main_split(scans[-1].splits), ())
            )
            left = max(left - counts.own_tokens, 0)
        if not scans[-1].pieces and scans[-1].is_whole:
            raise DataError(scans[-1].input.source.root, "it holds no sound rows", "Check the path and the records.")
    return scans


def _corpora(intake: Intake, number: int, found: Scan, kind: str | None, schema: pa.Schema) -> dict[str, Corpus]:
    eos, bos = separating.to_add(intake, kind, all_end=found.all_end)
    corpora = {}
    for name, pieces in found.splits.items():
        spans, first = [], 0
        for piece in pieces:
            counts = piece.found.counts
            unadded = Counts(eos=counts.eos * (eos is None), bos=counts.bos * (bos is None))
            counts = counts.less(replace(unadded, tokens=unadded.eos + unadded.bos))
            spans.append(
                Span(replace(piece.part, schema=schema, eos=eos, bos=bos, source=number, first_row=first), counts)
            )
            first += counts.rows
        if spans or not found.is_whole:
            corpora[name] = Corpus(tuple(spans), schema, intake.column)
    return corpora


def _packing(intake: Intake, traces: bool) -> Packing:
    options = intake.options
    return Packing(
        options.length, options.tail, separating.pad(intake), separating.row_bos(intake), options.seed, traces
    )


def _job_size(intake: Intake, corpus: Corpus, writer: Writer) -> int:
    """It depends on the corpus and the options alone, so that any number of workers writes the same files."""
    weight = max(corpus.counts.weight, 1)
    size = min(max(weight // 32, _SMALLEST_JOB), _LARGEST_JOB)
    if weight < 32 * size:  # a few jobs share out evenly over 2, 4 or 8 cores only as a power of two
        size = max(weight >> round(math.log2(max(weight / size, 1))), size // 2) + 64
    if intake.options.shard_size is None:
        return size
    shard = max(writer.shard_size // (writer.token_dtype.itemsize if intake.column else 2), 2)
    return shard * min(max(size // shard, 1), _SHARDS_IN_A_JOB)


def _layout(
    intake: Intake, name: str, corpus: Corpus, packing: Packing | None, job_size: int, stages: Stages
) -> Layout:
    options, config = intake.options, intake.inputs[0].source.config
    if packing and options.strategy == "concat":
        main = main_split({split for item in intake.inputs for split in item.source.splits})
        most = options.max_tokens if name == main else None
        return concat.plan(corpus, packing, job_size, most, stages, name)
    if packing:
        return (fitting.plan_best_fit if options.strategy == "best-fit" else fitting.plan_single)(
            corpus, packing, job_size
        )
    if intake.verb == "convert":
        layout = jobs.copy(corpus, job_size)
    elif config and intake.inputs[0].is_traced:
        layout = unpacking.plan_traced(
            corpus, intake.inputs[0].source.root, config.splits[name].origins, config.row_length or 0
        )
    else:
        in_order = options.in_order or intake.inputs[0].source.rows_are == "stream"
        layout = unpacking.plan_split(corpus, separating.to_split_at(intake), in_order, job_size, stages, name)
    if options.decode and intake.tokenizer and intake.column:
        from tokenbale._pipeline.planners.decoding import DecodingJob

        decoder = decoder_of(intake.tokenizer, replace(intake.recorded, eos=intake.separator("eos")))
        layout = replace(layout, jobs=[DecodingJob(job, intake.column, decoder) for job in layout.jobs])
    return layout
