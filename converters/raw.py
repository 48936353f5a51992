"""`.bin` files of bare ids, with no header and no index, such as nanoGPT's. This reading is the last resort."""

from functools import partial

from tokenbale._base.reading import ReadOptions
from tokenbale._model.parts import Source
from tokenbale._storage import storage
from tokenbale._storage.storage import File
from tokenbale.converters.base import Claim, Format, Listing
from tokenbale.converters.shared.files import claims
from tokenbale.converters.shared.files.splits import splits_by_name
from tokenbale.converters.shared.ids import flat
from tokenbale.converters.shared.ids.flat import Flat
from tokenbale.converters.shared.ids.widths import LFS_POINTER, known_header

# How the names of other tools' indexes end, after `X` or `X.bin`.
_INDEXES = (".idx", ".index", ".offsets", ".lengths", ".len", ".idx.npy", ".offsets.npy", "_offsets.npy", ".ends")


def claim(listing: Listing) -> Claim:
    files = listing.with_suffix(".bin")
    ruled_out = dict.fromkeys(claims.side_arrays(listing, files), "its name shows that it does not hold token ids")
    for series in claims.sampled_series(file for file in files if file not in ruled_out):
        header = known_header(claims.first_bytes(series[0]))
        index = _index_beside(listing, series[0])
        if header and not claims.first_bytes(series[0]).startswith(LFS_POINTER):  # that is damage, not another format
            ruled_out.update(dict.fromkeys(series, f"it is {header}, not bare token ids"))
        elif index:
            reason = f"it belongs to {storage.name(index.path)}, an index that tokenbale does not read"
            ruled_out.update(dict.fromkeys(series, reason))
    return Claim(tuple(file for file in files if file not in ruled_out), evidence="guess", ruled_out=ruled_out)


def _index_beside(listing: Listing, file: File) -> File | None:
    """Another tool's index of this file. Without it the boundaries would be lost, and a header read as ids."""
    paths = [stem + suffix for stem in (file.path, file.path[:-4]) for suffix in _INDEXES]
    found = next(filter(None, map(listing.find, paths)), None)
    index = listing.find(storage.join(storage.parent(file.path), "index.json"))
    if index and not found and b".bin" in claims.first_bytes(index):
        return index
    return found


def _open(options: ReadOptions, notes: list[str], file: File) -> Flat:
    return Flat.stream(flat.bare_ids(file, options.input_dtype, notes, trusted=options.input_format == "raw"))


def open_source(listing: Listing, options: ReadOptions) -> Source:
    notes = [
        "The .bin has no .idx beside it, so the ends of its documents are not known. "
        "If the .idx is lost, `tokenbale repair` can rebuild it."
    ]
    splits = splits_by_name(listing, flat.without_empty(listing, listing.data), notes)
    opened = {split: flat.open_each(partial(_open, options, notes), files) for split, files in splits.items()}
    return flat.source_of("raw", listing, opened, options, notes)


FORMAT = Format("raw", "raw", claim, open_source)
