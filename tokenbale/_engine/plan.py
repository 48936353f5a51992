"""From an intake to the jobs that write the output, and all that is known of it beforehand."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from tokenbale._core import skips
from tokenbale._core.columns import SEQ_LENGTHS
from tokenbale._core.corpus import MARKS, ROW, SOURCE, Corpus, Counts, Span
from tokenbale._core.errors import DataError, UsageError
from tokenbale._core.manifest import Separators, SourceRecord
from tokenbale._core.quantities import plural
from tokenbale._core.stages import Stages
from tokenbale._engine import dtypes, notes, ordering, output_columns, row_kinds
from tokenbale._engine.ingest import ids_name
from tokenbale._engine.intake import Intake, agreed, decoder_of
from tokenbale._engine.scan import Scan, bos_separates, has_segments, is_traced, main_split, prepare, scan
from tokenbale._planning import concat, fitting, jobs, origins, unpacking
from tokenbale._planning.jobs import Layout, Packing
from tokenbale.converters.base import Writer
from tokenbale.converters.stored import sealed
from tokenbale.converters.unify import list_like, unify

_SMALLEST_JOB, _LARGEST_JOB = 125_000_000, 250_000_000  # tokens, which make a Parquet file of 120 to 250 MB
_SHARDS_IN_A_JOB = 8
_HIDDEN = pa.schema({MARKS: pa.uint8(), SOURCE: pa.int32(), ROW: pa.int64()})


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
    stored = _stored_schema(intake, scans)
    packing = _packing(intake, set(kinds) == {"documents"}) if intake.verb == "pack" else None
    working = _working_schema(intake, stored, packing)
    sources = [
        _corpora(intake, at, item, kind, working) for at, (item, kind) in enumerate(zip(scans, kinds, strict=True))
    ]
    splits, used = ordering.order(intake, sources, stages)
    schema = _output_schema(intake, scans, stored, working)
    found = [piece.found for item in scans for piece in item.pieces]
    with_nulls = [] if packing else _with_nulls(intake, scans, schema)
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
        SourceRecord(item.source.label, item.source.format, total.rows, total.tokens, count)
        for item, total, count in zip(intake.inputs, totals, used, strict=True)
    ]
    plan = Plan(
        layouts,
        Counts.total(corpus.counts for corpus in splits.values()),
        schema,
        writer,
        {"pack": "packed", "unpack": "documents"}.get(intake.verb) or agreed(kinds) or (intake.column and "packed"),
        _separators(intake, packing, "documents" in kinds),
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


def _stored_schema(intake: Intake, scans: Sequence[Scan]) -> pa.Schema:
    """The sources' columns in their order, with the token column under the output's name."""
    schemas = []
    for item in scans:
        ids = ids_name(item.input)
        for piece in {id(piece.stored): piece for piece in item.pieces}.values():
            fields = (field for field in piece.stored if field.name == ids or field.name in piece.part.others)
            schemas.append(
                pa.schema(field.with_name(intake.column) if field.name == ids else field for field in fields)
            )
    if not len(schema := unify(schemas)):
        raise UsageError("--drop-columns leaves no column to write.")
    return schema


def _working_schema(intake: Intake, stored: pa.Schema, packing: Packing | None) -> pa.Schema:
    """Ids stay in their narrow type until they are written."""
    if intake.column is None:
        return stored
    added = [intake.separator(role) for role in ("eos", "bos") if intake.adds(role)] + [
        packing.pad if packing else None
    ]
    dtype = dtypes.holding(str(stored.field(intake.column).type.value_type), added)
    tokens = pa.field(intake.column, pa.large_list(pa.type_for_alias(dtype)))
    if intake.verb == "unpack" or (packing and not packing.traces):
        others = [field for field in stored if field.name == SEQ_LENGTHS and intake.verb == "unpack"]
    else:
        others = [field for field in stored if field.name != intake.column]
    return pa.schema([tokens, *others, *(_HIDDEN if packing else [_HIDDEN.field(MARKS)])])


def _corpora(intake: Intake, number: int, found: Scan, kind: str | None, schema: pa.Schema) -> dict[str, Corpus]:
    adds_eos = intake.adds("eos") and kind == "documents"
    adds_bos = intake.adds("bos") and kind == "documents" and _bos_at(intake) != "row"
    if bos_separates(intake) and not any(piece.found.counts.eos for piece in found.pieces):
        adds_bos = False  # every document already ends in that id
    eos, bos = intake.separator("eos") if adds_eos else None, intake.separator("bos") if adds_bos else None
    corpora = {}
    for name, pieces in found.splits.items():
        spans, first = [], 0
        for piece in pieces:
            counts = piece.found.counts
            unadded = Counts(eos=counts.eos * (not adds_eos), bos=counts.bos * (not adds_bos))
            counts = counts.less(replace(unadded, tokens=unadded.eos + unadded.bos))
            spans.append(
                Span(replace(piece.part, schema=schema, eos=eos, bos=bos, source=number, first_row=first), counts)
            )
            first += counts.rows
        if spans or not found.is_whole:
            corpora[name] = Corpus(tuple(spans), schema, intake.column)
    return corpora


def _bos_at(intake: Intake) -> str:
    return intake.options.bos_at if intake.options.strategy == "concat" else "document"


def _packing(intake: Intake, traces: bool) -> Packing:
    options = intake.options
    known = (options.pad, intake.separator("eos"), intake.record.eos if intake.record else None)
    pad = next((token for token in known if token is not None), None) if options.tail == "pad" else None
    if options.tail == "pad" and pad is None:
        raise UsageError("Rows are padded with EOS, and none is known. Give --pad ID or --eos ID, or --tail keep.")
    row_bos = intake.separator("bos") if _bos_at(intake) != "document" else None
    return Packing(options.length, options.tail, pad, row_bos, options.seed, traces)


def _output_schema(intake: Intake, scans: Sequence[Scan], stored: pa.Schema, working: pa.Schema) -> pa.Schema:
    if intake.column is None:
        return stored
    added = (intake.separator("eos"), intake.separator("bos"), intake.options.pad)
    largest = max(0, *filter(None, added), *(piece.found.largest_id for item in scans for piece in item.pieces))
    dtype = dtypes.chosen(intake, str(working.field(intake.column).type.value_type), largest)
    if intake.verb == "pack":
        return output_columns.packed_schema(intake, dtype)
    tokens, values, item = stored.field(intake.column), pa.type_for_alias(dtype), intake.inputs[0]
    if intake.verb == "unpack":
        fields = [tokens.with_type(pa.list_(values))]
        if is_traced(item) and item.source.config:
            first = next(iter(item.source.config.splits.values())).origins[0]
            unwanted = (*origins.BOOKKEEPING, *intake.options.drop_columns)
            others = [f for f in origins.read_schema(sealed(item.source.root, first.file)) if f.name not in unwanted]
            output_columns.require_carried(intake, others)
            fields[:0] = others
    else:
        resized = pa.types.is_fixed_size_list(tokens.type) and (intake.adds("eos") or intake.adds("bos"))
        kind = pa.list_(values) if resized else list_like(tokens.type, values)
        fields = [tokens.with_type(kind) if field.name == intake.column else field for field in stored]
    return pa.schema([*fields, *[("text", pa.string())] * intake.options.decode])


def _with_nulls(intake: Intake, scans: Sequence[Scan], schema: pa.Schema) -> list[str]:
    others = [name for name in schema.names if name != intake.column and not (intake.options.decode and name == "text")]
    if intake.verb == "unpack":
        return origins.columns_with_nulls(intake.inputs[0].source, others) if others else []
    seen = {(piece.part.others, piece.found.with_nulls) for item in scans for piece in item.pieces}
    return [name for name in others if any(name not in present or name in nulls for present, nulls in seen)]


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
    elif config and is_traced(intake.inputs[0]):
        layout = unpacking.plan_traced(
            corpus, intake.inputs[0].source.root, config.splits[name].origins, config.row_length or 0
        )
    else:
        in_order = options.in_order or intake.inputs[0].source.rows_are == "stream"
        layout = unpacking.plan_split(corpus, _splitter(intake), in_order, job_size, stages, name)
    if options.decode and intake.tokenizer and intake.column:
        from tokenbale._planning.decoding import DecodingJob

        decoder = decoder_of(intake.tokenizer, replace(intake.recorded, eos=intake.separator("eos")))
        layout = replace(layout, jobs=[DecodingJob(job, intake.column, decoder) for job in layout.jobs])
    return layout


def _splitter(intake: Intake) -> unpacking.Separator | None:
    if has_segments(intake.inputs[0]):
        return None
    eos, bos = intake.separator("eos"), intake.separator("bos")
    if bos is not None and (eos is None or "eos" not in intake.options.given):
        return unpacking.Separator(bos, ends=False)
    if eos is None:
        raise UsageError(f"{intake.label}: nothing says which id ends a document. Give --eos ID or --tokenizer.")
    return unpacking.Separator(eos, ends=True)


def _separators(intake: Intake, packing: Packing | None, has_documents: bool) -> Separators:
    known = intake.recorded
    if intake.verb == "unpack":
        return Separators() if is_traced(intake.inputs[0]) else Separators(eos=intake.separator("eos"))
    if intake.adds("eos") and (has_documents or "eos" in intake.options.given):
        known = replace(known, eos=intake.separator("eos"))
    if intake.adds("bos"):
        known = replace(known, bos=intake.separator("bos"), bos_at=_bos_at(intake))  # type: ignore[arg-type]
    elif packing and known.bos_at != "document":
        known = replace(known, bos=known.bos if known.bos_at == "both" else None, bos_at="document")
    return replace(known, pad=packing.pad) if packing else known
