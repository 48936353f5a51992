"""Folders from streaming's `JSONWriter`. The shards are plain JSON Lines, and `index.json` says which ones count."""

import re

from tokenbale._base.errors import RESTORE, DataError
from tokenbale._model import records
from tokenbale._storage import storage
from tokenbale._storage.storage import File
from tokenbale.converters.listing import Listing
from tokenbale.converters.shared.files.claims import first_bytes
from tokenbale.converters.shared.files.file_names import extension_of

_SHARD = re.compile(r"/shard\.\d+\.json(\.[\w.]+)?$")


def only_listed(listing: Listing) -> Listing:
    """Set aside the indexes, the files of offsets, and the shards that no index lists. A missing shard is an error."""
    if not listing.is_folder or not listing.with_suffix("/index.json"):
        return listing
    named = [file for file in listing.files if _SHARD.search(file.path)]
    indexes = [
        file for file in listing.with_suffix("/index.json") if named and b'"format": "json"' in first_bytes(file)
    ]
    listed = {shard for index in indexes for shard in _shards_in(listing, index)}
    folders = tuple(storage.parent(index.path) + "/" for index in indexes)
    reasons = dict.fromkeys(indexes, "it lists the shards, and holds no rows")
    for file in named:
        if file.path.startswith(folders) and file not in listed:
            is_offsets = ".json.meta" in storage.name(file.path)
            reasons[file] = (
                "it is an index of line offsets" if is_offsets else "index.json does not name it for reading"
            )
    return listing.without(reasons)


def _shards_in(listing: Listing, index: File) -> list[File]:
    try:
        return [_shard(listing, index, entry) for entry in records.read_json(index, RESTORE)["shards"]]
    except (KeyError, TypeError):
        raise DataError(index.path, "it is not a valid index of streaming's JSONWriter", RESTORE) from None


def _shard(listing: Listing, index: File, entry: dict[str, dict[str, str]]) -> File:
    """The file of one entry: the uncompressed one if both are there."""
    path = index.path
    for data in filter(None, (entry["raw_data"], entry["zip_data"])):
        if not storage.stays_inside(data["basename"]):
            raise DataError(index.path, f"it lists {data['basename']!r}, which lies outside its folder", RESTORE)
        path = storage.join(storage.parent(index.path), data["basename"])
        file = listing.find(path)
        if file is None:
            continue
        if str(file.size) != str(data["bytes"]):
            raise DataError(path, f"it has {file.size} bytes, and index.json lists {data['bytes']}", RESTORE)
        if extension_of(path) != "json":
            raise DataError(path, "tokenbale does not read JSON Lines with this compression", "Decompress it first.")
        return file
    raise DataError(path, "index.json lists this shard, and it is missing", RESTORE)
