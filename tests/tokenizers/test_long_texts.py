"""A long text is encoded in pieces, and gets the ids of one call to the library."""

import random

import pyarrow as pa
import pytest

from support.tokenizer_files import MULTILINGUAL, write_sentencepiece
from support.tokenizers import EOS, sample_texts, write_tokenizer
from tokenbale import DataError
from tokenbale._tokenizers import long_texts
from tokenbale._tokenizers.finding import find_tokenizer


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(long_texts, "PIECE_BYTES", 300)
    monkeypatch.setattr(long_texts, "LIMIT_BYTES", 2000)
    monkeypatch.setattr(long_texts, "_CONTEXT_BYTES", 200)


def assert_pieces_change_nothing(tokenizer, length=150):
    stock = [*MULTILINGUAL, *sample_texts(5, longest=9), EOS, " ", "\n", "'s", "12345"]
    text = "".join(random.Random(0).choices(stock, k=length))
    assert len(text) > long_texts.LIMIT_BYTES
    assert tokenizer.encode(pa.array([text])).values.tolist() == tokenizer.codec.encode([text])[0].tolist()


@pytest.mark.parametrize("mode", ["text", "ids"])
@pytest.mark.parametrize("family", ["BPE", "WordPiece", "Unigram", "WordLevel"])
def test_each_family(family, mode, tmp_path):
    assert_pieces_change_nothing(find_tokenizer(str(write_tokenizer(tmp_path, family)), None).with_special_tokens(mode))


def test_sentencepiece_which_adds_a_space_before_a_text(tmp_path):
    pytest.importorskip("sentencepiece")
    assert_pieces_change_nothing(find_tokenizer(str(write_sentencepiece(tmp_path / "a.model", model_type="bpe")), None))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["openai-community/gpt2", "google-t5/t5-small", "google-bert/bert-base-uncased"])
def test_real_tokenizers(name):
    assert_pieces_change_nothing(find_tokenizer(name, None), length=3000)


def test_a_stretch_past_the_limit_with_no_place_to_cut_is_refused(bpe):
    tokenizer = find_tokenizer(str(bpe), None)
    assert len(tokenizer.encode(pa.array(["x" * 2000])).values) == 2000
    with pytest.raises(DataError, match="limit of 2,000 bytes"):
        tokenizer.encode(pa.array(["x" * 2001]))
