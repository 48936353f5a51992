"""Encodes rendered conversations, and turns their trained spans of text into one flag for each token.

tokenizers 1.x gives no offsets, so the tokens' own bytes place the spans. A token is trained if any of it is.
"""

from bisect import bisect_left
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tokenbale._chat.guarding import GUARD, Guard
from tokenbale._model.ragged import Ints, Ragged, offsets_of
from tokenbale._tokenizers.tokenizer import Tokenizer


@dataclass(slots=True)
class Rendered:
    row: int  # in the table
    text: str
    edges: list[int]  # the start and the stop of each trained span, in characters and in order
    ids: Ints | None = None  # set if the text holds guards, since it is then encoded by itself


class Misaligned(Exception):
    def __init__(self, row: int) -> None:
        self.row = row


def encode(items: list[Rendered], tokenizer: Tokenizer, guard: Guard) -> tuple[Ragged, NDArray[np.bool_]]:
    """Return the ids of each text, and whether each id is trained. Raises Misaligned."""
    texts = [item.text.encode() if item.ids is None else b"" for item in items]
    ids = _encode(tokenizer, texts)
    if any(item.ids is not None for item in items):
        rows = [row if item.ids is None else item.ids for item, row in zip(items, _rows(ids), strict=True)]
        ids = Ragged.from_lengths(np.concatenate(rows).astype(tokenizer.dtype), list(map(len, rows)))
    spelled = tokenizer.token_bytes.take(ids.values.astype(np.int64))
    data = spelled.values.tobytes()
    bounds = spelled.offsets[ids.offsets].tolist()
    edges: list[int] = []
    for number, (item, text) in enumerate(zip(items, texts, strict=True)):
        start, stop = bounds[number], bounds[number + 1]
        if item.ids is not None:
            text = item.text.replace(GUARD, "").encode()
        if item.edges == [0, len(item.text)]:
            edges += (start, stop)
        elif data[start:stop] == text:
            edges += [start + edge for edge in _byte_edges(item)]
        elif item.edges:
            row = ids.slice(number, number + 1).values
            edges += [start + edge for edge in _changed_edges(item, row, tokenizer, guard)]
    return ids, _flags(spelled.offsets, np.array(edges, np.int64))


def _encode(tokenizer: Tokenizer, texts: list[bytes]) -> Ragged:
    buffers = [None, pa.py_buffer(offsets_of(list(map(len, texts)))), pa.py_buffer(b"".join(texts))]
    return tokenizer.encode(pa.Array.from_buffers(pa.large_string(), len(texts), buffers))


def _rows(ids: Ragged) -> list[Ints]:
    return [ids.values[start:stop] for start, stop in pairwise(ids.offsets.tolist())]


def _byte_edges(item: Rendered) -> list[int]:
    if item.ids is None and item.text.isascii():
        return item.edges
    edges, size = [], 0
    for start, stop in pairwise([0, *item.edges]):
        size += len(item.text[start:stop].replace(GUARD, "").encode())
        edges.append(size)
    return edges


def _changed_edges(item: Rendered, ids: Ints, tokenizer: Tokenizer, guard: Guard) -> list[int]:
    """Place the edges in a text that the tokenizer changed, such as by normalizing it or by adding a space.

    The text from the last special token up to each edge is encoded again. What its tokens spell must be the start of
    what the whole text's tokens spell from that special token on. The edge lies where it ends.
    """
    spelled = tokenizer.token_bytes.take(ids.astype(np.int64))
    positions, places = [0], [0]  # of each special token: in the text, and in what the tokens spell
    matches = list(guard.pattern.finditer(item.text))
    expected = [guard.ids[match[0]] for match in matches]
    found = np.flatnonzero(np.isin(ids, list(set(expected))))
    if ids[found].tolist() == expected:
        positions += [match.start() for match in matches]
        places += spelled.offsets[found].tolist()
    anchors = [max(bisect_left(positions, edge) - 1, 0) for edge in item.edges]
    texts = [item.text[positions[anchor] : edge] for anchor, edge in zip(anchors, item.edges, strict=True)]
    if item.ids is None:
        pieces = _encode(tokenizer, [text.encode() for text in texts])
    else:
        pieces = Ragged.join([Ragged.from_lengths(row, [len(row)]) for row in guard.encode(texts)])
    respelled = tokenizer.token_bytes.take(pieces.values.astype(np.int64))
    data, piece_data = spelled.values.tobytes(), respelled.values.tobytes()
    edges = []
    for anchor, (start, stop) in zip(anchors, pairwise(respelled.offsets[pieces.offsets].tolist()), strict=True):
        piece = piece_data[start:stop]
        if not data.startswith(piece, places[anchor]):
            piece = piece.rstrip()  # some special tokens swallow the space before them
        if not data.startswith(piece, places[anchor]):
            raise Misaligned(item.row)
        edges.append(places[anchor] + len(piece))
    return edges


def _flags(places: Ints, edges: Ints) -> NDArray[np.bool_]:
    """Flag the tokens that overlap a span. Token `i` has the bytes from `places[i]` to `places[i + 1]`."""
    starts, stops = edges[0::2], edges[1::2]
    firsts = np.searchsorted(places, starts[stops > starts], "right") - 1
    ends = np.searchsorted(places, stops[stops > starts], "left")
    firsts[1:] = np.maximum(firsts[1:], ends[:-1])  # two spans may share a token
    cuts = np.concatenate([[0], np.stack([firsts, ends], axis=1).ravel(), [len(places) - 1]])
    return np.repeat(np.arange(len(cuts) - 1) % 2 == 1, np.diff(cuts))
