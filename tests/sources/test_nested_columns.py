"""Ids or text inside a struct, and ids inside a second list."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tokenbale
from support.corpora import read_rows, read_table, write_jsonl
from support.tokenizers import reference_ids
from tokenbale import DataError, UsageError

TEXTS = ["the river", "some words"]


@pytest.fixture(params=["parquet", "jsonl"])
def save(request, tmp_path):
    def save(records):
        if request.param == "jsonl":
            return write_jsonl(tmp_path / "a.jsonl", records)
        pq.write_table(pa.Table.from_pylist(records), tmp_path / "a.parquet")
        return tmp_path / "a.parquet"

    return save


def test_text_in_a_struct_is_tokenized_and_the_other_fields_stay(save, bpe, tmp_path):
    source = save([{"doc": {"n": n, "body": {"text": text}}} for n, text in enumerate(TEXTS)])
    tokenbale.convert(source, tmp_path / "out", column="doc.body.text", tokenizer=bpe, eos="none")
    expected = {"doc": [{"n": 0}, {"n": 1}], "input_ids": reference_ids(bpe, TEXTS)}
    assert read_table(tmp_path / "out").to_pydict() == expected


def test_ids_in_a_struct_are_packed(save, tmp_path):
    source = save([{"doc": {"ids": [1, 2]}}, {"doc": {"ids": [3]}}])
    tokenbale.pack(source, tmp_path / "out", column="doc.ids", eos=0, length=5)
    assert read_rows(tmp_path / "out") == [[1, 2, 0, 3, 0]]
    with pytest.raises(UsageError, match="no field 'tokens'"):
        tokenbale.pack(source, tmp_path / "other", column="doc.tokens", eos=0)


def test_a_field_is_found_beside_fields_of_mixed_types(bpe, tmp_path):
    source = write_jsonl(
        tmp_path / "a.jsonl", [{"doc": {"x": x, "text": t}} for x, t in zip((1, []), TEXTS, strict=True)]
    )
    tokenbale.convert(source, tmp_path / "out", column="doc.text", tokenizer=bpe, eos="none")
    expected = {"doc": ['{"x": 1}', '{"x": []}'], "input_ids": reference_ids(bpe, TEXTS)}
    assert read_table(tmp_path / "out").to_pydict() == expected


def test_ids_and_masks_in_a_second_list_are_unwrapped(save, tmp_path):
    source = save([{"input_ids": [ids], "attention_mask": [[1] * len(ids)]} for ids in ([4, 5], [6])])
    report = tokenbale.convert(source, tmp_path / "out")
    assert read_table(tmp_path / "out").to_pydict() == {"input_ids": [[4, 5], [6]], "attention_mask": [[1, 1], [1]]}
    assert "[[...]]" in " ".join(report.notes)


def test_a_later_row_of_two_lists_is_refused(tmp_path):
    write_jsonl(tmp_path / "in" / "0.jsonl", [{"input_ids": [[1]]}])
    write_jsonl(tmp_path / "in" / "1.jsonl", [{"input_ids": [[1]]}, {"input_ids": [[2], [3]]}])
    with pytest.raises(DataError, match=r"1\.jsonl, line 2: .*exactly one list"):
        tokenbale.convert(tmp_path / "in", tmp_path / "out")
