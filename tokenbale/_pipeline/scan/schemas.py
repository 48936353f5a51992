"""The three schemas of a run: as the sources store the rows, as steps hold them, and as they are written."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from tokenbale._base.errors import UsageError
from tokenbale._model.columns import JSON_TEXT, mark, require_readable
from tokenbale._model.per_token import PerToken, holds_numbers, meaning_of
from tokenbale._model.ragged import is_list
from tokenbale._pipeline.scan.masks import is_mask
from tokenbale._pipeline.scan.other_columns import per_token_field
from tokenbale._pipeline.scan.results import Scan
from tokenbale._pipeline.spec import Earlier, RunSpec
from tokenbale.cards import features
from tokenbale.converters import formats
from tokenbale.converters.shared.tables.unify import common_type, typed_like, unify, with_mixed_ids_as_text


def stored(spec: RunSpec, scans: Sequence[Scan]) -> pa.Schema:
    """The sources' columns in their order, with the token column under the output's name."""
    found = []
    for scan in scans:
        unpadded = set(scan.unpadded)
        for piece in {id(piece.stored): piece for piece in scan.pieces}.values():
            names = {piece.part.ids, *piece.part.others, *piece.part.own_per_token}
            fields = []
            for field in piece.stored:
                if field.name in unpadded and pa.types.is_fixed_size_list(field.type):
                    field = field.with_type(pa.list_(field.type.value_field))
                if field.name in names:
                    fields.append(field.with_name(spec.column) if field.name == piece.part.ids else field)
            found.append(pa.schema(fields))
    schema = unify(found)
    if not spec.output.is_stored or formats.writer(spec.output.format).has_typed_columns:
        schema = with_mixed_ids_as_text(schema)
    if not len(schema):
        raise UsageError("--drop-columns leaves no column to write.")
    for field in schema:
        require_readable(field, ", ".join(source.label for source in spec.sources))
    for item in spec.per_token:
        if item.name not in schema.names:
            schema = schema.append(pa.field(item.name, pa.list_(per_token_field(item, None).type.value_type)))
    return _like_earlier(spec, spec.earlier, schema) if spec.earlier else schema


def _like_earlier(spec: RunSpec, earlier: Earlier, schema: pa.Schema) -> pa.Schema:
    """The schema with the per-document columns of the dataset that the run appends to."""
    if spec.column:
        _require_per_token_columns(earlier, schema)
    along = [field for field in schema if field.name in (spec.column, *(item.name for item in spec.per_token))]
    known = {field.name: field for field in earlier.columns if field.name not in (item.name for item in along)}
    for field in schema:
        if field in along or field.type == pa.null():
            continue
        old = known.get(field.name)
        if old is None:
            problem = f"The new documents have a column {field.name!r}, and the dataset does not"
        elif not (mark(old, JSON_TEXT) or _fits(field.type, typed_like(old, field).type)):
            problem = (
                f"The column {field.name!r} holds {field.type} in the new documents, and {old.type} in the dataset"
            )
        else:
            known[field.name] = typed_like(old, field)
            continue
        raise UsageError(f"--append: {problem}. Add --drop-columns {field.name}, or make the dataset again.")
    return pa.schema([*(_with_earlier_values(field, spec, earlier) for field in along), *known.values()])


def _with_earlier_values(field: pa.Field, spec: RunSpec, earlier: Earlier) -> pa.Field:
    """A per-token column in the dataset's type. Each value is then checked, where a late cast would change it."""
    old = earlier.config.schema
    if field.name == spec.column or field.name not in old.names or not holds_numbers(old.field(field.name).type):
        return field
    return field.with_type(pa.list_(old.field(field.name).type.value_type))


def _require_per_token_columns(earlier: Earlier, schema: pa.Schema) -> None:
    """Refuse new documents that would hold null in labels or masks. Nothing could train on the dataset afterwards."""
    present = {field.name for field in schema if field.type != pa.null()}
    for field in earlier.config.schema:
        is_needed = is_mask(field) or meaning_of(field)
        if is_needed and field.name != earlier.config.column and field.name not in present:
            raise UsageError(
                f"--append: the dataset has the column {field.name!r}, and the new documents do not. "
                "Give them that column, or write them to another config."
            )


def _fits(new: pa.DataType, old: pa.DataType) -> bool:
    """Whether a cast from `new` to `old` either keeps each value or fails. Arrow would drop a struct's members."""
    if is_list(new) and is_list(old):
        return _fits(new.value_type, old.value_type)
    if pa.types.is_struct(new) and pa.types.is_struct(old):
        members = {field.name: field.type for field in old}
        return all(_fits(field.type, members.get(field.name, pa.null())) for field in new)
    if pa.types.is_floating(new):
        return bool(pa.types.is_floating(old) and old.bit_width >= new.bit_width)
    return new == pa.null() or (old != pa.null() and common_type(new, old) is not None)


def working(spec: RunSpec, stored: pa.Schema, per_token: Sequence[PerToken], of_documents: bool) -> pa.Schema:
    """The schema in which steps and planners hold the rows. Ids stay in their narrow type until they are written."""
    if spec.column is None:
        return stored
    separators = spec.separators
    largest = max(separators.added_eos or 0, separators.added_bos or 0, separators.pad or 0)
    kind = stored.field(spec.column).type.value_type
    if largest > np.iinfo(str(kind)).max:
        kind = pa.int32() if largest < 1 << 31 else pa.int64()
    along = [pa.field(spec.column, pa.large_list(kind)), *(per_token_field(item, stored) for item in per_token)]
    names = {field.name for field in along}
    return pa.schema(
        [*along, *spec.planner.reads([field for field in stored if field.name not in names], of_documents)]
    )


def output(
    spec: RunSpec, scans: Sequence[Scan], stored: pa.Schema, working: pa.Schema, per_token: Sequence[PerToken]
) -> pa.Schema:
    schema = stored
    if spec.column:
        ids = pa.type_for_alias(_id_type(spec, scans, str(working.field(spec.column).type.value_type)))
        along = [pa.field(spec.column, pa.list_(ids))]
        for item in per_token:
            narrows = spec.planner.packs and item.meaning in ("labels", "positions") and ids == pa.int32()
            along.append(pa.field(item.name, pa.list_(ids)) if narrows else working.field(item.name))
        schema = spec.planner.schema(stored, along)
    if spec.decoder:
        schema = schema.append(pa.field("text", pa.string()))
    return _earlier_schema(spec, spec.earlier, scans, schema) if spec.earlier else schema


def _earlier_schema(spec: RunSpec, earlier: Earlier, scans: Sequence[Scan], schema: pa.Schema) -> pa.Schema:
    old = earlier.config.schema
    if set(old.names) != set(schema.names):
        raise UsageError(
            f"--append: the dataset has the columns {', '.join(old.names)}, and the new rows would have "
            f"{', '.join(schema.names)}. Write them to another config."
        )
    if spec.column and spec.planner.keeps_rows and pa.types.is_fixed_size_list(old.field(spec.column).type):
        size = old.field(spec.column).type.list_size
        found = [piece.found for scan in scans for piece in scan.pieces]
        if any((item.shortest, item.longest) != (size, size) for item in found):
            raise UsageError(f"--append: every row of the dataset has {size:,} tokens, and some new rows do not.")
    return _with_first_values(earlier, schema)


def _with_first_values(earlier: Earlier, schema: pa.Schema) -> pa.Schema:
    """The dataset's schema, where a column that held only nulls takes the type of the new values."""
    old = earlier.config.schema
    typed = pa.schema([typed_like(field, schema.field(field.name)) for field in old], old.metadata)
    names = [field.name for field in old if field.type != typed.field(field.name).type]
    if not names:
        return old
    if not _card_states_types(earlier.config.format, typed):
        raise UsageError(
            f"--append: the column {names[0]!r} held only nulls or empty lists when the dataset was made, "
            "so its shards give it no type. The new documents have values there, "
            "and load_dataset could not read the old and new shards together. "
            f"Add --drop-columns {names[0]}, or make the dataset again from all the sources."
        )
    return typed


def _card_states_types(format_name: str, schema: pa.Schema) -> bool:
    """Whether `load_dataset` takes the types from the card, and not from the first shard, if it reads the format."""
    reading = formats.get(format_name).in_datasets
    if reading is None:
        return True
    if reading.finds_features and features.names_own_features(schema):
        return False
    if reading.parses_json:
        return all(map(features.survives_json, schema))
    return reading.skips_columns or all(map(features.feature, schema))


def _id_type(spec: RunSpec, scans: Sequence[Scan], in_sources: str) -> str:
    """The type that the spec states, or else the sources', or else the format's nearest one that holds the ids."""
    dtypes = formats.writer(spec.output.format).dtypes
    if spec.output.dtype:
        return spec.output.dtype
    if in_sources in dtypes:
        return in_sources
    separators = (spec.separators.eos or 0, spec.separators.bos or 0, spec.separators.pad or 0)
    largest = max(*separators, *(piece.found.largest_id for scan in scans for piece in scan.pieces))
    width = min(np.dtype(in_sources).itemsize, np.dtype(dtypes[-1]).itemsize)
    return next(name for name in dtypes if np.dtype(name).itemsize >= width and np.iinfo(name).max >= largest)


def with_nulls(spec: RunSpec, scans: Sequence[Scan], schema: pa.Schema, per_token: Sequence[PerToken]) -> list[str]:
    """The output's columns that hold a null."""
    never = {spec.column, *(item.name for item in per_token), "text" if spec.decoder else None}
    others = [name for name in schema.names if name not in never]
    found = set[str]()
    for present, nulls in {(piece.part.others, piece.found.with_nulls) for scan in scans for piece in scan.pieces}:
        found |= set(nulls) | (set(others) - set(present))
    return spec.planner.columns_with_nulls(others, found)
