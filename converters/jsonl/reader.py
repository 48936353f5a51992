"""JSON Lines, plain or compressed, and files that hold one JSON array of records."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import pyarrow as pa

from tokenbale._base import limits
from tokenbale._base.errors import DataError
from tokenbale._base.reading import ReadOptions
from tokenbale._model import records
from tokenbale._model.parts import Source
from tokenbale._storage.storage import File
from tokenbale.converters.base import Listing
from tokenbale.converters.jsonl import json_records
from tokenbale.converters.shared import layouts, parsed
from tokenbale.converters.shared.parsed import BOM, ParsedPart, codec_of, open_stream

_RANGE_BYTES = 16 * limits.MIB
# An array of objects, or an object laid out over several lines.
_WHOLE = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?:\[\s*[{\]]|\{[ \t\r]*\n)")


def blocks(file: File, start: int, stop: int | None, size: int) -> Iterator[tuple[bytes, int]]:
    """The lines that start in `[start, stop)`, about `size` bytes at a time, and the stored bytes that they took."""
    with open_stream(file) as (stream, stored):
        at = counted = max(start - 1, 0)
        if start:
            stream.seek(at)
        held: list[bytes] = []
        skipping = start > 0  # up to the end of the line that the part before owns
        while data := stream.read(size):
            end = -1 if stop is None else data.find(b"\n", max(stop - 1 - at, 0))
            data, at = data[: end + 1 or None], at + len(data)
            if skipping:
                skipping, data = b"\n" not in data, data.partition(b"\n")[2]
            cut = data.rfind(b"\n") + 1
            if cut:
                position = min(stored.tell(), stop or file.size)
                yield b"".join([*held, data[:cut]]), position - counted
                held, counted = [], position
            if end >= 0:
                return
            held.append(data[cut:])
            limits.check_size(
                file.path, "a line", sum(map(len, held)), limits.ROW_BYTES, "Put one record on each line."
            )
        if any(held):
            yield b"".join(held), (stop or file.size) - counted


@dataclass(frozen=True)
class Lines(ParsedPart):
    start: int = 0
    stop: int | None = None

    @property
    def size(self) -> int:
        return (self.stop or self.file.size) - self.start

    def parse(self, batch_bytes: int) -> Iterator[tuple[pa.Table, int]]:
        lines = 0
        for block, size in blocks(self.file, self.start, self.stop, batch_bytes):
            if not (lines or self.start) and _WHOLE.match(block):
                yield from self._parse_whole()
                return
            if not (lines or self.start) and block[:2] in (b"\xff\xfe", b"\xfe\xff"):
                raise DataError(self.where, parsed.not_utf8(block), "Save it as UTF-8.")
            yield json_records.parse_lines(block.removeprefix(BOM), partial(self._broken_line, lines)), size
            lines += block.count(b"\n")

    def _broken_line(self, lines_before: int, line: int, problem: str) -> None:
        self.broken(f"{self.where}, line {self._first_line + lines_before + line}", problem)

    @cached_property
    def _first_line(self) -> int:
        earlier = blocks(self.file, 0, self.start, _RANGE_BYTES) if self.start else ()
        return 1 + sum(block.count(b"\n") for block, _ in earlier)

    def _parse_whole(self) -> Iterator[tuple[pa.Table, int]]:
        cure, pieces = "Write it as JSON Lines, with one object on each line.", []
        limits.check_size(self.where, "the JSON array", self.file.size, limits.INDEX_BYTES, cure)
        for block, _ in blocks(self.file, 0, None, _RANGE_BYTES):
            pieces.append(block)
            limits.check_size(self.where, "the JSON array", sum(map(len, pieces)), limits.INDEX_BYTES, cure)
        if json_records.is_too_deep(data := b"".join(pieces)):
            raise DataError(self.where, json_records.TOO_DEEP, cure)
        value = records.parse_json(data, self.where, cure, json_records.without_repeats)
        values = value if isinstance(value, list) else [value]
        step = max(1, len(values) * parsed.BATCH_BYTES // len(data))
        for start in range(0, len(values), step):
            sound = []
            for number, item in enumerate(values[start : start + step], start):
                try:
                    sound.append(json_records.checked_record(item))
                except ValueError as error:
                    self.broken(f"{self.where}, row {number}", str(error))
            yield json_records.table_of(sound), self.file.size * min(step, len(values) - start) // len(values)

    def locate(self, row: int) -> str:
        line, left = self._first_line, row
        for block, _ in blocks(self.file, self.start, self.stop, 1 << 18):
            if line == 1 and _WHOLE.match(block):
                break
            for text in block.removesuffix(b"\n").split(b"\n"):
                left -= bool(text.removeprefix(BOM).strip()) and (not self.skip_broken or _is_record(text))
                if left < 0:
                    return f"{self.where}, line {line}"
                line += 1
        return super().locate(row)


def _is_record(line: bytes) -> bool:
    try:
        return bool(json_records.checked_record(json.loads(line)))
    except (ValueError, RecursionError):
        return False


def _parts(files: list[File], skip_broken: bool) -> list[Lines]:
    parts = []
    for file in files:
        if codec_of(file) or file.size <= _RANGE_BYTES or _is_whole(file):
            parts.append(Lines(file, skip_broken))
        else:
            step = -(-file.size // -(-file.size // _RANGE_BYTES))
            parts += [Lines(file, skip_broken, at, min(at + step, file.size)) for at in range(0, file.size, step)]
    return parts


def _is_whole(file: File) -> bool:
    with open_stream(file) as (stream, _):
        return bool(_WHOLE.match(stream.read(4096)))


def recognise(listing: Listing) -> bool:
    return layouts.format_of(listing) == "jsonl"


def open_source(listing: Listing, options: ReadOptions) -> Source:
    return parsed.source_of(layouts.layout_of(listing, options, "jsonl"), options, _parts)
