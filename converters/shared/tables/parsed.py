"""What the readers of JSON Lines, CSV and text share. Their parts learn their columns only as they parse."""

import codecs
import io
import re
from abc import abstractmethod
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from tokenbale._base import limits, progress, skips
from tokenbale._base.errors import DataError
from tokenbale._base.reading import ReadOptions
from tokenbale._model.parts import ALL_COLUMNS, Part, Source
from tokenbale._model.tables import concat
from tokenbale._storage import storage
from tokenbale._storage.storage import File
from tokenbale.converters.shared.files.layouts import Layout
from tokenbale.converters.shared.streams import open_stream as open_stream
from tokenbale.converters.shared.tables.unify import conform, unify

BATCH_BYTES = 4 << 20
BOM = b"\xef\xbb\xbf"
UTF16_BOMS = (b"\xff\xfe", b"\xfe\xff")
UNDECODED = re.compile("[\udc80-\udcff]")  # what `text_lines` makes of bytes that are not text
_MOST_NAMES = 1000
_MOST_LOOKS = 8  # each look into a file may be a request to a server
_SAMPLE_BYTES = 1 << 18


def not_utf8(start: bytes) -> str:
    """Describes the problem of a file or record that starts with these bytes and is not UTF-8."""
    return "it is UTF-16, not UTF-8" if start.startswith(UTF16_BOMS) else "it is not UTF-8 text"


def text_blocks(stream: pa.NativeFile, encoding: str, where: str, size: int) -> Iterator[bytes]:
    """Yields whole lines as UTF-8, about `size` bytes at a time, with LF for any line break.

    What is not text in `encoding` is not valid UTF-8 either. A line past the size limit is refused as it is read.
    """
    held: list[bytes | memoryview] = []
    held_size, after_cr = 0, False
    for stored in _as_utf8(stream, encoding, where, size):
        piece = stored.removeprefix(b"\n") if after_cr else stored
        after_cr = stored.endswith(b"\r")
        if b"\r" in piece:
            piece = _with_lf(piece)
        cut = piece.rfind(b"\n") + 1
        if cut:
            yield b"".join([*held, memoryview(piece)[:cut]])
            held, held_size = [], 0
        held.append(piece[cut:])
        held_size += len(piece) - cut
        limits.check_size(where, "a line", held_size, limits.ROW_BYTES, "Put one record on each line.")
    if held_size:
        yield b"".join(held)


def _with_lf(text: bytes) -> bytes:
    data = np.frombuffer(text + b"\0", np.uint8)
    if (data[np.flatnonzero(data == ord("\r")) + 1] == ord("\n")).all():
        return text.replace(b"\r", b"")  # several times as fast as replacing the pair
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def count_lines(block: bytes | memoryview) -> int:
    """Counts line breaks. Unlike `bytes.count`, it lets other threads run."""
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))


def _as_utf8(stream: pa.NativeFile, encoding: str, where: str, size: int) -> Iterator[bytes]:
    pieces = iter(partial(stream.read, size), b"")
    if encoding == "utf-8-sig":
        yield next(pieces, b"").removeprefix(BOM)
        yield from pieces
        return
    try:
        for text in codecs.iterdecode(pieces, encoding, "surrogateescape"):
            yield UNDECODED.sub("\udcff", text).encode(errors="surrogateescape")
    except UnicodeError:
        raise DataError(where, f"it is not {encoding} text", "Correct the encoding in the card.") from None


def text_lines(stream: pa.NativeFile, encoding: str, where: str) -> Iterator[str]:
    """Yields a stream's lines, with LF for any line break."""
    for block in text_blocks(stream, encoding, where, _SAMPLE_BYTES):
        yield from io.StringIO(block.decode(errors="surrogateescape"), "\n")


@dataclass(frozen=True)
class ParsedPart(Part):
    file: File
    skip_broken: bool

    @property
    def where(self) -> str:
        return self.file.path

    @property
    def size(self) -> int:
        return self.file.size

    @abstractmethod
    def parse(self, batch_bytes: int) -> Iterator[tuple[pa.Table, int]]:
        """Yields tables with the columns that their rows have, each with the number of stored bytes that it took."""

    def parse_with(self, later: Sequence[Part]) -> pa.Table | None:
        """The rows of this small part and of the `later` ones, parsed at once. None says to parse each alone."""
        return None

    def batches(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        for number, (table, size) in enumerate(self.parse(BATCH_BYTES)):
            if number == 0:  # a streaming dataset may outlive its files
                storage.require_unchanged(self.file)
            progress.advance(size)
            if table.num_rows:
                yield select(table, columns)

    def read(self, columns: Sequence[str]) -> pa.Table:
        return joined(list(self.batches(columns)), self.where)

    def broken(self, where: str, problem: str) -> None:
        """Stops the run at a broken record, or records that it was skipped."""
        if not self.skip_broken:
            fix = "Save it as UTF-8" if "UTF-8" in problem else "Correct it"
            raise DataError(where, problem, f"{fix}, or skip broken records with --on-error skip.")
        skips.record(where, problem)


def select(table: pa.Table, columns: Sequence[str]) -> pa.Table:
    """Those of `columns` that the table has."""
    if columns == ALL_COLUMNS:
        return table
    present = set(table.column_names)
    return table.select([name for name in columns if name in present])


def joined(tables: Sequence[pa.Table], where: str) -> pa.Table:
    """Joins tables whose columns and types may differ."""
    schema = unify([table.schema for table in tables])
    return concat([conform(table, schema, where) for table in tables] or [schema.empty_table()])


def dropped_names(options: ReadOptions) -> tuple[str, ...]:
    """The columns that the run drops, case-folded. A value in one of them need not be valid text."""
    return tuple(sorted({name.casefold() for name in options.drop_columns}))


def source_of(
    layout: Layout, options: ReadOptions, parts_of: Callable[[list[File], bool], Sequence[ParsedPart]]
) -> Source:
    """Builds the source. Its schema is that of the first rows that can be read."""
    splits = {split: parts_of(files, options.on_error == "skip") for split, files in layout.splits.items()}
    schema, errors = pa.schema([]), []
    for part in (part for parts in splits.values() for part in parts):
        try:
            schema = _first_schema(part)
        except DataError as error:
            errors.append(error)
        if len(schema):
            break
    if not len(schema):
        layout.problems += errors[:1]
    elif not options.reads_start_only:
        layout.notes += _notes_on_strangers([part for parts in splits.values() for part in parts], schema, layout.root)
    return layout.source(schema, splits, parsed=True)


def _notes_on_strangers(parts: Sequence[ParsedPart], schema: pa.Schema, root: str) -> Iterator[str]:
    """Name a file that shares no column with the first rows. Only a few files with unlike names are looked at."""
    by_name: dict[str, ParsedPart] = {}
    for part in (*parts[:_MOST_NAMES], *parts[-_MOST_NAMES:]):
        by_name.setdefault(re.sub(r"[0-9a-f-]{8,}|[0-9]+", "0", storage.name(part.file.path)), part)
    known = {name.casefold() for name in schema.names}
    for part in list(by_name.values())[1:_MOST_LOOKS]:
        try:
            names = _first_schema(part).names
        except DataError:
            continue  # reading the file reports it
        if names and known.isdisjoint(name.casefold() for name in names):
            yield (
                f"{storage.relative(part.file.path, root)} has none of the first file's columns, so it may not belong "
                "to the corpus. It is read anyway. To leave it out, name the other files with a glob."
            )
            return


def _first_schema(part: ParsedPart) -> pa.Schema:
    """The schema of a part's first sound rows. Broken records are an error here only if there is no other."""
    tables = replace(part, skip_broken=True).parse(_SAMPLE_BYTES)
    assert isinstance(tables, Generator)
    with skips.collecting() as skipped, closing(tables):
        for table, _ in tables:
            if table.num_rows:
                return table.schema
    if skipped and not part.skip_broken:
        part.broken(skipped[0].where, skipped[0].problem)
    return pa.schema([])
