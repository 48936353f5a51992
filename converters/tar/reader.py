"""Reads the rows of `.tar` archives. Nothing is extracted.

Each member is turned into lines of JSON, so that the parser of JSON Lines does the rest.
"""

import json
import re
import tarfile
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import islice
from typing import Any

import pyarrow as pa

from tokenbale._base import limits, skips
from tokenbale._base.errors import DataError
from tokenbale._base.reading import ReadOptions
from tokenbale._model.parts import TOKENS, Source
from tokenbale._storage import storage
from tokenbale._storage.storage import File
from tokenbale.converters.base import Listing
from tokenbale.converters.jsonl.parser import Parser
from tokenbale.converters.jsonl.reader import ONE_VALUE, line_blocks, values_of
from tokenbale.converters.shared.files import card_options, layouts
from tokenbale.converters.shared.files.file_names import extension_of, some
from tokenbale.converters.shared.files.splits import named_splits
from tokenbale.converters.shared.streams import decompressed, open_stream, read_all
from tokenbale.converters.shared.tables import parsed
from tokenbale.converters.shared.tables.parsed import BOM, ParsedPart
from tokenbale.converters.tar.members import LeftOut, members_of, naming, plain_path, why_left_out
from tokenbale.converters.tar.samples import Piece, Samples
from tokenbale.converters.text import ONE_DOCUMENT, decode_document, printable_id

_LINES = ("jsonl", "ndjson", "jsonlines")
_TEXTS = ("txt", "text", "md", "rst")
_READ = (*_LINES, "json", *_TEXTS)
_IDS = re.compile(rb"\s*\[\s*\d")  # DCLM stores each row as a member that holds one JSON array of ids
_SAMPLED_MEMBERS = 200
_SAMPLED_BYTES = 16 * limits.MIB


@dataclass(frozen=True)
class Archive(ParsedPart):
    parser: Parser
    split: str
    passed_over: tuple[str, ...]  # the file extensions that a note has reported as not read

    def parse(self, batch_bytes: int) -> Iterator[tuple[pa.Table, int]]:
        with open_stream(self.file) as (stream, stored):
            held: list[Piece] = []
            size = counted = 0
            for piece in self._pieces(stream, batch_bytes):
                held.append(piece)
                size += len(piece.lines)
                if size >= batch_bytes:
                    yield self._table(held), stored.tell() - counted
                    held, size, counted = [], 0, stored.tell()
            yield self._table(held), self.file.size - counted

    def _table(self, pieces: list[Piece]) -> pa.Table:
        block = b"".join(piece.lines for piece in pieces)
        return self.parser.parse_lines(block, lambda line, problem: self.broken(self._place(pieces, line), problem))

    def _place(self, pieces: list[Piece], line: int) -> str:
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

    def _pieces(self, stream: pa.NativeFile, batch_bytes: int) -> Iterator[Piece]:
        """Yields the archive's rows. A WebDataset sample, such as `07.txt` beside `07.json`, becomes one row."""
        left_out = LeftOut()
        samples = Samples(
            self.where,
            lambda name, problem: self.broken(self._in_archive(name), problem),
            lambda name, reason: left_out.add(self._in_archive(name), reason),
        )
        yield from samples.rows(self._member_pieces(stream, batch_bytes, left_out))
        left_out.report()

    def _member_pieces(self, stream: pa.NativeFile, batch_bytes: int, left_out: LeftOut) -> Iterator[Piece]:
        for member, data in members_of(stream, self.where):
            reason = why_left_out(member)
            if reason:
                left_out.add(self._in_archive(member.name), reason)
            else:
                yield from self._read(member, data, batch_bytes)

    def _read(self, member: tarfile.TarInfo, data: Any, batch_bytes: int) -> Iterator[Piece]:
        name, extension = member.name, extension_of(member.name)
        where = self._in_archive(name)
        if extension not in _READ:
            if extension not in self.passed_over:
                self.broken(where, "it is not JSON Lines, JSON or text, and the first members have none of its kind")
            return
        self._require_same_split(name, extension)
        with naming(self.where), decompressed(pa.PythonFile(data, mode="r"), where, data.peek()) as content:
            if extension in _TEXTS:
                document = read_all(content, where, "the document", limits.ROW_BYTES, ONE_DOCUMENT)
                text = decode_document(document, where, self)
                if text is not None:
                    yield Piece(name, _line({"id": printable_id(name.removeprefix("./")), "text": text}), is_text=True)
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
    file = File(f"/archive/{plain_path(name)}", 0, "")
    return next(iter(named_splits(Listing("/archive", (file,), is_folder=True), [file], [])))


def _json_pieces(name: str, where: str, blocks: Iterator[bytes]) -> Iterator[Piece]:
    """A member that holds JSON Lines, or one JSON value."""
    line = 1
    for stored in blocks:
        block = stored.removeprefix(BOM)
        if line == 1 and (ONE_VALUE.match(block) or _IDS.match(block)):
            yield _one_value(name, where, block, blocks)
            return
        yield Piece(name, block.removesuffix(b"\n") + b"\n", line)
        line += block.count(b"\n")


def _one_value(name: str, where: str, start: bytes, rest: Iterator[bytes]) -> Piece:
    data = bytearray(start)
    for block in rest:
        data += block
        limits.check_size(where, "the JSON value", len(data), limits.INDEX_BYTES, "Write it as JSON Lines.")
    if _IDS.match(start):
        return Piece(name, b'{"%s": %s}\n' % (TOKENS.encode(), data.replace(b"\n", b" ")))
    return Piece(name, b"".join(map(_line, values_of(bytes(data), where))))


def _line(record: Any) -> bytes:
    return json.dumps(record).encode() + b"\n"


def _first_members(file: File) -> tuple[dict[str, str], list[str]]:
    """Looks at an archive's first members.

    Returns the file extensions that are not read, each with one member's name. If none of the members is read, it
    also returns their names.
    """
    found: dict[str, str] = {}
    left_out, is_sound = [], False
    # Damage is reported when the rows are read.
    with suppress(DataError), open_stream(file) as (stream, _), closing(members_of(stream, file.path)) as members:
        for member, _ in islice(members, _SAMPLED_MEMBERS):
            if why_left_out(member):
                left_out.append(member.name)
            else:
                found.setdefault(extension_of(member.name), member.name)
            if member.offset_data + member.size > _SAMPLED_BYTES:
                break
        is_sound = True
    others = {extension: found[extension] for extension in sorted(found) if extension not in _READ}
    return others, [*others.values(), *left_out] if is_sound and len(others) == len(found) else []


def open_source(listing: Listing, options: ReadOptions) -> Source:
    layout = layouts.layout_of(listing, options, "tar")
    card_options.obeyed(layout, {})
    examples, unread = _first_members(layout.files[0]) if layout.files else ({}, [])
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
    if unread and not len(source.schema) and all(_is_about(error, unread) for error in source.problems):
        problem = f"it holds files such as {some(unread)}, and no JSON Lines, JSON or text to read"
        fix = "Links, hidden files and descriptions are left out of an archive. Extract it, and give the folder."
        return replace(source, problems=(DataError(layout.files[0].path, problem, fix),))
    return source


def _is_about(error: DataError, members: list[str]) -> bool:
    return any(f", member {name}" in error.where for name in members)
