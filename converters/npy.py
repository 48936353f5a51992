"""`.npy` files: NumPy's own, and dolma's, which have no header and keep their boundaries in a `.csv.gz`."""

import io
import math
import re
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from tokenize import TokenError
from typing import Any

import numpy as np
import pyarrow as pa

from tokenbale._base import limits
from tokenbale._base.errors import RESTORE, DataError, UsageError
from tokenbale._base.reading import ReadOptions
from tokenbale._model.parts import Source
from tokenbale._model.ragged import Ints, to_numpy
from tokenbale._storage import storage
from tokenbale._storage.storage import File
from tokenbale.converters.base import Claim, Format, Listing
from tokenbale.converters.shared.files import claims
from tokenbale.converters.shared.files.splits import splits_by_name
from tokenbale.converters.shared.ids import flat
from tokenbale.converters.shared.ids.flat import LOSS, Even, Flat, Index, Numbers
from tokenbale.converters.shared.streams import read_all

_CSV = pa.schema({"start": pa.int64(), "end": pa.int64(), "id": pa.string(), "src": pa.string(), "loc": pa.int64()})
_CSV_BYTES = limits.INDEX_BYTES // 16
_TWO_NUMBERS = re.compile(rb"\d+,\d+\r?(\n|$)")
_MAGIC = b"\x93NUMPY"


@lru_cache(maxsize=8)
def _read_csv(file: File) -> pa.Table:
    from pyarrow import csv

    try:
        if file.size >= _CSV_BYTES:
            raise OSError(f"it is past the limit of {_CSV_BYTES:,} bytes")
        with storage.open_file(file.path) as stored, pa.CompressedInputStream(stored, "gzip") as stream:
            fix = "Divide the ids and their list into smaller files."
            data = read_all(stream, file.path, "the list of documents", limits.INDEX_BYTES, fix)
        if not data.strip():
            return _CSV.empty_table()
        names = _CSV.names[:2] if _TWO_NUMBERS.match(data) else _CSV.names  # open-instruct writes only start and end
        reading, types = csv.ReadOptions(column_names=names), csv.ConvertOptions(column_types=_CSV, null_values=[])
        table = csv.read_csv(pa.BufferReader(data), reading, csv.ParseOptions(newlines_in_values=True), types)
    except (OSError, pa.ArrowException) as error:
        raise DataError(file.path, f"it is not dolma's list of documents ({str(error)[:200]})", RESTORE) from None
    gaps = to_numpy(table["start"]) != np.append(0, to_numpy(table["end"])[:-1])
    if gaps.any():
        raise DataError(
            f"{file.path}, row {gaps.argmax()}", "this document does not start where the previous one ends", RESTORE
        )
    return table.combine_chunks()


@dataclass(frozen=True)
class DolmaIndex(Index):
    file: File
    count: int
    columns: tuple[str, ...]  # of the CSV, after start and end
    mask: Numbers | None = None

    @property
    def rows(self) -> int:
        return self.count

    def offsets(self, first: int, stop: int) -> Ints:
        ends = to_numpy(_read_csv(self.file)["end"])[max(first - 1, 0) : stop]
        return ends if first else np.append(0, ends)

    @property
    def fields(self) -> list[pa.Field]:
        fields = [_CSV.field(name) for name in self.columns]
        return [*fields, LOSS] if self.mask else fields

    def column(self, name: str, first: int, stop: int) -> pa.Array:
        if self.mask and name == LOSS.name:
            return flat.mask_rows(self.mask, self.offsets(first, stop))
        return _read_csv(self.file)[name].slice(first, stop - first).combine_chunks()


def _read_header(file: File, head: io.BytesIO) -> tuple[tuple[int, ...], np.dtype[Any]]:
    """The shape and the type of a NumPy array that can hold ids."""
    header = np.lib.format
    try:
        read = header.read_array_header_1_0 if header.read_magic(head) == (1, 0) else header.read_array_header_2_0
        shape, is_by_columns, dtype = read(head)
    except (ValueError, SyntaxError, TypeError, TokenError) as error:
        raise DataError(file.path, f"its NumPy header is damaged ({error})", RESTORE) from None
    fix = "Save integers in one or two dimensions, in C order."
    if dtype.kind not in "iu":
        raise _NotIds(file.path, f"it holds {dtype} in shape {shape}, not token ids", fix)
    if len(shape) not in (1, 2) or min(shape) < 0:
        raise DataError(file.path, f"it holds {dtype} in shape {shape}", fix)
    if is_by_columns and min(shape) > 1:
        raise DataError(file.path, f"it holds {dtype} in shape {shape}, by columns", fix)
    return shape, dtype


class _NotIds(DataError):
    """A sound array of something else, such as embeddings."""


def _open_numpy(file: File, head: io.BytesIO) -> Flat:
    shape, dtype = _read_header(file, head)
    ids = Numbers(file, head.tell(), dtype.str, math.prod(shape))
    if ids.end != file.size:
        raise DataError(file.path, f"it has {file.size:,} bytes, but its header gives {ids.end:,}", RESTORE)
    if len(shape) == 1 or not ids.count:
        return Flat.stream(ids)
    return Flat(ids, Even(shape[1], ids.count), (file,), row_length=shape[1])


def _csv_of(listing: Listing, file: File) -> File | None:
    return listing.find(file.path[:-4] + ".csv.gz")


def _mask_of(listing: Listing, file: File) -> File | None:
    """open-instruct's loss mask: `labels_mask_part_0000.npy` beside `token_ids_part_0000.npy`."""
    name = storage.name(file.path)
    if "token_ids" not in name:
        return None
    return listing.find(storage.join(storage.parent(file.path), name.replace("token_ids", "labels_mask", 1)))


def _open(listing: Listing, options: ReadOptions, notes: list[str], file: File) -> Flat:
    head = claims.first_bytes(file, 1 << 16)
    listed, mask = _csv_of(listing, file), _mask_of(listing, file)
    if mask and (head.startswith(_MAGIC) or not listed):
        problem = f"{storage.name(mask.path)} holds its loss mask, which is read only with a .csv.gz of its documents"
        raise DataError(file.path, problem, "Restore that file, or move the mask away to read the ids alone.")
    if head.startswith(_MAGIC):
        return _open_numpy(file, io.BytesIO(head))
    if listed:
        return open_dolma(file, listed, mask, options.input_dtype, notes)
    if options.input_dtype is None:
        problem = "it has no NumPy header and no .csv.gz beside it, so nothing gives the type of its ids"
        raise UsageError(f"{file.path}: {problem}. Give --input-dtype; dolma's default is uint16.")
    return Flat.stream(flat.bare_ids(file, options.input_dtype, notes))


def open_dolma(file: File, listed: File, mask: File | None, dtype: str | None, notes: list[str]) -> Flat:
    """A file of bare ids with the CSV that lists its documents, and its loss mask if it has one."""
    documents = _read_csv(listed)
    index = DolmaIndex(listed, documents.num_rows, tuple(documents.column_names[2:]))
    count = int(index.offsets(index.rows, index.rows)[0])
    width = file.size // count if count > 0 else 2
    if not count:  # it keeps the size that dolma reserved
        notes.append(f"{storage.name(file.path)} holds no tokens.")
    elif width not in (1, 2, 4, 8) or width * count != file.size:
        raise DataError(file.path, f"its {file.size:,} bytes do not hold the {count:,} ids that its CSV lists", RESTORE)
    elif dtype and np.dtype(dtype).itemsize != width:
        raise DataError(file.path, f"its CSV shows that each id has {width} bytes, which is not {dtype}", RESTORE)
    else:
        notes.append(f"Each id is read as {width} bytes, which is the file's size divided by the tokens in its CSV.")
    ids = Numbers(file, 0, dtype or f"uint{8 * width}", count)
    if mask is None:
        return Flat(ids, index, (file, listed))
    if mask.size != count:
        raise DataError(mask.path, f"it has {mask.size:,} bytes, and its {count:,} tokens need one each", RESTORE)
    return Flat(ids, replace(index, mask=Numbers(mask, 0, "u1", count)), (file, listed, mask))


def claim(listing: Listing) -> Claim:
    files = listing.with_suffix(".npy")
    lists = list(filter(None, (_csv_of(listing, file) for file in files))) if listing.is_folder else []
    masks = set(filter(None, (_mask_of(listing, file) for file in files)))
    files = [file for file in files if file not in masks]
    ruled_out = dict.fromkeys(claims.side_arrays(listing, files), "its name shows that it does not hold token ids")
    for series in claims.sampled_series(files):
        try:
            _read_header(series[0], io.BytesIO(claims.first_bytes(series[0])))
        except _NotIds as error:
            ruled_out.update(dict.fromkeys(series, error.problem))
        except DataError:
            continue  # dolma's files have no header, and opening reports any damage
    if not listing.is_folder:
        lists = [file for file in listing.with_suffix(".csv.gz") if listing.find(file.path[:-7] + ".npy")]
    data = tuple(file for file in files if file not in ruled_out)
    return Claim(data, (*lists, *masks) if data else (), "index" if lists else "extension", ruled_out)


def open_source(listing: Listing, options: ReadOptions) -> Source:
    notes: list[str] = []
    # An empty file is opened only if a CSV may say that it should not be empty.
    not_empty = set(
        flat.without_empty(listing, [file for file in listing.data if file.size or not _csv_of(listing, file)])
    )
    files = [file for file in listing.data if file in not_empty or _csv_of(listing, file)]
    splits = splits_by_name(listing, files, notes)
    opened = {split: flat.open_each(partial(_open, listing, options, notes), items) for split, items in splits.items()}
    return flat.source_of("npy", listing, opened, options, notes)


FORMAT = Format("npy", "NumPy", claim, open_source)
