"""Every chat template that TRL ships, against transformers and against the twins with `{% generation %}` tags."""

import json
import re
from itertools import groupby
from pathlib import Path

import pytest

from support.chats import assistant, call, encode, system, tool, user, with_brackets
from support.tokenizers import write_tokenizer
from tokenbale._base.errors import DataError
from tokenbale._chat.encoder import make_encoder
from tokenbale._chat.rendering.sandbox import TODAY
from tokenbale._tokenizers.finding import find_tokenizer

pytestmark = pytest.mark.slow
trl = pytest.importorskip("trl")

FOLDER = Path(trl.__file__).parent / "chat_templates"
NAMES = sorted(path.stem for path in FOLDER.glob("*.jinja") if not path.stem.endswith("_training"))
BAR = "\uff5c"  # DeepSeek's markers use this wide bar
MARKER = rf"<[|{BAR}][^<>\s]+>|<[^<>\s]+\|>|<(?:start|end)_of_\w+>|\[/?[A-Z_]{{4,}}\]"
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "forecast",
            "description": "SkipTools",
            "parameters": {
                "type": "object",
                "properties": {"city": {"type": "string", "description": "Where."}},
                "required": ["city"],
            },
        },
    }
]
# Words that start with Train must be trained wherever they are printed, and those that start with Skip must not.
CONVERSATIONS = {
    "one turn": [user("SkipA"), assistant("TrainA")],
    "three turns": [
        *(user("SkipA café\n\nSkipB "), assistant(" TrainA 中文\nTrainB\n")),
        *(user("SkipC"), assistant("TrainC"), user("Assistant: SkipD"), assistant("User: TrainD")),
    ],
    "system": [system("SkipA"), user("SkipB"), assistant("TrainA"), user("SkipC"), assistant("TrainB")],
    "ends with the user": [user("SkipA"), assistant("TrainA"), user("SkipB")],
    "starts with the assistant": [system("SkipA"), assistant("TrainA"), user("SkipB"), assistant("TrainB")],
    "assistant alone": [assistant("TrainA"), user("SkipA"), assistant("TrainB")],
    "repeated roles": [user("SkipA"), user("SkipB"), assistant("TrainA"), assistant("TrainB")],
    "parts": [user([{"type": "text", "text": "SkipA"}]), assistant([{"type": "text", "text": "TrainA"}])],
    "reasoning": [
        *(user("SkipA"), assistant("TrainA", reasoning_content="TrainThoughtA")),
        *(user("SkipB"), assistant("TrainB", reasoning_content="TrainThoughtB")),
    ],
    "reasoning in the content": [
        *(user("SkipA"), assistant("<think>\nTrainThoughtA\n</think>\n\nTrainA")),
        *(user("SkipB /no_think"), assistant("<think>\nTrainThoughtB\n</think>\n\nTrainB")),
    ],
    "tool call": [
        *(system("SkipA"), user("SkipB"), assistant("", tool_calls=[call({"city": "TrainA"})])),
        *(tool("SkipC"), assistant("TrainB"), user("SkipD"), assistant("TrainC")),
    ],
    "tool call without content": [
        *(user("SkipA"), assistant(None, tool_calls=[call('{"city": "TrainA"}')]), tool("SkipB"), assistant("TrainB")),
    ],
    "tool calls in a row": [
        user("SkipA"),
        assistant("TrainA", tool_calls=[call({"city": "TrainB"}), call({"city": "TrainC"}, 1)]),
        *(tool("SkipB"), tool('{"sky": "SkipC"}', 1)),
        assistant("", reasoning_content="TrainThoughtA", tool_calls=[call({"city": "TrainD"}, 2)]),
        *(tool("SkipD", 2), assistant("TrainE", reasoning_content="TrainThoughtB")),
    ],
    "ends with a tool call": [user("SkipA"), assistant("", tool_calls=[call({"city": "TrainA"})])],
}
ACCEPTED_BY_ALL = ("one turn", "three turns", "reasoning", "reasoning in the content", "parts")
# These twins leave reasoning untrained, because their generation prompt turns thinking off. We train what is given.
TWINS_THAT_SKIP_REASONING = {"laguna", "laguna_v2", "qwen3_5_nothink"}


def row_of(case):
    return {"messages": CONVERSATIONS[case], "tools": TOOLS if "tool" in case else None}


@pytest.fixture(scope="module")
def tokenizers(tmp_path_factory):
    """Ours and transformers', from one tokenizer.json in which every template's markers are special tokens."""
    from transformers import PreTrainedTokenizerFast

    markers = {marker for path in FOLDER.glob("*.jinja") for marker in re.findall(MARKER, path.read_text("utf-8"))}
    folder = write_tokenizer(tmp_path_factory.mktemp("model"), added=[*sorted(markers - {"<|endoftext|>"})])
    return find_tokenizer(str(folder), None), PreTrainedTokenizerFast.from_pretrained(folder)


def by_transformers(tokenizer, path, case):
    row = json.loads(json.dumps(row_of(case)))
    template = path.read_text("utf-8")
    has_tags = bool(re.search(r"\{%-?\s*generation\s*-?%\}", template))
    try:
        result = tokenizer.apply_chat_template(
            row["messages"],
            row["tools"],
            chat_template=template,
            return_dict=True,
            return_assistant_tokens_mask=has_tags,
            strftime_now=TODAY.strftime,
        )
    except Exception:  # a template can raise anything
        return None, None
    return result["input_ids"], result.get("assistant_masks")


def words_in(text):
    return set(re.findall(r"(?:Train|Skip)[A-Za-z]*?(?:Tools|[A-E])", text))


def check_against_twin(tokenizer, ids, ours, theirs, may_skip_reasoning, turns_touch):
    """Each stretch on which the masks differ lies at the edge of a turn, and holds none of the conversation's words."""
    position = 0
    for differs, run in groupby(a != b for a, b in zip(ours, theirs, strict=True)):
        start, position = position, position + len(list(run))
        if differs:
            text = with_brackets(tokenizer, ids[start:position], [False] * (position - start))
            words = {word for word in words_in(text) if not (may_skip_reasoning and "Thought" in word)}
            assert not words, text
            assert may_skip_reasoning or len(re.sub(rf"{MARKER}|</?\w+>|\s", "", text)) <= len("assistant"), text
            is_inside = start and ours[start - 1] and position < len(ours) and ours[position]
            # Gemma 4 may end a turn and continue without a header, so only a line break parts the two.
            assert turns_touch or text == "\n" or not is_inside, text


def test_trl_has_the_templates_that_we_count_on():
    assert len(NAMES) >= 108


@pytest.mark.parametrize("name", NAMES)
def test_ids_equal_transformers_and_masks_equal_the_twin(name, tokenizers):
    ours, theirs = tokenizers
    path, twin = FOLDER / f"{name}.jinja", FOLDER / f"{name}_training.jinja"
    encoder, last_only = make_encoder(ours, str(path)), make_encoder(ours, str(path), "last")
    for case, messages in CONVERSATIONS.items():
        expected_ids, own_mask = by_transformers(theirs, path, case)
        try:
            encoded = encode(encoder, [row_of(case)])
        except DataError as error:
            if case == "repeated roles" and "merges" in error.problem:
                assert name.startswith("mistral")
                continue
            assert "refuses" in error.problem, case
            assert expected_ids is None and case not in ACCEPTED_BY_ALL, (case, error)
            continue
        ids, mask = encoded.ids.values.tolist(), encoded.trained.tolist()
        text = with_brackets(ours, ids, mask)
        trained = "\n".join(re.findall("⟦(.*?)⟧", text, re.DOTALL))
        assert words_in(trained) == {word for word in words_in(text) if word.startswith("Train")}, (case, text)
        assert not any(word.startswith("Train") for word in words_in(re.sub("(?s)⟦.*?⟧", " ", text))), (case, text)
        assert encoded.counts.left_out or words_in(json.dumps(row_of(case))) == words_in(text), (case, text)

        if case != "repeated roles" or not name.startswith("mistral"):  # those merge the two into one turn
            last = encode(last_only, [row_of(case)])
            last_message = json.dumps([message for message in messages if message["role"] == "assistant"][-1])
            in_last = re.findall("⟦(.*?)⟧", with_brackets(ours, ids, last.trained), re.DOTALL)
            assert words_in("\n".join(in_last)) == words_in(last_message) & words_in(text), (case, in_last)

        # The ids may differ only where transformers fails, loses text, or prints a list of parts as Python does.
        expected_text = theirs.decode(expected_ids or [])
        if expected_ids and words_in(expected_text) >= words_in(text) and not re.search("[{ ].text.: ", expected_text):
            assert ids == expected_ids, (case, text, expected_text)
            assert own_mask is None or mask == list(map(bool, own_mask)), (case, text)
        twin_ids, twin_mask = by_transformers(theirs, twin, case) if twin.exists() else (None, None)
        if twin_ids == ids:
            check_against_twin(
                ours, ids, mask, list(map(bool, twin_mask)), name in TWINS_THAT_SKIP_REASONING, case == "repeated roles"
            )
