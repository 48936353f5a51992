"""Turns a table of conversations into token ids and the mask of the tokens that are trained."""

import hashlib
import json
import re
import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from importlib.metadata import version
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tokenbale._base import skips
from tokenbale._base.errors import DataError
from tokenbale._chat import masks
from tokenbale._chat.conversations import Conversation, Malformed, conversation_of, is_switched_off, read_rows
from tokenbale._chat.counts import ChatCounts
from tokenbale._chat.finding import TOOL_TEMPLATE, TemplateSource, find_template, from_record, token_variables
from tokenbale._chat.guarding import Guard
from tokenbale._chat.rendering.budget import LimitReached
from tokenbale._chat.rendering.sandbox import TODAY
from tokenbale._chat.rendering.template import FIX, Refused, Template
from tokenbale._chat.trial import require_usable
from tokenbale._chat.turns import MARKER, TurnFinder, Uncertain
from tokenbale._model.config import ChatRecord
from tokenbale._model.ragged import Ints, Ragged
from tokenbale._tokenizers.tokenizer import Tokenizer

_BATCH_CHARACTERS = 1 << 20
_UNCERTAIN_FIX = (
    "Put {% generation %} and {% endgeneration %} around the assistant's text in the template and give it with "
    "--chat-template, or train on every token with --train-on all."
)


@dataclass(frozen=True)
class Encoded:
    ids: Ragged  # one row for each conversation that was kept
    trained: NDArray[np.bool_]  # one flag for each of `ids.values`
    rows: Ints  # the table's rows that were kept
    counts: ChatCounts


@dataclass(frozen=True, repr=False)
class ChatEncoder:
    """Safe to share between threads and to pickle. `make_encoder` makes one."""

    tokenizer: Tokenizer  # set to encode special-token strings as their ids
    template: TemplateSource
    variables: tuple[tuple[str, str], ...]
    train_on: str
    special_tokens: str  # what becomes of special-token strings in a message: "text" or "ids"
    guarded: tuple[tuple[str, int], ...] = ()  # those strings, with their ids

    def __repr__(self) -> str:
        return self.key

    @property
    def record(self) -> ChatRecord:
        sources = self.template.default + (self.template.tool_use or "")
        variables = {name: value for name, value in self.variables if name in sources}
        if "strftime_now" in sources:
            variables["date"] = TODAY.date().isoformat()
        if self.template.tool_use is not None:
            variables[TOOL_TEMPLATE] = self.template.tool_use
        return ChatRecord(self.template.default, self.train_on, variables)

    @property
    def key(self) -> str:
        """States all that the output depends on, apart from the version of tokenbale."""
        template = hashlib.sha256(json.dumps([self.record.template, self.record.variables]).encode()).hexdigest()
        return (
            f"ChatEncoder(tokenizer={self.tokenizer.record.hash}, template={template}, train_on={self.train_on}, "
            f"special_tokens={self.special_tokens}, tokenizers={self.tokenizer.library_version}, "
            f"jinja2={version('jinja2')})"
        )

    @property
    def prints_documents(self) -> bool:
        """Whether the template uses the variable `documents`, as those for retrieval do."""
        return bool(re.search(r"\{[{%][^{}]*\bdocuments\b", self.template.default + (self.template.tool_use or "")))

    def missing_markers(self) -> list[str]:
        """Return the template's markers, such as `<|im_end|>`, for which the tokenizer has no token."""
        finder = _finder(
            self.template.default, self.variables, tuple(self.tokenizer.special_strings), self.template.where
        )
        tokens = set(self.tokenizer.definition.tokens.values())
        markers = dict.fromkeys(re.findall(MARKER, finder.plain_text))
        return [marker for marker in markers if marker not in tokens and "think" not in marker.lower()]

    def encode(
        self, table: pa.Table, columns: tuple[str, ...], locate: Callable[[int], str], skip_broken: bool
    ) -> Encoded:
        """Encode the conversations in `columns`. `locate` names the file and line of one of the table's rows."""
        batch = _Batch(self, locate)
        try:
            rows = read_rows(table, columns)
        except UnicodeDecodeError:
            raise DataError(
                locate(0), "this conversation or a later one is not UTF-8", "Save the file as UTF-8."
            ) from None
        for number, row in enumerate(rows):
            try:
                batch.add(number, conversation_of(row, columns))
            except (Malformed, Refused) as error:
                problem = str(error) if isinstance(error, Malformed) else f"the chat template refuses it: {error}"
                if not skip_broken:
                    fix = "Correct the conversation, or skip such conversations with --on-error skip."
                    raise DataError(locate(number), problem, fix) from None
                skips.record(locate(number), problem)
            except Uncertain as error:
                problem = f"the assistant's turns cannot be found with certainty, because {error}"
                raise DataError(locate(number), problem, _UNCERTAIN_FIX) from None
            except LimitReached as error:
                fix = "Shorten the conversation, or give another template with --chat-template."
                raise DataError(locate(number), f"the chat template {error}", fix) from None
        return batch.finish()


def make_encoder(
    tokenizer: Tokenizer,
    chat_template: str | None = None,
    train_on: str = "assistant",
    special_tokens: str = "text",
    earlier: ChatRecord | None = None,
) -> ChatEncoder:
    """Find the template and try it out, so that a faulty one stops the run before any data is read.

    `earlier` is the record of the dataset that the run appends to. Its template is used unless another is named.
    """
    template, recorded_tokens = from_record(earlier) if earlier else (None, {})
    if template is None or chat_template is not None:
        template = find_template(tokenizer, chat_template)
    variables = tuple(sorted((token_variables(tokenizer) | recorded_tokens).items()))
    specials = tuple(tokenizer.special_strings)
    finder = _finder(template.default, variables, specials, template.where)
    require_usable(finder, template.where, "eos_token" in dict(variables))
    if template.tool_use is not None:
        _finder(template.tool_use, variables, specials, template.where)
    guarded = dict(tokenizer.special_strings)
    # Some tokenizers, such as DeepSeek's, do not call the markers of their turns special.
    for marker in re.findall(MARKER, finder.plain_text):
        if marker in tokenizer.definition.added_ids and "think" not in marker.lower():
            guarded[marker] = tokenizer.definition.added_ids[marker]
    as_ids = tokenizer.with_special_tokens("ids")
    return ChatEncoder(as_ids, template, variables, train_on, special_tokens, tuple(guarded.items()))


_loading = threading.Lock()


def _finder(source: str, variables: tuple[tuple[str, str], ...], specials: tuple[str, ...], where: str) -> TurnFinder:
    with _loading:
        try:
            return _compile(source, variables, specials, where)
        except LimitReached as error:
            raise DataError(where, f"the chat template {error}", FIX) from None


@lru_cache(maxsize=4)
def _compile(source: str, variables: tuple[tuple[str, str], ...], specials: tuple[str, ...], where: str) -> TurnFinder:
    """Compile a template once in each process, however many tasks bring it."""
    return TurnFinder(Template(source, dict(variables), where), specials)


@lru_cache(maxsize=2)
def _guard(tokenizer: Tokenizer, strings: tuple[tuple[str, int], ...]) -> Guard:
    return Guard(tokenizer, dict(strings))


@dataclass
class _Batch:
    """Collects rendered conversations, and encodes them about a million characters at a time."""

    encoder: ChatEncoder
    locate: Callable[[int], str]
    waiting: list[masks.Rendered] = field(default_factory=list)
    characters: int = 0
    rows: list[int] = field(default_factory=list)
    results: list[tuple[Ragged, NDArray[np.bool_]]] = field(default_factory=list)
    tallies: Counter[str] = field(default_factory=Counter)
    left_out: Counter[str] = field(default_factory=Counter)
    special_strings: Counter[str] = field(default_factory=Counter)

    def __post_init__(self) -> None:
        encoder = self.encoder
        template = self.encoder.template
        settings: tuple[Any, ...] = (encoder.variables, tuple(encoder.tokenizer.special_strings), template.where)
        self.finder = _finder(template.default, *settings)
        self.tool_finder = self.finder if template.tool_use is None else _finder(template.tool_use, *settings)
        self.guard = _guard(encoder.tokenizer, encoder.guarded)

    def add(self, row: int, conversation: Conversation) -> None:
        finder = self.finder if conversation.tools is None else self.tool_finder
        # This comes first because it may parse JSON text, in which an escape can hide a special-token string.
        conversation.messages = finder.dialect.adapt(conversation.messages)
        strings = self.guard.count(conversation)
        is_guarded = bool(strings) and self.encoder.special_tokens == "text"
        if is_guarded:
            conversation = self.guard.protect(conversation)
        if conversation.variables:
            finder = finder.with_variables(json.dumps(conversation.variables, default=str))
        rendering, outline = finder.render(conversation)
        text = rendering.text
        if self.encoder.train_on == "all":
            edges = [0, len(text)]
        else:
            spans = finder.trained(conversation, rendering, outline, self._wanted(conversation))
            edges = [edge for span in spans for edge in span]
            if edges != sorted(edges):
                raise Uncertain("the template prints the assistant's messages out of order")
        ids = self.guard.encode([text])[0] if is_guarded else None

        # Nothing below raises, so a skipped conversation is not counted.
        if strings:
            self.special_strings.update(strings)
        for what in outline.left_out | _inline_reasoning_left_out(conversation, text):
            self.left_out[what] += 1
        if outline.quotes_arguments:
            self.tallies["quoted_arguments"] += 1
        if not finder.ends_with_marker and edges and conversation.messages[-1]["role"] == "assistant":
            self.tallies["unended"] += 1
        self.rows.append(row)
        self.waiting.append(masks.Rendered(row, text, edges, ids))
        self.characters += len(text)
        if self.characters >= _BATCH_CHARACTERS:
            self._flush()

    def _wanted(self, conversation: Conversation) -> list[int]:
        """Return the numbers of the messages to train on."""
        turns = [
            (number, is_switched_off(message))
            for number, message in enumerate(conversation.messages)
            if message["role"] == "assistant" and number >= conversation.prompt_length
        ]
        if self.encoder.train_on == "last":
            turns = turns[-1:]
        return [number for number, is_off in turns if not is_off]

    def _flush(self) -> None:
        try:
            self.results.append(masks.encode(self.waiting, self.encoder.tokenizer, self.guard))
        except masks.Misaligned as error:
            problem = "the tokenizer changes the text at the edge of an assistant's turn, so the mask is not certain"
            fix = "Remove the conversation, or train on every token with --train-on all."
            raise DataError(self.locate(error.row), problem, fix) from None
        self.waiting, self.characters = [], 0

    def finish(self) -> Encoded:
        self._flush()
        ids = Ragged.join([ids for ids, _ in self.results])
        trained = np.concatenate([flags for _, flags in self.results])
        before = np.searchsorted(np.flatnonzero(trained), ids.offsets)
        counts = ChatCounts(
            conversations=len(ids),
            untrained=int((np.diff(before) == 0).sum()),
            unended=self.tallies["unended"],
            quoted_arguments=self.tallies["quoted_arguments"],
            left_out=dict(self.left_out),
            special_strings=dict(self.special_strings),
        )
        return Encoded(ids, trained, np.array(self.rows, np.int64), counts)


def _inline_reasoning_left_out(conversation: Conversation, text: str) -> set[str]:
    """Notice reasoning that was written into the content as `<think>...</think>` and is missing from the text."""
    for message in conversation.messages:
        content = message.get("content")
        if message["role"] == "assistant" and type(content) is str and "</think>" in content:
            reasoning = content.partition("</think>")[0].rpartition("<think>")[2].strip()
            if reasoning not in text:
                return {"reasoning"}
    return set()
