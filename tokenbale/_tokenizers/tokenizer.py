"""Text to ids and back, between Arrow and NumPy buffers."""

import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from tokenbale._base.errors import DataError, TokenbaleError
from tokenbale._model.config import TokenizerRecord
from tokenbale._model.ragged import Ints, Ragged, lengths_of, narrow, offsets_of
from tokenbale._tokenizers import library, long_texts, spelling
from tokenbale._tokenizers.companions import Companions
from tokenbale._tokenizers.definition import Definition
from tokenbale._tokenizers.special_tokens import SpecialTokens

# One call to the library. It holds tens of bytes for each token, and a small batch stays in the processor's cache.
_BATCH = 1 << 20
_ROW_COST = 64

# What normalizers and decoders lose: case, accents, compatibility forms, spacing, controls and rare scripts.
_PROBES = (
    "Plain Text, isn't it ? Yes .",
    " a leading space,  two spaces and a trailing one ",
    "\n\ttabs\r\nand lines\n\n",
    "caf\u00e9 cafe\u0301 \ufb01 \u2460 \u212b \u00a0 \u2581 \u200b \x00\x07",
    "\u4e2d\u6587 \ud55c\uae00 \u0639\u0631\u0628\u064a \U0001f9f6 \U00010450",
)

_loading = threading.Lock()


@lru_cache(maxsize=4)
def _codec(data: bytes, name: str, special_tokens: str) -> library.Codec:
    """Load a tokenizer once in each process, however many tasks bring it."""
    return library.Codec(data, name, special_as_text=special_tokens == "text")


def start_loading(data: bytes, name: str, special_tokens: str) -> None:
    """Have the library load a tokenizer in another thread, so that it is ready sooner."""

    def load() -> None:
        with _loading, suppress(TokenbaleError):  # its first use meets the same error, and reports it
            _codec(data, name, special_tokens)

    threading.Thread(target=load).start()


@dataclass(frozen=True, repr=False)
class Tokenizer:
    """Turns text into ids and back. Safe to share between threads and to pickle; the library loads it on first use."""

    record: TokenizerRecord
    data: bytes = field(compare=False)  # its tokenizer.json
    specials: SpecialTokens = field(compare=False)
    special_tokens: str = "text"  # how special-token strings in a text are encoded: as "text" or as their "ids"
    warnings: tuple[str, ...] = field(default=(), compare=False)  # sentences for the report of a run
    companions: Companions | None = field(default=None, compare=False)  # None after pickling
    tokens: dict[int, str] | None = field(default=None, compare=False)  # by id, if they are known without parsing

    def __repr__(self) -> str:
        """Caches of tokenized text are keyed by this, so it names all that decides the ids."""
        if self.special_tokens == "text":
            return f"Tokenizer({self.record.hash})"
        return f"Tokenizer({self.record.hash}, special_tokens={self.special_tokens})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Tokenizer, (self.record, self.data, self.specials, self.special_tokens, self.warnings)

    def with_special_tokens(self, mode: str) -> "Tokenizer":
        """Return this tokenizer, set to encode special-token strings as plain "text" or as their "ids"."""
        if mode not in ("text", "ids"):
            raise ValueError(f"special tokens are encoded as 'text' or 'ids', not as {mode!r}")
        return replace(
            self, record=replace(self.record, special_text=self.specials.describe(mode)), special_tokens=mode
        )

    @property
    def special_strings(self) -> dict[str, int]:
        """The id of each special token, by its string."""
        return self.specials.ids

    @property
    def unknown_id(self) -> int | None:
        """The id that stands for text which the vocabulary cannot spell, if there is one."""
        return self.specials.unknown_id

    @property
    def leading_id(self) -> int | None:
        """The id that the model expects before every text, such as Llama's BOS or BERT's [CLS], if there is one."""
        return self.specials.leading_id

    def count_special_strings(self, texts: pa.Array | pa.ChunkedArray) -> dict[str, int]:
        """Count how often each special token's string occurs in the texts. Those that do not occur are left out."""
        return self.specials.count(texts)

    @cached_property
    def token_bytes(self) -> Ragged:
        """Row `i` holds the bytes that id `i` stands for in the middle of a text, as uint8."""
        return spelling.token_bytes(self.definition)

    @cached_property
    def stripped_prefix(self) -> bytes:
        """What decoding removes from the start of a text, if it is there: one space, or nothing."""
        return spelling.stripped_prefix(self.definition)

    @cached_property
    def definition(self) -> Definition:
        """The parsed `tokenizer.json`."""
        return Definition.parse(self.data, self.record.name)

    @cached_property
    def library_version(self) -> str:
        """The version of the library that encodes with this tokenizer."""
        return library.version_for(self.data, self.record.name)

    @property
    def library_name(self) -> str:
        return library.name_for(self.data)

    @property
    def codec(self) -> library.Codec:
        """The loaded tokenizer, which works on lists of strings."""
        with _loading:
            return _codec(self.data, self.record.name, self.special_tokens)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type in which `encode` returns ids."""
        if self.record.largest_id < 1 << 16:
            return np.dtype("uint16")
        return np.dtype("int32" if self.record.largest_id < 1 << 31 else "uint32")

    def encode(self, texts: pa.Array | pa.ChunkedArray) -> Ragged:
        """Return the ids of each text, with no separator added. A null counts as an empty text."""
        values, lengths = [np.empty(0, self.dtype)], list[int]()
        sizes = lengths_of(texts)
        for start, stop in _batches(sizes):
            try:
                if sizes[start] > 2 * long_texts.PIECE_BYTES:  # so it is alone in its batch
                    rows = [self._encode_long(texts[start].as_buffer().to_pybytes())]
                else:
                    rows = self.codec.encode([text or "" for text in texts.slice(start, stop - start).to_pylist()])
            except UnicodeDecodeError as error:
                problem = f"the text near {error.object[max(error.start - 30, 0) : error.end + 10]!r} is not UTF-8"
                raise DataError("the text column", problem, "Write the source again as UTF-8.") from None
            values.append(narrow(np.concatenate(rows), self.dtype, self.record.name))
            lengths += map(len, rows)
        return Ragged.from_lengths(np.concatenate(values), lengths)

    def _encode_long(self, text: bytes) -> Ints:
        pieces = long_texts.encode(text, self.codec, long_texts.cutting_places(self.definition), self.record.name)
        return np.concatenate([narrow(ids, self.dtype, self.record.name) for ids in pieces])

    def decode(self, rows: Ragged, where: str) -> pa.Array:
        """Return the text of each row, special tokens included."""
        self._require_known(rows.values, where)
        texts = []
        for start, stop in _batches(rows.lengths):
            batch = rows.slice(start, stop)
            texts += [text.encode() for text in self.codec.decode(np.split(batch.values, batch.offsets[1:-1]))]
        offsets = offsets_of([len(text) for text in texts])
        if offsets[-1] >= 1 << 31:
            raise DataError(where, "its rows decode to more than 2 GiB of text at once", "Cut them into shorter rows.")
        buffers = [None, pa.py_buffer(offsets.astype(np.int32)), pa.py_buffer(b"".join(texts))]
        return pa.Array.from_buffers(pa.string(), len(texts), buffers)

    @cached_property
    def lossless(self) -> bool:
        """Whether decoding gives back the text, as far as a set of awkward texts shows."""
        try:
            return self.codec.decode(self.codec.encode(_PROBES)) == list(_PROBES)
        except DataError:
            return False

    @property
    def likely_separators(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The ids that may start a document, and those that may end one.

        They are the post-processor's if it adds any, and otherwise every special token.
        """
        first, last = self.definition.edge_ids
        specials = tuple(self.definition.special_ids)
        if first is not None:
            return (first,), specials if last is None else (last,)
        if last is not None:
            return (), (last,)
        return specials, specials

    def token(self, id: int) -> str | None:
        """Return the token with this id, as the vocabulary spells it."""
        return self._tokens.get(id)

    @cached_property
    def _tokens(self) -> dict[int, str]:
        # Not `self.definition`: the rest of the file need not stay in memory.
        return self.tokens or Definition.parse(self.data, self.record.name).tokens

    @cached_property
    def _ids(self) -> Ints:
        return np.fromiter(self._tokens, np.int64)

    def _require_known(self, ids: Ints, where: str) -> None:
        """Refuse an id that is not in the vocabulary. The tokenizers library would decode it to nothing."""
        if not len(ids):
            return
        unknown = [int(extreme) for extreme in (ids.max(), ids.min()) if int(extreme) not in self._tokens]
        has_gaps = len(self._tokens) <= self.record.largest_id
        if not unknown and has_gaps:
            unknown = ids[~np.isin(ids, self._ids)][:1].tolist()
        if unknown:
            problem = (
                f"id {unknown[0]} is not in the vocabulary of {self.record.name}, "
                f"whose largest id is {self.record.largest_id}"
            )
            raise DataError(where, problem, "Give the tokenizer that made these ids; `tokenbale identify` finds it.")


def _batches(sizes: Ints) -> Iterator[tuple[int, int]]:
    """Yield the start and the stop of each batch of rows. A row that is larger than a batch is alone in its own."""
    ends, start = offsets_of(sizes + _ROW_COST), 0
    while start < len(sizes):
        stop = max(int(np.searchsorted(ends, ends[start] + _BATCH, "right")) - 1, start + 1)
        yield start, stop
        start = stop
