"""`.bin` files of bare ids, with no header and no index, such as nanoGPT's."""

from tokenbale._base.reading import ReadOptions
from tokenbale._model.parts import Source
from tokenbale.converters.base import Format, Listing
from tokenbale.converters.shared import flat, layouts
from tokenbale.converters.shared.flat import Flat


def recognise(listing: Listing) -> bool:
    return layouts.format_of(listing) == "raw"


def open_source(listing: Listing, options: ReadOptions) -> Source:
    notes = ["No .idx lies beside the .bin, so the ids have no boundaries. `tokenbale repair` rebuilds a lost one."]
    opened = {
        split: flat.open_each(lambda file: Flat.stream(flat.bare_ids(file, options.input_dtype, notes)), files)
        for split, files in layouts.splits_by_name(listing, listing.ending(".bin"), notes).items()
    }
    return flat.source_of("raw", listing, opened, options, notes)


FORMAT = Format("raw", "raw", recognise, open_source)
