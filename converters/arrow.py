"""Arrow files, and the folders of `save_to_disk`. A stream has no index, so it is read once, from its start."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa

from tokenbale._base.errors import RESTORE, DataError
from tokenbale._base.reading import ReadOptions
from tokenbale._model import records
from tokenbale._model.parts import Source
from tokenbale._storage import storage
from tokenbale._storage.storage import File
from tokenbale.converters.base import DatasetsReading, Format, Listing
from tokenbale.converters.shared import layouts, parsed
from tokenbale.converters.shared.layouts import Layout
from tokenbale.converters.shared.parsed import ParsedPart
from tokenbale.converters.shared.unify import plain

_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"


@dataclass(frozen=True)
class _Named:
    filename: str


@dataclass(frozen=True)
class _State:
    _data_files: tuple[_Named, ...]


@dataclass(frozen=True)
class _Splits:
    splits: tuple[str, ...]


@dataclass(frozen=True)
class Batches(ParsedPart):
    def parse(self, batch_bytes: int) -> Iterator[tuple[pa.Table, int]]:
        with parsed.open_stream(self.file) as (stream, _):
            try:
                counted = 0
                for batch in self._batches(stream):
                    batch.validate(full=True)
                    table = pa.Table.from_batches([batch])
                    yield table.cast(plain(table.schema, self.where)), max(stream.tell() - counted, 0)
                    counted = max(stream.tell(), counted)
            except pa.ArrowException as error:
                raise DataError(self.where, f"it is not a sound Arrow file ({str(error)[:200]})", RESTORE) from None

    def _batches(self, stream: pa.NativeFile) -> Iterator[pa.RecordBatch]:
        if stream.read_at(6, 0) == b"ARROW1":
            reader = pa.ipc.open_file(stream)
            return map(reader.get_batch, range(reader.num_record_batches))
        # Arrow takes a stream that was cut between two batches for a whole one.
        if stream.read_at(8, max(self.file.size - 8, 0)) != _END_OF_STREAM:
            raise pa.ArrowInvalid("it is cut short")
        stream.seek(0)
        return iter(pa.ipc.open_stream(stream))


def recognise(listing: Listing) -> bool:
    return layouts.format_of(listing) == "arrow"


def _saved(listing: Listing) -> Layout | None:
    """The splits and files that `save_to_disk` lists. Its folders may also hold the caches of later `map` calls."""
    layout = Layout("arrow", listing.root)

    def listed(path: str) -> File | None:
        if not storage.stays_inside(path):
            raise ValueError(f"{path!r} lies outside the dataset's folder")
        if (file := listing.find(storage.join(listing.root, path))) is None:
            layout.missing.append(storage.join(listing.root, path))
            layout.problems.append(DataError(layout.missing[-1], "the dataset lists it, and it is missing", RESTORE))
        return file

    try:
        if named := listing.find(storage.join(listing.root, "dataset_dict.json")):
            folders = {name: f"{name}/" for name in records.load(_Splits, records.read_json(named, RESTORE)).splits}
        elif listing.find(storage.join(listing.root, "state.json")):
            folders = {"train": ""}
        else:
            return None
        for split, folder in folders.items():
            if state := listed(folder + "state.json"):
                names = records.load(_State, records.read_json(state, RESTORE))._data_files
                layout.splits[split] = list(filter(None, (listed(folder + item.filename) for item in names)))
    except ValueError as error:
        raise DataError(listing.root, f"its list of files is damaged: {error}", RESTORE) from None
    return layout


def open_source(listing: Listing, options: ReadOptions) -> Source:
    layout = (listing.is_folder and _saved(listing)) or layouts.layout_of(listing, options, "arrow")
    return parsed.source_of(layout, options, lambda files, _: [Batches(file, False) for file in files])


FORMAT = Format(
    "arrow",
    "Arrow",
    recognise,
    open_source,
    may_hold_null_rows=True,
    in_datasets=DatasetsReading(re.compile(r".*\.arrow"), finds_features=True),
)
