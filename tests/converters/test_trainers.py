import pytest

import tokenbale
from support.corpora import (
    CONSUMERS,
    write_jsonl,
)
from support.tokenizers import sample_texts


def notes(report):
    return " ".join(report.notes)


@pytest.mark.parametrize("consumer", ["nanotron", "saelens"])
def test_a_trainer_that_loads_the_tokenizer_by_name_gets_a_note_on_a_local_one(consumer, bpe, tmp_path):
    source = write_jsonl(tmp_path / "texts.jsonl", ({"text": text} for text in sample_texts(20)))
    assert "'bpe' is no Hub id" in notes(tokenbale.convert(source, tmp_path / "out", consumer=consumer, tokenizer=bpe))


@pytest.mark.parametrize("consumer", CONSUMERS)
def test_what_is_written_for_a_consumer_suits_it(consumer, bpe, tmp_path):
    texts = write_jsonl(tmp_path / "texts.jsonl", [{"text": "some words for the river"}] * 20)
    report = tokenbale.pack(texts, tmp_path / "out", tokenizer=bpe, length=8, consumer=consumer)
    assert str(tmp_path / "out") in "".join(report.usage)
    assert tokenbale.inspect(tmp_path / "out", consumer=consumer).consumer["objections"] == []
    assert not tokenbale.inspect(texts, consumer=consumer).ok


def test_the_mds_reference_suits_neither_llm_foundry_nor_modernbert(shared):
    def objections(name):
        return " ".join(tokenbale.inspect(shared / "reference" / "mds", consumer=name).consumer["objections"])

    assert "in 'tokens', and they are in 'input_ids'" in objections("llm-foundry")
    assert "uint16" in objections("modernbert")
    assert "compressed" in objections("modernbert")
