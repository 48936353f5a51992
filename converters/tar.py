"""Reads JSON Lines, JSON and text inside `.tar` archives, as WebDataset and DCLM store them. Nothing is extracted.

Each member is turned into lines of JSON, so that the parser of JSON Lines does the rest.
"""

import json
import re
import tarfile
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import islice
from typing import Any

import pyarrow as pa

from tokenbale._base import limits, skips
from tokenbale._base.errors import RESTORE, DataError
from tokenbale._base.reading import ReadOptions
from tokenbale._model.folder import NOT_DATA
from tokenbale._model.parts import TOKENS, Source
from tokenbale._storage import storage
from tokenbale._storage.storage import File
from tokenbale.converters.base import Format, Listing
from tokenbale.converters.jsonl.parser import Parser
from tokenbale.converters.jsonl.reader import ONE_VALUE, line_blocks, values_of
from tokenbale.converters.shared.files import card_options, claims, layouts
from tokenbale.converters.shared.files.file_names import extension_of, some, stem_of
from tokenbale.converters.shared.files.splits import named_splits
from tokenbale.converters.shared.streams import decompressed, open_stream, read_all
from tokenbale.converters.shared.tables import parsed
from tokenbale.converters.shared.tables.parsed import BOM, ParsedPart
from tokenbale.converters.text import ONE_DOCUMENT, decode_document, printable_id

_LINES = ("jsonl", "ndjson", "jsonlines")
_TEXTS = ("txt", "text", "md", "rst")
_READ = (*_LINES, "json", *_TEXTS)
_IDS = re.compile(rb"\s*\[\s*\d")  # DCLM stores each row as a member that holds one JSON array of ids
_SAMPLED_MEMBERS = 200
_SAMPLED_BYTES = 16 * limits.MIB


class _Watched:
    """Reads a stream for `tarfile`, and notes where its last byte other than zero lies."""

    def __init__(self, stream: pa.NativeFile) -> None:
        self._stream = stream
        self.size = self.content_end = 0

    def read(self, count: int) -> bytes:
        data: bytes = self._stream.read(count)
        if content := data.rstrip(b"\0"):
            self.content_end = self.size + len(content)
        self.size += len(data)
        return data


@contextmanager
def _naming(where: str) -> Iterator[None]:
    """Turns an error of `tarfile` into one that names the archive."""
    try:
        yield
    except tarfile.TarError as error:
        raise DataError(where, f"it is damaged or cut short ({error})", RESTORE) from None


def _members(stream: pa.NativeFile, where: str) -> Generator[tuple[tarfile.TarInfo, Any], None, None]:
    """Yields each member that may be data, with a stream of its bytes, and then checks the end of the archive."""
    watched: Any = _Watched(stream)
    end = 0
    with _naming(where), tarfile.open(fileobj=watched, mode="r|", bufsize=1 << 16) as archive:
        while member := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]  # or else memory grows with every member
            end = member.offset_data + member.size
            if member.isfile() and not _is_leftover(member.name):
                yield member, archive.extractfile(member)
    # `tarfile` stops in silence at a missing or damaged header. A whole archive ends in a block of zeros.
    while watched.read(1 << 20):
        pass
    if watched.size < end + -end % tarfile.BLOCKSIZE + tarfile.BLOCKSIZE:
        raise DataError(where, "it is cut short", RESTORE)
    if watched.content_end > end:
        raise DataError(where, f"it is damaged after byte {end:,}, or a second archive was joined to it there", RESTORE)


def _is_leftover(name: str) -> bool:
    steps = [step for step in name.split("/") if step != "."]
    return bool(NOT_DATA.fullmatch(steps[-1])) or any(step.startswith((".", "__MACOSX")) for step in steps)


@dataclass(frozen=True)
class _Piece:
    """Lines of JSON from one member."""

    name: str
    lines: bytes  # each ends with a line break
    first_line: int | None = None  # in the member, where its lines are the member's own
    is_text: bool = False


@dataclass(frozen=True)
class Archive(ParsedPart):
    parser: Parser
    split: str
    passed_over: tuple[str, ...]  # the file extensions that a note has reported as not read

    def parse(self, batch_bytes: int) -> Iterator[tuple[pa.Table, int]]:
        with open_stream(self.file) as (stream, stored):
            held: list[_Piece] = []
            size = counted = 0
            for piece in self._pieces(stream, batch_bytes):
                held.append(piece)
                size += len(piece.lines)
                if size >= batch_bytes:
                    yield self._table(held), stored.tell() - counted
                    held, size, counted = [], 0, stored.tell()
            yield self._table(held), self.file.size - counted

    def _table(self, pieces: list[_Piece]) -> pa.Table:
        block = b"".join(piece.lines for piece in pieces)
        return self.parser.parse_lines(block, lambda line, problem: self.broken(self._place(pieces, line), problem))

    def _place(self, pieces: list[_Piece], line: int) -> str:
        """Names the member and the line in it, for a line of the joined pieces."""
        for piece in pieces:
            count = piece.lines.count(b"\n")
            if line < count:
                within = "" if piece.first_line is None else f", line {piece.first_line + line}"
                return self._in_archive(piece.name) + within
            line -= count
        return self.where

    def _in_archive(self, name: str) -> str:
        return f"{self.where}, member {name}"

    def locate(self, row: int) -> str:
        with open_stream(self.file) as (stream, _), skips.collecting():
            rows_seen = 0
            for piece in self._pieces(stream, 1 << 18):
                for number, line in enumerate(piece.lines.split(b"\n")):
                    if line.strip() and (not self.skip_broken or self.parser.is_sound(line)):
                        if rows_seen == row:
                            return self._place([piece], number)
                        rows_seen += 1
        return super().locate(row)

    def _pieces(self, stream: pa.NativeFile, batch_bytes: int) -> Iterator[_Piece]:
        """Yields the archive's rows. A WebDataset sample, such as `07.txt` beside `07.json`, becomes one row."""
        waiting = None
        for member, data in _members(stream, self.where):
            for piece in self._read(member, data, batch_bytes):
                sample = _sample(waiting, piece) if waiting else None
                if waiting:
                    yield sample or waiting
                waiting = None if sample else piece
        if waiting:
            yield waiting

    def _read(self, member: tarfile.TarInfo, data: Any, batch_bytes: int) -> Iterator[_Piece]:
        name, extension = member.name, extension_of(member.name)
        where = self._in_archive(name)
        if extension not in _READ:
            if extension not in self.passed_over:
                self.broken(where, "it is not JSON Lines, JSON or text, and the first members have none of its kind")
            return
        self._require_same_split(name, extension)
        with _naming(self.where), decompressed(pa.PythonFile(data, mode="r"), where, data.peek()) as content:
            if extension in _TEXTS:
                document = read_all(content, where, "the document", limits.ROW_BYTES, ONE_DOCUMENT)
                text = decode_document(document, where, self)
                if text is not None:
                    yield _Piece(name, _line({"id": printable_id(name.removeprefix("./")), "text": text}), is_text=True)
            else:
                yield from _json_pieces(name, where, line_blocks(content, min(batch_bytes, 1 << 20), where))

    def _require_same_split(self, name: str, extension: str) -> None:
        """Refuse a held-out member in a training archive, because an archive is read as one split."""
        named = _split_of(name if extension in _LINES else storage.join(storage.parent(name), "0.txt"))
        if self.split == "train" and named != "train":
            problem = f"its name suggests {named} data, and the archive is read as train"
            fix = "Extract the archive. To read it as one split, give --split-files NAME=ARCHIVE."
            raise DataError(self._in_archive(name), problem, fix)


@lru_cache(maxsize=256)
def _split_of(name: str) -> str:
    """The split that a file of this name would have in a folder."""
    file = File(f"/archive/{name.removeprefix('./')}", 0, "")
    return next(iter(named_splits(Listing("/archive", (file,), is_folder=True), [file], [])))


def _sample(first: _Piece, second: _Piece) -> _Piece | None:
    """Joins a text and the JSON record that has its name into one row. Returns None for any other two pieces."""
    text, facts = (first, second) if first.is_text else (second, first)
    is_one_record = facts.first_line in (None, 1) and facts.lines.count(b"\n") == 1
    if not (text.is_text and extension_of(facts.name) == "json" and is_one_record):
        return None
    if not facts.name.startswith(stem_of(text.name) + "."):
        return None
    return _Piece(text.name, text.lines.removesuffix(b"}\n") + b', "json": ' + facts.lines[:-1] + b"}\n")


def _json_pieces(name: str, where: str, blocks: Iterator[bytes]) -> Iterator[_Piece]:
    """A member that holds JSON Lines, or one JSON value."""
    line = 1
    for stored in blocks:
        block = stored.removeprefix(BOM)
        if line == 1 and (ONE_VALUE.match(block) or _IDS.match(block)):
            yield _one_value(name, where, block, blocks)
            return
        yield _Piece(name, block.removesuffix(b"\n") + b"\n", line)
        line += block.count(b"\n")


def _one_value(name: str, where: str, start: bytes, rest: Iterator[bytes]) -> _Piece:
    data = bytearray(start)
    for block in rest:
        data += block
        limits.check_size(where, "the JSON value", len(data), limits.INDEX_BYTES, "Write it as JSON Lines.")
    if _IDS.match(start):
        return _Piece(name, b'{"%s": %s}\n' % (TOKENS.encode(), data.replace(b"\n", b" ")))
    return _Piece(name, b"".join(map(_line, values_of(bytes(data), where))))


def _line(record: Any) -> bytes:
    return json.dumps(record).encode() + b"\n"


def _other_members(file: File) -> dict[str, str]:
    """The file extensions that are not read among an archive's first members, each with one member's name."""
    found: dict[str, str] = {}
    # Damage is reported when the rows are read.
    with suppress(DataError), open_stream(file) as (stream, _), closing(_members(stream, file.path)) as members:
        for member, _ in islice(members, _SAMPLED_MEMBERS):
            found.setdefault(extension_of(member.name), member.name)
            if member.offset_data + member.size > _SAMPLED_BYTES:
                break
    return {extension: found[extension] for extension in sorted(found) if extension not in _READ}


def open_source(listing: Listing, options: ReadOptions) -> Source:
    layout = layouts.layout_of(listing, options, "tar")
    card_options.obeyed(layout, {})
    examples = _other_members(layout.files[0]) if layout.files else {}
    others = tuple(examples)
    if others:
        kinds = some([f".{extension}" if extension else "no file extension" for extension in others])
        layout.notes.append(
            f"Only JSON Lines, JSON and text are read from the archives. Files of these kinds were left out: {kinds}."
        )
    # Where the user chose the splits, the members' names do not matter.
    splits = {file: "" if listing.split_files else split for split, files in layout.splits.items() for file in files}
    parser = Parser.of(options)
    source = parsed.source_of(
        layout, options, lambda files, skip: [Archive(file, skip, parser, splits[file], others) for file in files]
    )
    if others and not len(source.schema) and not source.problems:
        problem = f"it holds files such as {some(list(examples.values()))}, and no JSON Lines, JSON or text"
        fix = "Only those are read from an archive. Extract it, and give the folder."
        return replace(source, problems=(DataError(layout.files[0].path, problem, fix),))
    return source


FORMAT = Format("tar", "tar", claims.by_extension("tar", "tgz", has_header=True), open_source)
