"""The bytes of a text's tokens, joined, are the text that the library decodes."""

import json

import pyarrow as pa
import pytest

from support.tokenizers import EOS, sample_texts, tokenizer_document, write_tokenizer
from tokenbale._tokenizers.finding import find_tokenizer

TEXTS = [*sample_texts(5), f"caf\u00e9 \u4e2d\u6587 \U0001f9f6\n\ttab {EOS} end"]


def joined_bytes(tokenizer, text):
    ids = tokenizer.encode(pa.array([text])).values.astype("int64")
    return tokenizer.token_bytes.take(ids).values.tobytes().removeprefix(tokenizer.stripped_prefix)


def assert_bytes_equal_decoded_text(tokenizer, texts):
    decoded = tokenizer.decode(tokenizer.encode(pa.array(texts)), "test").to_pylist()
    assert [joined_bytes(tokenizer, text).decode() for text in texts] == decoded


@pytest.mark.parametrize("family", ["BPE", "WordPiece", "Unigram", "WordLevel"])
def test_each_family(family, tmp_path):
    tokenizer = find_tokenizer(str(write_tokenizer(tmp_path, family)), None).with_special_tokens("ids")
    # The WordPiece decoder also removes the space before a full stop, which no single token can show.
    assert_bytes_equal_decoded_text(tokenizer, [text.rstrip(".") for text in TEXTS])
    assert len(tokenizer.token_bytes) == tokenizer.record.largest_id + 1


def test_byte_fallback_as_llama_2_has_it(tmp_path):
    tokens = ["<unk>", *(f"<0x{byte:02X}>" for byte in range(256)), "\u2581", "a", "\u2581a"]
    space = {"type": "Replace", "pattern": {"String": " "}, "content": "\u2581"}
    decoders = [
        {"type": "Replace", "pattern": {"String": "\u2581"}, "content": " "},
        {"type": "ByteFallback"},
        {"type": "Fuse"},
        {"type": "Strip", "content": " ", "start": 1, "stop": 0},
    ]
    document = tokenizer_document(
        added_tokens=[],
        normalizer={"type": "Sequence", "normalizers": [{"type": "Prepend", "prepend": "\u2581"}, space]},
        pre_tokenizer=None,
        decoder={"type": "Sequence", "decoders": decoders},
        model={
            "type": "BPE",
            "vocab": {token: number for number, token in enumerate(tokens)},
            "merges": ["\u2581 a"],
            "unk_token": "<unk>",
            "byte_fallback": True,
        },
    )
    (tmp_path / "tokenizer.json").write_text(json.dumps(document))
    tokenizer = find_tokenizer(str(tmp_path), None)
    assert tokenizer.stripped_prefix == b" "
    assert [joined_bytes(tokenizer, text).decode() for text in TEXTS] == TEXTS


@pytest.mark.slow
@pytest.mark.parametrize("name", ["openai-community/gpt2", "google-t5/t5-small", "google-bert/bert-base-cased"])
def test_real_tokenizers(name):
    assert_bytes_equal_decoded_text(find_tokenizer(name, None), [text.rstrip(".") for text in TEXTS])
