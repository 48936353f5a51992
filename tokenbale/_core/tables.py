"""Operations on Arrow tables that stay fast on columns of tokens."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from tokenbale._core.ragged import Ints, Ragged, from_numpy, is_integer_list, is_list, lengths_of, offsets_of


def row_bytes(table: pa.Table, schema: pa.Schema | None = None) -> Ints:
    """The bytes of each row's values, whatever the chunking; integer lists count at their width in `schema`."""
    sizes = np.zeros(table.num_rows, np.int64)
    for name, column in zip(table.column_names, table.columns, strict=True):
        kind = schema.field(name).type if schema is not None and name in schema.names else column.type
        if is_integer_list(kind):
            sizes += lengths_of(column) * kind.value_type.byte_width
        elif table.num_rows:
            sizes += np.concatenate([_value_bytes(chunk) for chunk in column.chunks])
    return sizes


def _value_bytes(array: pa.Array) -> Ints:
    kind = array.type
    if isinstance(kind, pa.BaseExtensionType):
        return _value_bytes(array.storage)
    if str(kind).removeprefix("large_") in ("string", "binary"):
        return lengths_of(array) + 4
    if is_list(kind):
        return np.diff(offsets_of(_value_bytes(array.flatten()))[offsets_of(lengths_of(array))]) + 4
    if pa.types.is_struct(kind):
        return sum(map(_value_bytes, array.flatten()), np.zeros(len(array), np.int64))
    return np.full(len(array), max(kind.bit_width // 8, 1) if pa.types.is_primitive(kind) else 8, np.int64)


def take(table: pa.Table, rows: Ints) -> pa.Table:
    """`Table.take`, copying lists of integers a row at a time where Arrow would go a value at a time."""
    indices = from_numpy(rows)
    columns = [
        Ragged.from_arrow(column).take(rows).to_arrow(column.type) if _is_dense(column) else column.take(indices)
        for column in table.columns
    ]
    return pa.Table.from_arrays(columns, schema=table.schema)


def _is_dense(column: pa.ChunkedArray) -> bool:
    return is_integer_list(column.type) and not any(
        chunk.null_count or chunk.values.null_count for chunk in column.chunks
    )


def concat(tables: Sequence[pa.Table]) -> pa.Table:
    return tables[0] if len(tables) == 1 else pa.concat_tables(tables, promote_options="permissive")


def with_column(table: pa.Table, name: str, values: pa.Array) -> pa.Table:
    """`table` with this column in the place of its namesake, or last."""
    if name in table.column_names:
        return table.set_column(table.column_names.index(name), name, values)
    return table.append_column(name, values)


def regroup(tables: Iterable[pa.Table], size: int, schema: pa.Schema | None = None) -> Iterator[pa.Table]:
    """The same rows in groups of at most `size` bytes, or of one row. The cuts depend on the rows alone."""
    held: list[pa.Table] = []
    room = size
    for table in tables:
        ends, start = offsets_of(row_bytes(table, schema)), 0
        while start < table.num_rows:
            stop = max(int(np.searchsorted(ends, ends[start] + room, "right")) - 1, start + (not held))
            if stop > start:
                held.append(table.slice(start, stop - start))
                room -= int(ends[stop] - ends[start])
            if (start := stop) < table.num_rows:
                group, held, room = concat(held), [], size
                yield group
    if held:
        yield concat(held)
