"""datatrove's `.ds` files, which nanotron reads, with their optional index, metadata and loss mask."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from tokenbale._base.errors import RESTORE, DataError
from tokenbale._base.reading import ReadOptions
from tokenbale._model.config import Config, Shard
from tokenbale._model.parts import Part, Source
from tokenbale._model.ragged import Ints, offsets_of
from tokenbale._storage import storage
from tokenbale._storage.storage import File
from tokenbale.converters.base import Claim, Create, Format, Listing, Place, Writer
from tokenbale.converters.shared.files import claims
from tokenbale.converters.shared.files.splits import splits_by_name
from tokenbale.converters.shared.ids import flat, masks
from tokenbale.converters.shared.ids.flat import LOSS, Flat, Index, Missing, Numbers, companion

_METADATA = re.compile(r"[^\n]*?(?:\|([24]))?[ \t]*\r?\n\s*(\d{1,19})\s*(?:\n|$)")
METADATA = ".ds.metadata"  # says nothing that the index and the manifest do not
_COMPANIONS = (".ds.index", METADATA, ".ds.loss")


@dataclass(frozen=True)
class Ends(Index):
    ends: Numbers
    loss: Numbers | None

    @property
    def rows(self) -> int:
        return self.ends.count

    def offsets(self, first: int, stop: int) -> Ints:
        ends = self.ends.read(max(first - 1, 0), stop)
        return ends if first else np.append(0, ends)

    @property
    def fields(self) -> list[pa.Field]:
        return [LOSS] if self.loss else []

    def column(self, name: str, first: int, stop: int) -> pa.Array:
        assert self.loss
        return flat.mask_rows(self.loss, self.offsets(first, stop))


def claim(listing: Listing) -> Claim:
    data = listing.with_suffix(".ds")
    ruled_out = _second_copies(data)
    companions = [file for file in listing.with_suffix(*_COMPANIONS) if listing.find(_data_path(file)) not in ruled_out]
    for file in listing.with_suffix(*_COMPANIONS):
        owner = listing.find(_data_path(file))
        if owner and owner in ruled_out:
            ruled_out[file] = ruled_out[owner]
    return Claim(tuple(file for file in data if file not in ruled_out), tuple(companions), "index", ruled_out)


def _second_copies(files: Sequence[File]) -> dict[File, str]:
    """The files that repeat another file's documents, each with the reason.

    datatrove shuffles `00000_unshuffled.ds` into new files and then deletes it. A stopped job leaves both.
    """
    shuffled = defaultdict(list)
    for file in files:
        match = re.fullmatch(r"(.*\d)(_\d+)(_doc|_chunk)?_shuffled\.ds|(.*\d)(_doc|_chunk)?_shuffled\.ds", file.path)
        if match:
            shuffled[match[1] or match[4]].append(file)
            if match[1]:
                shuffled[match[1] + match[2]].append(file)
    copies = {}
    for file in files:
        made = shuffled.get(file.path.removesuffix("_unshuffled.ds"), [])
        if sum(item.size for item in made) == file.size and made:
            copies[file] = f"its documents are also in {storage.name(made[0].path)}"
        else:
            copies.update(dict.fromkeys(made, f"it is an unfinished shuffle of {storage.name(file.path)}"))
    return copies


def _data_path(file: File) -> str:
    """The path of the `.ds` file that this file is, or belongs to."""
    return file.path[: file.path.lower().rindex(".ds") + 3]


def _read_metadata(file: File) -> re.Match[str] | None:
    """The bytes of each id, if they are stated, and the token count. None if the file does not hold those."""
    return _METADATA.match(claims.first_bytes(file, 1 << 16).decode("utf-8-sig", "replace").lstrip())


def _open(listing: Listing, options: ReadOptions, notes: list[str], any_file: File) -> Flat:
    path = _data_path(any_file)
    file = flat.required(listing, path)
    index, metadata, loss = (companion(listing, path + suffix.removeprefix(".ds")) for suffix in _COMPANIONS)
    width, counts, ends = None, set(), None
    if metadata:
        match = _read_metadata(metadata)
        if not match:
            raise DataError(metadata.path, "it does not hold a tokenizer's name and then a token count", RESTORE)
        width = int(match[1]) if match[1] else None
        counts.add(int(match[2]))
    if index:
        if index.size % 8:
            raise DataError(index.path, "it is cut short: its size is no multiple of 8", RESTORE)
        ends = Numbers(index, 0, "<i8", index.size // 8)
        counts.add(ends.at(ends.count - 1) if ends.count else 0)
    if loss:
        counts.add(loss.size)
    if len(counts) > 1:
        raise DataError(
            path, f"its index, metadata and loss files disagree on its token count: {sorted(counts)}", RESTORE
        )
    if not counts:
        return Flat.stream(flat.bare_ids(file, options.input_dtype, notes))
    count = counts.pop()
    width = width or (4 if file.size > 2 * count else 2)
    if file.size != count * width:
        raise DataError(path, f"it has {file.size:,} bytes, where {count:,} ids of {width} bytes are listed", RESTORE)
    ids, others = Numbers(file, 0, f"uint{8 * width}", count), tuple(filter(None, (index, metadata, loss)))
    if ends is None and loss:
        raise Missing(f"{path}.index", "the loss mask needs this file, which is missing", RESTORE)
    if ends is None:
        return Flat.stream(ids, *others)
    return Flat(ids, Ends(ends, Numbers(loss, 0, "u1", count) if loss else None), (file, *others))


def open_source(listing: Listing, options: ReadOptions) -> Source:
    notes: list[str] = []
    totals = _totals_of_merges(listing)
    files = {_data_path(file): file for file in listing.with_suffix(*_COMPANIONS) if file not in totals}
    for file in listing.with_suffix(".ds"):
        if file.size or file.path in files or not files:
            files[file.path] = file
        else:
            listing.ignore(file, "it is empty")
    splits = splits_by_name(listing, [files[path] for path in sorted(files, key=storage.natural)], notes)
    opened = {split: flat.open_each(partial(_open, listing, options, notes), items) for split, items in splits.items()}
    source = flat.source_of("datatrove", listing, opened, options, notes)
    problems = [problem for total, shards in totals.items() for problem in _check_total(total, shards)]
    return replace(source, problems=source.problems or tuple(problems))


def _totals_of_merges(listing: Listing) -> dict[File, list[File]]:
    """Each metadata file of a merge, with the shards that it counts.

    The merger writes `000_web.ds`, `001_web.ds` and so on, and counts all their tokens in `web.ds.metadata`.
    """
    shards = defaultdict(list)
    for file in listing.with_suffix(".ds"):
        number, _, name = storage.name(file.path).partition("_")
        if number.isdigit():
            shards[storage.join(storage.parent(file.path), name)].append(file)
    owners = {file: _data_path(file) for file in listing.with_suffix(METADATA)}
    return {file: shards[path] for file, path in owners.items() if path in shards and not listing.find(path)}


def _check_total(metadata: File, shards: list[File]) -> Iterator[DataError]:
    match = _read_metadata(metadata)
    if not match:
        return
    widths = [int(match[1])] if match[1] else [2, 4]
    if sum(file.size for file in shards) not in [int(match[2]) * width for width in widths]:
        problem = f"it counts {int(match[2]):,} tokens, and the merged files beside it hold another number"
        yield DataError(metadata.path, problem, "Restore the missing files, or name the others with a glob: '*.ds'.")


@dataclass(frozen=True)
class DatatroveWriter(Writer):
    name = "datatrove"
    default_shard_size = 1 << 30
    dtypes = ("uint16", "uint32")
    takes_mask = True
    optional_suffixes = (METADATA,)

    @classmethod
    def dtype_for_vocabulary(cls, largest_id: int) -> str:
        return "uint16" if largest_id < 1 << 16 else "uint32"

    def stores(self) -> list[str]:
        return masks.ids_and_mask(self)

    def write(self, tables: Iterator[pa.Table], create: Create) -> dict[str, Any]:
        with ExitStack() as stack:
            file = stack.enter_context(create(".ds"))
            if LOSS.name in self.schema.names:
                tables = map(partial(self._write_loss, stack.enter_context(create(".ds.loss"))), tables)
            ends = offsets_of(flat.write_ids(tables, self.column, self.token_dtype, file))[1:]
        with create(".ds.index") as file:
            file.write(ends.astype("<u8").data)
        with create(METADATA) as file:
            name = re.sub(r"[|\s]+", " ", self.tokenizer_name or "unknown")
            file.write(f"{name}|{self.token_dtype.itemsize}\n{ends[-1]}\n{_rounded(int(ends[-1]))}".encode())
        return {}

    def _write_loss(self, file: Any, table: pa.Table) -> pa.Table:
        file.write(masks.flags_of(table, self.column).data)
        return table

    def reopen(self, files: tuple[File, ...], shard: Shard) -> Sequence[Part]:
        alone = Listing(storage.parent(files[0].path), files, True)  # as a folder, it finds no other companions
        return _open(alone, ReadOptions(), [], files[0]).parts()

    def stem(self, place: Place) -> str:
        return f"{place.folder}{place.index:05d}"

    def usage(self, config: Config, folder: str) -> list[str]:
        return [f"dataset_folder: {json.dumps(storage.parent(storage.join(folder, config.shards[0].files[0].path)))}"]


def _rounded(count: int) -> str:
    step = min((len(str(count)) - 1) // 3, 4)
    return f"{count / 1000**step:.1f} {('', 'k', 'M', 'G', 'T')[step]}T"


FORMAT = Format("datatrove", "datatrove", claim, open_source, DatatroveWriter, extension=".ds")
