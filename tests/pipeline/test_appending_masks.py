"""An addition never leaves null in a dataset's labels or masks."""

from functools import partial

import pytest

import tokenbale
from support.chats import assistant, user, write_chat_model
from support.corpora import published, read_rows, read_table, write_jsonl
from tokenbale import UsageError

CHAT = {"messages": [user("Hi"), assistant("Hello")]}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_chat_model(tmp_path_factory.mktemp("appending") / "model", eos="<|im_end|>")


@pytest.mark.parametrize("verb", [tokenbale.convert, tokenbale.pack])
def test_all_the_tokens_of_text_that_joins_conversations_are_trained(verb, model, tmp_path):
    chats = write_jsonl(tmp_path / "chats/0.jsonl", [CHAT]).parent
    texts = write_jsonl(tmp_path / "texts/0.jsonl", [{"text": "First."}]).parent
    out = tmp_path / "out"
    before = verb([chats, texts], out, tokenizer=model).trained_tokens
    new = write_jsonl(texts / "1.jsonl", [{"text": "Second."}])
    report = verb([chats, texts], out, append=True)
    tokenbale.convert(new, tmp_path / "alone", tokenizer=model)
    (ids,) = read_rows(tmp_path / "alone")
    assert read_rows(out)[-1] == read_rows(out, column="labels")[-1] == ids
    assert report.trained_tokens == before + len(ids)
    assert "texts has no labels, so all its tokens are trained." in report.notes
    assert tokenbale.verify(out).ok


@pytest.mark.parametrize(("to", "name"), [("parquet", "loss_mask"), ("mds", "loss_mask"), ("datatrove", "loss")])
@pytest.mark.parametrize(("new", "expected"), [({}, [1, 1, 1]), ({"labels": [-100, 8]}, [0, 1, 1])])
def test_new_documents_get_the_loss_mask_of_the_dataset(to, name, new, expected, tmp_path):
    old = write_jsonl(tmp_path / "old.jsonl", [{"input_ids": [5, 6], "loss_mask": [1, 0]}])
    tokenbale.pack(old, tmp_path / "out", eos=1, length=3, to=to)
    tokenbale.pack(write_jsonl(tmp_path / "new.jsonl", [{"input_ids": [7, 8], **new}]), tmp_path / "out", append=True)
    assert read_table(tmp_path / "out").to_pydict() == {
        "input_ids": [[5, 6, 1], [7, 8, 1]],
        name: [[1, 0, 0], expected],
    }


@pytest.mark.parametrize(
    ("name", "options"), [("labels", {}), ("labels", {"eos": 1}), ("loss_mask", {}), ("attention_mask", {})]
)
def test_an_addition_that_lacks_a_column_that_cannot_be_made_is_refused(name, options, tmp_path):
    out = tmp_path / "out"
    tokenbale.convert(write_jsonl(tmp_path / "old.jsonl", [{"input_ids": [5, 6], name: [1, 1]}]), out, **options)
    before = published(out)
    with pytest.raises(UsageError, match=f"the dataset has the column '{name}', and the new documents do not"):
        tokenbale.convert(write_jsonl(tmp_path / "new.jsonl", [{"input_ids": [7, 8]}]), out, append=True)
    assert published(out) == before


def test_conversations_cannot_join_plain_text_and_the_error_blames_no_option(model, tmp_path):
    tokenbale.convert(write_jsonl(tmp_path / "texts.jsonl", [{"text": "First."}]), tmp_path / "out", tokenizer=model)
    with pytest.raises(UsageError, match="the dataset was not made from conversations"):
        tokenbale.convert(write_jsonl(tmp_path / "chats.jsonl", [CHAT]), tmp_path / "out", tokenizer=model, append=True)


@pytest.mark.parametrize("verb", [tokenbale.convert, partial(tokenbale.pack, length=3)])
def test_a_weight_that_the_mask_of_the_dataset_cannot_hold_is_refused(verb, tmp_path):
    def add(name, mask):
        source = write_jsonl(tmp_path / name, [{"input_ids": [5, 6], "loss_mask": mask}])
        verb(source, tmp_path / "out", eos=1, append=True)

    add("flags.jsonl", [True, False])
    with pytest.raises(tokenbale.DataError, match="line 1: column 'loss_mask' holds a value that does not fit bool"):
        add("weights.jsonl", [0.5, 1.0])
    add("numbers.jsonl", [0, 1])
    assert read_rows(tmp_path / "out", column="loss_mask") == [[True, False, False], [False, True, True]]


@pytest.mark.parametrize("verb", [tokenbale.convert, partial(tokenbale.pack, length=3)])
def test_new_documents_get_the_other_per_token_columns_that_they_lack(verb, tmp_path):
    old = {"input_ids": [5, 6], "attention_mask": [1, 1], "position_ids": [0, 1], "score": [3, 4]}
    for name, row in (("old.jsonl", old), ("new.jsonl", {"input_ids": [7, 8]})):
        verb(write_jsonl(tmp_path / name, [row]), tmp_path / "out", eos=1, fill={"score": -1}, append=True)
    new = {"input_ids": [7, 8, 1], "attention_mask": [1, 1, 1], "position_ids": [0, 1, 2], "score": [-1, -1, -1]}
    assert read_table(tmp_path / "out").to_pylist()[1] == new


def test_options_for_conversations_and_text_may_stay_when_an_addition_has_neither(model, tmp_path):
    options = {"tokenizer": model, "train_on": "last", "special_tokens": "ids", "append": True}
    tokenbale.pack(write_jsonl(tmp_path / "chats.jsonl", [CHAT]), tmp_path / "out", **options)
    tokenbale.pack(write_jsonl(tmp_path / "ids.jsonl", [{"input_ids": [7, 8]}]), tmp_path / "out", **options)
    assert read_rows(tmp_path / "out", column="labels")[1][:2] == [7, 8]


def test_verify_does_not_ask_for_eos_after_the_conversations_of_a_mix(model, tmp_path):
    chats = write_jsonl(tmp_path / "chats.jsonl", [CHAT])
    texts = write_jsonl(tmp_path / "texts.jsonl", [{"text": "First."}])
    tokenbale.convert([chats, texts], tmp_path / "out", tokenizer=model)
    assert tokenbale.verify(tmp_path / "out").warnings == []


def test_an_id_that_is_too_large_for_the_dataset_is_told_to_make_it_again(tmp_path):
    tokenbale.convert(write_jsonl(tmp_path / "old.jsonl", [{"input_ids": [5]}]), tmp_path / "out", dtype="uint16")
    with pytest.raises(tokenbale.DataError, match="make the dataset again with a wider --dtype"):
        tokenbale.convert(write_jsonl(tmp_path / "new.jsonl", [{"input_ids": [70_000]}]), tmp_path / "out", append=True)
