"""Finds the part of a rendered conversation that is trained.

The sandbox reports what the template's loop printed for each message. An assistant's turn is that text, less the
header that the model is given as its prompt, through the end-of-turn marker. Nothing is searched for in a user's
text, so no content can move a boundary.

That is then checked once for each shape of conversation, on a made-up one whose every text is a unique word. Each of
the assistant's words must lie inside its own turn, and every other word outside.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

from tokenbale._chat import samples
from tokenbale._chat.conversations import Conversation
from tokenbale._chat.dialect import find_dialect, render_sample
from tokenbale._chat.rendering.template import Piece, Rendering, Span, Template
from tokenbale._chat.samples import ASSISTANT, CALLER, TOOL, USER, Shape, word

MARKER = r"<[^<>\s]{1,60}>|\[/?[A-Z_]{2,30}\]"  # such as <|im_end|> or [/INST]
_THINKER = ASSISTANT._replace(has_reasoning=True)

Turns = dict[int, list[Span]]  # by the number of the assistant's message


class Uncertain(Exception):
    """The trained part cannot be found with certainty. The message says why."""


@dataclass(frozen=True)
class _Header:
    """The generation prompt, split where the turns of a conversation start to differ from it."""

    fixed: str  # such as "<|im_start|>assistant\n"
    optional: tuple[str, ...]  # such as ("<think>", "\n")


@dataclass(frozen=True)
class Outline:
    """What the template does with every conversation of one shape."""

    doubt: str | None  # why its turns cannot be told apart
    headers: dict[int, tuple[_Header, int]]  # each turn's header, and how often it occurs if the turn starts earlier
    left_out: frozenset[str]  # "reasoning", "tool calls", "tools", or the text of one role's messages
    quotes_arguments: bool  # a tool call's JSON text is printed as a quoted string
    # The model may stop by writing the marker that opens what follows, such as GLM's <|user|>. By its turn's number:
    next_markers: dict[int, tuple[str, ...]] = field(default_factory=dict)
    closed_later: set[int] = field(default_factory=set)  # the turns whose end marker is printed after their piece


class TurnFinder:
    """Renders conversations with one template. Safe to share between threads."""

    def __init__(self, template: Template, special_strings: tuple[str, ...]) -> None:
        self.template, self._special_strings = template, special_strings
        self.dialect = find_dialect(template)
        markers = "|".join([*map(re.escape, sorted(special_strings, key=len, reverse=True)), MARKER])
        self._marker = re.compile(rf"\s*(?:{markers})")
        self._atom = re.compile(rf"{markers}|\w+|.", re.DOTALL)
        plain = self._sample(USER, ASSISTANT, USER, ASSISTANT) or self._sample(USER, ASSISTANT)
        self.plain_text = plain.text if plain else ""
        # Whether a marker follows the last turn, from which the model learns to stop.
        self.ends_with_marker = not plain or bool(plain.text.rpartition("qZ")[2].strip())
        self._first_piece = plain.text[slice(*plain.pieces[0].spans[0])] if plain and plain.pieces else ""
        self._headers = self._find_headers()
        self._has_marker, self._after_marker = self._find_ending(plain)
        self._closing = self._find_closing(plain)
        self._outline_of = lru_cache(maxsize=4096)(self._outline)
        self.with_variables = lru_cache(maxsize=64)(self._with_variables)

    def _with_variables(self, variables: str) -> "TurnFinder":
        """Return a finder for these variables, given as JSON. They can change the header, as `enable_thinking` does."""
        return TurnFinder(self.template.with_variables(json.loads(variables)), self._special_strings)

    def render(self, conversation: Conversation) -> tuple[Rendering, Outline]:
        """Render a conversation that is in this template's dialect. Raises Refused or LimitReached."""
        rendering = self.template.render(conversation.messages, conversation.tools)
        shapes = tuple(map(samples.shape_of, conversation.messages))
        return rendering, self._outline_of(shapes, bool(conversation.tools))

    def trained(
        self, conversation: Conversation, rendering: Rendering, outline: Outline, wanted: list[int]
    ) -> list[Span]:
        """Return the spans of the assistant's messages with the numbers `wanted`. Raises Uncertain."""
        assistants = [number for number, item in enumerate(conversation.messages) if item["role"] == "assistant"]
        if self.template.has_tags and wanted == assistants:
            return rendering.tagged
        if not wanted:
            return []
        if outline.doubt:
            raise Uncertain(outline.doubt)
        if not self.template.has_tags and any("tool_responses" in item for item in conversation.messages):
            raise Uncertain("an assistant's message holds 'tool_responses'")
        turns = self._turns(rendering, _by_message(rendering, assistants), outline)
        for number in wanted:
            is_missing = number not in turns and number in outline.headers
            if is_missing and str(conversation.messages[number].get("content", "")).strip():
                raise Uncertain(f"the template treats message {number + 1} differently because of its text")
        return [span for number in wanted for span in turns.get(number, ())]

    def _turns(self, rendering: Rendering, pieces: dict[int, Piece], outline: Outline) -> Turns:
        if self.template.has_tags:
            return _tagged_turns(rendering, pieces)
        text = rendering.text
        turns = {}
        for number, piece in pieces.items():
            if number not in outline.headers:
                raise Uncertain(f"the template treats message {number + 1} differently because of its text")
            spans = list(piece.spans)
            start, stop = spans[0]
            spans[0] = (self._after_header(text, start, stop, *outline.headers[number]), stop)
            for position, (start, stop) in enumerate(spans):
                is_closed_later = number in outline.closed_later and position == len(spans) - 1
                if not self._has_marker or stop in piece.interruptions or is_closed_later:
                    markers = outline.next_markers.get(number, ())
                    stop += max((len(marker) for marker in markers if text.startswith(marker, stop)), default=0)
                elif position == len(spans) - 1 and text.endswith(self._after_marker, start, stop):
                    stop -= len(self._after_marker)
                spans[position] = (start, stop)
            turns[number] = spans
        return turns

    def _after_header(self, text: str, start: int, stop: int, header: _Header, repeats: int) -> int:
        if repeats and text.count(header.fixed, start, stop) == repeats:
            start = text.index(header.fixed, start, stop)
        elif repeats or not text.startswith(header.fixed, start, stop):
            raise Uncertain("an assistant's turn does not start with the template's usual header")
        start += len(header.fixed)
        for atom in header.optional:
            if not text.startswith(atom, start, stop):
                break
            start += len(atom)
        return start

    def _sample(self, *shapes: Shape, has_tools: bool = False, prompt: bool = False) -> Rendering | None:
        return render_sample(self.template, self.dialect, *shapes, has_tools=has_tools, prompt=prompt)

    def _find_headers(self) -> list[_Header]:
        """Return the header of a turn that follows a user, and that of a turn that follows a tool."""
        after_user = [(USER, last) for last in (ASSISTANT, _THINKER, CALLER)]
        after_tool = [(USER, CALLER, TOOL, last) for last in (ASSISTANT, _THINKER, CALLER)]
        return [self._header(after_user), self._header(after_tool)]

    def _header(self, conversations: Sequence[tuple[Shape, ...]]) -> _Header:
        before = conversations[0][:-1]
        openings = []
        for shapes in (*conversations, (*conversations[0], USER, ASSISTANT)):
            rendering = self._sample(*shapes)
            piece = _piece_of(rendering, shapes, len(before))
            if rendering and piece:
                printed = rendering.text[slice(*piece.spans[0])]
                openings.append(self._atom.findall(samples.WORD.split(printed)[0]))
        asked = self._sample(*before, prompt=True)
        if not openings or not asked or not asked.pieces:
            return _Header("", ())
        prompt = self._atom.findall(asked.text[max(piece.spans[-1][1] for piece in asked.pieces) :])
        fixed = _common_start([prompt, *openings])
        if not any(_common_start([prompt, opening]) for opening in openings):
            # The template has no generation prompt. All that precedes the content is then the header.
            return _Header("".join(_common_start(openings)).rstrip(" "), ())
        return _Header("".join(fixed), tuple(prompt[len(fixed) :]))

    def _find_ending(self, plain: Rendering | None) -> tuple[bool, str]:
        """Return whether a turn ends with a marker of its own, and the text after that marker."""
        piece = _piece_of(plain, (USER, ASSISTANT, USER, ASSISTANT), 1)
        if not plain or not piece:
            return True, ""
        start, stop = piece.spans[-1]
        ending = plain.text[start:stop].partition(word(1))[2]
        if not ending.strip():
            return False, ""
        if plain.text[stop:].lstrip().startswith(word(2)):
            # The user's header is printed with the assistant's message, as in `{{ eos_token }}[INST]`.
            marker = self._marker.match(ending)
            return True, ending[marker.end() :] if marker else ending.lstrip()
        return True, ending[len(ending.rstrip()) :]

    def _find_closing(self, plain: Rendering | None) -> str:
        """Return the text that usually ends an assistant's turn, through its marker. It may be empty."""
        piece = _piece_of(plain, (USER, ASSISTANT, USER, ASSISTANT), 1)
        if not plain or not piece or not self._has_marker:
            return ""
        return plain.text[slice(*piece.spans[-1])].partition(word(1))[2].removesuffix(self._after_marker)

    def _note_later_closing(self, outline: Outline, text: str, number: int, piece: Piece, *, is_last: bool) -> None:
        """Some templates leave a turn open, and print its marker after their loop."""
        start, stop = piece.spans[-1]
        if not self._closing or text[start:stop].rstrip().endswith(self._closing.strip()):
            return
        if text.startswith(self._closing, stop):
            outline.next_markers[number] = (self._closing,)
            outline.closed_later.add(number)
        elif is_last and text.endswith(word(number), start, stop):
            outline.closed_later.add(number)

    def _outline(self, shapes: tuple[Shape, ...], has_tools: bool) -> Outline:
        rendering = self._sample(*shapes, has_tools=has_tools)
        if rendering is None:
            return Outline("the template refuses the same messages with other texts", {}, frozenset(), False)
        words = [(int(match[1]), match[2], match.start()) for match in samples.WORD.finditer(rendering.text)]
        left_out = _left_out(shapes, {(number, kind) for number, kind, _ in words})
        if has_tools and samples.TOOLS_WORD not in rendering.text:
            left_out.add("tools")
        quotes_arguments = any(kind == samples.CALL and rendering.text.endswith('\\"', 0, at) for _, kind, at in words)
        outline = Outline(None, {}, frozenset(left_out), quotes_arguments)
        try:
            pieces = _by_message(rendering, [n for n, shape in enumerate(shapes) if shape.role == "assistant"])
            for number, piece in pieces.items():
                outline.headers[number] = self._header_in(rendering.text[slice(*piece.spans[0])], number, shapes)
                following = (self._marker.match(rendering.text, stop) for _, stop in piece.spans)
                # The header of a second assistant's turn does not make the model stop.
                header = self._headers[0].fixed.strip()
                outline.next_markers[number] = tuple(
                    match[0] for match in following if match and match[0].strip() != header
                )
                self._note_later_closing(outline, rendering.text, number, piece, is_last=number == len(shapes) - 1)
            self._check(rendering.text, self._turns(rendering, pieces, outline), words, shapes)
        except Uncertain as error:
            return replace(outline, doubt=str(error))
        return outline

    def _header_in(self, printed: str, number: int, shapes: tuple[Shape, ...]) -> tuple[_Header, int]:
        """Choose the header of message `number`, from what the template printed for it in a made-up conversation."""
        after_user, after_tool = self._headers
        follows_tool = number > 0 and shapes[number - 1].role not in ("user", "system", "developer", "assistant")
        opening = printed.partition(f"Zq{number}")[0]
        for header in (after_tool, after_user) if follows_tool else (after_user,):
            if header.fixed and printed.startswith(header.fixed):
                return header, 0
            if header.fixed and header.fixed in opening:
                return header, printed.count(header.fixed)  # something precedes it, such as a default system message
        if number == 0 and not after_user.fixed:
            # The first pass of the loop may print a preamble. It does so before a user's message too.
            preamble = _common_start([self._atom.findall(text) for text in (opening, self._first_piece)])
            return _Header("".join(preamble), after_user.optional), 0
        usual = after_tool if follows_tool else after_user
        if usual.fixed and not follows_tool and opening.strip() and shapes[number - 1].role != "assistant":
            raise Uncertain("an assistant's turn does not start with the template's usual header")
        # The turn continues an earlier one, or its header was printed with the message before it.
        return _Header("", () if usual.fixed else usual.optional), 0

    def _check(self, text: str, turns: Turns, words: list[tuple[int, str, int]], shapes: tuple[Shape, ...]) -> None:
        spans = [(start, stop, number) for number, turn in turns.items() for start, stop in turn]
        for number, kind, position in words:
            owner = next((owner for start, stop, owner in spans if start <= position < stop), None)
            if shapes[number].role != "assistant" and owner is not None:
                raise Uncertain(f"the template prints message {number + 1} inside an assistant's turn")
            is_untagged = self.template.has_tags and owner is None and kind == samples.REASONING
            if shapes[number].role == "assistant" and owner != number and not is_untagged:
                raise Uncertain(f"the template does not print message {number + 1} in a loop over the messages")
        header = self._headers[0].fixed
        if header.strip() and not self.template.has_tags and any(text.endswith(header, *span[:2]) for span in spans):
            raise Uncertain("the template prints a generation prompt inside an assistant's turn")
        if any(samples.TOOLS_WORD in text[start:stop] for start, stop, _ in spans):
            raise Uncertain("the template prints the list of tools inside an assistant's turn")


def _by_message(rendering: Rendering, assistants: list[int]) -> dict[int, Piece]:
    """Return the piece of each assistant's message that printed anything."""
    pieces = [piece for piece in rendering.pieces if piece.role == "assistant"]
    numbered = {piece.index: piece for piece in pieces if piece.index is not None}
    if len(numbered) == len(pieces):
        return numbered
    if len(pieces) != len(assistants):
        raise Uncertain("the template merges or repeats the assistant's messages")
    return dict(zip(assistants, pieces, strict=True))


def _piece_of(rendering: Rendering | None, shapes: tuple[Shape, ...], number: int) -> Piece | None:
    if rendering is None:
        return None
    try:
        return _by_message(rendering, [n for n, shape in enumerate(shapes) if shape.role == "assistant"]).get(number)
    except Uncertain:
        return None


def _tagged_turns(rendering: Rendering, pieces: dict[int, Piece]) -> Turns:
    """Give each `{% generation %}` block to the last assistant's message that began before the block ends."""
    turns: Turns = {}
    for span in rendering.tagged:
        earlier = [number for number, piece in pieces.items() if piece.spans[0][0] < span[1]]
        if earlier:
            turns.setdefault(earlier[-1], []).append(span)
    return turns


def _common_start(lists: list[list[str]]) -> list[str]:
    common = []
    for atoms in zip(*lists, strict=False):
        if len(set(atoms)) > 1:
            break
        common.append(atoms[0])
    return common


def _left_out(shapes: tuple[Shape, ...], printed: set[tuple[int, str]]) -> set[str]:
    missing = set()
    for number, shape in enumerate(shapes):
        if shape.content in ("text", "parts") and (number, samples.CONTENT) not in printed:
            missing.add(f"the text of {shape.role} messages")
        if shape.has_reasoning and (number, samples.REASONING) not in printed:
            missing.add("reasoning")
        if shape.calls and (number, samples.CALL) not in printed:
            missing.add("tool calls")
    return missing
