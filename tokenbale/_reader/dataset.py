"""One split, opened for training."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tokenbale._model import columns, records
from tokenbale._model.ragged import Ints, offsets_of
from tokenbale._reader.examples import SEGMENTS, Conventions, columns_to_read, examples_of
from tokenbale._reader.hashes import remembered_sha256
from tokenbale._reader.origins import describe
from tokenbale._reader.store import Store
from tokenbale._storage.storage import File


@dataclass(frozen=True, eq=False)
class Dataset:
    label: str
    store: Store
    columns: Sequence[str]  # those of the store that a row shows
    conventions: Conventions
    reads_whole_parts: bool  # a row costs as much to read as all the rows before it in its part
    facts: tuple[object, ...]  # with the content of `unhashed`, they determine the rows
    unhashed: Sequence[File]

    @cached_property
    def fingerprint(self) -> str:
        return records.fingerprint(self.facts, [remembered_sha256(file) for file in self.unhashed])

    def documents(self, rows: Ints) -> list[list[dict[str, Any]]]:
        """The documents in each of these rows, which may come in any order."""
        distinct, places = np.unique(rows, return_inverse=True)
        trace = self.conventions.trace
        found = trace.documents(distinct, self.store.lengths(distinct)) if trace else self._untraced(distinct)
        return [found[place] for place in places.tolist()]

    def _untraced(self, rows: Ints) -> list[list[dict[str, Any]]]:
        """The documents in rows that have no origins.

        A row that is a document is named by its own columns. In any other, documents have only their places.
        """
        store, conventions = self.store, self.conventions
        needed = columns_to_read(store)
        own = [
            field.name for field in store.schema if field.name != store.column and not columns.steers_training(field)
        ]
        found = []
        for piece in store.read([*needed, *own], rows):
            table = piece.wanted_table()
            segments = examples_of(table.select(needed), piece.wanted, store, conventions)[SEGMENTS]
            values = table.select(own).to_pylist() if own else [{}] * len(table)
            for place, row in enumerate(piece.wanted.tolist()):
                sizes = segments.slice(place, place + 1).values
                stretches = zip(offsets_of(np.abs(sizes)).tolist(), sizes.tolist(), strict=False)
                source = self.label if conventions.are_documents else None
                number = row if conventions.are_documents else None
                found.append([describe(values[place], source, number, at, size) for at, size in stretches if size > 0])
        return found
