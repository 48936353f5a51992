"""A tokenizer's hashes are those of their definition, which is written here with the `json` module alone."""

import hashlib
import json
import random

import pytest

from support.tokenizers import tokenizer_document
from tokenbale import DataError
from tokenbale._tokenizers.definition import Definition

AWKWARD = [*map(chr, range(36)), *"\\/{}[]:,ab\x7f\x80\u00e9\u2028\uffff\U00010000\U0001f9f6"]


def digest(value):
    text = json.dumps(value, sort_keys=True, ensure_ascii=False, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()


def parsed(document):
    return Definition.parse(json.dumps(document).encode(), "tokenizer.json")


@pytest.mark.parametrize("seed", range(30))
def test_awkward_tokens_with_gaps_and_repeated_ids(seed):
    pick = random.Random(seed)
    alphabet = pick.sample(AWKWARD, pick.randint(1, len(AWKWARD)))
    vocab = {"".join(pick.choices(alphabet, k=pick.randrange(4))): pick.randrange(200) for _ in range(seed * 5)}
    document = tokenizer_document("WordLevel")
    document["model"]["vocab"] = vocab
    definition = parsed(document)
    assert definition.hash == digest(document)
    assert definition.vocab_hash == digest(sorted([number, token] for token, number in vocab.items()))
    assert definition.ids_hash == digest(sorted(definition.tokens.items()))


def test_a_vocabulary_with_scores():
    document = tokenizer_document("Unigram")
    document["model"]["vocab"] += [['"\n', 1e-7], ["\\", 0]]
    assert parsed(document).hash == digest(document)
    assert parsed(document).vocab_hash == digest(list(enumerate(token for token, _ in document["model"]["vocab"])))


@pytest.mark.parametrize(
    ("change", "problem"), [({"vocab": {"\ud800": 0}}, "lone surrogate"), ({"dropout": float("nan")}, "not finite")]
)
def test_what_json_cannot_hold_is_refused(change, problem):
    document = tokenizer_document()
    document["model"] |= change
    with pytest.raises(DataError, match=problem):
        _ = parsed(document).hash
