import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tokenbale
from support.corpora import (
    random_documents,
    read_table,
    write_parquet,
)
from tokenbale._base.reading import ReadOptions
from tokenbale._sources.opening import open_source

EOS = 50256


@pytest.fixture
def source(tmp_path):
    return write_parquet(tmp_path / "source", random_documents(200), files=3)


def test_files_have_zstd_and_a_page_index(source, tmp_path):
    tokenbale.pack(source, tmp_path / "out", eos=EOS, length=16)
    (file,) = (tmp_path / "out").rglob("*.parquet")
    chunk = pq.read_metadata(file).row_group(0).column(0)
    assert (chunk.compression, chunk.has_offset_index, chunk.has_column_index) == ("ZSTD", True, True)


@pytest.mark.parametrize("empty", [{}, {"text": pa.array([], pa.float64())}])
def test_an_empty_shard_has_no_say_in_the_schema(empty, tmp_path):
    pq.write_table(pa.table(empty), tmp_path / "0.parquet")
    pq.write_table(pa.table({"text": ["one"]}), tmp_path / "1.parquet")
    assert read_table(tmp_path).to_pydict() == {"text": ["one"]}


def test_a_part_of_tiny_rows_is_bounded_by_its_row_count(tmp_path, monkeypatch):
    monkeypatch.setattr("tokenbale._base.limits.PART_ROWS", 64)
    pq.write_table(pa.table({"input_ids": [[number] for number in range(300)]}), tmp_path / "a.parquet")
    parts = open_source(str(tmp_path), ReadOptions()).parts
    assert [part.rows for part in parts] == [64, 64, 64, 64, 44]
    assert read_table(tmp_path)["input_ids"].to_pylist() == [[number] for number in range(300)]
