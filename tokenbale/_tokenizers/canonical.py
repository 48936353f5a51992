"""Write canonical JSON: sorted keys, no spaces and unescaped UTF-8. A tokenizer's hashes are made from it.

A vocabulary is most of a tokenizer, and the `json` module is slow to sort and write it. `Entries` gives the same
bytes through Arrow.
"""

import json
from collections.abc import Iterable, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tokenbale._model.ragged import from_numpy
from tokenbale._model.tables import strings_of

_ESCAPED = ["\\", '"', *map(chr, range(32))]  # the backslash is first, because escaping the others adds more


def canonical(value: object) -> bytes:
    """Return the canonical JSON of any value."""
    text = json.dumps(
        value, sort_keys=True, ensure_ascii=False, separators=(",", ":"), allow_nan=False, check_circular=False
    )
    return text.encode()


def canonical_object(members: Mapping[str, bytes]) -> bytes:
    """Return the canonical JSON of an object whose values are canonical JSON already."""
    pieces = [piece for key in sorted(members) for piece in (b",", canonical(key), b":", members[key])]
    return b"".join([b"{", *pieces[1:], b"}"])


class Entries:
    """The tokens of a vocabulary and their ids."""

    def __init__(self, tokens: Iterable[str], ids: Iterable[int]) -> None:
        self._ids = from_numpy(np.fromiter(ids, np.int64))
        self._digits = self._ids.cast(pa.large_string())
        self._tokens = self._escaped = strings_of(tokens)
        every_byte = _joined(self._tokens)
        for character in _ESCAPED:
            if character.encode() in every_byte:
                self._escaped = pc.replace_substring(self._escaped, character, json.dumps(character)[1:-1])

    def as_object(self) -> bytes:
        """Return the canonical JSON of `{token: id}`."""
        members = _fill(',"{}":{}', self._escaped, self._digits)
        return b"{%b}" % _joined(members.take(pc.sort_indices(self._tokens)))[1:]

    def as_pairs(self) -> bytes:
        """Return the canonical JSON of the sorted pairs `[id, token]`."""
        columns = pa.RecordBatch.from_arrays([self._ids, self._tokens], ["id", "token"])
        order = pc.sort_indices(columns, [("id", "ascending"), ("token", "ascending")])
        return b"[%b]" % _joined(_fill(',[{},"{}"]', self._digits, self._escaped).take(order))[1:]


def _fill(template: str, first: pa.Array, second: pa.Array) -> pa.Array:
    """Put the two values of each row in place of the template's two `{}`."""
    before, between, after, nothing = strings_of([*template.split("{}"), ""])
    return pc.binary_join_element_wise(before, first, between, second, after, nothing)


def _joined(strings: pa.Array) -> bytes:
    """Return the bytes of all strings, one after the other."""
    _, offsets, data = strings.buffers()
    end = int(np.frombuffer(offsets, np.int64)[len(strings)])
    return bytes(data[:end])
