"""The inventory of a source: each of its files is data of a split, a companion, or ignored for a stated reason."""

from dataclasses import replace

from tokenbale._model.manifest import CARD, MANIFEST
from tokenbale._model.parts import InventoryEntry, Source
from tokenbale._storage import storage
from tokenbale.converters.base import Listing


def with_inventory(source: Source, listing: Listing) -> Source:
    data = dict.fromkeys((part.where, split) for split, parts in source.splits.items() for part in parts)
    entries = [InventoryEntry(storage.relative(path, source.root), "data", split) for path, split in data]
    used = {file.path for file in source.files}
    others = {*used, *(file.path for file in listing.files), *listing.left_out} - {path for path, _ in data}
    for path in sorted(others, key=storage.natural):
        name = storage.relative(path, source.root)
        if path in used or name in (CARD, MANIFEST):
            entries.append(InventoryEntry(name, "companion"))
        else:
            entries.append(InventoryEntry(name, "ignored", reason=f"it is not part of the {source.format} data"))
    return replace(source, inventory=tuple(entries))
