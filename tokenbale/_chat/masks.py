"""Encodes rendered conversations, and turns their trained spans of text into one flag for each token.

tokenizers 1.x gives no offsets, so the tokens' own bytes place the spans. A token is trained if any of it is.
"""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tokenbale._chat.guarding import GUARD, Guard
from tokenbale._model.ragged import Ints, Ragged, gather, offsets_of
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
    texts = [item.text.encode() if item.ids is None else item.text.replace(GUARD, "").encode() for item in items]
    ids = tokenizer.encode(_as_arrow([text if item.ids is None else b"" for item, text in zip(items, texts)]))  # noqa: B905
    if any(item.ids is not None for item in items):
        rows = [ids.slice(n, n + 1).values if item.ids is None else item.ids for n, item in enumerate(items)]
        ids = Ragged.from_lengths(np.concatenate(rows).astype(tokenizer.dtype), list(map(len, rows)))
    table = tokenizer.token_bytes
    starts, stops = table.offsets[ids.values], table.offsets[1:][ids.values]
    spelled, places = gather(table.values, starts, stops).tobytes(), offsets_of(stops - starts)
    bounds = places[ids.offsets].tolist()
    edges: list[int] = []
    for number, (item, text) in enumerate(zip(items, texts, strict=True)):
        start, stop = bounds[number], bounds[number + 1]
        if not item.edges:
            continue
        if item.edges == [0, len(item.text)]:
            edges += (start, stop)
        elif stop - start == len(text) and spelled.startswith(text, start):
            edges += _byte_edges(item, start)
        else:
            tokens = slice(*ids.offsets[number : number + 2])
            encode_texts = _plain_encoder(tokenizer) if item.ids is None else guard.encode
            edges += _changed_edges(item, ids.values[tokens], places[tokens], stop, spelled, encode_texts, table, guard)
    return ids, _flags(places, np.array(edges, np.int64))


def _as_arrow(texts: list[bytes]) -> pa.Array:
    buffers = [None, pa.py_buffer(offsets_of(list(map(len, texts)))), pa.py_buffer(b"".join(texts))]
    return pa.Array.from_buffers(pa.large_string(), len(texts), buffers)


def _plain_encoder(tokenizer: Tokenizer) -> Callable[[list[str]], list[Ints]]:
    def encode_texts(texts: list[str]) -> list[Ints]:
        ids = tokenizer.encode(_as_arrow([text.encode() for text in texts]))
        return np.split(ids.values, ids.offsets[1:-1])

    return encode_texts


def _byte_edges(item: Rendered, position: int) -> list[int]:
    if item.ids is None and item.text.isascii():
        return [position + edge for edge in item.edges]
    edges, done = [], 0
    for edge in item.edges:
        position += len(item.text[done:edge].replace(GUARD, "").encode())
        edges.append(position)
        done = edge
    return edges


def _changed_edges(
    item: Rendered,
    ids: Ints,
    places: Ints,
    stop: int,
    spelled: bytes,
    encode_texts: Callable[[list[str]], list[Ints]],
    table: Ragged,
    guard: Guard,
) -> list[int]:
    """Place the edges in a text that the tokenizer changed, such as by normalizing it or by adding a space.

    The text from the last special token up to each edge is encoded again. Its tokens' bytes must start what the
    whole text's tokens spell from that special token on. The edge lies where they end.
    """
    matches = list(guard.pattern.finditer(item.text))
    found = np.flatnonzero(np.isin(ids, [guard.ids[match[0]] for match in matches]))
    anchors = [(0, int(places[0]) if len(places) else stop)]
    if ids[found].tolist() == [guard.ids[match[0]] for match in matches]:
        anchors += zip((match.start() for match in matches), places[found].tolist(), strict=True)
    positions = [position for position, _ in anchors]
    chosen = [anchors[max(bisect_left(positions, edge) - 1, 0)] for edge in item.edges]
    pieces = encode_texts([item.text[start:edge] for (start, _), edge in zip(chosen, item.edges, strict=True)])
    edges = []
    for (_, place), piece in zip(chosen, pieces, strict=True):
        piece_bytes = table.take(piece.astype(np.int64)).values.tobytes()
        if not spelled.startswith(piece_bytes, place, stop):
            piece_bytes = piece_bytes.rstrip()  # some special tokens swallow the space before them
        if not spelled.startswith(piece_bytes, place, stop):
            raise Misaligned(item.row)
        edges.append(place + len(piece_bytes))
    return edges


def _flags(places: Ints, edges: Ints) -> NDArray[np.bool_]:
    """Flag the tokens that overlap a span. Token `i` has the bytes from `places[i]` to `places[i + 1]`."""
    starts, stops = edges[0::2], edges[1::2]
    firsts = np.searchsorted(places, starts[stops > starts], "right") - 1
    ends = np.searchsorted(places, stops[stops > starts], "left")
    firsts[1:] = np.maximum(firsts[1:], ends[:-1])  # two spans may share a token
    cuts = np.concatenate([[0], np.stack([firsts, ends], axis=1).ravel(), [len(places) - 1]])
    return np.repeat(np.arange(len(cuts) - 1) % 2 == 1, np.diff(cuts))
