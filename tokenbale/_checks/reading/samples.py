"""Single rows as plain values, to show to a person."""

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from tokenbale._base import skips
from tokenbale._base.errors import DataError, UsageError
from tokenbale._base.quantities import plural
from tokenbale._checks.reading.dataset import Subject
from tokenbale._checks.reading.survey import readable_columns, tables_of
from tokenbale._model.columns import JSON_TEXT, is_text, mark
from tokenbale._model.manifest import Config
from tokenbale._model.parts import Part, Source
from tokenbale._model.ragged import Ragged, is_list, offsets_of

if TYPE_CHECKING:
    from tokenbale._tokenizers.tokenizer import Tokenizer

_SAMPLES = 3
_SAMPLE_VALUES = 32  # of a list
_SAMPLE_CHARACTERS = 200


def samples(subject: Subject, tokenizer: "Tokenizer | None") -> list[dict[str, Any]]:
    """The start of the first rows that can be read."""
    for split, parts in subject.source.splits.items():
        for part in parts[:_SAMPLES]:
            try:
                table = next((table for table in _tables(subject, part) if table.num_rows), None)
            except DataError:
                continue  # the full pass reports it
            if table is not None:
                rows = range(min(_SAMPLES, table.num_rows))
                shown = (_shown(subject, table, row, part.locate(row), tokenizer, brief=True) for row in rows)
                return [{"split": split, **row} for row in shown]
    return []


def whole_row(subject: Subject, split: str, number: int, tokenizer: "Tokenizer | None") -> dict[str, Any]:
    """Row `number` of a split. Parts that know their row count are passed over unread."""
    before = 0
    for part in subject.source.splits[split]:
        if part.rows is not None and before + part.rows <= number:
            before += part.rows
            continue
        start = before
        for table in _tables(subject, part):
            if number < before + table.num_rows:
                shown = _shown(subject, table, number - before, part.locate(number - start), tokenizer, brief=False)
                return {"split": split, "number": number, **shown}
            before += table.num_rows
    raise UsageError(f"--row {number}: split {split!r} has {plural(before, 'row')}, and they count from 0.")


def first_token(source: Source, config: Config, split: str, row: int) -> int:
    """How many tokens of the split lie before this row of a dataset that we wrote."""
    tally, column = config.splits[split].tally, config.column or ""
    if tally.shortest == tally.longest:
        return row * (tally.longest or 0)
    rows = offsets_of([shard.tally.rows for shard in config.splits[split].shards])
    shard = int(np.searchsorted(rows, row, "right")) - 1
    position, at = sum(item.tally.tokens for item in config.splits[split].shards[:shard]), 0
    for part in source.splits[split]:
        if rows[shard] <= at < row:
            position += int(part.lengths(column)[: row - at].sum())
        at += part.rows or 0
    return position


def _tables(subject: Subject, part: Part) -> Iterator[pa.Table]:
    tables = tables_of(part, readable_columns(subject.source), subject.column)
    while True:
        with skips.collecting():  # the full pass lists them
            found = next(tables, None)
        if found is None:
            return
        yield found[0]


def _shown(
    subject: Subject, table: pa.Table, row: int, place: str, tokenizer: "Tokenizer | None", *, brief: bool
) -> dict[str, Any]:
    shown: dict[str, Any] = {"place": place, "length": None, "ids": None, "text": None}
    if subject.column:
        values = Ragged.from_arrow(table[subject.column].slice(row, 1)).values
        ids = values[:_SAMPLE_VALUES] if brief else values
        shown |= {"length": len(values), "ids": ids.tolist()}
        if tokenizer:
            shown["text"] = tokenizer.decode(Ragged.from_lengths(ids, [len(ids)]), place)[0].as_py()
    others = (field for field in table.schema if field.name != subject.column)
    return shown | {"columns": {field.name: _value(table[field.name][row], field, brief) for field in others}}


def _value(scalar: pa.Scalar, field: pa.Field, brief: bool) -> Any:
    """A cell as JSON can hold it. Bytes are given by their count, and a long cell of a sample by its start."""
    is_long_list = brief and is_list(field.type) and scalar.is_valid and len(scalar) > _SAMPLE_VALUES
    value = scalar.values[:_SAMPLE_VALUES].to_pylist() if is_long_list else scalar.as_py()
    is_json = value is not None and bool(mark(field, JSON_TEXT))
    text = value if is_json else json.dumps(value, default=_plain)
    if brief and len(text) > _SAMPLE_CHARACTERS:
        start = value if is_text(field.type) else text
        return start[:_SAMPLE_CHARACTERS] + "..." * (len(start) > _SAMPLE_CHARACTERS)
    return json.loads(text, parse_constant=str)


def _plain(value: object) -> str:
    return f"<{plural(len(value), 'byte')}>" if isinstance(value, bytes) else str(value)
