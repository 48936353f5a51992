"""Reads CSV and TSV files with a header row. Every column is text, exactly as it was typed.

Arrow parses each block of regular records. The standard library's reader takes the rest, and names a broken line.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import pyarrow as pa

from tokenbale._base import limits
from tokenbale._base.errors import DataError
from tokenbale._base.reading import ReadOptions
from tokenbale._model.columns import TEXT_NAMES
from tokenbale._model.parts import Source
from tokenbale._model.ragged import lengths_of
from tokenbale._model.tables import strings_of
from tokenbale.converters.base import Listing
from tokenbale.converters.csv.blocks import Lines, parse_block
from tokenbale.converters.shared.files import card_options, layouts
from tokenbale.converters.shared.streams import open_stream
from tokenbale.converters.shared.tables import parsed
from tokenbale.converters.shared.tables.parsed import UNDECODED, ParsedPart

_SEPARATORS = "\t,;|"
_SAMPLE_LINES = 20
_HEADER_FIRST = "The header row must be the first line: remove any title or comment lines above it."
_CARD_OPTIONS: dict[str, card_options.Check] = {
    "sep": lambda value: card_options.is_character(value) or value == "\\t",
    "delimiter": lambda value: card_options.is_character(value) or value == "\\t",
    "header": lambda value: value in (None, "infer") or card_options.is_count(value),
    "names": card_options.is_names,
    "column_names": card_options.is_names,
    "skiprows": card_options.is_count,
    "quotechar": card_options.is_character,
    "escapechar": card_options.is_character,
    "quoting": lambda value: value in (csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONE),
    "encoding": card_options.is_encoding,
}

Records = Iterator[tuple[str, list[str]]]  # each record's place and fields


@dataclass(frozen=True)
class Dialect:
    """How a file is written. Only a card changes these defaults."""

    separator: str | None = None  # None: the one that the header row shows
    names: tuple[str, ...] = ()  # the column names, in place of those in the file
    has_header: bool = True
    skipped_lines: int = 0
    quote: str = '"'
    escape: str | None = None
    quoting: Any = csv.QUOTE_MINIMAL
    encoding: str = "utf-8-sig"

    @staticmethod
    def of(stated: Mapping[str, Any]) -> "Dialect":
        """Reads a card's options, which mean what they mean to `pandas.read_csv`."""
        separator = stated.get("delimiter") or stated.get("sep")
        names = tuple(stated.get("column_names") or stated.get("names") or ())
        header = stated.get("header", "infer")
        if header == "infer":
            header = None if names else 0
        return Dialect(
            separator="\t" if separator == "\\t" else separator,
            names=names,
            has_header=header is not None,
            skipped_lines=stated.get("skiprows", 0) + (header or 0),
            quote=stated.get("quotechar", '"'),
            escape=stated.get("escapechar"),
            quoting=stated.get("quoting", csv.QUOTE_MINIMAL),
            encoding=card_options.encoding_of(stated),
        )


@dataclass(frozen=True)
class CsvFile(ParsedPart):
    dialect: Dialect
    dropped: tuple[str, ...]  # case-folded names of the columns whose values need not be valid text
    column: str | None  # the one that the user named

    def parse(self, batch_bytes: int) -> Iterator[tuple[pa.Table, int]]:
        csv.field_size_limit(max(csv.field_size_limit(), limits.ROW_BYTES))
        with open_stream(self.file) as (stream, stored):
            lines = Lines(parsed.text_blocks(stream, self.dialect.encoding, self.where, batch_bytes))
            separator = self._separator(lines)
            is_spaced = self._is_spaced(lines, separator)
            names, records = self._header_and_records(lines, self._records(lines, separator, is_spaced))
            rows = self._rows(records, names, separator)
            batch = list(islice(rows, 1))  # the first row shows whether each line ends with a separator
            counted = 0
            while block := lines.peek(batch_bytes):
                table = None if is_spaced else self._parse_with_arrow(block, lines, len(names), separator)
                if table is None:
                    batch += _rows_until(rows, lines, lines.position + len(block))
                yield self._table(names, batch, table), stored.tell() - counted
                batch, counted = [], stored.tell()
            yield self._table(names, batch, None), self.file.size - counted

    def _parse_with_arrow(self, block: bytes, lines: Lines, width: int, separator: str) -> pa.Table | None:
        """Takes the block's whole records from `lines`, unless they need the standard library's reader."""
        quote = "" if self.dialect.quoting == csv.QUOTE_NONE else self.dialect.quote
        found = None if self.dialect.escape else parse_block(block, width, separator, quote)
        if found is None:
            return None
        table, size = found
        lines.skip(size)
        return table

    def _separator(self, lines: Lines) -> str:
        """Finds the separator, and moves `lines` to the first record."""
        first = "".join(lines.next_lines(1))
        while first and (lines.count < self.dialect.skipped_lines or not first.strip()):
            next(lines)
            first = "".join(lines.next_lines(1))
        if "\0" in first or (self.dialect.has_header and UNDECODED.search(first)):
            problem = parsed.not_utf8(first.encode(errors="surrogateescape"))
            raise DataError(self.where, problem, "Save it as UTF-8.")
        stated = re.fullmatch(r"sep=(.)\n", first)  # this is how Excel names the separator
        if stated:
            next(lines)
            return stated[1]
        return self.dialect.separator or self._likely_separator(first)

    def _is_spaced(self, lines: Lines, separator: str) -> bool:
        """Whether the header and the first record are typed like `id, text`, so that the spaces belong to no value."""
        if self.dialect != Dialect() or separator not in ",;|":
            return False
        header, *records = [re.sub(r'"[^"]*"?', '"', line) for line in lines.next_lines(2)] or [""]
        mark = re.escape(separator)
        if f"{separator} " not in header or re.search(rf"{mark}[^ \n]", header):
            return False
        return not any(re.search(rf'{mark}[^ "\n]', record) for record in records)

    def _header_and_records(self, lines: Lines, records: Records) -> tuple[list[str], Records]:
        place, header = next(records, ("", []))
        if not self.dialect.has_header:
            records = chain([(place, header)], records)
            header = [str(number) for number in range(len(header))]
        elif not self.dialect.names:
            self._refuse_title(header, lines.next_lines(_SAMPLE_LINES), lines.count + 1)
        return [name.strip() for name in self.dialect.names or header], records

    def _likely_separator(self, header: str) -> str:
        usual = "\t" if ".tsv" in self.where.lower() else ","
        unquoted = re.sub(r'"[^"]*"', "", header)
        return max(usual + _SEPARATORS, key=unquoted.count)

    def _refuse_title(self, first_row: list[str], next_lines: Sequence[str], next_number: int) -> None:
        """Stops if the first row is a title or a comment, and one of the next lines looks like the real header."""
        known = {*TEXT_NAMES, (self.column or "text").casefold()}
        filled = [cell.strip().casefold() for cell in first_row if cell.strip()]
        if not filled or known.intersection(filled) or (len(filled) > 1 and not filled[0].startswith("#")):
            return
        for number, line in enumerate(next_lines, next_number):
            cells = [cell.strip(' "\n').casefold() for cell in re.split(f"[{_SEPARATORS}]", line[:4096])]
            if known.intersection(cells) and (len(cells) > 1 or filled[0].startswith("#") or " " in filled[0]):
                problem = f"its header row seems to be on line {number}, and not on the first line"
                raise DataError(self.where, problem, "Remove the lines above it.")

    def _records(self, lines: Lines, separator: str, is_spaced: bool) -> Records:
        """Yields each record that is not empty, with its place."""
        dialect = self.dialect
        reader = csv.reader(
            lines,
            delimiter=separator,
            quotechar=dialect.quote,
            escapechar=dialect.escape,
            quoting=dialect.quoting,
            skipinitialspace=is_spaced,
            strict=True,
        )
        while True:
            place = f"{self.where}, line {lines.count + 1}"
            try:
                record = next(reader)
            except StopIteration:
                return
            except csv.Error as error:
                self.broken(place, f"its quotes do not pair up ({error})")
                continue
            is_empty_row = len(record) > 1 and not "".join(record).strip()  # a spreadsheet saves it as separators
            if record and not is_empty_row:
                yield place, record

    def _rows(self, records: Records, names: list[str], separator: str) -> Iterator[list[str]]:
        """Yields the sound records, each with one field for each name."""
        width = len(names)
        named_width = max((number for number, name in enumerate(names, 1) if name), default=width)
        ends_with_separator = None  # the first record decides, because in a later one it may be an unquoted text
        for place, record in records:
            if width > 1 and len(record) == 1 and not record[0].strip():
                continue
            has_empty_extra = len(record) == width + 1 and not record[-1]
            if ends_with_separator is None:
                ends_with_separator = has_empty_extra and width > 1
            if ends_with_separator and has_empty_extra:
                record.pop()
            elif named_width <= len(record) < width:
                record += [""] * (width - len(record))
            if len(record) != width:
                problem = f"it has {len(record)} fields at {separator!r}, and the header row has {width}"
                self.broken(place, f"{problem} (is the header row the first line?)")
            elif any(map(UNDECODED.search, record)) and not self._clear_dropped(record, names):
                self.broken(place, "it is not UTF-8 text")
            else:
                yield record

    def _clear_dropped(self, record: list[str], names: list[str]) -> bool:
        """Empties the fields of dropped columns, and says whether the rest is valid text."""
        for number, name in enumerate(names):
            if name.casefold() in self.dropped:
                record[number] = ""
        return not any(map(UNDECODED.search, record))

    def _table(self, names: list[str], rows: list[list[str]], more: pa.Table | None) -> pa.Table:
        """A table of `rows`, and then of the rows of `more`."""
        fields = list(zip(*rows, strict=True)) or [()] * len(names)
        columns = [
            pa.chunked_array([strings_of(values).cast(pa.string()), *(more.column(number).chunks if more else ())])
            for number, values in enumerate(fields)
        ]
        while columns and not names[len(columns) - 1] and not lengths_of(columns[-1]).any():
            columns.pop()  # a separator at the end of each line makes no column
        names = names[: len(columns)]
        repeated = [name for name, count in Counter(names).items() if count > 1]
        if repeated:
            problem = f"two columns are named {repeated[0]!r}" if repeated[0] else "two columns have no name"
            raise DataError(self.where, problem, f"Give each column its own name. {_HEADER_FIRST}")
        return pa.Table.from_arrays(columns, names)


def _rows_until(rows: Iterator[list[str]], lines: Lines, position: int) -> Iterator[list[str]]:
    for row in rows:
        yield row
        if lines.position >= position:
            return


def open_source(listing: Listing, options: ReadOptions) -> Source:
    layout = layouts.layout_of(listing, options, "csv")
    dialect = Dialect.of(card_options.obeyed(layout, _CARD_OPTIONS))
    dropped = parsed.dropped_names(options)
    return parsed.source_of(
        layout, options, lambda files, skip: [CsvFile(file, skip, dialect, dropped, options.column) for file in files]
    )
