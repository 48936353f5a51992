import pytest

import tokenbale
from support.batches import plain
from support.chats import assistant, user, write_chat_model
from support.corpora import write_jsonl
from support.tokenizers import sample_texts
from tokenbale._tokenizers.finding import find_tokenizer

WORDS = " ".join(sample_texts(40)).split()
ANSWERS = [" ".join(WORDS[at : at + 1 + at % 5]) for at in range(30)]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_chat_model(tmp_path_factory.mktemp("chat") / "model")


@pytest.fixture(scope="module")
def chats(model):
    records = [
        {"id": number, "messages": [user(f"Question {number}?"), assistant(answer)]}
        for number, answer in enumerate(ANSWERS)
    ]
    return write_jsonl(model.parent / "chats.jsonl", records)


@pytest.mark.parametrize("target", ["parquet", "mds", "jsonl", "olmo"])
def test_only_the_answers_in_packed_conversations_are_trained(chats, model, tmp_path, target):
    tokenbale.pack(chats, tmp_path / "out", tokenizer=model, length=256, to=target)
    rows, tokenizer, trained = tokenbale.open_rows(tmp_path / "out"), find_tokenizer(str(model), None), {}
    batches = rows.batches(1, seed=1)
    for step, batch in enumerate(batches):
        for document in batches.documents(step):
            own = slice(document["start"], document["start"] + document["tokens"])
            assert batch["position_ids"][0, own].tolist() == list(range(document["tokens"]))
            labels = batch["labels"][0, own]
            trained[document["id"]] = tokenizer.token_bytes.take(labels[labels != -100]).values.tobytes().decode()
        assert (batch["labels"][0, own.stop :] == -100).all()
    assert {number: text.rstrip("\n") for number, text in trained.items()} == {
        number: f"{answer}<|im_end|>" for number, answer in enumerate(ANSWERS)
    }


def test_converted_conversations_are_packed_on_the_fly_as_pack_would(chats, model, tmp_path):
    tokenbale.convert(chats, tmp_path / "documents", tokenizer=model)
    tokenbale.pack(chats, tmp_path / "packed", tokenizer=model, length=256)
    flown, stored = tokenbale.open_rows(tmp_path / "documents", length=256), tokenbale.open_rows(tmp_path / "packed")
    assert list(map(plain, flown.batches(2, seed=1))) == list(map(plain, stored.batches(2, seed=1)))
