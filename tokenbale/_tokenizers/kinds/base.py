"""What the kinds of tokenizer share."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Protocol

from tokenbale._base.errors import DataError, UsageError
from tokenbale._model.ragged import Ints
from tokenbale._tokenizers.canonical import canonical
from tokenbale._tokenizers.definition import FIELDS

BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}


class Engine(Protocol):
    """A loaded tokenizer. It adds, truncates and pads nothing."""

    def encode(self, texts: Sequence[str]) -> list[Ints]:
        """Return the ids of each text."""

    def decode(self, rows: Sequence[Ints]) -> list[str]:
        """Return the text of each row, special tokens included."""


@dataclass(frozen=True)
class Described:
    """A tokenizer in the form of a `tokenizer.json`, and what its own file says besides."""

    data: bytes
    eos: int | None = None
    bos: int | None = None
    warnings: tuple[str, ...] = ()
    is_converted: bool = True  # False for a file that was a tokenizer.json already


def document(model: dict[str, Any], specials: Mapping[str, int], **parts: Any) -> bytes:
    """Return a `tokenizer.json` with this model, these special tokens and the given other parts."""
    flags = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False, "special": True}
    added = [{"id": specials[token], "content": token, **flags} for token in sorted(specials, key=specials.__getitem__)]
    return canonical(dict.fromkeys(FIELDS) | parts | {"version": "1.0", "added_tokens": added, "model": model})


def split_by(pattern: str) -> dict[str, Any]:
    """Return the pre-tokenizer of a byte-level BPE that splits text by `pattern`."""
    split = {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False}
    return {"type": "Sequence", "pretokenizers": [split, BYTE_LEVEL | {"use_regex": False}]}


def require_library(name: str, where: str) -> Any:
    """Import an optional library. Its extra has the same name."""
    try:
        return import_module(name)
    except ImportError:
        raise UsageError(
            f"{where}: this tokenizer needs {name}, which is missing. Install it with: pip install 'tokenbale[{name}]'"
        ) from None


@contextmanager
def library_errors(where: str, problem: str, fix: str) -> Iterator[None]:
    """Turn what a library raises into a DataError that quotes it."""
    try:
        yield
    except (MemoryError, DataError):
        raise
    except BaseException as error:
        # The libraries raise bare Exceptions, and a Rust panic is not even one of those.
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        raise DataError(where, f"{problem} ({str(error)[:300]})", fix) from None


class AddedTokens:
    """Finds the strings of added tokens in a text, for libraries that do not do so themselves."""

    def __init__(self, tokens: list[dict[str, Any]], special_as_text: bool) -> None:
        self.strings = {token["id"]: token["content"] for token in tokens}
        found = [token for token in tokens if not (special_as_text and token.get("special"))]
        self._ids: dict[str, int] = {token["content"]: token["id"] for token in found if token["content"]}
        self._pattern = re.compile("(" + "|".join(map(re.escape, sorted(self._ids, key=len, reverse=True))) + ")")

    def split(self, text: str) -> list[str | int]:
        """Return the text as stretches of plain text and ids of added tokens, in order."""
        if not self._ids:
            return [text]
        return [self._ids.get(piece, str(piece)) for piece in self._pattern.split(text)]
