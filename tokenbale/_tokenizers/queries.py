"""Reads the texts to look for in a corpus, such as a benchmark's questions, and turns them into ids."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from tokenbale._base import limits
from tokenbale._base.errors import DataError, UsageError
from tokenbale._base.quantities import plural
from tokenbale._base.reading import ReadOptions
from tokenbale._model import separators
from tokenbale._model.columns import is_text, named, require_readable, text_column, token_column
from tokenbale._model.config import TokenizerRecord
from tokenbale._model.overlap import RunIndex
from tokenbale._model.parts import Source
from tokenbale._model.ragged import Ints, Ragged, is_integer_list, is_list, lengths_of
from tokenbale._sources.opening import open_source
from tokenbale._storage import storage
from tokenbale._tokenizers.finding import require_same_vocabulary
from tokenbale._tokenizers.tokenizer import Tokenizer
from tokenbale.converters.shared.files.file_names import some

# The texts and their index stay in memory.
MOST_BYTES = 64 * limits.MIB
_BYTES_FOR_AN_ID = 4
_EXCERPT = 200


@dataclass(frozen=True)
class Queries:
    """The non-empty values of one column, numbered from 0. They are either texts or rows of ids.

    In a column of lists of strings, each string is a query.
    """

    label: str  # the file's name, for reports
    column: str
    texts: list[str] | None
    ids: Ragged | None  # without separators
    splits: list[str]  # where each query was read
    rows: Ints  # in its split, from 0; for a text file, its line
    empty: int  # rows that were left out because they are null or empty
    made_with: TokenizerRecord | None = None  # the tokenizer of `ids`, if it is recorded
    paths: tuple[str, ...] = ()  # of the files that were read
    spaced: int = 0  # lines of a text file that start or end with a space, which was kept
    other_columns: tuple[str, ...] = ()  # that could have been used, where the user named none

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def notes(self) -> list[str]:
        """What the user should know of how the file was read."""
        notes = []
        if self.other_columns:
            notes.append(
                f"Only the column {self.column!r} of {self.label} was used. "
                f"For another, give --query-column one of: {', '.join(self.other_columns)}."
            )
        if self.empty:
            rows = plural(self.empty, "row")
            notes.append(f"Left out {rows} of {self.label}, where the column {self.column!r} is null or empty.")
        if self.spaced:
            notes.append(
                f"{self.label} has {plural(self.spaced, 'line')} with a space at the start or the end. "
                "That space must match too."
            )
        return notes

    def describe(self, number: int, *, whole: bool = False) -> dict[str, Any]:
        """A query's `split`, `row` and the start or the whole of its `text` or `ids`, for a report."""
        most = None if whole else _EXCERPT
        place = {"split": self.splits[number], "row": int(self.rows[number])}
        if self.ids is not None:
            return place | {"ids": self.ids.slice(number, number + 1).values[:most].tolist()}
        return place | {"text": (self.texts or [])[number][:most]}

    def ids_for(self, tokenizer: Tokenizer | None) -> Ragged:
        """Each query's ids in a corpus that `tokenizer` made."""
        if self.ids is None:
            if tokenizer is None:
                raise UsageError(f"{self.label} holds text, and the corpus records no tokenizer. Add --tokenizer.")
            return tokenizer.encode(pa.array(self.texts, pa.large_string()))
        if tokenizer is None:
            return self.ids
        if self.made_with:
            require_same_vocabulary(self.made_with, tokenizer.record, self.label)
        return _without_separators(self.ids, tokenizer.record.bos, tokenizer.record.eos)

    def index(self, length: int, tokenizer: Tokenizer | None) -> RunIndex:
        """Every run of `length` tokens in the queries.

        Inside a document a text usually follows a space, which changes its first tokens. If the rest of the text is
        too short for a run, a whole copy would be missed. Such a text is also indexed with a space before it.
        """
        plain = self.ids_for(tokenizer)
        if self.texts is None or tokenizer is None:
            return RunIndex.of(plain, length)
        usable = np.flatnonzero(plain.lengths >= length)
        spaced = tokenizer.encode(pa.array([" " + self.texts[number] for number in usable], pa.large_string()))
        needed = np.flatnonzero(~_end_alike(plain.take(usable), spaced, length))
        numbers = np.concatenate([np.arange(len(plain)), usable[needed]])
        order = np.argsort(numbers, kind="stable")
        return RunIndex.of(Ragged.join([plain, spaced.take(needed)]).take(order), length, numbers[order])


def read_queries(
    location: str, *, column: str | None, split: str | None, config: str | None, keeps_spaces: bool = False
) -> Queries:
    """The queries in any source. A single text file has one on each line, trimmed unless `keeps_spaces` is set."""
    source = _open(location, column, config)
    if split is not None and split not in source.splits:
        raise UsageError(f"{location} has no split {split!r}. Give --query-split one of: {', '.join(source.splits)}.")
    name = _query_column(source, column, location)
    holds_ids = is_integer_list(source.schema.field(name).type)
    texts: list[str] = []
    pieces: list[Ragged] = []
    splits: list[str] = []
    rows, empty, spaced = [np.empty(0, np.int64)], 0, 0
    for split_name, first, values in _batches(source, name, split, holds_ids):
        if source.files_are_documents and len(source.files) == 1:
            lines = values[0].as_py().replace("\r", "\n").split("\n")
            lines = [line if keeps_spaces and line.strip() else line.strip() for line in lines]
            spaced += sum(line != line.strip() for line in lines)
            values = pa.chunked_array([pa.array(lines, pa.large_string())])
        items, owners = _items(values)
        filled = np.flatnonzero(lengths_of(items))
        if holds_ids:
            pieces.append(Ragged.from_arrow(items).take(filled))
        else:
            texts += filter(None, items.to_pylist())
        splits += [split_name] * len(filled)
        rows.append(first + owners[filled])
        empty += len(values) - len(np.unique(owners[filled]))
    if not splits:
        raise DataError(
            location, f"its column {name!r} holds no text or ids to search for", "Give another file or column."
        )
    ids = Ragged.join(pieces) if holds_ids else None
    if ids is not None and source.config:
        ids = _without_separators(ids, source.config.separators.bos, source.config.separators.eos)
    had_choice = column is None and source.format != "text" and not (holds_ids and source.config)
    others = tuple(other for other in _usable_columns(source.schema) if had_choice and other != name)
    made_with = source.tokenizer if holds_ids else None
    paths = tuple(file.path for file in source.files)
    return Queries(
        source.label,
        name,
        None if holds_ids else texts,
        ids,
        splits,
        np.concatenate(rows),
        0 if source.files_are_documents else empty,
        made_with,
        paths,
        spaced,
        others,
    )


def _open(location: str, column: str | None, config: str | None) -> Source:
    try:
        source = open_source(location, ReadOptions(column=column, input_config=config, prefers_text=True))
    except UsageError as error:
        raise UsageError(str(error).replace("--input-config", "--query-config")) from None
    source.require_sound()
    if source.rows_are in ("packed", "stream"):
        raise UsageError(f"{location} does not have one text in each row. Run `tokenbale unpack` on it first.")
    return source


def _is_text_list(kind: pa.DataType) -> bool:
    return is_list(kind) and is_text(kind.value_type)


def _holds_text(kind: pa.DataType) -> bool:
    return is_text(kind) or _is_text_list(kind)


def _usable_columns(schema: pa.Schema) -> list[str]:
    return [field.name for field in schema if _holds_text(field.type) or is_integer_list(field.type)]


def _items(values: pa.ChunkedArray) -> tuple[pa.ChunkedArray, Ints]:
    """The queries in some values of the column, and the number of the value that each came from."""
    numbers = np.arange(len(values))
    if not _is_text_list(values.type):
        return values, numbers
    strings = pa.chunked_array([chunk.flatten() for chunk in values.chunks], values.type.value_type)
    return strings, np.repeat(numbers, lengths_of(values))


def _query_column(source: Source, asked: str | None, location: str) -> str:
    schema = source.schema
    usable = _usable_columns(schema)
    if asked is not None:
        name: str | None = named(schema, asked, location)
        require_readable(schema.field(name), location)
    elif len(usable) == 1:
        name = usable[0]
    else:
        name = text_column(schema, None, location) or token_column(schema, None, location)
    if name is not None and name in usable:
        return name
    if name is not None:
        problem = f"its column {name!r} holds {schema.field(name).type}, which is neither text nor token ids"
    else:
        problem = "it is not clear which column to use" if usable else "it has no column of text or token ids"
    if not usable:
        raise DataError(location, problem, "Give a file with a column of strings, lists of strings or lists of ids.")
    raise UsageError(f"{location}: {problem}. Give --query-column one of: {', '.join(usable)}.")


def _batches(source: Source, name: str, split: str | None, holds_ids: bool) -> Iterator[tuple[str, int, Any]]:
    """Each batch of the column, with its split and the number of its first row. A file without it is refused."""
    size = 0
    has_values: dict[str, bool] = {}  # by file
    split_names = list(source.splits) if split is None else [split]
    for split_name in split_names:
        first = 0
        for part in source.splits[split_name]:
            for table in part.batches([name]):
                is_absent = name not in table.column_names or table[name].null_count == table.num_rows
                has_values[part.where] = has_values.get(part.where, False) or not is_absent
                if is_absent or (is_list(table[name].type) and table[name].type.value_type == pa.null()):
                    values = pa.chunked_array([pa.nulls(table.num_rows, source.schema.field(name).type)])
                else:
                    values = table[name]
                if not (is_integer_list(values.type) if holds_ids else _holds_text(values.type)):
                    raise DataError(part.where, f"column {name!r} changes to {values.type}", "Give it a single type.")
                size += int(lengths_of(_items(values)[0]).sum()) * (_BYTES_FOR_AN_ID if holds_ids else 1)
                fix = "Choose less with --query-split, or divide the file and run once for each piece."
                limits.check_size(part.where, "the text to look for", size, MOST_BYTES, fix)
                yield split_name, first, values
                first += table.num_rows
    lacking = [storage.relative(path, source.root) for path, found in has_values.items() if not found]
    if lacking and len(lacking) < len(has_values):
        raise UsageError(
            f"{source.label}: the column {name!r} is missing or null in all of {some(lacking)}, so those texts would "
            "not be looked for. Give every file that column, or choose the files with a glob or --query-split."
        )


def _without_separators(rows: Ragged, bos: int | None, eos: int | None) -> Ragged:
    return separators.strip(rows, [] if bos is None else [bos], [] if eos is None else [eos])


def _end_alike(left: Ragged, right: Ragged, length: int) -> Ints:
    """Whether each pair of rows ends in the same `length` ids. Every left row has that many."""
    alike = right.lengths >= length
    if not alike.any():
        return alike
    for back in range(1, length + 1):
        alike[alike] = left.values[left.offsets[1:][alike] - back] == right.values[right.offsets[1:][alike] - back]
    return alike
