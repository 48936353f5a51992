"""A run that tokenizes tells of unknown tokens, special-token strings and ids from another tokenizer."""

import pytest

import tokenbale
from support.corpora import read_rows, write_jsonl, write_parquet
from support.tokenizers import BOS, reference_ids, sample_texts, special_id, write_tokenizer


@pytest.mark.parametrize(("known_words", "warns"), [(998, True), (999, False)])
def test_the_share_of_unknown_tokens_is_reported_and_warns_above_a_thousandth(known_words, warns, tmp_path):
    source = write_jsonl(tmp_path / "a.jsonl", [{"text": "the " * known_words}, {"text": "zebra"}])
    report = tokenbale.convert(source, tmp_path / "out", tokenizer=write_tokenizer(tmp_path / "words", "WordLevel"))
    assert report.unknown_share == 1 / (known_words + 1)
    assert any("unknown token" in note for note in report.notes) == warns
    assert "unknown token" in (tmp_path / "out" / "README.md").read_text(encoding="utf-8")


def test_special_token_strings_follow_the_option_also_with_one_work_folder(bpe, tmp_path):
    source = write_jsonl(tmp_path / "a.jsonl", [{"text": f"{BOS}the{BOS}"}, {"text": "the"}])
    for mode, special_ids in (("text", 0), ("ids", 2)):
        report = tokenbale.convert(source, tmp_path / mode, tokenizer=bpe, special_tokens=mode, work_dir=tmp_path / "w")
        assert read_rows(tmp_path / mode)[0].count(special_id(bpe, BOS)) == special_ids
        assert report.special_strings == 2
        assert any("--special-tokens ids" in note for note in report.notes)


@pytest.mark.parametrize(("seed", "warns"), [(0, False), (8, True)])
def test_packing_the_ids_of_another_tokenizer_warns(seed, warns, bpe, tmp_path):
    ids = reference_ids(write_tokenizer(tmp_path / "maker", seed=seed), sample_texts(100))
    report = tokenbale.pack(write_parquet(tmp_path / "ids", ids), tmp_path / "out", tokenizer=bpe, length=32)
    assert any("another tokenizer" in note for note in report.notes) == warns


def test_the_note_on_special_tokens_that_plain_text_can_produce(tmp_path):
    tokenizer = write_tokenizer(tmp_path / "unigram", "Unigram", added=["e"])
    report = tokenbale.convert([{"text": f"the {BOS}"}], tmp_path / "out", tokenizer=tokenizer)
    assert any("So such a string may still have become its special token's id." in note for note in report.notes)
