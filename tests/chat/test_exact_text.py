"""Conversations keep their markers when they are decoded, and a run says when tool calls may change."""

import pytest

import tokenbale
from support.chats import assistant, call, user, write_chat_model
from support.corpora import read_rows, write_jsonl
from support.tokenizers import BOS, EOS, write_tokenizer

TEMPLATE = "{{ bos_token }}{% for m in messages %}{{ m.role }}: {{ m.content }}{{ eos_token }}{% endfor %}"
RENDERED = f"{BOS}user: Hi{EOS}assistant: Hello{EOS}"
CALLS = [
    {"messages": [user("Hi"), assistant("", tool_calls=[call(arguments)])]}
    for arguments in ({"days": 1, "city": "Oslo"}, {"unit": None, "days": 1.5})
]


@pytest.fixture
def chats(tmp_path):
    return write_jsonl(tmp_path / "chats.jsonl", [{"messages": [user("Hi"), assistant("Hello")]}] * 2)


@pytest.mark.parametrize("verbs", ["convert", "pack unpack", "pack unpack convert"])
def test_decoding_keeps_the_templates_bos_and_eos(chats, tmp_path, new_folder, verbs):
    first, *rest = verbs.split()
    getattr(tokenbale, first)(chats, source := new_folder(), tokenizer=write_chat_model(tmp_path / "model", TEMPLATE))
    if len(rest) == 2:
        tokenbale.unpack(source, source := new_folder())
    getattr(tokenbale, rest[-1] if rest else "convert")(source, out := new_folder(), decode=True)
    assert read_rows(out, column="text") == [RENDERED] * 2


def test_retokenizing_keeps_the_templates_bos_and_eos(chats, tmp_path):
    tokenbale.convert(chats, tmp_path / "old", tokenizer=write_chat_model(tmp_path / "model", TEMPLATE))
    other = write_tokenizer(tmp_path / "other", seed=1)
    tokenbale.convert(tmp_path / "old", tmp_path / "new", tokenizer=other, special_tokens="ids", drop_columns="labels")
    tokenbale.convert(tmp_path / "new", tmp_path / "out", decode=True)
    assert read_rows(tmp_path / "out", column="text") == [RENDERED] * 2


@pytest.mark.parametrize(("verb", "options"), [("convert", {"eos": "none"}), ("pack", {"length": 16, "tail": "keep"})])
def test_decoding_keeps_special_tokens_that_the_text_held(tmp_path, verb, options):
    texts = [f"{BOS}one{EOS}", "two"]
    source = write_jsonl(tmp_path / "a.jsonl", [{"text": text} for text in texts])
    model = write_tokenizer(tmp_path / "model")
    getattr(tokenbale, verb)(source, tmp_path / "ids", tokenizer=model, special_tokens="ids", **options)
    (tokenbale.unpack if verb == "pack" else tokenbale.convert)(tmp_path / "ids", tmp_path / "out", decode=True)
    assert read_rows(tmp_path / "out", column="text") == texts


def test_tool_calls_that_are_read_from_json_are_exact_and_get_no_note(tmp_path):
    source, model = write_jsonl(tmp_path / "a.jsonl", CALLS), write_chat_model(tmp_path / "model")
    assert not tokenbale.convert(source, tmp_path / "ids", tokenizer=model).notes
    tokenbale.convert(tmp_path / "ids", tmp_path / "out", decode=True)
    first, second = read_rows(tmp_path / "out", column="text")
    assert '"arguments": {"days": 1, "city": "Oslo"}' in first
    assert '"arguments": {"unit": null, "days": 1.5}' in second


def test_tool_calls_in_structs_get_a_note_when_made_and_when_rendered(tmp_path):
    (note,) = tokenbale.convert(write_jsonl(tmp_path / "a.jsonl", CALLS), tmp_path / "table").notes
    assert note.startswith("The tools or their calls in the column 'messages' of a.jsonl became structs.")
    model = write_chat_model(tmp_path / "model")
    (note,) = tokenbale.convert(tmp_path / "table", tmp_path / "ids", tokenizer=model).notes
    assert note.startswith("table stores tools or their calls as structs, in the column 'messages'.")
    assert not tokenbale.convert(tmp_path / "table", tmp_path / "copy").notes
    (note,) = tokenbale.convert(tmp_path / "a.jsonl", tmp_path / "lines", to="jsonl").notes
    assert "became structs" in note
