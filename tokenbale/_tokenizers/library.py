"""The tokenizers library behind one face. Version 1 compiles a tokenizer; 0.2x sets attributes on it."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import tokenizers

from tokenbale._base.errors import DataError
from tokenbale._model.ragged import Ints

VERSION: str = tokenizers.__version__
_COMPILES = hasattr(tokenizers, "CompiledTokenizer")


@contextmanager
def _blaming(where: str, action: str, cure: str) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        # The library raises bare Exceptions, and a Rust panic is not even one of those.
        is_its_own = isinstance(error, Exception) or type(error).__name__ == "PanicException"
        if isinstance(error, MemoryError) or not is_its_own:
            raise
        raise DataError(where, f"tokenizers {VERSION} cannot {action} ({str(error)[:300]})", cure) from None


def parse(data: bytes, where: str) -> Any:
    """The library's tokenizer for a checked `tokenizer.json`."""
    text = data.decode("utf-8-sig")
    with _blaming(where, "load it", "Mend the file or, if a newer version saved it, upgrade tokenizers."):
        loaded = tokenizers.Tokenizer.from_str(text)
        if getattr(loaded.model, "dropout", None):
            # Dropout skips merges at random, so no two runs would agree.
            document = json.loads(text)
            document["model"]["dropout"] = None
            loaded = tokenizers.Tokenizer.from_str(json.dumps(document))
    return loaded


class Codec:
    """Encodes with nothing added, truncated or padded. `special_as_text` treats special-token strings as text."""

    def __init__(self, data: bytes, where: str, special_as_text: bool = True) -> None:
        self._where, self._special_as_text = where, special_as_text
        self._loaded = parse(data, where)
        with _blaming(where, "load it", "Mend the file, or try another version of tokenizers."):
            if _COMPILES:
                self._loaded.truncation = self._loaded.padding = None
                self._loaded = self._loaded.compile()
            else:
                self._loaded.no_truncation()
                self._loaded.no_padding()
                self._loaded.encode_special_tokens = special_as_text

    def encode(self, texts: Sequence[str]) -> list[Ints]:
        """The ids of each text, as int64."""
        with _blaming(self._where, "encode a text with it", "Use a tokenizer that covers this text."):
            if _COMPILES:
                encodings = self._loaded.encode_batch(
                    texts, add_special_tokens=False, encode_special_tokens=self._special_as_text
                )
                return [np.from_dlpack(encoding.ids_dlpack) for encoding in encodings]
            encodings = self._loaded.encode_batch_fast(texts, add_special_tokens=False)
            return [np.array(encoding.ids, np.int64) for encoding in encodings]

    def decode(self, rows: Sequence[Ints]) -> list[str]:
        with _blaming(self._where, "decode with it", "Mend its decoder."):
            if _COMPILES:
                return [self._loaded.decode(row.tolist(), skip_special_tokens=False) for row in rows]
            return list(self._loaded.decode_batch([row.tolist() for row in rows], skip_special_tokens=False))
