import json

import pytest

import tokenbale
from support.corpora import (
    read_table,
)
from tokenbale import DataError, TokenbaleError
from tokenbale._model.columns import JSON_TEXT, SPAN_END, mark


def values(table, name):
    is_json = mark(table.schema.field(name), JSON_TEXT)
    return [json.loads(value) if is_json and value else value for value in table[name].to_pylist()]


def test_every_golden_case_gives_its_content_or_its_refusal(shared, new_folder):
    cases = sorted((shared / "golden").glob("*/expected.json"))
    assert len(cases) >= 40
    for path in cases:
        case = json.loads(path.read_text())
        source = path.parent / case["source"]
        if case["outcome"] == "refuse":
            with pytest.raises(TokenbaleError, match=r"pickled|--tokenizer"):
                tokenbale.pack(source, new_folder(), eos=0)
            continue
        assert tokenbale.verify(source).findings == [], path
        for to in ("parquet", "mds", "jsonl"):
            tokenbale.convert(source, source := new_folder(), to=to)
        table = read_table(source)
        assert values(table, case["column"] or "input_ids") == case["documents"], path
        assert {name: values(table, name) for name in case["other_columns"]} == case["other_columns"], path
        assert "shapes" not in case or values(table, "input_ids_shape") == case["shapes"]


def test_spans_keep_their_convention_or_are_refused(shared, tmp_path):
    source = shared / "golden" / "fast-llm-v3-spans"
    tokenbale.convert(source, tmp_path / "a")
    assert mark(read_table(tmp_path / "a").schema.field("loss_masking_spans"), SPAN_END) == "included"
    with pytest.raises(DataError, match="include their end in some files"):
        tokenbale.convert([source, shared / "golden" / "fast-llm-single-file-spans"], tmp_path / "b")
