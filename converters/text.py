"""Reads text files. Each file is one document, with its path as its `id`, unless a card says otherwise.

A byte-order mark is removed, and CRLF becomes LF.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa

from tokenbale._base import limits
from tokenbale._base.reading import ReadOptions
from tokenbale._model.parts import Source
from tokenbale._model.tables import strings_of, table_of
from tokenbale._storage import storage
from tokenbale._storage.storage import File
from tokenbale.converters.base import DatasetsReading, Format, Listing
from tokenbale.converters.shared.files import card_options, layouts
from tokenbale.converters.shared.files.claims import by_extension
from tokenbale.converters.shared.files.splits import partition_keys
from tokenbale.converters.shared.streams import open_stream, read_all
from tokenbale.converters.shared.tables import parsed
from tokenbale.converters.shared.tables.parsed import UNDECODED, ParsedPart

_FILES_IN_A_PART = 1000
ONE_DOCUMENT = "Each text file is one document. Split it, or write its documents as JSON Lines."
_CARD_OPTIONS: dict[str, card_options.Check] = {
    "sample_by": lambda value: value in ("line", "paragraph", "document"),
    "keep_linebreaks": lambda value: isinstance(value, bool),
    "encoding": card_options.is_encoding,
}


def decode_document(data: bytes, where: str, part: ParsedPart, encoding: str = "utf-8-sig") -> str | None:
    """The text of a file, or None if it is not text and `part` skips broken records."""
    try:
        return data.decode(encoding).replace("\r\n", "\n")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        problem = parsed.not_utf8(data) if encoding == "utf-8-sig" else f"it is not {encoding} text"
        part.broken(f"{where}, line {line}", problem)
        return None


def printable_id(path: str) -> str:
    """A path as valid text. A file's name need not be UTF-8."""
    return path.encode(errors="replace").decode()


@dataclass(frozen=True)
class Documents(ParsedPart):
    """Several files, each of which is one document."""

    files: tuple[File, ...]
    root: str
    encoding: str

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files)

    def without(self, paths: Collection[str]) -> "Documents | None":
        left = tuple(file for file in self.files if file.path not in paths)
        return replace(self, file=left[0], files=left) if left else None

    def locate(self, row: int) -> str:
        return f"{self.where} or a file after it" if self.skip_broken else self.files[row].path

    def parse(self, batch_bytes: int) -> Iterator[tuple[pa.Table, int]]:
        ids: list[str] = []
        texts: list[str] = []
        stored_size = size = 0
        for number, file in enumerate(self.files, 1):
            data = _content(file)
            text = decode_document(data, file.path, self, self.encoding)
            if text is not None:
                ids.append(printable_id(storage.relative(file.path, self.root)))
                texts.append(text)
            stored_size += file.size
            size += len(data)
            if size >= batch_bytes or number == len(self.files):
                yield _table(id=ids, text=texts), stored_size
                ids, texts, stored_size, size = [], [], 0, 0


def _table(**columns: list[str]) -> pa.Table:
    return table_of({name: strings_of(values).cast(pa.string()) for name, values in columns.items()})


def _content(file: File) -> bytes:
    limits.check_size(file.path, "the document", file.size, limits.ROW_BYTES, ONE_DOCUMENT)
    with open_stream(file) as (stream, _):
        return read_all(stream, file.path, "the document", limits.ROW_BYTES, ONE_DOCUMENT)


@dataclass(frozen=True)
class Samples(ParsedPart):
    """A file whose card makes a row of each line or each paragraph, as `datasets` does."""

    sample_by: str
    keep_linebreaks: bool
    encoding: str

    def parse(self, batch_bytes: int) -> Iterator[tuple[pa.Table, int]]:
        with open_stream(self.file) as (stream, stored):
            lines = parsed.text_lines(stream, self.encoding, self.where)
            samples = self._lines(lines) if self.sample_by == "line" else self._paragraphs(lines)
            texts, size, counted = [], 0, 0
            for number, text in enumerate(samples, 1):
                if UNDECODED.search(text):
                    self.broken(f"{self.where}, {self.sample_by} {number}", "it is not UTF-8 text")
                    continue
                texts.append(text)
                size += len(text) + 8
                if size >= batch_bytes:
                    yield _table(text=texts), stored.tell() - counted
                    texts, size, counted = [], 0, stored.tell()
            yield _table(text=texts), self.file.size - counted

    def _lines(self, lines: Iterator[str]) -> Iterator[str]:
        return lines if self.keep_linebreaks else (line.removesuffix("\n") for line in lines)

    def _paragraphs(self, lines: Iterator[str]) -> Iterator[str]:
        """Splits the text at each pair of line breaks, and leaves out the empty pieces."""
        held: list[str] = []
        size = 0
        for line in lines:
            if line == "\n" and held:
                paragraph = "".join(held).removesuffix("\n")
                held, size = [], 0
                if paragraph:
                    yield paragraph
            else:
                held.append(line)
                size += len(line)
                limits.check_size(self.where, "a paragraph", size, limits.ROW_BYTES, "Split it with an empty line.")
        if held:
            yield "".join(held)


def _documents(root: str, encoding: str, files: list[File], skip_broken: bool) -> list[Documents]:
    groups: list[list[File]] = []
    size, keys = 0, None
    for file in files:
        own_keys = partition_keys(storage.relative(file.path, root))  # `--where` looks them up for a whole part
        if own_keys != keys or size >= 2 * parsed.BATCH_BYTES or len(groups[-1]) == _FILES_IN_A_PART:
            groups.append([])
            size, keys = 0, own_keys
        groups[-1].append(file)
        size += file.size
    return [Documents(group[0], skip_broken, tuple(group), root, encoding) for group in groups]


def open_source(listing: Listing, options: ReadOptions) -> Source:
    layout = layouts.layout_of(listing, options, "text")
    stated = card_options.obeyed(layout, _CARD_OPTIONS)
    encoding, sample_by = card_options.encoding_of(stated), stated.get("sample_by", "document")
    if layout.configs and "sample_by" not in stated:
        layout.notes.append(
            "Each text file is read as one document, although `load_dataset` would make a row of each line. "
            "To get lines, add `sample_by: line` to the config in the card."
        )
    if sample_by == "document":
        source = parsed.source_of(layout, options, partial(_documents, listing.root, encoding))
        return replace(source, files_are_documents=True)
    keep_linebreaks = stated.get("keep_linebreaks", False)
    return parsed.source_of(
        layout, options, lambda files, skip: [Samples(f, skip, sample_by, keep_linebreaks, encoding) for f in files]
    )


FORMAT = Format(
    "text",
    "text",
    by_extension("txt", "text", "md", "rst", evidence="documents"),
    open_source,
    in_datasets=DatasetsReading(),
)
