import pickle

import pyarrow as pa
import pytest

from support.tokenizers import BOS, EOS, reference_ids, special_id, write_tokenizer
from tokenbale._tokenizers.finding import find_tokenizer


def test_special_strings_are_encoded_as_text_or_as_ids_also_after_pickling(bpe):
    as_text, texts = find_tokenizer(str(bpe), None), [f"a{EOS} b"]
    as_ids = pickle.loads(pickle.dumps(as_text.with_special_tokens("ids")))
    assert as_ids.encode(pa.array(texts)).values.tolist() == reference_ids(bpe, texts)[0]
    assert special_id(bpe) not in as_text.encode(pa.array(texts)).values
    assert (as_text.record.special_text, as_ids.record.special_text) == (
        "encoded as plain text",
        "encoded as their ids",
    )
    assert repr(as_ids) != repr(as_text) == repr(as_ids.with_special_tokens("text"))
    assert as_ids.special_strings == {EOS: special_id(bpe), BOS: special_id(bpe, BOS)}


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string()])
def test_special_strings_are_counted_within_each_text(kind, tmp_path):
    tokenizer = find_tokenizer(str(write_tokenizer(tmp_path, added=["<a>", "<a>>", "<\uff5c b\n>"])), None)
    texts = pa.array([BOS, f"{EOS}{EOS}<a", "> <a>> <a>", None, "x<\uff5c b\n>", "plain"], kind)[1:]
    expected = {EOS: 2, "<a>>": 1, "<a>": 1, "<\uff5c b\n>": 1}
    assert tokenizer.count_special_strings(texts) == expected
    assert tokenizer.count_special_strings(pa.chunked_array([texts[:2], texts[2:]])) == expected
    assert tokenizer.count_special_strings(texts[4:]) == {}


@pytest.mark.parametrize(("family", "unknown"), [("BPE", None), ("WordPiece", 0), ("Unigram", 0), ("WordLevel", 0)])
def test_the_unknown_id(family, unknown, tmp_path):
    assert find_tokenizer(str(write_tokenizer(tmp_path, family)), None).unknown_id == unknown


def test_a_companion_is_read_when_it_is_asked_for(tmp_path):
    tokenizer = find_tokenizer(str(write_tokenizer(tmp_path)), None)
    (tmp_path / "chat_template.jinja").write_text("{{ messages }}")
    assert tokenizer.companions.read("chat_template.jinja") == b"{{ messages }}"
    assert tokenizer.companions.read("absent.json") is None
