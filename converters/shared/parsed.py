"""What the readers of JSON Lines, CSV and text share: streams, broken records and parts that find their columns."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace

import pyarrow as pa

from tokenbale._base import progress, skips
from tokenbale._base.errors import RESTORE, DataError
from tokenbale._base.reading import ReadOptions
from tokenbale._model.parts import ALL_COLUMNS, Part, Source
from tokenbale._model.tables import concat
from tokenbale._storage import storage
from tokenbale._storage.storage import File
from tokenbale.converters.shared.layouts import Layout
from tokenbale.converters.shared.unify import conform, unify

BATCH_BYTES = 4 << 20
BOM = b"\xef\xbb\xbf"
_CODECS = {"gz": "gzip", "gzip": "gzip", "zst": "zstd", "zstd": "zstd", "bz2": "bz2"}


def codec_of(file: File) -> str | None:
    return _CODECS.get(file.path.rpartition(".")[2].lower())


@contextmanager
def open_stream(file: File) -> Iterator[tuple[pa.NativeFile, pa.NativeFile]]:
    """The file's content, and the file itself, whose position is the progress."""
    with storage.open_file(file.path) as stored:
        try:
            yield pa.CompressedInputStream(stored, codec) if (codec := codec_of(file)) else stored, stored
        except OSError as error:
            if error.errno:
                raise
            raise DataError(file.path, f"it is damaged or cut short ({error})", RESTORE) from None


def not_utf8(start: bytes) -> str:
    """The problem of a file or record with these first bytes."""
    return "it is UTF-16, not UTF-8" if start[:2] in (b"\xff\xfe", b"\xfe\xff") else "it is not UTF-8 text"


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
        """Tables with the columns that their rows have, and the bytes of the file that each took."""

    def batches(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        for number, (table, size) in enumerate(self.parse(BATCH_BYTES)):
            if not number:  # a stream may outlive its files
                storage.require_unchanged(self.file)
            progress.advance(size)
            if table.num_rows:
                yield table if columns == ALL_COLUMNS else table.select([n for n in columns if n in table.column_names])

    def read(self, columns: Sequence[str]) -> pa.Table:
        tables = list(self.batches(columns))
        schema = unify([table.schema for table in tables])
        return concat([conform(table, schema, self.where) for table in tables] or [schema.empty_table()])

    def broken(self, where: str, problem: str) -> None:
        if not self.skip_broken:
            cure = "Save it as UTF-8" if "UTF-8" in problem else "Correct it"
            raise DataError(where, problem, f"{cure}, or pass over broken records with --on-error skip.")
        skips.record(where, problem)


def source_of(
    layout: Layout, options: ReadOptions, parts_of: Callable[[list[File], bool], Sequence[ParsedPart]]
) -> Source:
    """The schema is that of the first rows."""
    splits = {split: parts_of(files, options.on_error == "skip") for split, files in layout.splits.items()}
    schema, first_error = pa.schema([]), None
    for part in (part for parts in splits.values() for part in parts):
        try:
            with skips.collecting() as skipped, closing(replace(part, skip_broken=True).parse(1 << 18)) as tables:  # type: ignore[type-var]
                schema = next((table.schema for table, _ in tables if table.num_rows), schema)
            if skipped and not len(schema) and not part.skip_broken:
                part.broken(skipped[0].where, skipped[0].problem)
        except DataError as error:
            first_error = first_error or error
        if len(schema):
            break
    if first_error and not len(schema):
        layout.problems.append(first_error)
    return layout.source(schema, splits, parsed=True)
