"""Text files, one document each, with the file's path as its `id`. A byte-order mark goes, and CRLF becomes LF."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from tokenbale._base import limits
from tokenbale._base.reading import ReadOptions
from tokenbale._model.parts import Source
from tokenbale._storage import storage
from tokenbale._storage.storage import File
from tokenbale.converters.base import DatasetsReading, Format, Listing
from tokenbale.converters.shared import layouts, parsed
from tokenbale.converters.shared.parsed import ParsedPart

_FILES_IN_A_PART = 1000


@dataclass(frozen=True)
class Documents(ParsedPart):
    files: tuple[File, ...]
    root: str

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files)

    def locate(self, row: int) -> str:
        return f"{self.where} or a file after it" if self.skip_broken else self.files[row].path

    def parse(self, batch_bytes: int) -> Iterator[tuple[pa.Table, int]]:
        texts, size = {}, 0
        for file in self.files:
            data = _content(file)
            try:
                name = storage.relative(file.path, self.root).encode(errors="replace").decode()
                texts[name] = data.decode("utf-8-sig").replace("\r\n", "\n")
            except UnicodeDecodeError as error:
                line = data.count(b"\n", 0, error.start) + 1
                self.broken(f"{file.path}, line {line}", parsed.not_utf8(data))
            if (size := size + file.size) >= batch_bytes or file is self.files[-1]:
                yield (
                    pa.table({"id": pa.array(texts, pa.string()), "text": pa.array(texts.values(), pa.string())}),
                    size,
                )
                texts, size = {}, 0


def _content(file: File) -> bytes:
    pieces, size, cure = [], 0, "Each text file is one document: split it, or write its documents as JSON Lines."
    limits.check_size(file.path, "the document", file.size, limits.ROW_BYTES, cure)
    with parsed.open_stream(file) as (stream, _):
        for piece in iter(partial(stream.read, min(16 * file.size + 64, 16 * limits.MIB)), b""):
            limits.check_size(file.path, "the document", size := size + len(piece), limits.ROW_BYTES, cure)
            pieces.append(piece)
    return b"".join(pieces)


def _parts(root: str, files: list[File], skip_broken: bool) -> list[Documents]:
    groups: list[list[File]] = []
    size = 0
    for file in files:
        if not groups or size >= 2 * parsed.BATCH_BYTES or len(groups[-1]) == _FILES_IN_A_PART:
            groups, size = [*groups, []], 0
        groups[-1].append(file)
        size += file.size
    return [Documents(group[0], skip_broken, tuple(group), root) for group in groups]


def recognise(listing: Listing) -> bool:
    return layouts.format_of(listing) == "text"


def open_source(listing: Listing, options: ReadOptions) -> Source:
    return parsed.source_of(layouts.layout_of(listing, options, "text"), options, partial(_parts, listing.root))


FORMAT = Format("text", "text", recognise, open_source, in_datasets=DatasetsReading())
