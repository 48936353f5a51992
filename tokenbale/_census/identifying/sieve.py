"""Tell quickly, without parsing its JSON, that a vocabulary is unlikely to have made some ids.

A tokenizer seldom leaves two neighbours apart that together are one of its tokens. Under a wrong vocabulary,
the ids mean other tokens, and some neighbours do join.
"""

import json
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tokenbale._model.ragged import Ints, from_numpy, gather, offsets_of
from tokenbale.converters.shared.tables import json_values

_VOCAB = re.compile(rb'"vocab": ?([{\[])')
_MOST_DIGITS = 7


def _tokens(model: bytes) -> tuple[pa.Array, Ints]:
    """Return the tokens as JSON spells them, and their ids.

    Each entry is found by the `":` before its number. A token with quotes may be misread, which does no harm here.
    """
    match = _VOCAB.search(model)
    if match is None or match[1] == b"[":
        tokens = [entry[0] for entry in json.loads(model).get("vocab") or ()]
        return pa.array(tokens, pa.large_string()).cast(pa.large_binary()), np.arange(len(tokens))
    data = np.frombuffer(model + bytes(2 * _MOST_DIGITS), np.uint8)[match.end() :]
    colons = np.flatnonzero(data == ord(":"))
    spaced = bool(len(colons)) and bool(np.median(data[colons + 1]) == ord(" "))
    at = colons + 1 + spaced
    is_entry = (data[colons - 1] == ord('"')) & (data[at] - np.uint8(ord("0")) < 10)
    is_entry &= (data[colons - 2] != ord("\\")) | (data[colons - 3] == ord("\\"))
    colons, at = colons[is_entry], at[is_entry]
    ids, going = np.zeros(len(at), np.int64), np.ones(len(at), bool)
    for _ in range(_MOST_DIGITS):
        digits = data[at] - np.uint8(ord("0"))
        going &= digits < 10
        ids, at = np.where(going, ids * 10 + digits, ids), at + going
    starts = np.minimum(np.append(1, at[:-1] + 2 + spaced), colons - 1)[: len(at)]
    buffers = [None, pa.py_buffer(offsets_of(colons - 1 - starts)), pa.py_buffer(gather(data, starts, colons - 1))]
    return pa.Array.from_buffers(pa.large_binary(), len(ids), buffers), ids


def mergeable_share(model: str, rows: list[Ints]) -> float:
    """Return the share of neighbouring ids whose tokens join into one token, or 1 if the model cannot be read."""
    try:
        tokens, ids = _tokens(model.encode())
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        return 1.0
    places = np.full(max(int(ids.max(initial=0)), *(int(row.max()) for row in rows)) + 1, -1)
    places[ids] = np.arange(len(ids))
    left, right = (places[np.concatenate([row[cut] for row in rows])] for cut in (slice(-1), slice(1, None)))
    known = (left >= 0) & (right >= 0)
    if known.mean() < 0.5:
        return 1.0
    # WordPiece marks the rest of a word with ##.
    rests = pc.replace_substring_regex(tokens.take(from_numpy(right[known])), "^##", "", max_replacements=1)
    joined = pc.binary_join_element_wise(
        tokens.take(from_numpy(left[known])), rests, json_values.scalar("", pa.large_binary())
    )
    found = pc.filter(tokens, pc.is_in(tokens, joined))
    return float(pc.sum(pc.is_in(joined, found)).as_py() / len(joined))
