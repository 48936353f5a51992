"""Where a template comes from, and what is recorded about it."""

import json

import pytest

from support.chats import CHATML, assistant, encoder_of, shown, user, write_chat_model
from support.tokenizers import write_tokenizer
from tokenbale._base.errors import DataError, UsageError

TALK = [user("q"), assistant("a")]
OTHER = "{% for m in messages %}{{ m.content }}{{ eos_token }}{% endfor %}"


def with_config(folder, **settings):
    write_tokenizer(folder)
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return folder


def test_a_template_is_found_in_a_folder_a_config_or_a_file(chat_model, tmp_path):
    folder = with_config(tmp_path / "config", chat_template=OTHER, eos_token={"content": "<|endoftext|>"})
    assert shown(encoder_of(folder), TALK) == "q<|endoftext|>⟦a<|endoftext|>⟧"
    for name in (folder, folder / "tokenizer_config.json"):
        assert encoder_of(chat_model, chat_template=str(name)).record.template == OTHER
    for name in (chat_model, chat_model / "chat_template.jinja"):
        assert encoder_of(folder, chat_template=str(name)).record.template == CHATML


def test_the_template_named_tool_use_renders_conversations_with_tools(tmp_path):
    named = [{"name": "tool_use", "template": "T" + OTHER}, {"name": "default", "template": OTHER}]
    encoder = encoder_of(with_config(tmp_path, chat_template=named, eos_token="<|endoftext|>"))
    assert shown(encoder, {"messages": TALK, "tools": [{"name": "f"}]}) == "T" + shown(encoder, TALK)
    assert encoder.record.variables == {"eos_token": "<|endoftext|>", "tool_use_template": "T" + OTHER}


def test_a_file_saved_on_windows_is_the_same_template(chat_model, chatml, tmp_path):
    (tmp_path / "t.jinja").write_bytes(CHATML.replace("\n", "\r\n").encode("utf-8-sig"))
    assert encoder_of(chat_model, chat_template=str(tmp_path / "t.jinja")).key == chatml.key


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        (CHATML.encode("utf-16"), "not UTF-8"),
        (b"", "does not print the messages"),
        (b"Some notes", "does not print the messages"),
        (b"\n{% for m in messages %}", "error in line 2"),
        (b"{{ 1 / 0 }}", "fails on a simple conversation: division by zero"),
        (b"{{" + b"(" * 5000 + b"1" + b")" * 5000 + b"}}", "cannot be compiled"),
        (b"x" * 300_000, "past the limit"),
    ],
    ids=range(7),
)
def test_a_faulty_template_is_refused_before_any_data_is_read(chat_model, tmp_path, data, problem):
    (tmp_path / "t.jinja").write_bytes(data)
    with pytest.raises(DataError, match=rf"t\.jinja: .*{problem}"):
        encoder_of(chat_model, chat_template=str(tmp_path / "t.jinja"))


@pytest.mark.parametrize("name", [None, "missing.jinja", "./no/such/folder", OTHER])
def test_a_missing_template_names_the_option(bpe, name):
    with pytest.raises(UsageError, match="--chat-template"):
        encoder_of(bpe, chat_template=name)


def test_a_template_that_needs_a_token_the_tokenizer_lacks_is_refused(tmp_path):
    with pytest.raises(UsageError, match="eos_token"):
        encoder_of(write_chat_model(tmp_path, OTHER, eos=None, bos=None))


def test_the_date_is_fixed_and_recorded(with_template):
    encoder = with_template("{{ strftime_now('%d %b %Y') }}" + OTHER)
    assert shown(encoder, TALK).startswith("01 Jan 2026q")
    assert encoder.record.variables["date"] == "2026-01-01"


def test_the_key_changes_with_everything_that_changes_the_output(chat_model, with_template, tmp_path):
    encoders = [
        encoder_of(chat_model),
        encoder_of(chat_model, train_on="last"),
        encoder_of(chat_model, special_tokens="ids"),
        encoder_of(write_chat_model(tmp_path / "seed", seed=1)),
        with_template(OTHER),
        encoder_of(write_chat_model(tmp_path / "eos", OTHER, eos="<|im_end|>")),
    ]
    assert len({encoder.key for encoder in encoders}) == len(encoders)
    assert encoder_of(write_chat_model(tmp_path / "copy")).key == encoders[0].key
