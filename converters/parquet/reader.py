"""Parquet files, read in runs of row groups with their page checksums verified."""

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq

from tokenbale._base import limits, progress
from tokenbale._base.errors import DataError
from tokenbale._base.reading import ReadOptions
from tokenbale._model.parts import Source
from tokenbale._model.ragged import Ints
from tokenbale._storage import storage
from tokenbale._storage.storage import File
from tokenbale.converters.base import Block, Listing
from tokenbale.converters.parquet import page_reader
from tokenbale.converters.shared.files import card_options, layouts
from tokenbale.converters.shared.tables.typed_tables import TypedPart, check_file, shared_schema
from tokenbale.converters.shared.tables.unify import conform, on_lost_features, plain

_BATCH_BYTES = 8 * limits.MIB
_MANY_FOOTERS = 256  # more than these take too long to fetch from a store
_FIX = "Copy the file again from where you got it, or name the sound files with a glob."


@dataclass(frozen=True)
class _Footer:
    schema: pa.Schema
    rows: list[int]  # of each row group
    sizes: list[int]  # decoded
    is_ours: bool


@dataclass(frozen=True, repr=False)
class RowGroups(TypedPart):
    """The rows `[start, stop)` of a file: whole row groups, or a stretch of one that is too large to hold."""

    start: int
    stop: int
    groups: range
    skip: int  # rows of the first group that lie before `start`
    batch_rows: int
    is_bare: bool = False  # whole groups from `PageWriter`, which need no general decoder

    @property
    def rows(self) -> int:
        return self.stop - self.start

    def locate(self, row: int) -> str:
        return f"{self.where}, row {self.start + row}"

    @property
    def has_checksums(self) -> bool:
        return True

    def read(self, columns: Sequence[str]) -> pa.Table:
        table = page_reader.read_own_groups(self.file, columns, self.groups) if self.is_bare else None
        if table is None:
            return super().read(columns)
        storage.require_unchanged(self.file)
        return conform(table, pa.schema(map(self.schema.field, columns)), self.where)

    def read_around(self, columns: Sequence[str], rows: Ints) -> Iterator[tuple[int, pa.Table]]:
        for first, table in page_reader.read_around(self.file, columns, rows + self.start):
            yield first - self.start, table

    def stored(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        key = (self.file, self.groups, tuple(columns), self.batch_rows)
        cursor = _take_cursor(key, self.skip)
        position, tables = cursor or (0, _decode(self.file, self.groups, columns, self.batch_rows))
        for table in tables:
            position += table.num_rows
            progress.advance()
            if position > self.skip:
                yield table
            if position >= self.skip + self.rows:
                break
        if position != self.skip + self.rows:
            raise DataError(self.where, f"its pages do not hold the {self.stop:,} rows that its footer lists", _FIX)
        if self.rows % self.batch_rows == 0 and len(self.groups) == 1:
            _leave_cursor(key, position, tables)


@dataclass(frozen=True, repr=False)
class WholeFile(TypedPart):
    """A file whose footer is fetched only when its rows are needed."""

    column: str | None  # that it must have

    def read_around(self, columns: Sequence[str], rows: Ints) -> Iterator[tuple[int, pa.Table]]:
        return page_reader.read_around(self.file, columns, rows)

    def count_rows(self) -> int:
        footer = _read_footer(self.file)
        check_file(self.file, footer.schema, self.schema, self.column, ())
        return sum(footer.rows)

    def stored(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        footer = _read_footer(self.file)
        if not any(footer.rows):
            return iter([])
        check_file(self.file, footer.schema, self.schema, self.column, columns)
        batch_rows = _batch_rows(sum(footer.rows), sum(footer.sizes))
        return _decode(self.file, range(len(footer.rows)), columns, batch_rows)


# A row group can only be decoded from its start. A part that ends inside one leaves its place to a later part, which
# keeps the time for a huge group linear.
_cursors: list[tuple[object, int, Iterator[pa.Table]]] = []
_cursors_lock = threading.Lock()


def _take_cursor(key: object, row: int) -> tuple[int, Iterator[pa.Table]] | None:
    with _cursors_lock:
        usable = [cursor for cursor in _cursors if cursor[0] == key and cursor[1] <= row]
        if not usable:
            return None
        best = max(usable, key=lambda cursor: cursor[1])
        _cursors.remove(best)
        return best[1:]


def _leave_cursor(key: object, row: int, tables: Iterator[pa.Table]) -> None:
    with _cursors_lock:
        _cursors[:] = [*_cursors[-3:], (key, row, tables)]


@contextmanager
def opened(file: File, footer: pq.FileMetaData | None = None) -> Iterator[pq.ParquetFile]:
    with storage.open_file(file.path) as stream:
        try:
            yield pq.ParquetFile(
                stream, metadata=footer, buffer_size=4 * limits.MIB, pre_buffer=False, page_checksum_verification=True
            )
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            if getattr(error, "errno", None):
                raise
            reason = " ".join(str(error).split())[:300]
            raise DataError(file.path, f"it is not a valid Parquet file ({reason})", _FIX) from None


def _decode(file: File, groups: range, columns: Sequence[str], batch_rows: int) -> Iterator[pa.Table]:
    with opened(file) as reader:
        stored = set(reader.schema_arrow.names)
        present = [name for name in columns if name in stored]
        expected = sum(reader.metadata.row_group(group).num_rows for group in groups)
        for batch in reader.iter_batches(batch_rows, list(groups), present, use_threads=False):
            expected -= batch.num_rows
            yield pa.Table.from_batches([batch])
        if expected:
            raise pa.ArrowInvalid("its pages hold other rows than its footer lists")


def _read_footer(file: File) -> _Footer:
    with opened(file) as reader:
        groups = [reader.metadata.row_group(group) for group in range(reader.num_row_groups)]
        rows, sizes = [group.num_rows for group in groups], list(map(_decoded_size, groups))
        if sum(rows) != reader.metadata.num_rows or min(rows, default=0) < 0 or max(sizes, default=0) > 1 << 42:
            raise pa.ArrowInvalid("the counts in its footer disagree")
        for count, size in zip(rows, sizes, strict=True):
            limits.check_size(file.path, "a row", size // max(count, 1), limits.ROW_BYTES, "Split the longest rows.")
        return _Footer(plain(reader.schema_arrow, file.path), rows, sizes, page_reader.is_ours(reader.metadata))


def _decoded_size(group: pq.RowGroupMetaData) -> int:
    """Estimates a row group's size in memory. The footer's figure is too small for dictionary-encoded ids."""
    chunks = map(group.column, range(group.num_columns))
    return sum(
        max(chunk.total_uncompressed_size, chunk.num_values * (8 if chunk.physical_type in ("INT64", "DOUBLE") else 4))
        for chunk in chunks
    )


def _batch_rows(rows: int, size: int) -> int:
    return max(1, min(_BATCH_BYTES * rows // max(size, rows, 1), limits.PART_ROWS))


def _cut(file: File, footer: _Footer, schema: pa.Schema) -> Iterator[RowGroups]:
    """Cuts a file into parts: it joins small row groups, and splits those that are too large to hold."""
    first = start = rows = size = 0
    # A tiny row counts for more than its size, so that no part has more than `PART_ROWS` rows.
    least = limits.PART_BYTES // limits.PART_ROWS
    sizes = [max(stated, count * least) for stated, count in zip(footer.sizes, footer.rows, strict=True)]
    for group, (group_rows, group_size) in enumerate(zip(footer.rows, sizes, strict=True)):
        rows, size = rows + group_rows, size + group_size
        if group + 1 < len(footer.rows) and size + sizes[group + 1] <= limits.PART_BYTES:
            continue
        batch_rows = _batch_rows(rows, size)
        step = max(rows, 1)
        if size > 2 * limits.PART_BYTES or rows > limits.PART_ROWS:
            step = batch_rows * max(1, limits.PART_BYTES // _BATCH_BYTES)
        for skip in range(0, rows, step):
            stop = start + min(skip + step, rows)
            is_bare = footer.is_ours and step >= rows
            yield RowGroups(file, schema, start + skip, stop, range(first, group + 1), skip, batch_rows, is_bare)
        first, start, rows, size = group + 1, start + rows, 0, 0


def _footer_or_problem(file: File) -> _Footer | DataError:
    try:
        return _read_footer(file)
    except DataError as error:
        return error


def _first_footers(files: Sequence[File]) -> dict[File, _Footer | DataError]:
    """The footers of the files up to the first that is not empty."""
    found = {}
    for file in files:
        footer = found[file] = _footer_or_problem(file)
        if isinstance(footer, DataError) or any(footer.rows):
            break
    return found


def _as_the_card_says(schema: pa.Schema, layout: layouts.Layout) -> pa.Schema:
    """Narrows the schema to the columns that the card lists, if it lists any."""
    names = set(schema.names)
    stated = card_options.obeyed(layout, {"columns": lambda value: card_options.is_names(value) and names >= {*value}})
    listed = dict.fromkeys(stated.get("columns", schema.names))
    if left_out := [name for name in schema.names if name not in listed]:
        layout.notes.append(f"The card leaves out these columns, so they are not read: {', '.join(left_out)}.")
    return pa.schema(map(schema.field, listed))


def open_source(listing: Listing, options: ReadOptions) -> Source:
    layout = layouts.layout_of(listing, options, "parquet")
    is_remote = storage.is_remote(listing.root)
    if is_remote and (options.reads_start_only or len(layout.files) > _MANY_FOOTERS):
        found = _first_footers(layout.files)
    else:
        with ThreadPoolExecutor(16 if is_remote else 4) as pool:
            found = dict(zip(layout.files, pool.map(_footer_or_problem, layout.files), strict=True))
    layout.problems += [item for item in found.values() if isinstance(item, DataError)]
    footers = {file: item for file, item in found.items() if isinstance(item, _Footer)}
    # An empty file has no say in the schema: pandas saves an empty frame with no columns, or with columns of floats.
    with_rows = {file: footer for file, footer in footers.items() if any(footer.rows)}
    schemas = {file: footer.schema for file, footer in (with_rows or footers).items()}
    schema, column = shared_schema(schemas, options, layout.problems)
    layout.notes += on_lost_features(schemas.values(), schema)

    def parts(file: File) -> Sequence[TypedPart]:
        if file not in found:
            return [WholeFile(file, schema, column)]
        return list(_cut(file, footers[file], schema)) if file in footers else []

    splits = {split: [part for file in files for part in parts(file)] for split, files in layout.splits.items()}
    return layout.source(_as_the_card_says(schema, layout), splits)


def row_groups(path: str) -> list[Block]:
    """A file's row groups, each readable alone. Page checksums guard them, so the file is not hashed first."""
    with opened(storage.File(path, 0, "")) as reader:
        footer = reader.metadata

    def batches(group: int, columns: Sequence[str]) -> Iterator[pa.Table]:
        facts = footer.row_group(group)
        rows = max(1, 2 * _BATCH_BYTES * facts.num_rows // max(facts.total_byte_size, 1))
        with opened(storage.File(path, 0, ""), footer) as reader:
            for batch in reader.iter_batches(rows, [group], list(columns), use_threads=False):
                yield pa.Table.from_batches([batch])

    return [Block(footer.row_group(group).num_rows, partial(batches, group)) for group in range(footer.num_row_groups)]
