"""A card's reading options give the rows that `datasets` gives."""

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

import tokenbale
from support.corpora import read_table
from tokenbale import DataError

PARAGRAPHS = b"one\ntwo\n\nthree\n\n\nfour\n\n\n\nfive\n"
CASES = [
    ("a.csv", b"id;text,x\na;b,c\n", {"sep": ";"}),
    ("a.csv", b"a,first\nb,second\n", {"column_names": ["id", "text"]}),
    ("a.csv", b"A title\nid,text\na,b\n", {"skiprows": 1}),
    ("a.csv", b"A title,\nid,text\na,b\n", {"header": 1}),
    ("a.tsv", b'id\ttext\na\t"open\n', {"sep": "\t", "quoting": 3}),
    ("a.csv", "text\ncaf\u00e9\n".encode("latin-1"), {"encoding": "latin-1"}),
    ("a.json", b'{"version": 1, "data": [{"text": "a"}, {"text": "b"}]}', {"field": "data"}),
    ("a.txt", PARAGRAPHS, {"sample_by": "line"}),
    ("a.txt", PARAGRAPHS, {"sample_by": "line", "keep_linebreaks": True}),
    ("a.txt", PARAGRAPHS, {"sample_by": "paragraph"}),
]


def write_card(folder, name, options):
    header = yaml.safe_dump({"configs": [{"config_name": "default", "data_files": name, **options}]})
    (folder / "README.md").write_text(f"---\n{header}---\n")


@pytest.mark.parametrize(("name", "data", "options"), CASES)
def test_an_option_is_obeyed_as_datasets_obeys_it(name, data, options, tmp_path):
    (tmp_path / name).write_bytes(data)
    write_card(tmp_path, name, options)
    assert read_table(tmp_path).to_pylist() == list(datasets.load_dataset(str(tmp_path), split="train", streaming=True))


def test_parquet_columns_are_obeyed_and_filters_are_refused(tmp_path):
    pq.write_table(pa.table({"text": ["a", "b"], "n": [1, 2]}), tmp_path / "a.parquet")
    write_card(tmp_path, "a.parquet", {"columns": ["text"]})
    assert read_table(tmp_path).to_pydict() == {"text": ["a", "b"]}
    write_card(tmp_path, "a.parquet", {"filters": [["n", "==", 1]]})
    with pytest.raises(DataError, match="'filters'"):
        tokenbale.convert(tmp_path, tmp_path.with_name(f"{tmp_path.name}-out"))


@pytest.mark.parametrize("mark", ["true", "True", "yes", "Yes", "YES", "on", "On", "1"])
def test_the_default_config_is_the_one_that_datasets_takes(mark, tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.jsonl").write_text(f'{{"text": "{name}"}}\n')
    first = "- {config_name: a, data_files: a.jsonl, default: no}"
    second = f"- {{config_name: b, data_files: b.jsonl, default: {mark}}}"
    (tmp_path / "README.md").write_text(f"---\nconfigs:\n{first}\n{second}\n---\n")
    assert list(datasets.load_dataset(str(tmp_path), split="train", streaming=True)) == [{"text": "b"}]
    assert read_table(tmp_path).to_pylist() == [{"text": "b"}]


def test_texts_that_stand_for_a_missing_value_are_refused(tmp_path):
    (tmp_path / "a.csv").write_text("text,n\nhello,1\nMISSING,2\n")
    write_card(tmp_path, "a.csv", {"na_values": [""]})
    assert read_table(tmp_path)["text"].to_pylist() == ["hello", "MISSING"]
    write_card(tmp_path, "a.csv", {"na_values": ["MISSING"]})
    with pytest.raises(DataError, match="'na_values'"):
        tokenbale.convert(tmp_path, tmp_path.with_name(f"{tmp_path.name}-out"))
