"""A stream obeys or refuses each option, as a full load does."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tokenbale
from support.corpora import write_jsonl
from tokenbale import UsageError

ROWS = [{"input_ids": [1, 2], "Score": 1}, {"input_ids": [3], "Score": 5}]
pytestmark = pytest.mark.parametrize("streaming", [False, True])


@pytest.fixture(params=["jsonl", "parquet"])
def source(request, tmp_path):
    if request.param == "jsonl":
        return write_jsonl(tmp_path / "rows.jsonl", ROWS)
    pq.write_table(pa.Table.from_pylist(ROWS), tmp_path / "rows.parquet")
    return tmp_path / "rows.parquet"


def load(source, streaming, **options):
    return list(tokenbale.load(source, split="train", streaming=streaming, **options))


def test_options_change_the_rows(source, streaming):
    assert load(source, streaming, drop_columns="score") == [{"input_ids": [1, 2]}, {"input_ids": [3]}]
    assert load(source, streaming, where="Score > 2", eos=9) == [{"input_ids": [3, 9], "Score": 5}]


@pytest.mark.parametrize(
    "options", [{"column": "absent"}, {"drop_columns": "input_ids,Score"}, {"input_split": "test"}, {"revision": "v1"}]
)
def test_options_that_cannot_be_obeyed_are_refused(source, streaming, options):
    with pytest.raises(UsageError):
        load(source, streaming, **options)


def test_a_misspelt_column_to_drop_gets_the_nearest_name(streaming, tmp_path, caplog):
    assert load(write_jsonl(tmp_path / "rows.jsonl", ROWS), streaming, drop_columns="scor") == ROWS
    assert "The nearest name is 'Score'" in caplog.text


def test_a_map_column_loads_as_a_list_of_entries(streaming, tmp_path):
    counts = pa.array([[("a", 1)], []], pa.map_(pa.string(), pa.int64()))
    pq.write_table(pa.table({"input_ids": [[1], [2]], "counts": counts}), tmp_path / "rows.parquet")
    assert [row["counts"] for row in load(tmp_path / "rows.parquet", streaming)] == [[{"key": "a", "value": 1}], []]


def test_a_packed_load_says_nothing_of_sidecars(source, streaming, caplog):
    assert load(source, streaming, length=5, eos=0) == [{"input_ids": [1, 2, 0, 3, 0]}]
    assert "sidecar" not in caplog.text


def test_every_load_lists_what_it_dropped(source, streaming, tmp_path):
    path = tmp_path / "dropped.parquet"
    for condition, row in [("Score > 2", 0), ("Score < 2", 1), ("Score > 2", 0)]:  # the third comes from the cache
        load(source, streaming, where=condition, dropped=path, cache_dir=tmp_path / "cache")
        assert pq.read_table(path)["row"].to_pylist() == [row]
    path.unlink()
    load(source, streaming, where="Score > 2", dropped=path, cache_dir=tmp_path / "cache")
    assert pq.read_table(path)["row"].to_pylist() == [0]
