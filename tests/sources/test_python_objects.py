"""Datasets, tables and iterables as sources."""

from pathlib import Path

import datasets
import numpy as np
import pyarrow as pa
import pytest

from support.corpora import random_documents
from tokenbale import DataError, UsageError
from tokenbale._sources.objects import list_sources, open_object

ROWS = [{"id": f"row {n}", "input_ids": ids} for n, ids in enumerate(random_documents(100))]
TABLE = pa.Table.from_pylist(ROWS)


def rows_of(source, split="train"):
    return [row for part in source.splits[split] for row in part.read(source.schema.names).to_pylist()]


def one_changing_dict():
    row = {}
    for item in ROWS:
        row.update(item)
        yield row


OBJECTS = {
    "table": lambda: TABLE,
    "batches": lambda: TABLE.to_reader(7),
    "list": lambda: ROWS,
    "generator": one_changing_dict,
    "arrays": lambda: ({**row, "input_ids": np.array(row["input_ids"])} for row in ROWS),
    "dataset": lambda: datasets.Dataset(TABLE),
    "stream": lambda: datasets.Dataset(TABLE).to_iterable_dataset(),
    "mapped stream": lambda: datasets.Dataset(TABLE).to_iterable_dataset().map(lambda row: row),
}


@pytest.mark.parametrize("kind", OBJECTS)
def test_each_kind_of_object_gives_the_same_rows_and_the_same_identity(kind, small_parts, tmp_path):
    (given,) = list_sources(OBJECTS[kind]())
    source = open_object(given, str(tmp_path / "one"))
    assert rows_of(source) == ROWS
    assert len(source.parts) > 1
    assert source.made_with == open_object(TABLE, str(tmp_path / "two")).made_with
    assert source.made_with != open_object(TABLE.slice(1), str(tmp_path / "two")).made_with


def test_a_datasets_selection_transform_and_labels_are_kept(tmp_path):
    dataset = datasets.Dataset(TABLE).select([5, 2])
    assert rows_of(open_object(dataset, str(tmp_path))) == [ROWS[5], ROWS[2]]
    changed = dataset.with_transform(lambda batch: {"text": batch["id"]})
    assert rows_of(open_object(changed, str(tmp_path))) == [{"text": "row 5"}, {"text": "row 2"}]
    labelled = open_object(dataset.class_encode_column("id"), str(tmp_path))
    assert b"ClassLabel" in labelled.schema.field("id").metadata[b"tokenbale.feature"]


def test_a_dataset_dict_keeps_its_splits(tmp_path):
    dataset = datasets.Dataset(TABLE)
    source = open_object(datasets.DatasetDict(train=dataset.select([0]), test=dataset.select([1])), str(tmp_path))
    assert (rows_of(source), rows_of(source, "test")) == ([ROWS[0]], [ROWS[1]])


def test_rows_may_differ_in_their_keys_and_types(tmp_path):
    rows = [{"text": "a", "x": 1}] * 20 + [{"text": "b", "x": [2], "late": True}]
    assert rows_of(open_object(rows, str(tmp_path)))[19:] == [
        {"text": "a", "x": "1", "late": None},
        {"text": "b", "x": "[2]", "late": True},
    ]


def test_a_list_of_paths_and_tables_is_several_sources():
    assert list_sources([Path("a"), "b", TABLE]) == ["a", "b", TABLE]
    assert list_sources(iter([Path("a")])) == ["a"]


@pytest.mark.parametrize(
    ("given", "error", "cause"),
    [
        ([{"text": "a"}, "b"], DataError, "row 1: it is str"),
        ([{"text": object()}], DataError, "'text' cannot be stored"),
        (iter([]), DataError, "holds no rows"),
        ({"text": ["a"]}, UsageError, "pyarrow.table"),
        (5, UsageError, "this is int"),
    ],
)
def test_an_object_that_holds_no_rows_of_data_is_refused(given, error, cause, tmp_path):
    with pytest.raises(error, match=cause):
        open_object(given, str(tmp_path))
