"""Datasets, tables and iterables as sources."""

import datetime
import gc
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import datasets
import numpy as np
import pyarrow as pa
import pytest

import tokenbale
from support.corpora import naive_pack, random_documents, read_rows, read_table, write_jsonl
from support.tokenizers import sample_texts
from tokenbale import DataError, UsageError
from tokenbale._base.reading import ReadOptions
from tokenbale._sources.objects import Folder, list_sources, open_object

ROWS = [{"id": f"row {n}", "input_ids": ids} for n, ids in enumerate(random_documents(100))]
TABLE = pa.Table.from_pylist(ROWS)


def opened(given, folder):
    return open_object(given, Folder(str(folder)), ReadOptions())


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
    source = opened(given, tmp_path / "one")
    assert rows_of(source) == ROWS
    assert len(source.parts) > 1
    assert source.made_with == opened(TABLE, tmp_path / "two").made_with
    assert source.made_with != opened(TABLE.slice(1), tmp_path / "two").made_with


def test_a_datasets_selection_transform_and_labels_are_kept(tmp_path):
    dataset = datasets.Dataset(TABLE).select([5, 2])
    assert rows_of(opened(dataset, tmp_path)) == [ROWS[5], ROWS[2]]
    changed = dataset.with_transform(lambda batch: {"text": batch["id"]})
    assert rows_of(opened(changed, tmp_path)) == [{"text": "row 5"}, {"text": "row 2"}]
    labelled = opened(dataset.class_encode_column("id"), tmp_path)
    assert b"ClassLabel" in labelled.schema.field("id").metadata[b"tokenbale.feature"]


def test_a_dataset_dict_keeps_its_splits(tmp_path):
    dataset = datasets.Dataset(TABLE)
    source = opened(datasets.DatasetDict(train=dataset.select([0]), test=dataset.select([1])), tmp_path)
    assert (rows_of(source), rows_of(source, "test")) == ([ROWS[0]], [ROWS[1]])


def test_rows_may_differ_in_their_keys_and_types(tmp_path):
    rows = [{"text": "a", "x": 1}] * 20 + [{"text": "b", "x": [2], "late": True}]
    assert rows_of(opened(rows, tmp_path))[19:] == [
        {"text": "a", "x": "1", "late": None},
        {"text": "b", "x": "[2]", "late": True},
    ]


def test_a_generator_may_change_the_dicts_inside_a_row_that_it_has_yielded(tmp_path):
    def rows():
        meta, turn = {}, {}
        for number in range(3):
            meta["page"], turn["content"] = number, str(number)
            yield {"meta": meta, "turns": [turn]}

    expected = [{"meta": {"page": number}, "turns": [{"content": str(number)}]} for number in range(3)]
    assert rows_of(opened(rows(), tmp_path)) == expected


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
        opened(given, tmp_path)


@pytest.mark.parametrize("kind", ["table", "generator", "dataset", "stream"])
def test_an_object_packs_like_its_file_and_leaves_no_scratch_file(kind, tmp_path, monkeypatch):
    (tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    report = tokenbale.pack(OBJECTS[kind](), tmp_path / "out", length=16, eos=0)
    assert read_rows(tmp_path / "out") == naive_pack(TABLE["input_ids"].to_pylist(), 16, 0)
    assert tokenbale.pack(OBJECTS[kind](), tmp_path / "out", length=16, eos=0).digest == report.digest
    gc.collect()
    assert list((tmp_path / "tmp").iterdir()) == []


def test_objects_and_paths_mix(tmp_path):
    tokenbale.convert([write_jsonl(tmp_path / "a.jsonl", ROWS[:10]), TABLE.slice(10)], tmp_path / "out")
    assert read_table(tmp_path / "out").to_pylist() == ROWS
    assert tokenbale.inspect(ROWS).digest == tokenbale.inspect(tmp_path / "out").digest


def test_text_in_an_object_is_tokenized_searched_and_audited(bpe, tmp_path):
    rows = [{"doc": {"text": text}} for text in sample_texts(10)]
    file, options = write_jsonl(tmp_path / "a.jsonl", rows), {"tokenizer": bpe, "column": "doc.text"}
    assert (
        tokenbale.convert(rows, tmp_path / "one", **options).digest
        == tokenbale.convert(file, tmp_path / "two", **options).digest
    )
    table, phrase = read_table(tmp_path / "one"), rows[3]["doc"]["text"].split()[0]
    assert tokenbale.search(table, phrase, tokenizer=bpe).hits
    assert tokenbale.audit(table, tokenizer=bpe).tokens == tokenbale.audit(tmp_path / "one").tokens


@pytest.mark.parametrize("streaming", [True, False])
def test_load_packs_an_object(streaming, tmp_path):
    rows = tokenbale.load(iter(ROWS), "packed-16", "train", streaming, eos=0, cache_dir=tmp_path)
    gc.collect()
    assert [row["input_ids"] for row in rows] == naive_pack(TABLE["input_ids"].to_pylist(), 16, 0)


def test_an_append_skips_an_object_that_was_added_before(tmp_path):
    tokenbale.convert(ROWS[:10], tmp_path / "out")
    for _ in range(2):
        report = tokenbale.convert(ROWS[10:], tmp_path / "out", append=True)
    assert read_table(tmp_path / "out").to_pylist() == ROWS
    assert "already has" in " ".join(report.notes)


def test_each_task_of_a_job_array_reads_its_own_copy(small_parts, tmp_path):
    def is_done(task):
        try:
            return tokenbale.convert(iter(ROWS), tmp_path / "out", task=f"{task}/2").ok
        except tokenbale.Unfinished:
            return False

    assert any([is_done(0), is_done(1)] == [True, True] for _ in range(6))
    assert read_table(tmp_path / "out").to_pylist() == ROWS


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"ray": "local"}, "work_dir"), ({"input_format": "csv"}, "is for files"), ({"input_split": "test"}, "no split")],
)
def test_an_option_that_cannot_work_is_refused_before_a_row_is_taken(options, cause, tmp_path):
    rows = iter(ROWS)
    with pytest.raises(UsageError, match=cause):
        tokenbale.convert(rows, tmp_path / "out", **options)
    assert len(list(rows)) >= len(ROWS) - 1


ON_RAY = """
import sys, tokenbale
rows = ({"input_ids": [number, 1]} for number in range(50))
tokenbale.convert(rows, sys.argv[1] + "/out", ray="local", workers=1, work_dir=sys.argv[1] + "/work")
"""


@pytest.mark.slow
def test_ray_reads_an_object_from_the_work_folder(tmp_path):
    pytest.importorskip("ray")
    subprocess.run([sys.executable, "-c", ON_RAY, tmp_path], check=True, timeout=300)
    assert read_rows(tmp_path / "out") == [[number, 1] for number in range(50)]
    assert not list(tmp_path.glob("work/.tokenbale-objects-*"))


def test_one_column_is_not_a_table(tmp_path):
    with pytest.raises(UsageError, match="this ChunkedArray is one column"):
        tokenbale.convert(pa.chunked_array([["a", "b"]]), tmp_path / "out")


def test_verify_says_that_it_takes_no_object():
    with pytest.raises(UsageError, match="checks the files at one path"):
        tokenbale.verify(pa.table({"input_ids": [[1]]}))


@pytest.mark.parametrize(
    "values",
    [
        [2.5, True],
        [True, 2.5],
        [1, True],
        [True, 1],
        [[1, True], [2]],
        [[2.5], None, [False]],
        [{"a": [{"b": 2.5}]}, {"a": [{"b": True}]}],
        [2.5] * 16 + [True],
    ],
    ids=str,
)
def test_values_of_mixed_types_are_kept(values, tmp_path):
    found = [row["v"] for row in rows_of(opened([{"v": value} for value in values], tmp_path))]
    assert [text and json.dumps(json.loads(text)) for text in found] == [
        None if value is None else json.dumps(value) for value in values
    ]


DAY, HOUR = datetime.date(2024, 1, 1), datetime.datetime(2024, 1, 1, 5)


@pytest.mark.parametrize(
    "values",
    [
        [DAY, HOUR, 7],
        [DAY, HOUR],
        [HOUR, 7],
        [HOUR, HOUR.replace(tzinfo=datetime.timezone.utc)],
        [datetime.timedelta(1), 7],
        [[DAY], [7]],
        ["é", b"x"],
    ],
    ids=str,
)
def test_mixed_values_that_json_cannot_hold_are_refused(values, tmp_path):
    with pytest.raises(DataError, match="Give the column one type"):
        opened([{"v": value} for value in values], tmp_path)


@pytest.mark.parametrize("values", [[DAY, None], [HOUR, HOUR], [b"x", b"y"], [1, 2.5], [[0.5], [1]]], ids=str)
def test_values_of_one_kind_keep_their_type(values, tmp_path):
    assert [row["v"] for row in rows_of(opened([{"v": value} for value in values], tmp_path))] == values


def test_arrays_of_floats_keep_their_type(tmp_path):
    assert opened([{"v": np.ones(2, np.float32)}], tmp_path).schema.field("v").type == pa.list_(pa.float32())
