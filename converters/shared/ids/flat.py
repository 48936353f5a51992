"""Files of bare ids whose boundaries lie in an index, or nowhere: what `.bin`, `.ds` and `.npy` have in common."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, BinaryIO, TypeVar

import numpy as np
import pyarrow as pa

from tokenbale._base import limits
from tokenbale._base.errors import RESTORE, DataError, UsageError
from tokenbale._base.reading import ReadOptions
from tokenbale._model import per_token
from tokenbale._model.columns import require_readable
from tokenbale._model.parts import TOKENS, Source
from tokenbale._model.ragged import Ints, Ragged, from_numpy
from tokenbale._model.row_runs import runs_of
from tokenbale._storage import storage
from tokenbale._storage.storage import File
from tokenbale.converters.base import Listing
from tokenbale.converters.shared.files.splits import final_splits, warn_of_held_out
from tokenbale.converters.shared.ids.widths import (
    SAMPLE_BYTES,
    infer_dtype,
    is_zlib,
    looks_random,
    one_note_for_each_type,
    why_not_ids,
)
from tokenbale.converters.shared.tables.typed_tables import TypedPart
from tokenbale.converters.shared.tables.unify import unify

T = TypeVar("T")

STREAM_ROW = 1 << 22  # tokens in each row of a file without boundaries
LOSS = pa.field(per_token.LOSS, pa.list_(pa.bool_()))  # True for each token to train on
_START_BYTES = 4096


@dataclass(frozen=True)
class Numbers:
    """An array that lies in a file."""

    file: File
    start: int
    dtype: str
    count: int

    @property
    def width(self) -> int:
        return np.dtype(self.dtype).itemsize

    @property
    def end(self) -> int:
        return self.start + self.count * self.width

    def read(self, first: int, stop: int) -> Ints:
        if not 0 <= first <= stop <= self.count:
            raise DataError(self.file.path, f"its index points outside its {self.count:,} values", RESTORE)
        data = storage.read(self.file.path, self.start + first * self.width, self.start + stop * self.width)
        if len(data) != (stop - first) * self.width:
            raise DataError(self.file.path, "it ends before the place that its index names", RESTORE)
        values = np.frombuffer(data, self.dtype)
        return values.astype(values.dtype.newbyteorder("="), copy=False)

    def at(self, place: int) -> int:
        return int(self.read(place, place + 1)[0])


def bare_ids(file: File, dtype: str | None, notes: list[str], *, trusted: bool = False) -> Numbers:
    """A whole file as ids, of the type given or else the one that they show.

    A file that plainly holds something else is refused, unless the user's word makes it `trusted`.
    """
    sample = storage.read(file.path, 0, _START_BYTES if dtype else SAMPLE_BYTES)
    reason = why_not_ids(sample[:_START_BYTES].to_pybytes(), dtype)
    if reason and not trusted:
        raise DataError(file.path, reason, "To read it as bare ids anyway, give --input-format raw.")
    if dtype is None:
        if not trusted and is_zlib(sample.to_pybytes()):
            problem = "it is compressed with zlib, not bare token ids"
            raise DataError(file.path, problem, "If it does hold ids, give their type, such as --input-dtype uint16.")
        if not trusted and looks_random(sample.to_pybytes()):  # only a note, since made-up test data looks the same
            notes.append(
                f"{storage.name(file.path)} may not hold token ids. Its values are spread evenly from 0 to 65,535, "
                "as random or compressed bytes are. Check it with `tokenbale inspect --tokenizer NAME`."
            )
        dtype, evidence = infer_dtype(np.frombuffer(sample, np.uint8), np.array([file.size]), file.path)
        notes.append(f"{storage.name(file.path)}: {evidence}")
    count, rest = divmod(file.size, np.dtype(dtype).itemsize)
    if rest:
        raise DataError(file.path, f"its {file.size:,} bytes do not divide into {dtype} ids", RESTORE)
    return Numbers(file, 0, dtype, count)


def mask_rows(mask: Numbers, offsets: Ints) -> pa.Array:
    """The rows at these offsets of a file that holds one byte for each token, as `LOSS` has them."""
    flags = from_numpy(mask.read(int(offsets[0]), int(offsets[-1]))).cast(pa.bool_())
    return pa.ListArray.from_arrays(from_numpy((offsets - offsets[0]).astype(np.int32)), flags)


class Index(ABC):
    """The boundaries of a file's rows, and its other columns. Subclasses are frozen dataclasses."""

    @property
    @abstractmethod
    def rows(self) -> int: ...

    @abstractmethod
    def offsets(self, first: int, stop: int) -> Ints:
        """Where rows `first` to `stop` start, both included, in tokens."""

    @property
    def fields(self) -> list[pa.Field]:
        return []

    def column(self, name: str, first: int, stop: int) -> pa.Array:
        raise KeyError(name)


@dataclass(frozen=True)
class Even(Index):
    step: int
    total: int

    @property
    def rows(self) -> int:
        return -(-self.total // self.step)

    def offsets(self, first: int, stop: int) -> Ints:
        return np.minimum(np.arange(first, stop + 1) * self.step, self.total)


def rising(offsets: Ints, limit: int, where: str, first: int) -> Ints:
    """`offsets` as int64, if they rise from 0 or more to at most `limit`."""
    offsets = offsets.astype(np.int64, copy=False)
    sound = (offsets >= 0) & (offsets <= limit) & (np.diff(offsets, prepend=0) >= 0)
    if not sound.all():
        row = first + max(int(sound.argmin()) - 1, 0)
        raise DataError(
            f"{where}, row {row}", "its index gives this row a negative length, or an end outside the file", RESTORE
        )
    return offsets


@dataclass(frozen=True, repr=False)
class FlatPart(TypedPart):
    ids: Numbers
    index: Index
    first: int
    stop: int

    @property
    def rows(self) -> int:
        return self.stop - self.first

    def locate(self, row: int) -> str:
        return f"{self.where}, row {self.first + row}"

    def offsets(self) -> Ints:
        return rising(self.index.offsets(self.first, self.stop), self.ids.count, self.where, self.first)

    def lengths(self, column: str) -> Ints:
        return np.diff(self.offsets()) if column == TOKENS else super().lengths(column)

    def read_around(self, columns: Sequence[str], rows: Ints) -> Iterator[tuple[int, pa.Table]]:
        for run in runs_of(rows):
            part = replace(self, first=self.first + run.start, stop=self.first + run.stop)
            yield run.start, next(part.stored(columns))

    def stored(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        offsets, own = self.offsets(), {field.name: field for field in self.index.fields}
        values = self.ids.read(int(offsets[0]), int(offsets[-1]))
        kind = self.schema.field(TOKENS).type
        kind = pa.list_(pa.from_numpy_dtype(values.dtype), getattr(kind, "list_size", -1))
        fields, arrays = [pa.field(TOKENS, kind)], [Ragged(values, offsets - offsets[0]).to_arrow(kind)]
        for name in filter(own.__contains__, columns):
            require_readable(own[name], self.where)
            fields.append(own[name])
            arrays.append(self.index.column(name, self.first, self.stop))
        yield pa.Table.from_arrays(arrays, schema=pa.schema(fields))


@dataclass(frozen=True)
class Flat:
    """Rows `[first, stop)` of one file of ids."""

    ids: Numbers
    index: Index
    files: tuple[File, ...]
    first: int = 0
    stop: int | None = None
    row_length: int = -1  # where the file declares one
    is_stream: bool = False

    @staticmethod
    def stream(ids: Numbers, *others: File) -> "Flat":
        return Flat(ids, Even(STREAM_ROW, ids.count), (ids.file, *others), is_stream=True)

    @property
    def span(self) -> range:
        return range(self.first, self.index.rows if self.stop is None else self.stop)

    @property
    def schema(self) -> pa.Schema:
        values = pa.from_numpy_dtype(np.dtype(self.ids.dtype).newbyteorder("="))
        return pa.schema([(TOKENS, pa.list_(values, self.row_length)), *self.index.fields])

    def start_of(self, row: int) -> int:
        return int(rising(self.index.offsets(row, row), self.ids.count, self.ids.file.path, row)[0])

    @property
    def tokens(self) -> int:
        return self.start_of(self.span.stop) - self.start_of(self.first)

    def parts(self) -> list[FlatPart]:
        """Cut by bisection, which reads a few numbers of the index for each part and none for each row."""
        span, parts = self.span, []
        waiting = [(span.start, self.start_of(span.start), span.stop, self.start_of(span.stop))]
        while waiting:
            first, start, stop, end = waiting.pop()
            size = int(np.diff(rising(np.array([start, end]), end, self.ids.file.path, first))[0]) * self.ids.width
            if stop - first > 1 and (size > limits.PART_BYTES or stop - first > limits.PART_ROWS):
                middle = (first + stop) // 2
                at = self.start_of(middle)
                waiting += [(middle, at, stop, end), (first, start, middle, at)]
            elif stop > first:
                limits.check_size(f"{self.ids.file.path}, row {first}", "it", size, limits.ROW_BYTES, "Split the row.")
                parts.append(FlatPart(self.ids.file, self.schema, self.ids, self.index, first, stop))
        return parts


class Missing(DataError):
    """A file that an index lists, or that its companion needs, is absent."""


def required(listing: Listing, path: str) -> File:
    """The file at `path`, which an index lists or a companion needs."""
    file = listing.find(path)
    if file is None:
        raise Missing(path, "this file is missing", "Copy it from where you got it.")
    return file


def companion(listing: Listing, path: str) -> File | None:
    """The file at `path`, whose file extension may be in capitals."""
    stem, _, extension = path.rpartition(".")
    return listing.find(path) or listing.find(f"{stem}.{extension.upper()}")


def without_empty(listing: Listing, files: Sequence[File]) -> list[File]:
    """The files that have any bytes. An empty one shows neither a type nor boundaries, and needs none."""
    if not any(file.size for file in files):
        return list(files)
    for file in files:
        if not file.size:
            listing.ignore(file, "it is empty")
    return [file for file in files if file.size]


def open_each(open_one: Callable[[T], Flat], items: Sequence[T]) -> list[Flat | DataError]:
    """Open the items side by side. A damaged one gives its error in place of its rows."""

    def attempt(item: T) -> Flat | DataError:
        try:
            return open_one(item)
        except DataError as error:
            return error

    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(attempt, items))


def regrouped(
    listing: Listing, splits: Mapping[str, Sequence[tuple[str, Flat | DataError]]], notes: list[str]
) -> dict[str, list[Flat | DataError]]:
    """The splits that a manifest lists, each item under its path, unless `--split-files` gives others."""
    files = {split: [File(path, 0, "") for path, _ in items] for split, items in splits.items()}
    if not listing.split_files:
        warn_of_held_out(listing, files.get("train", []), notes)
        return {split: [item for _, item in items] for split, items in splits.items()}
    by_path = defaultdict(list)
    for items in splits.values():
        for path, item in items:
            by_path[path].append(item)
    if any(len(items) > 1 for items in by_path.values()):
        raise UsageError(f"--split-files: {listing.root} lists a file more than once. Leave the option out.")
    return {
        split: [by_path[file.path][0] for file in items] for split, items in final_splits(listing, files, notes).items()
    }


def source_of(
    format: str,
    listing: Listing,
    splits: Mapping[str, Sequence[Flat | DataError]],
    options: ReadOptions,
    notes: Sequence[str],
    **facts: Any,
) -> Source:
    """The source of these files. `facts` are fields of `Source` that an index states, such as `rows`."""
    with ThreadPoolExecutor(8) as pool:
        cuts = {split: list(pool.map(partial(_cut, options), items)) for split, items in splits.items()}
    flats = [item for items in splits.values() for item in items if isinstance(item, Flat)]
    problems = [item for items in cuts.values() for item in items if isinstance(item, DataError)]
    sound = {split: [item for item in items if not isinstance(item, DataError)] for split, items in cuts.items()}
    # With no file to open, the type of the ids is unknown.
    schema = unify([item.schema for item in flats] or [pa.schema({TOKENS: pa.list_(pa.null())})])
    streams = [item for item in flats if item.is_stream]
    if 0 < len(streams) < len(flats):
        fix = "Restore its index, or give the files of each kind as a source of their own."
        problems += [
            DataError(item.ids.file.path, "it has no index, and other files have one", fix) for item in streams
        ]
    known: dict[str, Any] = {
        "rows": sum(part.rows for items in sound.values() for parts, _ in items for part in parts),
        "tokens": sum(tokens for items in sound.values() for _, tokens in items),
        "raw_bytes": sum(item.ids.end - item.ids.start for item in {item.ids: item for item in flats}.values()),
        "files": (),
    } | facts
    known["raw_bytes"] = None if problems else known["raw_bytes"]
    known["files"] = tuple(dict.fromkeys([*known["files"], *(file for item in flats for file in item.files)]))
    return Source(
        format=format,
        root=listing.root,
        schema=schema,
        splits={
            split: tuple(replace(part, schema=schema) for parts, _ in items for part in parts)
            for split, items in sound.items()
        },
        rows_are="stream" if streams and len(streams) == len(flats) else None,
        problems=tuple(problems),
        missing=tuple(problem.where for problem in problems if isinstance(problem, Missing)),
        notes=one_note_for_each_type(sorted(set(notes))),
        **known,
    )


def _cut(options: ReadOptions, item: Flat | DataError) -> tuple[list[FlatPart], int] | DataError:
    """The parts of a file and its count of tokens, or its damage."""
    if isinstance(item, DataError):
        return item
    try:
        parts = item.parts()
        if options.quick:  # a quick check reads no rows, so it reads the whole index here
            for part in parts:
                part.offsets()
        return parts, item.tokens
    except DataError as error:
        return error


def write_ids(tables: Iterator[pa.Table], column: str | None, dtype: np.dtype[Any], file: BinaryIO) -> Ints:
    """Write the ids end to end, and return the rows' lengths."""
    lengths = []
    for table in tables:
        rows = Ragged.from_arrow(table[column])
        file.write(np.ascontiguousarray(rows.values, dtype).data)
        lengths.append(rows.lengths.astype(np.int32))
    return np.concatenate(lengths)
