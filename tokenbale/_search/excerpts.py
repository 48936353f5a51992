"""Turns a few ids, and their place, into text that a person can read."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tokenbale._model.ragged import Ints, Ragged
from tokenbale._tokenizers.tokenizer import Tokenizer


@dataclass(frozen=True, eq=False)
class Speller:
    token_bytes: Ragged | None  # None shows the ids themselves
    adds_space: bool = False  # the tokenizer puts a space before each text, and decoding takes it off

    @staticmethod
    def of(tokenizer: Tokenizer | None) -> "Speller":
        return Speller(tokenizer.token_bytes, bool(tokenizer.stripped_prefix)) if tokenizer else Speller(None)

    @staticmethod
    def of_bytes() -> "Speller":
        """The speller for text that was never tokenized, whose bytes stand in for ids."""
        return Speller(Ragged(np.arange(256, dtype=np.uint8), np.arange(257)))

    def spell(self, ids: Ints) -> bytes:
        if self.token_bytes is None:
            return b"".join(b"%d " % token for token in ids.tolist())
        return self.token_bytes.take(ids.astype(np.int64)).values.tobytes()

    def tokens_for(self, characters: int) -> int:
        """Enough tokens for this many characters. In the worst case, a token is one byte of a character."""
        return characters // 7 if self.token_bytes is None else 4 * (characters + 1)

    def excerpt(self, ids: Ints, characters: int) -> str:
        """The start of the text, with "..." if more follows."""
        most = self.tokens_for(characters)
        text = self.spell(ids[:most]).decode(errors="replace")
        if self.adds_space:
            text = text.removeprefix(" ")
        return text[:characters] + "..." if len(text) > characters or len(ids) > most else text


def where(item: Mapping[str, Any]) -> str:
    """The place of a hit or an example, with what is known of its document."""
    text = f"{item['split']}, row {item['row']}, offset {item['offset']}"
    known = [f"{key.replace('_', ' ')} {item[key]}" for key in ("source", "source_row", "id") if item[key] is not None]
    return f"{text} ({', '.join(known)})" if known else text
