"""Judge whether a tokenizer made some ids. The right one encodes their decoded text to the same ids."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from tokenbale._model.ragged import Ints, Ragged, ramp
from tokenbale._tokenizers.library import Codec

STRETCH_TOKENS = 512
SHORT_PIECE = 8  # too short to leave its edges out
_MOST_STRETCHES = 1000


def sample_stretches(rows: Ragged, tokens: int) -> list[Ints]:
    """Return about `tokens` ids, as short stretches that are spread evenly over the rows."""
    counts = np.maximum(rows.lengths // STRETCH_TOKENS, rows.lengths > 1)
    starts = np.repeat(rows.offsets[:-1], counts) + ramp(counts) * STRETCH_TOKENS
    stops = np.minimum(starts + STRETCH_TOKENS, rows.offsets[np.searchsorted(rows.offsets, starts, "right")])
    step = max(int((stops - starts).sum()) // tokens, 1)
    pieces = zip(starts[::step][:_MOST_STRETCHES].tolist(), stops[::step].tolist(), strict=False)
    return [rows.values[start:stop].astype(np.int64) for start, stop in pieces if stop - start > 1]


def between_special_ids(rows: Iterable[Ints], special_ids: Sequence[int]) -> list[Ints]:
    """Return the stretches of two or more ids that hold no special token."""
    pieces = []
    for row in rows:
        first, *others = np.split(row, np.flatnonzero(np.isin(row, special_ids)))
        pieces += [first, *(piece[1:] for piece in others)]
    return [piece for piece in pieces if len(piece) > 1]


def shuffled(pieces: list[Ints]) -> list[Ints]:
    """Return pieces of the same lengths that hold the same ids in a random order."""
    ids = np.random.default_rng(0).permutation(np.concatenate(pieces))
    return np.split(ids, np.cumsum(list(map(len, pieces)))[:-1])


def count_lost(codec: Codec, pieces: list[Ints]) -> tuple[int, int]:
    """Decode the pieces and encode them again. Return how many ids do not come back, and how many were compared.

    A piece may start or end inside a word, so its edges do not count.
    """
    lost = compared = 0
    for piece, again in zip(pieces, codec.encode(codec.decode(pieces)), strict=True):
        inner = piece[2:-2] if len(piece) > SHORT_PIECE else piece
        lost += (Counter(inner.tolist()) - Counter(again.tolist())).total()
        compared += len(inner)
    return lost, compared
