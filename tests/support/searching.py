"""Helpers for the tests of searching and auditing."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from support.corpora import flat, write_jsonl
from tokenbale._model.ragged import Ragged


def ragged(rows, dtype="uint16"):
    return Ragged.from_lengths(np.array(flat(rows), dtype), [len(row) for row in rows])


def runs(row, length):
    return [tuple(row[start : start + length]) for start in range(len(row) - length + 1)]


def naive_repetition_start(row):
    for start in range(len(row)):
        for period in range(1, 14):
            if start + 32 * period <= len(row) and row[start : start + 32 * period] == row[start : start + period] * 32:
                return start
    return -1


def occurrences(text, phrase):
    """Where `phrase` starts in a string or a list, overlapping matches included."""
    return [start for start in range(len(text)) if text[start : start + len(phrase)] == phrase]


def write_texts(path, texts, **columns):
    """JSON Lines with a `text`, an `id` such as doc-3, and any other columns."""
    records = (
        {"id": f"doc-{number}", "text": text, **{name: values[number] for name, values in columns.items()}}
        for number, text in enumerate(texts)
    )
    return write_jsonl(path, records)


def write_rows(path, rows, **columns):
    """Parquet with `input_ids` and no manifest, in row groups of three rows."""
    table = pa.table({"input_ids": pa.array(rows, pa.list_(pa.int32())), **columns})
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, path, row_group_size=3)
    return path
