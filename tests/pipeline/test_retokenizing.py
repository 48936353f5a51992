import json
import shutil

import pytest

import tokenbale
from support.corpora import read_rows, write_jsonl, write_parquet
from support.tokenizers import reference_ids, sample_texts, special_id, tokenizer_document, write_tokenizer
from tokenbale import DataError


def notes(report):
    return " ".join(report.notes)


@pytest.fixture
def texts(tmp_path):
    records = [
        {"id": number, "text": text} for number, text in enumerate([*sample_texts(40), "caf\u00e9 \U0001f9f6", ""])
    ]
    return write_jsonl(tmp_path / "texts.jsonl", records)


@pytest.mark.parametrize("kind", ["BertProcessing", "TemplateProcessing"])
def test_only_the_separators_of_a_post_processor_leave_the_text(kind, tmp_path):
    document = tokenizer_document("WordLevel", added=["[MASK]"])
    bos, eos, mask = (
        next(item["id"] for item in document["added_tokens"] if item["content"] == name)
        for name in ("<|startoftext|>", "<|endoftext|>", "[MASK]")
    )
    edges = {"cls": ["<|startoftext|>", bos], "sep": ["<|endoftext|>", eos]}
    single = [{"SpecialToken": {"id": name, "type_id": 0}} for name, _ in edges.values()]
    single.insert(1, {"Sequence": {"id": "A", "type_id": 0}})
    specials = {name: {"id": name, "ids": [number], "tokens": [name]} for name, number in edges.values()}
    template = {
        "single": single,
        "pair": [*single, {"Sequence": {"id": "B", "type_id": 1}}],
        "special_tokens": specials,
    }
    processor = {"type": kind, **(edges if kind == "BertProcessing" else template)}
    (tmp_path / "old.json").write_text(json.dumps(document | {"post_processor": processor}))
    word = document["model"]["vocab"]["is"]
    source, new = (
        write_parquet(tmp_path / "ids", [[bos, word, eos], [mask, word, mask]]),
        write_tokenizer(tmp_path / "new"),
    )
    tokenbale.convert(source, tmp_path / "out", from_tokenizer=tmp_path / "old.json", tokenizer=new, eos="none")
    assert read_rows(tmp_path / "out") == reference_ids(new, ["is", "[MASK] is [MASK]"])


def test_an_old_eos_that_nothing_names_does_not_become_text(bpe, tmp_path):
    texts = sample_texts(20)
    source = write_parquet(tmp_path / "ids", [[*row, special_id(bpe)] for row in reference_ids(bpe, texts)])
    bare, new = shutil.copy(bpe / "tokenizer.json", tmp_path / "bare.json"), write_tokenizer(tmp_path / "new", seed=1)
    report = tokenbale.convert(source, tmp_path / "out", from_tokenizer=bare, tokenizer=new, eos="none")
    assert read_rows(tmp_path / "out") == reference_ids(new, texts)
    assert "taken for a separator" in notes(report)


def test_retokenizing_equals_tokenizing_the_original_text(texts, bpe, tmp_path):
    new = write_tokenizer(tmp_path / "new", seed=3, merges=150)
    tokenbale.convert(texts, tmp_path / "old", tokenizer=bpe, to="megatron")
    expected = [[*ids, special_id(new)] for ids in reference_ids(new, read_rows(texts, column="text"))]
    tokenbale.convert(tmp_path / "old", tmp_path / "a", tokenizer=new)
    (tmp_path / "old" / "tokenbale.json").unlink()
    tokenbale.convert(tmp_path / "old", tmp_path / "b", tokenizer=new, from_tokenizer=bpe)
    assert read_rows(tmp_path / "a") == read_rows(tmp_path / "b") == expected != read_rows(tmp_path / "old")


def test_a_lossy_tokenizer_is_announced_and_the_wrong_one_refused(texts, bpe, tmp_path):
    tokenbale.convert(texts, tmp_path / "a", tokenizer=write_tokenizer(tmp_path / "lossy", "WordPiece"))
    assert "lossy" in str(tokenbale.convert(tmp_path / "a", tmp_path / "b", tokenizer=bpe))
    with pytest.raises(DataError, match="different vocabularies"):
        tokenbale.convert(tmp_path / "a", tmp_path / "c", tokenizer=bpe, decode=True)
    with pytest.raises(DataError, match="different vocabularies"):
        tokenbale.convert([tmp_path / "a", tmp_path / "b"], tmp_path / "c")
