import pytest

import tokenbale
from support.corpora import write_parquet
from tokenbale import DataError


def test_a_count_that_changed_in_the_manifest_is_refused(tmp_path):
    tokenbale.pack(write_parquet(tmp_path / "source", [[1, 2]]), out := tmp_path / "out", eos=9, length=32, tail="pad")
    text = (out / "tokenbale.json").read_text()
    (out / "tokenbale.json").write_text(text.replace('"tail_padding": 29', '"tail_padding": 13'))
    with pytest.raises(DataError, match="checksum"):
        tokenbale.pack(out, tmp_path / "again", length=2)
