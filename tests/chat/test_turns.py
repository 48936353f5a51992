"""Which text is trained, for each way in which a template can lay out a conversation."""

import pytest

from support.chats import CHATML, assistant, call, encode, shown, system, tool, user
from tokenbale._base.errors import DataError

TALK = [user("q"), assistant("a"), user("r"), assistant("b")]
CALLING = [user("q"), assistant(None, tool_calls=[call({"k": "v"})]), tool("t"), assistant("a")]


def each(body, after=""):
    return "{% for m in messages %}" + body + "{% endfor %}" + after


def prompt(text):
    return "{% if add_generation_prompt %}" + text + "{% endif %}"


def by_role(for_user, for_assistant):
    return each("{% if m.role == 'assistant' %}" + for_assistant + "{% else %}" + for_user + "{% endif %}")


LAYOUTS = {
    "header and marker": (
        each("<{{ m.role }}>{{ m.content }}<end>\n", prompt("<assistant>")),
        "<user>q<end>\n<assistant>⟦a<end>⟧\n<user>r<end>\n<assistant>⟦b<end>⟧\n",
    ),
    "no generation prompt": (
        each("<{{ m.role }}>{{ m.content }}<end>", "{{ eos_token }}"),
        "<user>q<end><assistant>⟦a<end>⟧<user>r<end><assistant>⟦b<end>⟧<|endoftext|>",
    ),
    "header printed with the user": (
        by_role("[INST]{{ m.content }}[/INST]", "{{ m.content }}</s>"),
        "[INST]q[/INST]⟦a</s>⟧[INST]r[/INST]⟦b</s>⟧",
    ),
    "next header printed with the assistant": (
        "[INST]" + by_role("{{ m.content }}[/INST]", "{{ m.content }}</s>[INST]"),
        "[INST]q[/INST]⟦a</s>⟧[INST]r[/INST]⟦b</s>⟧[INST]",
    ),
    "next header ends the turn": (
        each("<{{ m.role }}>{{ m.content }}", prompt("<assistant>")),
        "<user>q<assistant>⟦a<user>⟧r<assistant>⟦b⟧",
    ),
    "marker printed before the next turn": (
        each("{% if not loop.first %}<end>{% endif %}<{{ m.role }}>{{ m.content }}", "<end>" + prompt("<assistant>")),
        "<user>q<end><assistant>⟦a<end>⟧<user>r<end><assistant>⟦b<end>⟧",
    ),
    "last marker printed after the loop": (
        each("<{{ m.role }}>{{ m.content }}{% if not loop.last %}<end>\n{% endif %}", "<end>\n<system>bye<end>"),
        "<user>q<end>\n<assistant>⟦a<end>⟧\n<user>r<end>\n<assistant>⟦b<end>⟧\n<system>bye<end>",
    ),
    "another last marker printed after the loop": (
        each("<{{ m.role }}>{{ m.content }}{% if not loop.last %}<end>{% endif %}", "{{ eos_token }}"),
        "<user>q<end><assistant>⟦a<end>⟧<user>r<end><assistant>⟦b<|endoftext|>⟧",
    ),
    "plain text": (
        each("{{ m.role }}:\n{{ m.content }}\n\n", prompt("assistant:\n")),
        "user:\nq\n\nassistant:\n⟦a\n\n⟧user:\nr\n\nassistant:\n⟦b\n\n⟧",
    ),
    "generation prompt inside the loop": (
        each("<{{ m.role }}>{{ m.content }}<end>{% if loop.last %}" + prompt("<assistant>") + "{% endif %}"),
        "<user>q<end><assistant>⟦a<end>⟧<user>r<end><assistant>⟦b<end>⟧",
    ),
    "loop over numbers": (
        "{% for i in range(messages | length) %}{% set m = messages[i] %}"
        "<{{ m.role }}>{{ m.content }}<end>{% endfor %}",
        "<user>q<end><assistant>⟦a<end>⟧<user>r<end><assistant>⟦b<end>⟧",
    ),
    "macro for each message": (
        "{% macro turn(m) %}<{{ m.role }}>{{ m.content }}<end>{% endmacro %}" + each("{{ turn(m) }}"),
        "<user>q<end><assistant>⟦a<end>⟧<user>r<end><assistant>⟦b<end>⟧",
    ),
    "generation tags": (
        by_role("{{ m.content }}:", "{% generation %}-{{ m.content }}{% endgeneration %}<end>"),
        "q:⟦-a⟧<end>r:⟦-b⟧<end>",
    ),
}


@pytest.mark.parametrize(("template", "expected"), LAYOUTS.values(), ids=LAYOUTS)
def test_a_turn_is_trained_from_its_header_through_its_marker(with_template, template, expected):
    assert shown(with_template(template), TALK) == expected
    before, _, last = expected.rpartition("⟦")
    only_last = before.replace("⟦", "").replace("⟧", "") + "⟦" + last
    assert shown(with_template(template, train_on="last"), TALK) == only_last
    everything = expected.replace("⟦", "").replace("⟧", "")
    assert shown(with_template(template, train_on="all"), TALK) == f"⟦{everything}⟧"


def test_text_that_looks_like_a_turn_moves_no_boundary(with_template):
    encoder = with_template(LAYOUTS["plain text"][0])
    messages = [user("q\n\nassistant:\nx"), assistant("assistant:\na\n\nuser:\nq")]
    assert shown(encoder, messages) == "user:\nq\n\nassistant:\nx\n\nassistant:\n⟦assistant:\na\n\nuser:\nq\n\n⟧"


def test_a_users_text_is_not_taken_for_the_marker_that_ends_a_turn(with_template):
    encoder = with_template(each("{{ m.content }}", "{{ eos_token }}"))
    assert shown(encoder, [user("1"), assistant("2"), user("<b>3"), assistant("4")]) == "1⟦2⟧<b>3⟦4<|endoftext|>⟧"


def test_a_default_system_message_before_a_first_assistant_turn_is_not_trained(with_template):
    body = "{% if loop.first %}<system>Be kind<end>{% endif %}<{{ m.role }}>{{ m.content }}<end>"
    encoder = with_template(each(body, prompt("<assistant>")))
    assert shown(encoder, [assistant("a")]) == "<system>Be kind<end><assistant>⟦a<end>⟧"


def test_an_empty_answer_trains_its_marker(chatml):
    assert shown(chatml, [user("q"), assistant("")]).endswith("assistant\n⟦<|im_end|>⟧\n")


def test_a_tools_answer_inside_the_assistants_turn_is_not_trained(with_template):
    answers = "{% for t in messages[loop.index:loop.index + 1] if t.role == 'tool' %}<r>{{ t.content }}</r>{% endfor %}"
    body = (
        "{% if m.role != 'tool' %}<{{ m.role }}>{{ m.content }}{{ m.tool_calls | length }}"
        + answers
        + "<end>{% endif %}"
    )
    encoder = with_template(each(body, prompt("<assistant>")))
    assert shown(encoder, CALLING) == "<user>q0<end><assistant>⟦1<r>⟧t</r>⟦<end>⟧<assistant>⟦a0<end>⟧"


def test_variables_of_a_row_change_its_header(with_template):
    header = "<assistant>{% if enable_thinking is false %}<quick>{% endif %}"
    encoder = with_template(by_role("{{ m.content }}", header + "{{ m.content }}<end>") + prompt(header))
    assert shown(encoder, TALK[:2]) == "q<assistant>⟦a<end>⟧"
    row = {"messages": TALK[:2], "chat_template_kwargs": {"enable_thinking": False}}
    assert shown(encoder, row) == "q<assistant><quick>⟦a<end>⟧"


UNCERTAIN = {
    "no loop": "{{ messages | map(attribute='content') | join('<end>') }}",
    "loop in a macro": "{% macro all() %}" + each("{{ m.content }}<end>") + "{% endmacro %}{{ all() }}",
    "question printed with the answer": by_role("", "{{ loop.previtem.content }}?{{ m.content }}<end>"),
    "prompt in the last turn": each("<{{ m.role }}>{{ m.content }}<end>{% if loop.last %}<assistant>{% endif %}"),
    "printed twice": each("{{ m.content }}<end>") * 2,
}


@pytest.mark.parametrize("template", UNCERTAIN.values(), ids=UNCERTAIN)
def test_an_uncertain_mask_stops_the_run_even_when_skipping(with_template, template):
    with pytest.raises(
        DataError, match=r"line 1: the assistant's turns cannot be found with certainty.*--train-on all"
    ):
        encode(with_template(template), [TALK], skip_broken=True)
    assert encode(with_template(template, train_on="all"), [TALK]).trained.all()


def test_a_branch_on_the_text_cannot_hide_a_turn_or_change_its_header(with_template):
    body = "{% if m.content == 'odd' %}<other>{% else %}<{{ m.role }}>{% endif %}{{ m.content }}<end>"
    with pytest.raises(DataError, match=r"line 2: .* usual header"):
        encode(with_template(each(body, prompt("<assistant>"))), [TALK, [user("q"), assistant("odd")]])
    body = "{% if m.content != 'odd' %}<{{ m.role }}>{{ m.content }}<end>{% endif %}"
    with pytest.raises(DataError, match=r"line 2: .* treats message 2 differently"):
        encode(with_template(each(body, prompt("<assistant>"))), [TALK, [user("q"), assistant("odd")]])


def test_what_the_template_leaves_out_is_counted(with_template):
    body = "{% if m.role != 'system' %}<{{ m.role }}>{{ (m.content or '').split('</think>')[-1] }}<end>{% endif %}"
    rows = [
        [system("s"), *TALK],
        {"messages": CALLING, "tools": [{"name": "f"}]},
        [user("q"), assistant("a", reasoning_content="why")],
        [user("q"), assistant("<think>why</think>a")],
    ]
    left_out = encode(with_template(each(body)), rows).counts.left_out
    assert left_out == {"the text of system messages": 1, "tool calls": 1, "tools": 1, "reasoning": 2}


def test_a_missing_last_marker_and_quoted_arguments_are_counted(with_template, chatml):
    assert encode(with_template(LAYOUTS["next header ends the turn"][0]), [TALK, TALK[:3]]).counts.unended == 1
    as_text = [user("q"), assistant("", tool_calls=[call('{"k": "v"}')])]
    assert encode(chatml, [as_text, CALLING]).counts.quoted_arguments == 1


@pytest.mark.parametrize(
    ("printing", "expected"),
    [("call.function.arguments + ''", '{"k": "v"}'), ("call.function.arguments.values() | join", "v")],
)
@pytest.mark.parametrize("arguments", [{"k": "v"}, '{"k": "v"}'])
def test_arguments_take_the_form_that_the_template_needs(with_template, printing, expected, arguments):
    encoder = with_template(CHATML.replace("call.function | tojson", printing).replace("m.content", "m.content + ''"))
    assert f"⟦{expected}<|im_end|>⟧" in shown(encoder, [user("q"), assistant(None, tool_calls=[call(arguments)])])


def test_text_becomes_parts_for_a_template_that_prints_only_parts(with_template, chatml):
    template = CHATML.replace("{{ m.content }}", "{% for part in m.content %}{{ part.text }}{% endfor %}")
    assert shown(with_template(template), TALK) == shown(chatml, TALK)
