"""Reads JSON Lines, plain or compressed, and files that hold one JSON array."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import pyarrow as pa

from tokenbale._base import limits
from tokenbale._base.errors import DataError
from tokenbale._base.reading import ReadOptions
from tokenbale._model import records
from tokenbale._model.parts import TOKENS, Part, Source
from tokenbale._storage import storage
from tokenbale._storage.storage import File
from tokenbale.converters.base import Listing
from tokenbale.converters.jsonl.parser import TOO_DEEP, Parser, is_too_deep, without_repeats
from tokenbale.converters.shared.files import card_options, layouts
from tokenbale.converters.shared.streams import codec_of, open_stream, read_all, refuse_wrong_extension
from tokenbale.converters.shared.tables import parsed
from tokenbale.converters.shared.tables.parsed import BOM, UTF16_BOMS, ParsedPart

_RANGE_BYTES = 16 * limits.MIB
# The start of a file that is one JSON value: an array of objects, strings or arrays, or an object on several lines.
ONE_VALUE = re.compile(rb'(?:\xef\xbb\xbf)?\s*(?:\[\s*[{\]"[]|\{[ \t\r]*\n)')
_USE_LINES = "Write it as JSON Lines, with one object on each line."


def line_blocks(stream: pa.NativeFile, size: int, where: str, end: int | None = None) -> Iterator[bytes]:
    """Yields whole lines, about `size` bytes at a time. It stops after the line that holds byte `end - 1`."""
    held: list[bytes] = []
    position = held_size = 0
    while data := stream.read(size):
        if end is not None:
            last_break = data.find(b"\n", max(end - 1 - position, 0))
            if last_break >= 0:
                yield b"".join([*held, data[: last_break + 1]])
                return
        position += len(data)
        cut = data.rfind(b"\n") + 1
        if cut:
            yield b"".join([*held, memoryview(data)[:cut]])
            held, held_size = [], 0
        held.append(data[cut:])
        held_size += len(data) - cut
        limits.check_size(where, "a line", held_size, limits.ROW_BYTES, "Put one record on each line.")
    if held_size:
        yield b"".join(held)


def blocks(file: File, start: int, stop: int | None, size: int) -> Iterator[tuple[bytes, int]]:
    """Yields the lines that start in the bytes `[start, stop)`, in blocks, each with the stored bytes that it took."""
    with open_stream(file) as (stream, stored):
        first = _seek_line(stream, start)
        if stop is not None and first >= stop:
            return
        counted = start
        for block in line_blocks(stream, size, file.path, None if stop is None else stop - first):
            position = min(stored.tell(), stop or file.size)
            yield block, position - counted
            counted = position


def _seek_line(stream: pa.NativeFile, start: int) -> int:
    """Moves to the first line that starts at byte `start` or later, and returns its place."""
    if start == 0:
        return 0
    position = start - 1
    stream.seek(position)
    while data := stream.read(1 << 16):
        line_break = data.find(b"\n")
        if line_break >= 0:
            position += line_break + 1
            break
        position += len(data)
    stream.seek(position)
    return position


def values_of(data: bytes, where: str, field: str | None = None) -> list[Any]:
    """Parses one JSON value into records. An array of strings gives texts, and an array of arrays gives token ids."""
    if is_too_deep(data):
        raise DataError(where, TOO_DEEP, _USE_LINES)
    value = records.parse_json(data, where, _USE_LINES, without_repeats)
    if field is not None:
        if not isinstance(value, dict) or not isinstance(value.get(field), list):
            raise DataError(where, f"it has no array under {field!r}, the card's `field`", "Correct the card.")
        value = value[field]
    if not isinstance(value, list):
        return [value]
    if value and isinstance(value[0], str):
        return [{"text": item} for item in value]
    if value and isinstance(value[0], list) and all(type(item) is int for item in value[0]):
        return [{TOKENS: item} for item in value]
    return value


@dataclass(frozen=True)
class Lines(ParsedPart):
    """The lines that start in the bytes `[start, stop)` of a file, or a whole file that holds one JSON value."""

    parser: Parser
    field: str | None = None  # the key under which the file's one object holds its records
    start: int = 0
    stop: int | None = None

    @property
    def size(self) -> int:
        return (self.stop or self.file.size) - self.start

    def parse(self, batch_bytes: int) -> Iterator[tuple[pa.Table, int]]:
        lines = 0
        for block, size in blocks(self.file, self.start, self.stop, batch_bytes):
            if lines == 0 and self.start == 0:
                if not codec_of(self.where):
                    refuse_wrong_extension(self.where, block)
                if block.startswith(UTF16_BOMS):
                    raise DataError(self.where, parsed.not_utf8(block), "Save it as UTF-8.")
                if self.field or ONE_VALUE.match(block):
                    yield from self._parse_one_value()
                    return
            yield self.parser.parse_lines(block.removeprefix(BOM), partial(self._broken_line, lines)), size
            lines += parsed.count_lines(block)

    def parse_with(self, later: Sequence[Part]) -> pa.Table | None:
        texts, room = [], 4 * parsed.BATCH_BYTES
        for part in (self, *later):
            if not isinstance(part, Lines) or part.field or part.stop:
                return None
            text = _content(part.file, room)
            if text is None or ONE_VALUE.match(text):
                return None
            texts.append(text.removeprefix(BOM))
            room -= len(text)
        broken_lines = []
        table = self.parser.parse_lines(b"\n".join(texts), lambda line, _: broken_lines.append(line))
        return None if broken_lines else table

    def _broken_line(self, lines_before: int, line: int, problem: str) -> None:
        self.broken(f"{self.where}, line {self._first_line + lines_before + line}", problem)

    @cached_property
    def _first_line(self) -> int:
        earlier = blocks(self.file, 0, self.start, _RANGE_BYTES) if self.start else ()
        return 1 + sum(block.count(b"\n") for block, _ in earlier)

    def _parse_one_value(self) -> Iterator[tuple[pa.Table, int]]:
        limits.check_size(self.where, "the JSON array", self.file.size, limits.INDEX_BYTES, _USE_LINES)
        with open_stream(self.file) as (stream, _):
            data = read_all(stream, self.where, "the JSON array", limits.INDEX_BYTES, _USE_LINES)
        values = values_of(data, self.where, self.field)
        step = max(1, min(len(values) * parsed.BATCH_BYTES // len(data), limits.PART_ROWS))
        for first in range(0, len(values), step):
            batch, sound = values[first : first + step], []
            for number, value in enumerate(batch, first):
                try:
                    sound.append(self.parser.checked(value))
                except ValueError as error:
                    self.broken(f"{self.where}, row {number}", str(error))
            yield self.parser.table_of(sound), self.file.size * len(batch) // len(values)

    def locate(self, row: int) -> str:
        line, rows_seen = self._first_line, 0
        for block, _ in blocks(self.file, self.start, self.stop, 1 << 18):
            if line == 1 and (self.field or ONE_VALUE.match(block)):
                break
            for text in block.removesuffix(b"\n").split(b"\n"):
                if self._is_row(text):
                    if rows_seen == row:
                        return f"{self.where}, line {line}"
                    rows_seen += 1
                line += 1
        return super().locate(row)

    def _is_row(self, line: bytes) -> bool:
        if self.skip_broken:
            return self.parser.is_sound(line)
        return bool(line.removeprefix(BOM).strip())


def _content(file: File, limit: int) -> bytes | None:
    """A small file's content, or None if it has more than `limit` bytes."""
    storage.require_unchanged(file)
    if codec_of(file.path) is None:
        return bytes(storage.read(file.path)) if file.size <= limit else None
    pieces, size = [], 0
    with open_stream(file) as (stream, _):
        while piece := stream.read(1 << 16):
            pieces.append(piece)
            size += len(piece)
            if size > limit:
                return None
    return b"".join(pieces)


def _parts(parser: Parser, field: str | None, files: list[File], skip_broken: bool) -> list[Lines]:
    """Cuts each large, uncompressed file of lines into ranges of equal size. Any other file is one part."""
    parts = []
    for file in files:
        if field or codec_of(file.path) or file.size <= _RANGE_BYTES or _is_one_value(file):
            parts.append(Lines(file, skip_broken, parser, field))
            continue
        step = math.ceil(file.size / math.ceil(file.size / _RANGE_BYTES))
        for start in range(0, file.size, step):
            parts.append(Lines(file, skip_broken, parser, start=start, stop=min(start + step, file.size)))
    return parts


def _is_one_value(file: File) -> bool:
    with open_stream(file) as (stream, _):
        return bool(ONE_VALUE.match(stream.read(4096)))


def open_source(listing: Listing, options: ReadOptions) -> Source:
    layout = layouts.layout_of(listing, options, "jsonl")
    stated = card_options.obeyed(layout, {"field": card_options.is_string, "encoding": card_options.is_utf8})
    return parsed.source_of(layout, options, partial(_parts, Parser.of(options), stated.get("field")))
