import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tokenbale
from support.corpora import (
    FORMATS,
    flat,
    random_documents,
    read_rows,
    read_table,
    write_jsonl,
    write_parquet,
)
from support.tokenizers import write_tokenizer
from tokenbale import DataError, UsageError


@pytest.mark.parametrize("to", FORMATS)
def test_ids_past_uint16_widen_the_type_or_are_refused(to, tmp_path):
    narrow = write_parquet(tmp_path / "narrow", [[65_535]], dtype="uint16")
    wide = write_parquet(tmp_path / "wide", [[1], [65_536]], dtype="int32")
    tokenbale.convert([narrow, wide], tmp_path / "a", to=to)
    assert read_rows(tmp_path / "a") == [[65_535], [1], [65_536]]
    with pytest.raises(DataError, match=r"wide/part-0.parquet, row 1: id 65536 does not fit uint16"):
        tokenbale.convert([narrow, wide], tmp_path / "b", to=to, dtype="uint16")
    assert not (tmp_path / "b").exists()


@pytest.mark.parametrize(
    ("to", "size", "dtype"),
    [
        ("megatron", 65_497, "uint16"),
        ("megatron", 65_498, "int32"),
        ("fast-llm", 1000, "int16"),
        ("fast-llm", 40_000, "int32"),
        ("datatrove", 65_535, "uint32"),
        ("mds", 1000, "uint16"),
    ],
)
def test_the_type_follows_the_vocabulary_with_its_added_tokens(to, size, dtype, tmp_path):
    texts = write_jsonl(tmp_path / "texts.jsonl", [{"text": "a b"}])
    tokenbale.convert(texts, tmp_path / "out", to=to, tokenizer=write_tokenizer(tmp_path / "t", size=size))
    assert str(read_table(tmp_path / "out")["input_ids"].type.value_type) == dtype


@pytest.mark.parametrize("dtype", ["uint16", "int32", "int64"])
def test_undeclared_widths_are_shown_by_evidence_or_asked_for(dtype, tmp_path):
    ids = flat(random_documents(5))
    np.array(ids, dtype).tofile(tmp_path / "ids.bin")
    assert f"read as {dtype}" in str(tokenbale.convert(tmp_path / "ids.bin", tmp_path / "a"))
    assert read_rows(tmp_path / "a") == [ids]
    pq.write_table(pa.table({"blob": [np.array(ids[:4], dtype).tobytes()]}), tmp_path / "few.parquet")
    tokenbale.convert(tmp_path / "few.parquet", tmp_path / "mds", to="mds")
    (tmp_path / "mds" / "tokenbale.json").unlink()
    with pytest.raises(UsageError, match="--input-dtype"):
        tokenbale.inspect(tmp_path / "mds", column="blob")
    tokenbale.convert(tmp_path / "mds", tmp_path / "b", column="blob", input_dtype=dtype)
    assert read_rows(tmp_path / "b", column="blob") == [ids[:4]]
