"""Single rows as plain values, to show to a person."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from tokenbale._base import skips
from tokenbale._base.errors import DataError, UsageError
from tokenbale._base.quantities import plural
from tokenbale._checks.reading.dataset import Dataset
from tokenbale._checks.reading.labels import label_columns, trained_in_row
from tokenbale._checks.reading.survey import readable_columns, tables_of
from tokenbale._model.columns import JSON_TEXT, is_text, mark
from tokenbale._model.config import Config
from tokenbale._model.parts import Part, Source
from tokenbale._model.ragged import Ints, Ragged, is_integer_list, is_list, offsets_of

if TYPE_CHECKING:
    from tokenbale._tokenizers.tokenizer import Tokenizer

Row = dict[str, Any]  # as a report holds it; docs/checking.md lists the keys

_SAMPLES = 3
_SAMPLE_VALUES = 32  # of a list
_SAMPLE_CHARACTERS = 200


def samples(dataset: Dataset) -> list[Row]:
    """The start of the first rows that can be read."""
    first = _first_table(dataset)
    if first is None:
        return []
    split, part, table = first
    return [
        {"split": split, **_row(dataset, table.slice(row, 1), part.locate(row), brief=True)}
        for row in range(min(_SAMPLES, table.num_rows))
    ]


def wrong_tokenizer_warnings(dataset: Dataset, tokenizer: "Tokenizer") -> list[str]:
    """Warn if the first rows plainly come from another tokenizer. A dataset that records its own needs no guess."""
    from tokenbale._tokenizers.foreign_ids import foreign_ids_warning

    first = _first_table(dataset) if dataset.column and not dataset.source.tokenizer else None
    if first is None:
        return []
    known = dataset.separators
    separators = [token for token in (known.eos, known.bos, known.pad) if token is not None]
    warning = foreign_ids_warning(tokenizer, _ids_of(first[2][dataset.column]), separators)
    return [warning] if warning else []


def _first_table(dataset: Dataset) -> tuple[str, Part, pa.Table] | None:
    """The first batch of rows that can be read, with its split and its part."""
    for split, parts in dataset.source.splits.items():
        for part in parts[:_SAMPLES]:
            with suppress(DataError):  # the full reading reports it
                for table in _tables(dataset, part):
                    if table.num_rows:
                        return split, part, table
    return None


def whole_rows(dataset: Dataset, split: str, wanted: range) -> list[Row]:
    """These rows of a split, or those of them that exist. Each has the documents that it was packed from."""
    rows = list(_find_rows(dataset, split, wanted))
    for row, documents in zip(rows, _documents(dataset.source, split, rows), strict=True):
        row["documents"] = documents
    return rows


def _find_rows(dataset: Dataset, split: str, wanted: range) -> Iterator[Row]:
    passed = 0
    for part in dataset.source.splits[split]:
        if part.rows is not None and passed + part.rows <= wanted.start:
            passed += part.rows
            continue
        part_start = passed
        for table in _tables(dataset, part):
            for number in range(max(wanted.start, passed), min(wanted.stop, passed + table.num_rows)):
                row = _row(dataset, table.slice(number - passed, 1), part.locate(number - part_start), brief=False)
                yield {"split": split, "number": number, **row}
            passed += table.num_rows
            if passed >= wanted.stop:
                return
    if passed <= wanted.start:
        raise UsageError(f"--row {wanted.start}: split {split!r} has {plural(passed, 'row')}, and they count from 0.")


def _documents(source: Source, split: str, rows: list[Row]) -> Iterator[list[dict[str, Any]] | None]:
    """For each of these consecutive rows, the pieces of documents in it. None if the dataset does not record them."""
    config = source.config
    if not config or not config.splits[split].origins or rows[0]["length"] is None:
        yield from (None for _ in rows)
        return
    from tokenbale._sources.origins import documents_in

    first = _tokens_before(source, config, split, rows[0]["number"])
    offsets = offsets_of([row["length"] for row in rows]).tolist()
    pieces = documents_in(source.root, config, split, first, first + offsets[-1]) or []
    starts = np.array([piece["start"] for piece in pieces], np.int64)
    stops = starts + np.array([piece["tokens"] for piece in pieces], np.int64)
    for row_start, row_stop in pairwise(offsets):
        inner_starts, inner_stops = np.maximum(starts, row_start), np.minimum(stops, row_stop)
        yield [
            pieces[at] | {"start": int(inner_starts[at]) - row_start, "tokens": int(inner_stops[at] - inner_starts[at])}
            for at in np.flatnonzero(inner_starts < inner_stops)
        ]


def _tokens_before(source: Source, config: Config, split: str, row: int) -> int:
    """How many tokens of the split lie before this row of a dataset that tokenbale wrote."""
    shards, tally = config.splits[split].shards, config.splits[split].tally
    if tally.shortest == tally.longest:
        return row * (tally.longest or 0)
    first_rows = offsets_of([shard.tally.rows for shard in shards])
    shard = int(np.searchsorted(first_rows, row, "right")) - 1
    tokens, part_start = sum(earlier.tally.tokens for earlier in shards[:shard]), 0
    for part in source.splits[split]:
        if first_rows[shard] <= part_start < row:
            tokens += int(part.lengths(config.column or "")[: row - part_start].sum())
        part_start += part.rows or 0
    return tokens


def _tables(dataset: Dataset, part: Part) -> Iterator[pa.Table]:
    tables = tables_of(part, readable_columns(dataset.source), dataset.column)
    while True:
        with skips.collecting():  # the full reading lists the skipped lines
            found = next(tables, None)
        if found is None:
            return
        yield found[0]


def _row(dataset: Dataset, table: pa.Table, place: str, *, brief: bool) -> Row:
    """The only row of `table`, not yet decoded."""
    row: Row = {"place": place, "length": None, "ids": None, "text": None}
    if dataset.column:
        ids = _ids_of(table[dataset.column])
        row["length"] = len(ids.values)
        row["ids"] = (ids.values[:_SAMPLE_VALUES] if brief else ids.values).tolist()
        if not brief:
            row["trained_by"] = label_columns(table.schema, dataset.column)
            trained = trained_in_row(table, row["trained_by"], ids)
            row["trained"] = None if trained is None else _true_spans(trained)
            row["trained_text"] = None
    others = (field for field in table.schema if field.name != dataset.column)
    row["columns"] = {field.name: _value(table[field.name][0], field, brief) for field in others}
    return row


def _ids_of(cells: pa.ChunkedArray) -> Ragged:
    if is_integer_list(cells.type):
        return Ragged.from_arrow(cells)
    return Ragged.from_lengths(np.empty(0, np.int64), [0] * len(cells))  # empty JSON lists have no integer type


def _true_spans(flags: Ints) -> list[list[int]]:
    """`[start, stop)` of each run of true values."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return list(edges.reshape(-1, 2).tolist())


def decoded(row: Row, tokenizer: "Tokenizer") -> Row:
    """The row with its `text`. If only some tokens are trained, `trained_text` has their spans in that text."""
    if row["ids"] is None:
        return row
    ids = np.array(row["ids"]) if row["ids"] else np.empty(0, np.int64)

    def text_of(start: int, stop: int) -> str:
        return str(tokenizer.decode(Ragged.from_lengths(ids[start:stop], [stop - start]), row["place"])[0].as_py())

    text = text_of(0, len(ids))
    if row.get("trained") is None:
        return row | {"text": text}
    edges = [edge for span in row["trained"] for edge in span]
    pieces = [text_of(start, stop) for start, stop in pairwise([0, *edges, len(ids)])]
    if "".join(pieces) == text:
        places = offsets_of([len(piece) for piece in pieces])[1:-1].tolist()
    else:  # the decoder drops a piece's first space, or an edge lies inside a character
        places = [len(os.path.commonprefix([text_of(0, edge), text])) for edge in edges]  # noqa: RUF071
    return row | {"text": text, "trained_text": [places[at : at + 2] for at in range(0, len(places), 2)]}


def _value(scalar: pa.Scalar, field: pa.Field, brief: bool) -> Any:
    """A cell as a JSON value. Bytes are replaced by their count, and a sample gets only the start of a long cell."""
    is_long_list = brief and is_list(field.type) and scalar.is_valid and len(scalar) > _SAMPLE_VALUES
    value = scalar.values[:_SAMPLE_VALUES].to_pylist() if is_long_list else scalar.as_py()
    is_json = value is not None and bool(mark(field, JSON_TEXT))
    text = value if is_json else json.dumps(value, default=_plain)
    if not brief or len(text) <= _SAMPLE_CHARACTERS:
        return json.loads(text, parse_constant=str)
    if is_text(field.type):
        text = value
    return text if len(text) <= _SAMPLE_CHARACTERS else text[:_SAMPLE_CHARACTERS] + "..."


def _plain(value: object) -> str:
    return f"<{plural(len(value), 'byte')}>" if isinstance(value, bytes) else str(value)
