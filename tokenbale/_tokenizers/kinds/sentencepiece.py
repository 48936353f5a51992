"""A SentencePiece `.model` file, run by the sentencepiece library."""

import base64
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np

from tokenbale._model.ragged import Ints
from tokenbale._tokenizers.definition import SENTENCEPIECE, Definition
from tokenbale._tokenizers.kinds.base import AddedTokens, Described, document, library_errors, require_library

_SPACE = "\u2581"


def looks_like(data: bytes) -> bool:
    """Tell whether the bytes are a SentencePiece model.

    A model starts with its first piece: protobuf field 1, a length, and field 1 again.
    """
    return data[:1] == b"\n" and data[2:3] == b"\n" and b"\x15" in data[3:132]


def describe(data: bytes, where: str) -> Described:
    """Describe a model. The description holds the whole file, which is what encodes."""
    processor = _load(data, where)
    ids = range(processor.get_piece_size())
    with library_errors(where, "its pieces cannot be read", "Copy the file again."):
        pieces = processor.id_to_piece(list(ids))
    model = {
        "type": SENTENCEPIECE,
        "algorithm": "BPE" if _has_ranks_for_scores(processor) else "Unigram",
        "vocab": dict(zip(pieces, ids, strict=True)),
        "unk_id": processor.unk_id(),
        "byte_fallback": "<0x00>" in pieces and processor.is_byte(pieces.index("<0x00>")),
        "file": base64.b64encode(data).decode(),
    }
    specials = {pieces[n]: n for n in ids if processor.is_control(n) or processor.is_unknown(n)}
    normalizers = _observed_normalizers(processor)
    decoders: list[dict[str, Any]] = [{"type": "Replace", "pattern": {"String": _SPACE}, "content": " "}]
    if processor.normalize("a").startswith(_SPACE):
        normalizers.append({"type": "Prepend", "prepend": _SPACE})
        decoders += [{"type": "Fuse"}, {"type": "Strip", "content": " ", "start": 1, "stop": 0}]
    described = document(
        model,
        specials,
        normalizer={"type": "Sequence", "normalizers": normalizers},
        decoder={"type": "Sequence", "decoders": decoders},
    )
    eos, bos = (number if number >= 0 else None for number in (processor.eos_id(), processor.bos_id()))
    if where.endswith("sentencepiece.bpe.model"):
        return Described(described, eos, bos, (_FAIRSEQ,))
    return Described(described, eos, bos)


_FAIRSEQ = (
    "These are SentencePiece's own ids. Models that ship a sentencepiece.bpe.model, such as XLM-R and NLLB, "
    "usually number the tokens differently. To get their ids, use the model's tokenizer.json."
)


def _has_ranks_for_scores(processor: Any) -> bool:
    """Tell whether the model is BPE.

    BPE scores its pieces by rank, and Unigram by the logarithm of their probability.
    """
    return all(processor.get_score(number).is_integer() for number in range(processor.get_piece_size()))


def _observed_normalizers(processor: Any) -> list[dict[str, Any]]:
    """Name what the model's normalizer does to a few texts, so that it can be compared with others."""
    steps: list[dict[str, Any]] = []
    if "fi" in processor.normalize("\ufb01"):
        steps.append({"type": "NFKC"})
    if "a" in processor.normalize("A"):
        steps.append({"type": "Lowercase"})
    if _SPACE * 2 not in processor.normalize("a  b"):
        steps.append({"type": "Replace", "pattern": {"Regex": " {2,}"}, "content": " "})
    return steps


def _load(data: bytes, where: str) -> Any:
    sentencepiece = require_library("sentencepiece", where)
    with library_errors(where, "sentencepiece cannot load it", "Copy the file again."):
        return sentencepiece.SentencePieceProcessor(model_proto=data)


class SentencePieceEngine:
    def __init__(self, data: bytes, where: str, special_as_text: bool) -> None:
        definition = Definition.parse(data, where)
        self._where = where
        with library_errors(where, "it holds no SentencePiece model", "Give the original .model file."):
            model = base64.b64decode(definition.model["file"])
        self._processor = _load(model, where)
        self._added = AddedTokens(definition.added_tokens, special_as_text)
        # The library decodes a control token to nothing, and does not know those that other files add.
        self._spelled_here = self._added.strings.keys() - {definition.unknown_id}

    def encode(self, texts: Sequence[str]) -> list[Ints]:
        with library_errors(self._where, "sentencepiece cannot encode a text with it", "Use another tokenizer."):
            return [self._encode(text) for text in texts]

    def _encode(self, text: str) -> Ints:
        ids: list[int] = []
        for piece in self._added.split(text):
            ids += [piece] if isinstance(piece, int) else self._processor.encode(piece)
        return np.array(ids, np.int64)

    def decode(self, rows: Sequence[Ints]) -> list[str]:
        with library_errors(self._where, "sentencepiece cannot decode with it", "Give the tokenizer of these ids."):
            return [self._decode(row.tolist()) for row in rows]

    def _decode(self, ids: list[int]) -> str:
        texts: list[str] = []
        for is_added, run in groupby(ids, self._spelled_here.__contains__):
            if is_added:
                texts += map(self._added.strings.__getitem__, run)
            else:
                texts.append(self._processor.decode(list(run)))
        return "".join(texts)
