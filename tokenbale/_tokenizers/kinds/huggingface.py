"""A `tokenizer.json`, run by the tokenizers library. Version 1 compiles a tokenizer; 0.2x sets attributes on it."""

import json
import re
from collections.abc import Sequence

import numpy as np
import tokenizers

from tokenbale._model.ragged import Ints
from tokenbale._tokenizers.kinds.base import library_errors

_COMPILES = hasattr(tokenizers, "CompiledTokenizer")
_CANNOT = f"tokenizers {tokenizers.__version__} cannot"
_DROPOUT = re.compile(r'"dropout"\s*:\s*\d')


class HuggingFaceEngine:
    def __init__(self, data: bytes, where: str, special_as_text: bool) -> None:
        self._where, self._special_as_text = where, special_as_text
        fix = "Fix the file or, if a newer version saved it, upgrade tokenizers."
        with library_errors(where, f"{_CANNOT} load it", fix):
            self._loaded = tokenizers.Tokenizer.from_str(_without_dropout(data.decode("utf-8-sig")))
            if _COMPILES:
                self._loaded.truncation = self._loaded.padding = None
                self._loaded = self._loaded.compile()
            else:
                self._loaded.no_truncation()
                self._loaded.no_padding()
                self._loaded.encode_special_tokens = special_as_text

    def encode(self, texts: Sequence[str]) -> list[Ints]:
        with library_errors(self._where, f"{_CANNOT} encode a text with it", "Use a tokenizer that covers this text."):
            if _COMPILES:
                encodings = self._loaded.encode_batch(
                    texts, add_special_tokens=False, encode_special_tokens=self._special_as_text
                )
                return [np.from_dlpack(encoding.ids_dlpack) for encoding in encodings]
            encodings = self._loaded.encode_batch_fast(texts, add_special_tokens=False)
            return [np.array(encoding.ids, np.int64) for encoding in encodings]

    def decode(self, rows: Sequence[Ints]) -> list[str]:
        with library_errors(self._where, f"{_CANNOT} decode with it", "Fix the `decoder` in its tokenizer.json."):
            if _COMPILES:
                return [self._loaded.decode(row.tolist(), skip_special_tokens=False) for row in rows]
            return list(self._loaded.decode_batch([row.tolist() for row in rows], skip_special_tokens=False))


def _without_dropout(text: str) -> str:
    """Switch BPE dropout off. It skips merges at random, so no two runs would agree."""
    if not _DROPOUT.search(text):
        return text
    document = json.loads(text)
    if "dropout" not in document["model"]:  # the match was the token "dropout" and its id
        return text
    document["model"]["dropout"] = None
    return json.dumps(document)
