"""Reads the texts to look for in a corpus, such as a benchmark's questions, and turns them into ids."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from tokenbale._base import limits
from tokenbale._base.errors import DataError, UsageError
from tokenbale._base.reading import ReadOptions
from tokenbale._model import separators
from tokenbale._model.columns import is_text, named, require_readable, text_column, token_column
from tokenbale._model.config import TokenizerRecord
from tokenbale._model.overlap import RunIndex
from tokenbale._model.parts import Source
from tokenbale._model.ragged import Ints, Ragged, is_integer_list, lengths_of
from tokenbale._sources.opening import open_source
from tokenbale._tokenizers.finding import require_same_vocabulary
from tokenbale._tokenizers.tokenizer import Tokenizer

# The texts and their index stay in memory.
MOST_BYTES = 64 * limits.MIB
_BYTES_FOR_AN_ID = 4
_EXCERPT = 200


@dataclass(frozen=True)
class Queries:
    """The non-empty values of one column, numbered from 0. They are either texts or rows of ids."""

    label: str  # the file's name, for reports
    column: str
    texts: list[str] | None
    ids: Ragged | None  # without separators
    splits: list[str]  # where each query was read
    rows: Ints  # in its split, from 0; for a text file, its line
    empty: int  # values that were left out because they are null or empty
    made_with: TokenizerRecord | None = None  # the tokenizer of `ids`, if it is recorded
    paths: tuple[str, ...] = ()  # of the files that were read
    spaced: int = 0  # lines of a text file that start or end with a space, which was kept

    def __len__(self) -> int:
        return len(self.rows)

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
    rows, total, spaced = [np.empty(0, np.int64)], 0, 0
    for split_name, first, values in _batches(source, name, split, holds_ids):
        if source.files_are_documents and len(source.files) == 1:
            lines = values[0].as_py().replace("\r", "\n").split("\n")
            lines = [line if keeps_spaces and line.strip() else line.strip() for line in lines]
            spaced += sum(line != line.strip() for line in lines)
            values = pa.chunked_array([pa.array(lines, pa.large_string())])
        filled = np.flatnonzero(lengths_of(values))
        if holds_ids:
            pieces.append(Ragged.from_arrow(values).take(filled))
        else:
            texts += filter(None, values.to_pylist())
        splits += [split_name] * len(filled)
        rows.append(first + filled)
        total += len(values)
    if not splits:
        raise DataError(
            location, f"its column {name!r} holds no text or ids to search for", "Give another file or column."
        )
    ids = Ragged.join(pieces) if holds_ids else None
    if ids is not None and source.config:
        ids = _without_separators(ids, source.config.separators.bos, source.config.separators.eos)
    empty = 0 if source.files_are_documents else total - len(splits)
    made_with = source.tokenizer if holds_ids else None
    paths = tuple(file.path for file in source.files)
    return Queries(
        source.label,
        name,
        None if holds_ids else texts,
        ids,
        splits,
        np.concatenate(rows),
        empty,
        made_with,
        paths,
        spaced,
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


def _query_column(source: Source, asked: str | None, location: str) -> str:
    schema = source.schema
    usable = [field.name for field in schema if is_text(field.type) or is_integer_list(field.type)]
    if asked is not None:
        name: str | None = named(schema, asked, location)
        require_readable(schema.field(name), location)
    elif len(usable) == 1:
        name = usable[0]
    else:
        name = text_column(schema, None, location) or token_column(schema, None, location)
    if name is not None and name in usable:
        return name
    if not usable:
        raise DataError(location, "it has no column of text or token ids", "Give a file that has one.")
    problem = f"column {name!r} holds neither text nor token ids" if name else "it is not clear which column to use"
    raise UsageError(f"{location}: {problem}. Give --query-column one of: {', '.join(usable)}.")


def _batches(source: Source, name: str, split: str | None, holds_ids: bool) -> Iterator[tuple[str, int, Any]]:
    """Each batch of the column, with its split and the number of its first row."""
    size = 0
    split_names = list(source.splits) if split is None else [split]
    for split_name in split_names:
        first = 0
        for part in source.splits[split_name]:
            for table in part.batches([name]):
                if name not in table.column_names or table[name].null_count == table.num_rows:
                    values = pa.chunked_array([pa.nulls(table.num_rows, source.schema.field(name).type)])
                else:
                    values = table[name]
                if not (is_integer_list(values.type) if holds_ids else is_text(values.type)):
                    raise DataError(part.where, f"column {name!r} changes to {values.type}", "Give it a single type.")
                size += int(lengths_of(values).sum()) * (_BYTES_FOR_AN_ID if holds_ids else 1)
                fix = "Choose less with --query-split, or divide the file and run once for each piece."
                limits.check_size(part.where, "the text to look for", size, MOST_BYTES, fix)
                yield split_name, first, values
                first += table.num_rows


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
