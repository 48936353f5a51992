"""Operations on Arrow tables that stay fast on columns of tokens."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from tokenbale._model.ragged import Ints, Ragged, from_numpy, is_integer_list, is_list, lengths_of, offsets_of, row_sums


def row_bytes(table: pa.Table, schema: pa.Schema | None = None) -> Ints:
    """The size of each row's values in bytes. Lists of integers count at the width that `schema` gives them."""
    sizes = np.zeros(table.num_rows, np.int64)
    types = {field.name: field.type for field in schema or ()}
    for name, column in zip(table.column_names, table.columns, strict=True):
        kind = types.get(name, column.type)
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
        return row_sums(_value_bytes(array.flatten()), offsets_of(lengths_of(array))) + 4
    if pa.types.is_struct(kind):
        return sum(map(_value_bytes, array.flatten()), np.zeros(len(array), np.int64))
    return np.full(len(array), max(kind.bit_width // 8, 1) if pa.types.is_primitive(kind) else 8, np.int64)


def take(table: pa.Table, rows: Ints) -> pa.Table:
    """`Table.take`, copying lists of integers a row at a time where Arrow would go a value at a time."""
    indices = from_numpy(rows)
    columns = [
        Ragged.from_arrow(column).take(rows).to_arrow(column.type) if is_dense(column) else column.take(indices)
        for column in table.columns
    ]
    return pa.Table.from_arrays(columns, schema=table.schema)


def is_dense(column: pa.ChunkedArray) -> bool:
    """Whether it holds lists of integers without a null."""
    return is_integer_list(column.type) and not has_nulls(column)


def has_nulls(column: pa.Array | pa.ChunkedArray) -> bool:
    """Whether the column holds a null, or a list that holds one."""
    if isinstance(column, pa.ChunkedArray):
        return any(map(has_nulls, column.chunks))
    return bool(column.null_count) or (is_list(column.type) and has_nulls(column.flatten()))


def concat(tables: Sequence[pa.Table]) -> pa.Table:
    return tables[0] if len(tables) == 1 else pa.concat_tables(tables, promote_options="permissive")


def strings_of(texts: Iterable[str]) -> pa.Array:
    """Makes an array of large strings. Unlike `pa.array`, this does not import pandas."""
    encoded = list(map(str.encode, texts))
    offsets = offsets_of(np.fromiter(map(len, encoded), np.int64, len(encoded)))
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.large_string(), len(encoded), buffers)


def table_of(columns: dict[str, pa.Array | pa.ChunkedArray]) -> pa.Table:
    """Makes a table. Unlike `pa.table`, this does not import pandas."""
    return pa.Table.from_arrays(list(columns.values()), list(columns))


def with_column(table: pa.Table, name: str, values: pa.Array) -> pa.Table:
    """Replaces the column `name`, or adds it at the end."""
    if name in table.column_names:
        return table.set_column(table.column_names.index(name), name, values)
    return table.append_column(name, values)


class Grouper:
    """Collects rows into groups of at most `size` bytes, or of one row. The cuts depend on the rows alone."""

    def __init__(self, size: int, schema: pa.Schema | None = None) -> None:
        self._size, self._schema = size, schema
        self._held: list[pa.Table] = []
        self._room = size

    def add(self, table: pa.Table) -> Iterator[pa.Table]:
        """Adds rows, and yields the groups that they complete."""
        ends = offsets_of(row_bytes(table, self._schema))
        start = 0
        while start < table.num_rows:
            stop = int(np.searchsorted(ends, ends[start] + self._room, "right")) - 1
            stop = max(stop, start if self._held else start + 1)  # a group holds at least one row
            if stop > start:
                self._held.append(table.slice(start, stop - start))
                self._room -= int(ends[stop] - ends[start])
            start = stop
            if start < table.num_rows:
                yield from self.flush()

    def flush(self) -> Iterator[pa.Table]:
        held = self._held
        self._held = []
        self._room = self._size
        if held:
            yield concat(held)


def regroup(tables: Iterable[pa.Table], size: int, schema: pa.Schema | None = None) -> Iterator[pa.Table]:
    grouper = Grouper(size, schema)
    for table in tables:
        yield from grouper.add(table)
    yield from grouper.flush()
