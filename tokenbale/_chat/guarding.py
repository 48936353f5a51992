"""Keeps the special-token strings in a message from becoming special tokens, so that no text can forge a turn.

Before rendering, each such string gets GUARD after its first character. In the rendered text, only the template's own
special tokens are then whole. They are renamed, the guards are removed, and a copy of the tokenizer that knows its
special tokens only by the new names encodes the text. So all other ids are those of the whole text.
"""

import json
import re
from collections import Counter
from functools import cached_property
from typing import Any

import numpy as np

from tokenbale._chat.conversations import Conversation, Malformed, is_parts
from tokenbale._model.ragged import Ints
from tokenbale._tokenizers.definition import Definition
from tokenbale._tokenizers.library import Codec
from tokenbale._tokenizers.tokenizer import Tokenizer

# Digits pass through JSON, `repr` and changes of case. With a single 9, two copies cannot overlap.
GUARD = "9041827365501838472610"


class Guard:
    def __init__(self, tokenizer: Tokenizer, strings: dict[str, int]) -> None:
        self._tokenizer = tokenizer
        self.ids = strings
        self._starts = sorted({string[0] for string in strings})
        longest_first = sorted(strings, key=len, reverse=True)
        # A string of one character is followed by its guard.
        choices = [
            re.escape(string) if len(string) > 1 else f"{re.escape(string)}(?!{GUARD})" for string in longest_first
        ]
        self.pattern = re.compile("|".join(choices) or "(?!)")
        self._new_names = {string: f"<{GUARD}:{number}>" for number, string in enumerate(longest_first)}

    def count(self, conversation: Conversation) -> Counter[str] | None:
        """Count the special-token strings in a conversation. Return None if there are none."""
        texts: list[str] = []
        for message in conversation.messages:
            content = message.get("content")
            if len(message) == 2 and type(content) is str:
                texts.append(content)
            else:
                _collect(message, texts)
        if conversation.tools or conversation.variables:
            _collect([conversation.tools, conversation.variables], texts)
        joined = "\n".join(texts)
        if GUARD in joined:
            raise Malformed(f"it holds the number {GUARD}, which tokenbale uses as a mark while rendering")
        if not any(start in joined for start in self._starts):
            return None
        return Counter(self.pattern.findall(joined)) or None

    def protect(self, conversation: Conversation) -> Conversation:
        """Return the conversation with a guard in each special-token string."""
        messages = [
            {key: value if key == "role" else self._guarded(value) for key, value in message.items()}
            for message in conversation.messages
        ]
        tools = self._guarded(conversation.tools)
        return Conversation(messages, tools, conversation.prompt_length, self._guarded(conversation.variables))

    def _guarded(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._guard_text(value)
        if isinstance(value, dict):
            return {self._guarded(key): self._guarded(item) for key, item in value.items()}
        if not isinstance(value, list):
            return value
        if _is_split_text(value):
            # A string may start in one part and end in the next, so every possible start is guarded.
            starts = {ord(start): start + GUARD for start in self._starts}
            return [{**self._guarded(part), "text": part["text"].translate(starts)} for part in value]
        return [self._guarded(item) for item in value]

    def _guard_text(self, text: str) -> str:
        pieces, done = [], 0
        while match := self.pattern.search(text, done):
            pieces.append(text[done : match.start() + 1])
            done = match.start() + 1
        return GUARD.join([*pieces, text[done:]])

    def encode(self, texts: list[str]) -> list[Ints]:
        """Encode rendered texts that hold guards. Raises Malformed."""
        codec, new_ids, old_ids = self._renamed
        rows = []
        for text in texts:
            strings = self.pattern.findall(text)
            names = [self._new_names[string] for string in strings]
            between = [piece.replace(GUARD, "") for piece in self.pattern.split(text)]
            (ids,) = codec.encode(["".join(a + b for a, b in zip(between, [*names, ""], strict=True))])
            places = np.searchsorted(new_ids, ids).clip(max=len(new_ids) - 1)
            ids = np.where(new_ids[places] == ids, old_ids[places], ids)
            expected = [self.ids[string] for string in strings if self.ids[string] != self._tokenizer.unknown_id]
            if ids[np.isin(ids, self._marker_ids)].tolist() != expected:
                raise Malformed("it holds a special-token string that this tokenizer cannot encode as plain text")
            rows.append(ids)
        return rows

    @cached_property
    def _marker_ids(self) -> Ints:
        return np.array([number for number in self.ids.values() if number != self._tokenizer.unknown_id], np.int64)

    @cached_property
    def _renamed(self) -> tuple[Codec, Ints, Ints]:
        """The copy of the tokenizer, the sorted ids of its added tokens, and the real id for each of those."""
        original = self._tokenizer.definition
        names = {name: self._new_names.get(name, name) for name in original.added_ids}
        tokens = [{**token, "content": names.get(token["content"], "")} for token in original.added_tokens]
        copy = Definition({**original.document, "added_tokens": tokens}, original.where)
        for token in tokens:
            token["id"] = copy.added_ids.get(token["content"], token["id"])
        pairs = np.array(sorted((copy.added_ids[new], original.added_ids[old]) for old, new in names.items()))
        codec = Codec(json.dumps(copy.document).encode(), original.where, special_as_text=False)
        return codec, pairs[:, 0].copy(), pairs[:, 1].copy()


def _is_split_text(value: list[Any]) -> bool:
    return len(value) > 1 and is_parts(value) and all(isinstance(part.get("text"), str) for part in value)


def _collect(value: Any, texts: list[str]) -> None:
    """Add every string in a JSON value to `texts`."""
    if isinstance(value, str):
        texts.append(value)
    elif isinstance(value, dict):
        texts += value
        for item in value.values():
            _collect(item, texts)
    elif isinstance(value, list):
        if _is_split_text(value):
            texts.append("".join(part["text"].strip() for part in value))
            value = [{**part, "text": ""} for part in value]
        for item in value:
            _collect(item, texts)
