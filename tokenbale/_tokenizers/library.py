"""Run a described tokenizer with the library that it belongs to."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from importlib import metadata

from tokenbale._model.ragged import Ints
from tokenbale._tokenizers.definition import SENTENCEPIECE, TIKTOKEN
from tokenbale._tokenizers.kinds.base import Engine, require_library
from tokenbale._tokenizers.kinds.huggingface import HuggingFaceEngine
from tokenbale._tokenizers.kinds.sentencepiece import SentencePieceEngine
from tokenbale._tokenizers.kinds.tiktoken import TiktokenEngine

_ENGINES: dict[str, Callable[[bytes, str, bool], Engine]] = {
    "tokenizers": HuggingFaceEngine,
    "sentencepiece": SentencePieceEngine,
    "tiktoken": TiktokenEngine,
}
# No token can match this, because JSON escapes the quotes inside a token.
_MODEL_TYPE = re.compile(f'"type": ?"({SENTENCEPIECE}|{TIKTOKEN})"'.encode())


@lru_cache(maxsize=1)
def name_for(data: bytes) -> str:
    """Return the name of the library that runs this tokenizer, without parsing its JSON."""
    match = _MODEL_TYPE.search(data)
    return match[1].decode().lower() if match else "tokenizers"


def version_for(data: bytes, where: str) -> str:
    name = name_for(data)
    require_library(name, where)
    return metadata.version(name)


class Codec:
    """Encodes with nothing added, truncated or padded. `special_as_text` treats special-token strings as text."""

    def __init__(self, data: bytes, where: str, special_as_text: bool = True) -> None:
        self._engine = _ENGINES[name_for(data)](data, where, special_as_text)

    def encode(self, texts: Sequence[str]) -> list[Ints]:
        """Return the ids of each text, as int64."""
        return self._engine.encode(texts)

    def decode(self, rows: Sequence[Ints]) -> list[str]:
        """Return the text of each row, special tokens included."""
        return self._engine.decode(rows)
