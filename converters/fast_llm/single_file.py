"""Fast-LLM's single file, `.fast_llm_dataset`."""

from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from tokenbale._base import limits
from tokenbale._base.errors import RESTORE, DataError
from tokenbale._base.names import DTYPES
from tokenbale._model import records
from tokenbale._model.columns import REFUSED, SPAN_END
from tokenbale._model.ragged import Ints
from tokenbale._storage import storage
from tokenbale._storage.storage import File
from tokenbale.converters.megatron.index import span_lists
from tokenbale.converters.shared.ids.flat import Flat, Index, Numbers

EXTENSION = ".fast_llm_dataset"
_MAGIC = b"fast_llm_prepared_dataset"


@dataclass(frozen=True)
class _Section:
    type: str
    begin: int = 0
    end: int = 0
    num_documents: int = 0
    num_tokens: int = 0
    num_ranges: int = 0
    data_type: str = ""


@dataclass(frozen=True)
class FileIndex(Index):
    starts: Numbers
    spans: tuple[tuple[str, Numbers, Numbers], ...]  # name, pairs, and each row's first pair
    unread: tuple[str, ...]  # sections such as images

    @property
    def rows(self) -> int:
        return self.starts.count - 1

    def offsets(self, first: int, stop: int) -> Ints:
        return self.starts.read(first, stop + 1)

    @property
    def fields(self) -> list[pa.Field]:
        kind, reason = pa.list_(pa.list_(pa.int32())), "is a Fast-LLM section that tokenbale does not read"
        return [
            *(pa.field(name, kind, metadata={SPAN_END: b"excluded"}) for name, _, _ in self.spans),
            *(pa.field(name, pa.binary(), metadata={REFUSED: reason}) for name in self.unread),
        ]

    def column(self, name: str, first: int, stop: int) -> pa.Array:
        pairs, starts = next(item[1:] for item in self.spans if item[0] == name)
        return span_lists(pairs, starts.read(first, stop + 1), first)


def open_file(file: File) -> Flat:
    try:
        sections = {
            name: records.load(_Section, value, name)
            for name, value in _config(file).items()
            if isinstance(value, dict)
        }
        tokens = sections.pop("tokens", _Section("none"))
        if tokens.data_type not in DTYPES:
            raise ValueError("it has no section of integer tokens")
        ids, starts = _arrays(file, tokens, "token", (tokens.data_type, tokens.num_tokens), "<i8")
        if (starts.at(0), starts.at(starts.count - 1)) != (0, ids.count):
            raise ValueError(f"its documents do not run from 0 to {ids.count:,} tokens")
        spans = tuple(
            (name, *_arrays(file, section, "range", ("<i4", 2 * section.num_ranges), "<i4"))
            for name, section in sections.items()
            if section.type == "range"
        )
        if any(item[2].count != starts.count for item in spans):
            raise ValueError("its spans are for another number of documents")
    except ValueError as error:
        raise DataError(file.path, f"it is not a valid Fast-LLM file: {error}", RESTORE) from None
    unread = tuple(name for name, section in sections.items() if section.type not in ("none", "range"))
    return Flat(ids, FileIndex(starts, spans, unread), (file,))


def _config(file: File) -> dict[str, Any]:
    head = storage.read(file.path, 0, len(_MAGIC) + 8).to_pybytes()
    at = int.from_bytes(head[len(_MAGIC) :], "big")
    if not head.startswith(_MAGIC) or not len(head) <= at <= file.size - 4:
        raise ValueError("its header is damaged, or it is cut short")
    size = int.from_bytes(storage.read(file.path, at, at + 4).to_pybytes(), "big")
    if at + 4 + size != file.size or size > limits.YAML_BYTES:
        raise ValueError("it does not end where its description does")
    config = records.parse_json(storage.read(file.path, at + 4).to_pybytes(), file.path, RESTORE)
    if not isinstance(config, dict):
        raise ValueError("its description is not an object")
    return config


def _arrays(file: File, section: _Section, word: str, values: tuple[str, int], starts: str) -> tuple[Numbers, Numbers]:
    opening, closing = f"{word} begin".encode(), f"{word} end".encode()
    first = Numbers(file, section.begin + len(opening), *values)
    second = Numbers(file, first.end, starts, section.num_documents + 1)
    if (
        min(section.begin, first.count, section.num_documents) < 0
        or not second.end + len(closing) == section.end <= file.size
    ):
        raise ValueError(f"the counts of its {word} section do not fill it")
    for marker, at in ((opening, section.begin), (closing, second.end)):
        if storage.read(file.path, at, at + len(marker)).to_pybytes() != marker:
            raise ValueError(f"the marker {marker.decode()!r} is not in its place")
    return first, second
