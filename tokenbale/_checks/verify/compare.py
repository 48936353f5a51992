"""Compare two datasets value by value, whatever their formats, integer types and shards."""

import json
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from tokenbale._base import progress
from tokenbale._base.errors import DataError, UsageError
from tokenbale._base.quantities import plural
from tokenbale._checks.reading.dataset import Dataset
from tokenbale._checks.reading.survey import readable_columns, tables_of
from tokenbale._execution.executors import Executor, ahead, run_all
from tokenbale._model.columns import JSON_TEXT, mark
from tokenbale._model.parts import Part
from tokenbale._model.ragged import Ragged, from_numpy
from tokenbale._model.tables import is_dense
from tokenbale._model.token_rows import Locate, token_rows
from tokenbale._pipeline.scan import masks

_FIX = "Make the copy again from the one that you trust."
_BLOCK = 256  # rows that are compared as Python values, once Arrow finds them unequal


@dataclass(frozen=True)
class SplitToCompare:
    """One split of one of the two datasets."""

    name: str
    parts: tuple[Part, ...]
    columns: tuple[str, ...]  # to read
    column: str | None  # the token column, which is compared whatever its name
    masks: tuple[str, ...] = ()  # columns that are compared only by which tokens they train


@dataclass(frozen=True)
class Comparison:
    split: str
    ours: SplitToCompare
    theirs: SplitToCompare
    dropped: tuple[str, ...]
    as_stream: bool  # one side has no boundaries, so only the run of ids can be compared


@dataclass(frozen=True)
class _Batch:
    table: pa.Table
    part: Part
    first_row: int  # in its part
    tokens: Ragged | None = None  # in a stream, the rows whose ids are the rows of `table`

    def locate(self, row: int) -> str:
        return self.part.locate(self.first_row + (row if self.tokens is None else self.tokens.row_of(row)))


def compare(ours: Dataset, theirs: Dataset, executor: Executor) -> tuple[list[DataError], list[str]]:
    """Return the first difference in each split, and notes on what could not be compared."""
    dropped = list(ours.hints.ignored_columns)
    known = dict.fromkeys([*ours.source.schema.names, *theirs.source.schema.names])
    for name in dropped:
        if name not in known and not (ours.source.parsed or theirs.source.parsed):
            raise UsageError(f"--drop-columns {name}: neither dataset has it. They have: {', '.join(known)}.")
    findings, notes = [], []
    as_stream = bool(ours.column and theirs.column) and "stream" in (ours.source.rows_are, theirs.source.rows_are)
    our_masks, their_masks = _masks_in_other_forms(ours, theirs, dropped)
    if as_stream:
        notes.append("One dataset has no row boundaries, so only the sequence of ids was compared.")
    else:
        if our_masks:
            notes.append(f"{our_masks[0]!r} and {their_masks[0]!r} were compared by which tokens they train.")
            dropped += [*our_masks, *their_masks]
        for one, other in ((ours, theirs), (theirs, ours)):
            for name in _unpaired_columns(one, other, dropped):
                problem = f"it has a column {name!r}, which {other.source.root} lacks"
                findings.append(DataError(one.source.root, problem, f"To compare the rest, add --drop-columns {name}."))
                dropped.append(name)
    if len(ours.source.splits) == len(theirs.source.splits) == 1:
        pairs = dict(zip(ours.source.splits, theirs.source.splits, strict=True))
    else:
        pairs = {name: name for name in ours.source.splits if name in theirs.source.splits}
        findings += [*_unpaired_splits(ours, theirs), *_unpaired_splits(theirs, ours)]
    jobs = [
        Comparison(
            name, _side(ours, name, our_masks), _side(theirs, other_name, their_masks), tuple(dropped), as_stream
        )
        for name, other_name in pairs.items()
    ]
    differences = run_all(executor, "Comparing", first_difference, jobs, ours.source.rows, "rows")
    return findings + list(filter(None, differences)), notes


def _masks_in_other_forms(ours: Dataset, theirs: Dataset, dropped: Sequence[str]) -> list[tuple[str, ...]]:
    """The loss masks of each dataset, if both have some and their names differ. A conversion may rewrite them."""
    names = [
        tuple(field.name for field in side.source.schema if masks.is_mask(field) and field.name not in dropped)
        for side in (ours, theirs)
    ]
    return names if ours.column and theirs.column and all(names) and set(names[0]) != set(names[1]) else [(), ()]


def _unpaired_columns(one: Dataset, other: Dataset, dropped: Sequence[str]) -> list[str]:
    if other.source.parsed:
        return []  # its later rows may have more columns than its schema
    paired = {*other.source.schema.names, *dropped}
    if one.column and other.column:
        paired.add(one.column)
    return [name for name in one.source.schema.names if name not in paired]


def _unpaired_splits(one: Dataset, other: Dataset) -> Iterator[DataError]:
    for name in one.source.splits:
        if name not in other.source.splits:
            problem = f"it has a split {name!r}, which {other.source.root} lacks"
            yield DataError(one.source.root, problem, "To compare one split, name it with --input-split.")


def _side(dataset: Dataset, split: str, mask_names: tuple[str, ...]) -> SplitToCompare:
    return SplitToCompare(
        dataset.source.root, dataset.source.splits[split], readable_columns(dataset.source), dataset.column, mask_names
    )


def first_difference(job: Comparison) -> DataError | None:
    """Find the first row that differs. Two batches of each dataset are in memory at a time."""
    with (
        closing(ahead(_batches(job.ours, job.as_stream))) as ours,
        closing(ahead(_batches(job.theirs, job.as_stream))) as theirs,
    ):
        try:
            return _walk(job, ours, theirs)
        except DataError as error:
            return DataError(error.where, error.problem, error.cure)


def _walk(job: Comparison, ours: Iterator[_Batch], theirs: Iterator[_Batch]) -> DataError | None:
    unit = "token" if job.as_stream else "row"
    left, right = next(ours, None), next(theirs, None)
    done = left_at = right_at = 0
    while left and right:
        count = min(left.table.num_rows - left_at, right.table.num_rows - right_at)
        if found := _differing_row(job, left.table.slice(left_at, count), right.table.slice(right_at, count)):
            row, detail = found
            other = right.locate(right_at + row)
            problem = f"{unit} {done + row} of split {job.split!r} is the first that differs from {other}: {detail}"
            return DataError(left.locate(left_at + row), problem, _FIX)
        progress.advance(0 if job.as_stream else count)
        done, left_at, right_at = done + count, left_at + count, right_at + count
        if left_at == left.table.num_rows:
            left, left_at = next(ours, None), 0
        if right_at == right.table.num_rows:
            right, right_at = next(theirs, None), 0
    for batch, at, shorter in ((left, left_at, job.theirs), (right, right_at, job.ours)):
        if batch:
            problem = f"{unit} {done} of split {job.split!r} is the first that differs: {shorter.name} ends after "
            return DataError(batch.locate(at), problem + plural(done, unit), _FIX)
    return None


def _batches(side: SplitToCompare, as_stream: bool) -> Iterator[_Batch]:
    for part in side.parts:
        row = 0
        for table, rows in tables_of(part, side.columns, side.column):
            if as_stream and rows is not None:
                if len(rows.values):
                    yield _Batch(pa.Table.from_arrays([from_numpy(rows.values)], [side.column]), part, row, rows)
            elif table.num_rows:
                yield _Batch(_with_trained(table, side, part.locator(row)) if side.masks else table, part, row)
            row += table.num_rows


def _with_trained(table: pa.Table, side: SplitToCompare, locate: Locate) -> pa.Table:
    ids = token_rows(table, side.column, locate)
    flags = masks.trained(table, side.masks, ids, locate)
    return table.append_column("trained or not", Ragged(flags.view(np.uint8), ids.offsets).to_arrow())


def _differing_row(job: Comparison, left: pa.Table, right: pa.Table) -> tuple[int, str] | None:
    tokens = (job.ours.column, job.theirs.column)
    names = dict.fromkeys([*left.column_names, *right.column_names])
    pairs: list[tuple[str | None, str | None]] = [(name, name) for name in names if name not in job.dropped]
    if all(tokens):
        pairs = [tokens, *(pair for pair in pairs if pair[0] not in tokens)]
    found = []
    for ours, theirs in pairs:
        if difference := _differing_value(_column(left, ours), _column(right, theirs)):
            found.append((difference[0], f"column {ours!r} {difference[1]}"))
    return min(found, key=lambda item: item[0], default=None)


def _column(table: pa.Table, name: str | None) -> tuple[pa.ChunkedArray, bool]:
    """The values, and whether they are JSON text. A key that these JSON lines lack is null."""
    index = -1 if name is None else table.schema.get_field_index(name)
    if index < 0:
        return pa.chunked_array([pa.nulls(table.num_rows)]), False
    return table.column(index), bool(mark(table.field(index), JSON_TEXT))


def _differing_value(ours: tuple[Any, bool], theirs: tuple[Any, bool]) -> tuple[int, str] | None:
    (left, left_is_json), (right, right_is_json) = ours, theirs
    if is_dense(left) and is_dense(right):
        return _differing_ids(Ragged.from_arrow(left), Ragged.from_arrow(right))
    if left.type != right.type:
        left, right = _in_one_type(left, right)
    comparable = left_is_json == right_is_json
    if comparable and left.equals(right):
        return None
    for start in range(0, len(left), _BLOCK):
        block, other = left.slice(start, _BLOCK), right.slice(start, _BLOCK)
        if not (comparable and block.equals(other)):
            values = zip(_values(block, left_is_json), _values(other, right_is_json), strict=True)
            for row, (one, two) in enumerate(values, start):
                if not _same(one, two):
                    return row, f"has {_brief(one)} here and {_brief(two)} there"
    return None


def _differing_ids(left: Ragged, right: Ragged) -> tuple[int, str] | None:
    uneven = np.flatnonzero(left.offsets != right.offsets)
    stop = int(uneven[0]) - 1 if len(uneven) else len(left)
    unequal = left.values[: left.offsets[stop]] != right.values[: left.offsets[stop]]
    if unequal.any():
        place = int(unequal.argmax())
        row = left.row_of(place)
        position = place - left.offsets[row]
        return row, f"has {left.values[place]} here and {right.values[place]} there, at position {position}"
    if len(uneven):
        return stop, f"has {plural(int(left.lengths[stop]), 'value')} here and {int(right.lengths[stop]):,} there"
    return None


def _in_one_type(left: pa.ChunkedArray, right: pa.ChunkedArray) -> tuple[pa.ChunkedArray, pa.ChunkedArray]:
    """Cast both columns to a type that holds each without loss. If there is none, leave them as they are."""
    try:
        schemas = [pa.schema({"value": column.type}) for column in (left, right)]
        kind = pa.unify_schemas(schemas, promote_options="permissive").field(0).type
        return left.cast(kind), right.cast(kind)
    except pa.ArrowException:
        return left, right


def _values(block: pa.ChunkedArray, is_json: bool) -> Sequence[Any]:
    values = block.to_pylist()
    if is_json:
        return [None if value is None else json.loads(value) for value in values]
    return list(values)


def _same(one: Any, two: Any) -> bool:
    """Whether two values are equal. NaN equals itself, True is not 1, and an absent key counts as null."""
    if isinstance(one, dict) and isinstance(two, dict):
        return all(_same(one.get(key), two.get(key)) for key in one.keys() | two.keys())
    if isinstance(one, list | tuple) and isinstance(two, list | tuple):
        return len(one) == len(two) and all(map(_same, one, two))
    return isinstance(one, bool) == isinstance(two, bool) and bool(one == two or (one != one and two != two))


def _brief(value: Any) -> str:
    text = "null" if value is None else repr(value)
    return text if len(text) <= 60 else text[:57] + "..."
