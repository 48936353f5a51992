"""The schemas of a run: as the sources store the rows, as the planners hold them, and as they are written."""

from collections.abc import Sequence

import pyarrow as pa

from tokenbale._base.errors import UsageError
from tokenbale._model.columns import SEQ_LENGTHS, require_readable
from tokenbale._model.corpus import MARKS, ROW, SOURCE
from tokenbale._pipeline.planners.jobs import Packing
from tokenbale._pipeline.resolve import dtypes, output_columns
from tokenbale._pipeline.resolve.intake import Intake
from tokenbale._pipeline.scan.scan import Scan
from tokenbale._pipeline.scan.text_cache import ids_name
from tokenbale._sources import origins
from tokenbale.converters.shared.unify import list_like, unify

_HIDDEN = pa.schema({MARKS: pa.uint8(), SOURCE: pa.int32(), ROW: pa.int64()})


def stored(intake: Intake, scans: Sequence[Scan]) -> pa.Schema:
    """The sources' columns in their order, with the token column under the output's name."""
    found = []
    for item in scans:
        ids = ids_name(item.input)
        for piece in {id(piece.stored): piece for piece in item.pieces}.values():
            fields = (field for field in piece.stored if field.name == ids or field.name in piece.part.others)
            found.append(pa.schema(field.with_name(intake.column) if field.name == ids else field for field in fields))
    if not len(schema := unify(found)):
        raise UsageError("--drop-columns leaves no column to write.")
    for field in schema:
        require_readable(field, ", ".join(item.input.source.label for item in scans))
    return schema


def working(intake: Intake, stored: pa.Schema, packing: Packing | None) -> pa.Schema:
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


def output(intake: Intake, scans: Sequence[Scan], stored: pa.Schema, working: pa.Schema) -> pa.Schema:
    if intake.column is None:
        return stored
    added = (intake.separator("eos"), intake.separator("bos"), intake.options.pad)
    largest = max(0, *filter(None, added), *(piece.found.largest_id for item in scans for piece in item.pieces))
    dtype = dtypes.chosen(intake, str(working.field(intake.column).type.value_type), largest)
    if intake.verb == "pack":
        return _packed(intake, dtype)
    tokens, values, item = stored.field(intake.column), pa.type_for_alias(dtype), intake.inputs[0]
    if intake.verb == "unpack":
        fields = [tokens.with_type(pa.list_(values))]
        if item.is_traced:
            unwanted = intake.options.unwanted
            others = [field for field in origins.fields_of(item.source) if field.name.casefold() not in unwanted]
            output_columns.require_carried(intake, others)
            fields[:0] = others
    else:
        resized = pa.types.is_fixed_size_list(tokens.type) and (intake.adds("eos") or intake.adds("bos"))
        kind = pa.list_(values) if resized else list_like(tokens.type, values)
        fields = [tokens.with_type(kind) if field.name == intake.column else field for field in stored]
    return pa.schema([*fields, *[("text", pa.string())] * intake.options.decode])


def with_nulls(intake: Intake, scans: Sequence[Scan], schema: pa.Schema) -> list[str]:
    others = [name for name in schema.names if name != intake.column and not (intake.options.decode and name == "text")]
    if intake.verb == "unpack":
        return origins.columns_with_nulls(intake.inputs[0].source, others) if others else []
    seen = {(piece.part.others, piece.found.with_nulls) for item in scans for piece in item.pieces}
    return [name for name in others if any(name not in present or name in nulls for present, nulls in seen)]


def _packed(intake: Intake, dtype: str) -> pa.Schema:
    options = intake.options
    tokens = pa.list_(pa.type_for_alias(dtype), -1 if options.tail == "keep" else options.length)
    has_segments = options.strategy == "best-fit" or (options.strategy == "single" and options.tail == "pad")
    return pa.schema([(intake.column, tokens), *[(SEQ_LENGTHS, pa.list_(pa.int32()))] * has_segments])
