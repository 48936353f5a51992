"""The published files of real models give the ids of each model's own code."""

import hashlib
import shutil
from importlib import import_module
from pathlib import Path

import pyarrow as pa
import pytest
from huggingface_hub import hf_hub_download

from support.tokenizer_files import MULTILINGUAL, write_rank_file
from support.tokenizers import reference_ids
from tokenbale._tokenizers.finding import find_tokenizer

pytestmark = pytest.mark.slow
GPT_2 = "openai-community/gpt2"


def encoded(tokenizer, texts=MULTILINGUAL):
    return tokenizer.encode(pa.array(texts)).to_arrow().to_pylist()


@pytest.mark.parametrize(
    ("model", "name"),
    [("google-t5/t5-small", "spiece.model"), ("FacebookAI/xlm-roberta-base", "sentencepiece.bpe.model")],
)
def test_sentencepiece_models(model, name, tmp_path):
    sentencepiece = pytest.importorskip("sentencepiece")
    own = sentencepiece.SentencePieceProcessor(model_file=str(shutil.copy(hf_hub_download(model, name), tmp_path)))
    tokenizer = find_tokenizer(str(tmp_path), None)
    assert (encoded(tokenizer), tokenizer.record.eos) == (own.encode(MULTILINGUAL), own.eos_id())
    assert any("number the tokens differently" in warning for warning in tokenizer.warnings) == ("xlm" in model)


@pytest.mark.parametrize(("model", "eos"), [(GPT_2, 50256), ("FacebookAI/roberta-base", 2)])
def test_vocab_with_merges(model, eos, tmp_path):
    for name in ("vocab.json", "merges.txt"):
        shutil.copy(hf_hub_download(model, name), tmp_path)
    tokenizer = find_tokenizer(str(tmp_path), None)
    assert encoded(tokenizer) == reference_ids(hf_hub_download(model, "tokenizer.json"), MULTILINGUAL)
    assert (tokenizer.record.eos, tokenizer.record.ids_hash) == (eos, find_tokenizer(model, None).record.ids_hash)


def test_tiktoken_by_name_and_by_its_well_known_file(tmp_path, monkeypatch):
    tiktoken = pytest.importorskip("tiktoken")
    # The Hub has the same two files that tiktoken would download, so its cache is filled with those.
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr("tiktoken.load.read_file", lambda url: pytest.fail(f"tiktoken's cache lacks {url}"))
    for theirs, ours in (("vocab.bpe", "merges.txt"), ("encoder.json", "vocab.json")):
        url = f"https://openaipublic.blob.core.windows.net/gpt-2/encodings/main/{theirs}"
        shutil.copy(hf_hub_download(GPT_2, ours), tmp_path / hashlib.sha1(url.encode()).hexdigest())
    own, named = tiktoken.get_encoding("gpt2"), find_tokenizer("tiktoken:gpt2", None)
    path = write_rank_file(tmp_path / "r50k.tiktoken", {own.decode_single_token_bytes(n): n for n in range(50256)})
    for tokenizer in (named, find_tokenizer(str(path), None)):
        assert encoded(tokenizer) == own.encode_ordinary_batch(MULTILINGUAL)
        assert (tokenizer.record.eos, tokenizer.record.ids_hash) == (50256, find_tokenizer(GPT_2, None).record.ids_hash)


@pytest.mark.parametrize("generation", ["llama3", "llama4"])
def test_llama(generation):
    module = pytest.importorskip(f"llama_models.{generation}.tokenizer")
    path = Path(module.__file__).with_name("tokenizer.model")
    own, tokenizer = module.Tokenizer(path), find_tokenizer(str(path), None)
    assert encoded(tokenizer) == [own.encode(text, bos=False, eos=False) for text in MULTILINGUAL]
    assert tokenizer.special_strings == own.special_tokens
    assert (tokenizer.leading_id, tokenizer.record.eos) == (own.bos_id, own.eos_id)


@pytest.mark.parametrize("name", ["tekken_240911.json", "mistral_instruct_tokenizer_240323.model.v3"])
def test_mistral(name):
    path = Path(pytest.importorskip("mistral_common").__file__).parent / "data" / name
    loader = import_module("mistral_common.tokens.tokenizers.mistral").MistralTokenizer
    own, tokenizer = loader.from_file(str(path)).instruct_tokenizer.tokenizer, find_tokenizer(str(path), None)
    assert encoded(tokenizer) == [own.encode(text, bos=False, eos=False) for text in MULTILINGUAL]
    assert (tokenizer.record.eos, tokenizer.record.largest_id + 1) == (own.eos_id, own.n_words)
    assert {
        own.id_to_piece(number): number for number in tokenizer.special_strings.values()
    } == tokenizer.special_strings
