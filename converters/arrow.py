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
from tokenbale.converters.base import Claim, DatasetsReading, Format, Listing
from tokenbale.converters.shared.files import layouts
from tokenbale.converters.shared.files.claims import by_extension, first_bytes
from tokenbale.converters.shared.files.layouts import Layout
from tokenbale.converters.shared.files.splits import Splits, final_splits, named_splits, names_a_split
from tokenbale.converters.shared.tables import parsed
from tokenbale.converters.shared.tables.parsed import ParsedPart
from tokenbale.converters.shared.tables.unify import plain_table

_STATE = "state.json"
_DICT = "dataset_dict.json"
_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"


@dataclass(frozen=True)
class _Named:
    filename: str
    skip: int = 0


@dataclass(frozen=True)
class _State:
    _data_files: tuple[_Named, ...]
    _indices_data_files: tuple[_Named, ...] | None = None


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
                    yield plain_table(table, self.where), max(stream.tell() - counted, 0)
                    counted = max(stream.tell(), counted)
            except pa.ArrowException as error:
                raise DataError(self.where, f"it is not a valid Arrow file ({str(error)[:200]})", RESTORE) from None

    def _batches(self, stream: pa.NativeFile) -> Iterator[pa.RecordBatch]:
        if stream.read_at(6, 0) == b"ARROW1":
            reader = pa.ipc.open_file(stream)
            return map(reader.get_batch, range(reader.num_record_batches))
        # Arrow takes a stream that was cut between two batches for a whole one.
        if stream.read_at(8, max(self.file.size - 8, 0)) != _END_OF_STREAM:
            raise pa.ArrowInvalid("it is cut short")
        stream.seek(0)
        return iter(pa.ipc.open_stream(stream))


_by_extension = by_extension("arrow", "feather", start=rb"ARROW1\0\0", has_header=True)


def claim(listing: Listing) -> Claim:
    found = _by_extension(listing)
    lists = _lists_of_files(listing)
    if not lists:
        return found
    return Claim(found.data, tuple(lists), "index")


def _lists_of_files(listing: Listing) -> list[File]:
    """The `state.json` and `dataset_dict.json` files of `save_to_disk`, at any depth."""
    if not listing.is_folder:
        return []
    folders = {storage.parent(file.path) for file in listing.with_suffix(".arrow")}
    lists = []
    for file in listing.set_aside:
        name = storage.name(file.path)
        if (name == _DICT and folders) or (
            name == _STATE and (storage.parent(file.path) in folders or b'"_data_files"' in first_bytes(file))
        ):
            lists.append(file)
    return sorted(lists, key=lambda file: storage.natural(file.path))


@dataclass
class _SavedFolders:
    """Reads the lists that `save_to_disk` wrote."""

    listing: Listing
    layout: Layout

    def find(self, folder: str, path: str) -> File | None:
        if not storage.stays_inside(path):
            raise ValueError(f"{path!r} lies outside the dataset's folder")
        path = storage.join(folder, path)
        file = self.listing.find(path)
        if file is None:
            self.layout.missing.append(path)
            self.layout.problems.append(DataError(path, "the dataset lists it, and it is missing", RESTORE))
        return file

    def splits_in(self, dataset_dict: File) -> dict[str, list[File]]:
        self.layout.indexes.append(dataset_dict)
        splits = {}
        for name in records.load(_Splits, records.read_json(dataset_dict, RESTORE)).splits:
            state = self.find(storage.parent(dataset_dict.path), f"{name}/{_STATE}")
            if state:
                splits[name] = self.files_in(state)
        return splits

    def files_in(self, state_file: File) -> list[File]:
        self.layout.indexes.append(state_file)
        state = records.load(_State, records.read_json(state_file, RESTORE))
        if state._indices_data_files or any(item.skip for item in state._data_files):
            problem = "an early version of `datasets` saved it as a selection from the rows of its files"
            self.layout.problems.append(DataError(state_file.path, problem, "Load it and save it again."))
        found = (self.find(storage.parent(state_file.path), item.filename) for item in state._data_files)
        return [file for file in found if file]


def _saved_layout(listing: Listing, lists: list[File]) -> Layout:
    """The files that `save_to_disk` lists. Its folders may also hold the caches of later `map` calls."""
    layout = Layout("arrow", listing.root)
    saved = _SavedFolders(listing, layout)
    at_top = {storage.name(file.path): file for file in lists if storage.parent(file.path) == listing.root}
    if _DICT in at_top:
        splits = saved.splits_in(at_top[_DICT])
    elif _STATE in at_top:
        splits = {"train": saved.files_in(at_top[_STATE])}
    else:
        splits = _splits_of_several(saved, lists)
    layout.splits = final_splits(listing, splits, layout.notes)
    return layout


def _splits_of_several(saved: _SavedFolders, lists: list[File]) -> Splits:
    """The splits of a folder above several saved datasets, which may hold other Arrow files too."""
    listing, stated = saved.listing, {}
    for file in lists:
        if storage.name(file.path) == _DICT:
            stated.update({item: split for split, items in saved.splits_in(file).items() for item in items})
    files, done = set(stated), set(saved.layout.indexes)
    for file in lists:
        if file not in done:
            files.update(saved.files_in(file))
    folders = tuple(storage.parent(file.path) + "/" for file in lists)
    files.update(file for file in listing.data if not file.path.startswith(folders))
    ordered = sorted(files, key=lambda file: storage.natural(file.path))
    # A split with a name of its own, such as `extra`, keeps it.
    own_names = {file: split for file, split in stated.items() if not names_a_split(split)}
    splits = named_splits(listing, [file for file in ordered if file not in own_names], saved.layout.notes)
    for file, split in own_names.items():
        splits.setdefault(split, []).append(file)
    return {split: members for split, members in splits.items() if members}


def open_source(listing: Listing, options: ReadOptions) -> Source:
    lists = _lists_of_files(listing)
    try:
        layout = _saved_layout(listing, lists) if lists else layouts.layout_of(listing, options, "arrow")
    except ValueError as error:
        raise DataError(listing.root, f"its list of files is damaged: {error}", RESTORE) from None
    return parsed.source_of(layout, options, lambda files, _: [Batches(file, False) for file in files])


FORMAT = Format(
    "arrow",
    "Arrow",
    claim,
    open_source,
    may_hold_null_rows=True,
    in_datasets=DatasetsReading(re.compile(r".*\.arrow"), finds_features=True),
)
