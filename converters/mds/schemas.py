"""The schema of an MDS shard: what its encodings declare, and what only its first rows show."""

import json
from functools import reduce

import numpy as np
import pyarrow as pa

from tokenbale._base.errors import DataError
from tokenbale._base.reading import ReadOptions
from tokenbale._model.columns import TOKEN_NAMES, steers_training
from tokenbale._model.ragged import Ints, gather, is_integer_list, lengths_of
from tokenbale.converters.mds.columns import Cells, shape_field
from tokenbale.converters.mds.index import Entry
from tokenbale.converters.mds.part import ShardPart
from tokenbale.converters.mds.shard import Shard
from tokenbale.converters.shared.ids.widths import infer_dtype, why_not_ids

_SAMPLE_ROWS = 256
_UNTYPED = ("bytes", "json")  # encodings that may hold a list of numbers without saying so


def schema_of(part: ShardPart, options: ReadOptions, notes: list[str]) -> pa.Schema:
    try:
        return _sampled_schema(part, options, notes)
    except DataError:  # reading the shard reports it, with its hashes and its entry checked
        return declared_schema(part.entry)


def declared_schema(entry: Entry) -> pa.Schema:
    return pa.schema([encoding.field(name) for name, encoding in entry.columns.items()])


def _sampled_schema(part: ShardPart, options: ReadOptions, notes: list[str]) -> pa.Schema:
    token_names = (options.column.casefold(),) if options.column else TOKEN_NAMES
    rows = _rows_to_sample(part, token_names)
    if not rows:
        return declared_schema(part.entry)
    shard = Shard.peek(part.file, part.codec, rows)
    if shard.header.layout != part.entry.layout:
        return declared_schema(part.entry)
    columns, fields = shard.cells(), {}
    tokens: tuple[pa.DataType, Ints] | None = None  # the type of the ids, and how many each row has
    for name in sorted(columns, key=lambda name: name.casefold() not in token_names):
        cells, is_tokens = columns[name], name.casefold() in token_names
        if cells.encoding.name not in _UNTYPED:
            fields[name] = _typed_fields(cells, options.input_dtype if is_tokens else None, notes)
        elif is_tokens:
            fields[name] = [_token_field(cells, options.input_dtype, f"{part.where}, column {name!r}", notes)]
        else:
            per_token = _per_token_field(cells, *tokens, notes) if tokens else None
            fields[name] = [per_token or cells.encoding.field(name)]
        kind = fields[name][0].type
        if is_tokens and tokens is None and is_integer_list(kind):
            tokens = kind.value_type, _lengths(cells, kind)
    in_order = [field for name in columns for field in fields[name]]
    if len({field.name for field in in_order}) < len(in_order):
        return declared_schema(part.entry)
    return pa.schema(in_order)


def _rows_to_sample(part: ShardPart, token_names: tuple[str, ...]) -> int:
    columns = part.entry.columns
    if any(encoding.name in ("ndarray", "str_int") for encoding in columns.values()):
        return part.rows  # each cell may have a type of its own
    has_tokens = any(name.casefold() in token_names for name in columns)
    if has_tokens and any(encoding.name in _UNTYPED for encoding in columns.values()):
        return _SAMPLE_ROWS
    return 1 if any(encoding.is_array and not encoding.size for encoding in columns.values()) else 0


def _typed_fields(cells: Cells, dtype: str | None, notes: list[str]) -> list[pa.Field]:
    """The field of a column that states its type, and for arrays of several dimensions a field of their shapes."""
    arrays = cells.arrays(None) if cells.encoding.is_array else None
    if cells.encoding.name == "str_int":
        dtype = "int64" if (cells.stops - cells.starts <= 18).all() else None
    elif arrays and arrays.dtypes and not dtype:
        dtype = reduce(np.promote_types, map(np.dtype, arrays.dtypes)).name
    fields = [cells.encoding.field(cells.name, dtype)]
    if arrays and arrays.shapes is not None and (arrays.shapes.lengths != 1).any():
        fields.append(shape_field(cells.name))
        notes.append(f"The arrays in {cells.name!r} are flattened row by row. {fields[-1].name!r} holds their shapes.")
    return fields


def _token_field(cells: Cells, dtype: str | None, where: str, notes: list[str]) -> pa.Field:
    """The field of a `bytes` or `json` column that is named like token ids. If it holds none, it stays as it is."""
    if cells.encoding.name == "json":
        if _json_list_type(cells) != pa.int64():
            return cells.encoding.field(cells.name)
        return pa.field(cells.name, pa.list_(pa.type_for_alias(dtype or "int64")))
    sample = gather(cells.data, cells.starts, cells.stops)
    reason = why_not_ids(sample[:4096].tobytes(), dtype)
    if reason:
        notes.append(f"The column {cells.name!r} is kept as bytes: {reason}.")
        return cells.encoding.field(cells.name)
    if dtype is None:
        dtype, evidence = infer_dtype(sample, cells.stops - cells.starts, where)
        notes.append(evidence)
    return cells.encoding.field(cells.name, dtype)


def _per_token_field(cells: Cells, token_type: pa.DataType, counts: Ints, notes: list[str]) -> pa.Field | None:
    """The field of a `bytes` or `json` column that holds one number for each token, such as labels or a mask."""
    # Sizes that follow the tokens' are proof enough where those vary. Where they do not, the name must agree.
    if not (len(np.unique(counts)) > 2 or steers_training(pa.field(cells.name, pa.list_(pa.int64())))):
        return None
    if cells.encoding.name == "json":
        values = _json_list_type(cells)
        if values is None or (_lengths(cells, pa.list_(values)) != counts).any():
            return None
        return pa.field(cells.name, pa.list_(values))
    sizes = cells.stops - cells.starts
    width = next((width for width in (1, 2, 4, 8) if (sizes == width * counts).all()), None)
    sample = gather(cells.data, cells.starts, cells.stops)
    if width is None or not len(sample):
        return None
    dtype = _number_type(sample, width, np.dtype(str(token_type)))
    notes.append(f"The bytes in {cells.name!r} hold one value for each token, and are read as {dtype}.")
    return cells.encoding.field(cells.name, dtype)


def _number_type(sample: Ints, width: int, token_type: np.dtype[np.integer]) -> str:
    """The type of numbers of this width. The bits of a float such as 1.0 make an integer far past any id."""
    if width == 1:
        return "uint8"
    values = sample.view(f"<i{width}")
    if width == 2:
        if set(np.unique(sample.view("<f2")).tolist()) - {0} == {1}:
            return "float16"
        return "uint16" if token_type.name == "uint16" and not (values == -100).any() else "int16"
    is_float = values.max() >= 1 << 24 or values.min() < -(1 << 24)
    return f"float{8 * width}" if is_float else f"int{8 * width}"


def _json_list_type(cells: Cells) -> pa.DataType | None:
    """The type of the values, if the first cells all hold lists of integers, of floats or of booleans."""
    kinds: set[type] = set()
    for start, stop in zip(cells.starts[:8], cells.stops[:8], strict=True):
        try:
            value = json.loads(cells.data[start:stop].tobytes())
        except (ValueError, RecursionError):
            return None
        if not isinstance(value, list):
            return None
        kinds.update(map(type, value))
    if kinds <= {int}:
        return pa.int64()
    if kinds == {bool}:
        return pa.bool_()
    return pa.float64() if kinds <= {int, float} else None


def _lengths(cells: Cells, kind: pa.DataType) -> Ints:
    if cells.encoding.name == "json":
        try:
            return lengths_of(cells.json_lists(kind))
        except DataError:  # reading the shard names the bad cell
            return np.full(len(cells.starts), -1)
    return cells.arrays(str(kind.value_type)).counts
