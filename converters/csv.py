"""CSV and TSV files with a title row. Every column is text, as it was typed.

The standard library's reader is used since Arrow's lets an unclosed quote swallow the rows after it.
"""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import pyarrow as pa

from tokenbale._base import limits
from tokenbale._base.errors import DataError
from tokenbale._base.reading import ReadOptions
from tokenbale._model.parts import Source
from tokenbale.converters.base import DatasetsReading, Format, Listing
from tokenbale.converters.shared import layouts, parsed
from tokenbale.converters.shared.parsed import ParsedPart

_UNDECODED = re.compile("[\udc80-\udcff]")


@dataclass(frozen=True)
class Sheet(ParsedPart):
    def parse(self, batch_bytes: int) -> Iterator[tuple[pa.Table, int]]:
        csv.field_size_limit(max(csv.field_size_limit(), limits.ROW_BYTES))
        with parsed.open_stream(self.file) as (stream, stored):
            rows = self._rows(io.TextIOWrapper(stream, "utf-8-sig", "surrogateescape"))
            names, batch, size, counted = [name.strip() for name in next(rows, [])], [], 0, 0
            if len(set(names)) < len(names):
                raise DataError(self.where, "two columns have one title", "Give each a title of its own.")
            for row in rows:
                batch.append(row)
                if (size := size + sum(map(len, row)) + 8) >= batch_bytes:
                    yield _table(names, batch), stored.tell() - counted
                    batch, size, counted = [], 0, stored.tell()
            yield _table(names, batch), self.file.size - counted

    def _rows(self, lines: Iterator[str]) -> Iterator[list[str]]:
        before, first = next(((n, line) for n, line in enumerate(lines) if line.strip()), (0, ""))
        if "\0" in first or _UNDECODED.search(first):
            raise DataError(self.where, parsed.not_utf8(first.encode(errors="surrogateescape")), "Save it as UTF-8.")
        if stated := re.fullmatch(r"sep=(.)\n", first):  # Excel's way to name the separator
            separator, first = stated[1], "\n"
        else:
            usual = "\t" if ".tsv" in self.where.lower() else ","
            separator = max((usual, *"\t,;|"), key=re.sub(r'"[^"]*"', "", first).count)
        reader, width = csv.reader(chain([first], lines), delimiter=separator, strict=True), 0
        while True:
            where = f"{self.where}, line {before + reader.line_num + 1}"
            try:
                row = next(reader)
            except StopIteration:
                return
            except csv.Error as error:
                self.broken(where, f"its quotes do not pair up ({error})")
                continue
            if not row or (width != 1 and not "".join(row).strip()):
                continue  # a spreadsheet saves an empty row as separators alone
            if len(row) != (width := width or len(row)):
                self.broken(where, f"it has {len(row)} fields at {separator!r}, and the title row has {width}")
            elif any(map(_UNDECODED.search, row)):
                self.broken(where, "it is not UTF-8 text")
            else:
                yield row


def _table(names: list[str], rows: list[list[str]]) -> pa.Table:
    columns = list(zip(*rows, strict=True)) or [()] * len(names)
    return pa.table([pa.array(column, pa.string()) for column in columns], names=names)


def recognise(listing: Listing) -> bool:
    return layouts.format_of(listing) == "csv"


def open_source(listing: Listing, options: ReadOptions) -> Source:
    layout = layouts.layout_of(listing, options, "csv")
    return parsed.source_of(layout, options, lambda files, skip: [Sheet(file, skip) for file in files])


FORMAT = Format("csv", "CSV", recognise, open_source, in_datasets=DatasetsReading())
