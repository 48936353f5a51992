"""A column that held only nulls takes the values of a later addition, and every reader still reads all the shards."""

import datasets
import pytest

import tokenbale
from support.corpora import read_table, write_jsonl
from tokenbale import UsageError

VALUES = pytest.mark.parametrize(
    ("empty", "value"),
    [(None, "mit"), (None, 7), (None, {"a": ["mit"]}), ([], ["mit"]), ({"a": None, "b": 1}, {"a": "mit", "b": 2})],
    ids=str,
)


def grow(verb, folder, values, **options):
    """Adds one file for each value, and checks that no addition touches an earlier shard or sidecar."""
    out, before = folder / "out", {}
    for at, value in enumerate(values):
        write_jsonl(folder / "source" / f"{at}.jsonl", [{"input_ids": [at + 1] * 3, "licence": value}])
        verb(folder / "source", out, append=True, input_rows="documents", **options)
        assert {path: path.read_bytes() for path in before} == before
        before = {path: path.read_bytes() for path in out.rglob("*0000*") if path.is_file()}
    tokenbale.verify(out)
    return out


@VALUES
@pytest.mark.parametrize("to", ["parquet", "jsonl", "mds", "megatron", "litdata"])
def test_a_column_of_nulls_takes_later_values(to, empty, value, tmp_path):
    values = [empty, value, empty]
    out = grow(tokenbale.convert, tmp_path, values, to=to)
    tokenbale.convert(out, tmp_path / "copy")
    assert read_table(tmp_path / "copy")["licence"].to_pylist() == values
    assert list(tokenbale.load(out, split="train", cache_dir=tmp_path / "cache")["licence"]) == values
    assert [row["input_ids"][0] for row in tokenbale.open_rows(out)] == [1, 2, 3]
    if to in ("parquet", "jsonl"):
        for streaming in (False, True):
            rows = datasets.load_dataset(str(out), split="train", streaming=streaming, cache_dir=tmp_path / "cache")
            assert [row["licence"] for row in rows] == values


@VALUES
def test_packed_documents_take_later_values_too(empty, value, tmp_path):
    values = [empty, value, empty]
    out = grow(tokenbale.pack, tmp_path, values, length=4, eos=0)
    tokenbale.convert(out, tmp_path / "copy", to="mds")
    for folder in (out, tmp_path / "copy"):
        assert [row["input_ids"][0] for row in tokenbale.open_rows(folder)] == [1, 2, 3]
        tokenbale.unpack(folder, tmp_path / "documents", overwrite=True)
        assert read_table(tmp_path / "documents")["licence"].to_pylist() == values


@pytest.mark.parametrize("options", [{}, {"length": 4, "eos": 0}])
def test_the_first_values_fix_the_type(options, tmp_path):
    with pytest.raises(UsageError, match=r"holds bool in the new documents, and .*string in the dataset"):
        grow(tokenbale.pack if options else tokenbale.convert, tmp_path, [None, "mit", True], **options)


def test_values_are_refused_where_the_card_cannot_give_load_dataset_their_type(tmp_path):
    def documents(licence):
        rows = datasets.Dataset.from_dict({"input_ids": [[1]], "kind": [0], "licence": [licence]})
        return rows.cast_column("kind", datasets.ClassLabel(names=["a", "b"]))

    tokenbale.convert(documents(None), tmp_path / "out", append=True)
    with pytest.raises(UsageError, match=r"'licence' held only nulls.*--drop-columns licence"):
        tokenbale.convert(documents("mit"), tmp_path / "out", append=True)
    tokenbale.convert(documents("mit"), tmp_path / "out", append=True, drop_columns="licence")
    assert read_table(tmp_path / "out")["licence"].to_pylist() == [None, None]
