import pyarrow.parquet as pq
import pytest

import tokenbale
from support.corpora import (
    random_documents,
    write_parquet,
)

EOS = 50256


@pytest.fixture
def source(tmp_path):
    return write_parquet(tmp_path / "source", random_documents(200), files=3)


def test_files_have_zstd_and_a_page_index(source, tmp_path):
    tokenbale.pack(source, tmp_path / "out", eos=EOS, length=16)
    (file,) = (tmp_path / "out").rglob("*.parquet")
    chunk = pq.read_metadata(file).row_group(0).column(0)
    assert (chunk.compression, chunk.has_offset_index, chunk.has_column_index) == ("ZSTD", True, True)
