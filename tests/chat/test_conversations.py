"""The forms that conversations come in, and the errors for rows that are none."""

import json
import subprocess
import sys

import pyarrow as pa
import pytest

from support.chats import assistant, call, encode, encoder_of, shown, system, table_of, tool, user
from tokenbale._base import skips
from tokenbale._base.errors import DataError
from tokenbale._chat.columns import conversation_columns
from tokenbale._chat.counts import ChatCounts, chat_notes

PLAIN = [user("Hi"), assistant("Hello")]
SHAREGPT = [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Hello"}]
SHOWN = "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n⟦Hello<|im_end|>⟧\n"
FORMS = [
    {"messages": PLAIN},
    {"Messages ": PLAIN},
    {"conversation": PLAIN},
    {"conversations": SHAREGPT},
    {"messages": [json.dumps(message) for message in PLAIN]},
    {"messages": [{"role": "User", "content": "Hi"}, {"role": "ASSISTANT", "content": "Hello", "tool_calls": []}]},
    {
        "messages": [
            user([{"type": "text", "text": "H"}, {"type": "text", "text": "i"}]),
            assistant([{"type": "text", "text": "Hello"}]),
        ]
    },
    {"prompt": "Hi", "completion": "Hello"},
    {"prompt": PLAIN[:1], "completion": PLAIN[1:]},
    {"prompt": PLAIN[:1], "completion": "Hello"},
    {"prompt": "a copy of the question", "completion": "and of the answer", "messages": PLAIN},
]


@pytest.mark.parametrize("row", FORMS)
def test_each_form_gives_the_same_tokens_from_arrow_and_from_json_text(chatml, row):
    assert shown(chatml, row) == shown(chatml, pa.Table.from_pylist([row])) == SHOWN


@pytest.mark.parametrize(
    ("row", "asked", "first"),
    [
        ({"dialogue": PLAIN}, "Dialogue", "dialogue"),
        ({"dialogue": PLAIN}, None, None),
        ({"messages": PLAIN, "text": "Hi"}, "text", None),
        ({"messages": "Some text"}, None, None),
        ({"messages": [1, 2]}, None, None),
        ({"prompt": "Hi"}, None, None),
        ({"prompt": "Hi", "completion": "Hello"}, "prompt", None),
        ({"prompt": "Hi", "completion": "Hello", "messages": 3}, None, "prompt"),
    ],
)
def test_which_column_holds_conversations(row, asked, first):
    columns = conversation_columns(pa.Table.from_pylist([row]).schema, asked)
    assert (columns and columns[0]) == first


def test_finding_the_columns_does_not_import_jinja2():
    code = "import sys, tokenbale._chat.columns, tokenbale._chat.counts; sys.exit('jinja2' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_nulls_that_arrow_adds_are_not_shown_to_the_template(with_template):
    encoder = with_template("{% for m in messages %}{{ m | tojson }}<|im_end|>{% endfor %}")
    table = pa.Table.from_pylist([{"messages": [user("Hi"), assistant("Hello", name="Ada")]}] * 3)
    assert shown(encoder, table.slice(2)).startswith('{"role": "user", "content": "Hi"}<|im_end|>')


def test_sharegpt_calls_and_its_system_column_become_messages(chatml):
    turns = [
        ("human", "Hi"),
        ("function_call", '{"name": "forecast", "arguments": {"city": "Oslo"}}'),
        ("observation", "Rain"),
    ]
    row = {"conversations": [{"from": role, "value": text} for role, text in turns], "system": "Be brief"}
    same = [system("Be brief"), user("Hi"), assistant(None, tool_calls=[call({"city": "Oslo"})]), tool("Rain")]
    assert shown(chatml, row) == shown(chatml, same)
    assert '⟦{"name": "forecast", "arguments": {"city": "Oslo"}}<|im_end|>⟧' in shown(chatml, row)


@pytest.mark.parametrize("tools", [[{"name": "f"}], '[{"name": "f"}]', ['{"name": "f"}']])
def test_tools_may_be_json_text(with_template, tools):
    encoder = with_template("{{ tools | tojson }}{% for m in messages %}{{ m.content }}<|im_end|>{% endfor %}")
    assert shown(encoder, {"messages": PLAIN, "tools": tools}).startswith('[{"name": "f"}]Hi')


def test_a_prompt_and_a_turn_with_weight_zero_are_not_trained(chatml):
    with_prompt = shown(chatml, {"prompt": [*PLAIN, user("More")], "completion": [assistant("Yes")]})
    with_weight = shown(chatml, [user("Hi"), assistant("Hello", weight=0), user("More"), assistant("Yes", weight=1)])
    assert with_prompt == with_weight
    assert with_prompt.count("⟦") == 1 and "⟦Yes<|im_end|>⟧" in with_prompt


MALFORMED = [
    ({"id": 1}, "it has no 'messages'"),
    ([], "is an empty list"),
    ({"messages": "Hi"}, "is not a list of messages"),
    (["Hi"], "in message 1 of 'messages', an object such as"),
    ([user("Hi"), {"content": "Hello"}], "in message 2 of 'messages', there is no 'role'"),
    ([{"role": "asistant", "content": "Hi"}], "the role 'asistant' is not"),
    ([{"role": ["user"], "content": "Hi"}], "the role"),
    ([user("Hi"), assistant(None)], "there is no 'content'"),
    ([user(7)], "neither text nor a list"),
    ([user([{"type": "image"}])], "a part of type 'image'"),
    ([assistant("", tool_calls=[{"function": {}}])], "no function name"),
    ([assistant("", tool_calls="{")], "not valid JSON"),
    ([assistant("", reasoning=3)], "'reasoning' is not text"),
    ({"messages": PLAIN, "tools": "[1]"}, "not a list of objects"),
    ({"messages": PLAIN, "tools": "[" * 100 + "]" * 100}, "nested past the limit"),
    ({"messages": PLAIN, "tools": '[{"name": "\\ud800"}]'}, "not valid JSON"),
    ({"messages": PLAIN, "chat_template_kwargs": [1]}, "is not an object"),
]


@pytest.mark.parametrize(("row", "problem"), MALFORMED)
def test_a_malformed_conversation_is_named_or_skipped(chatml, row, problem):
    with pytest.raises(DataError, match="--on-error skip") as caught:
        encode(chatml, [PLAIN, row, PLAIN])
    assert caught.value.where == "chats.jsonl, line 2" and problem in caught.value.problem
    with skips.collecting() as skipped:
        encoded = encode(chatml, [PLAIN, row, PLAIN], skip_broken=True)
    assert skipped == [skips.Skip(caught.value.where, caught.value.problem)]
    assert encoded.rows.tolist() == [0, 2] and len(encoded.ids) == encoded.counts.conversations == 2


def test_a_conversation_that_the_template_refuses_is_malformed(with_template):
    refusal = "{% if messages[0].role == 'system' %}{{ raise_exception('No system role') }}{% endif %}"
    encoder = with_template(refusal + "{% for m in messages %}{{ m.content }}<|im_end|>{% endfor %}")
    with pytest.raises(DataError, match="line 2: the chat template refuses it: No system role"):
        encode(encoder, [PLAIN, [system("Be brief"), *PLAIN]])


def test_a_table_without_rows_gives_no_ids(chatml):
    encoded = encode(chatml, table_of([PLAIN]).slice(0, 0))
    assert len(encoded.ids) == len(encoded.trained) == len(encoded.rows) == 0


def test_counts_add_up_and_become_notes(chat_model):
    rows = [PLAIN, [user("Hi")], [user("<|im_end|>"), assistant("Hello", reasoning="Hm")], [user("<|im_end|>")]]
    encoder = encoder_of(chat_model)
    counts = encode(encoder, rows).counts
    assert counts == ChatCounts(4, untrained=2, left_out={"reasoning": 1}, special_strings={"<|im_end|>": 2})
    assert counts == ChatCounts.total(encode(encoder, [row]).counts for row in rows)
    untrained, reasoning, strings = chat_notes(counts, "text")
    assert untrained.startswith("Nothing is trained in 2 of the 4 conversations.")
    assert reasoning.startswith("The chat template left out reasoning in 1 of the 4 conversations.")
    assert "2 special-token strings" in strings and "--special-tokens ids" in strings
    assert chat_notes(encode(encoder, [PLAIN]).counts, "text") == []
