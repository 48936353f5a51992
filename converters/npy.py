"""`.npy` files: NumPy's own, and dolma's, which have no header and keep their boundaries in a `.csv.gz`."""

import io
import math
from dataclasses import dataclass
from functools import lru_cache, partial
from tokenize import TokenError

import numpy as np
import pyarrow as pa

from tokenbale._base import limits
from tokenbale._base.errors import RESTORE, DataError, UsageError
from tokenbale._base.reading import ReadOptions
from tokenbale._model.parts import Source
from tokenbale._model.ragged import Ints, to_numpy
from tokenbale._storage import storage
from tokenbale._storage.storage import File
from tokenbale.converters.base import Format, Listing
from tokenbale.converters.shared import flat, layouts
from tokenbale.converters.shared.flat import Even, Flat, Index, Numbers

_CSV = pa.schema({"start": pa.int64(), "end": pa.int64(), "id": pa.string(), "src": pa.string(), "loc": pa.int64()})


@lru_cache(maxsize=8)
def _read_csv(file: File) -> pa.Table:
    from pyarrow import csv

    try:
        with storage.open_file(file.path) as stored, pa.CompressedInputStream(stored, "gzip") as stream:
            data = b"".join(iter(partial(stream.read, 1 << 24), b"")) if file.size < limits.INDEX_BYTES // 16 else None
        if data is None:
            raise OSError(f"it is past the limit of {limits.INDEX_BYTES // 16:,} bytes")
        if not data.strip():
            return _CSV.empty_table()
        reading, types = csv.ReadOptions(column_names=_CSV.names), csv.ConvertOptions(column_types=_CSV, null_values=[])
        table = csv.read_csv(pa.BufferReader(data), reading, csv.ParseOptions(newlines_in_values=True), types)
    except (OSError, pa.ArrowException) as error:
        raise DataError(file.path, f"it is not dolma's list of documents ({str(error)[:200]})", RESTORE) from None
    if (gaps := to_numpy(table["start"]) != np.append(0, to_numpy(table["end"])[:-1])).any():
        raise DataError(f"{file.path}, row {gaps.argmax()}", "it does not start where the one before ends", RESTORE)
    return table.combine_chunks()


@dataclass(frozen=True)
class DolmaIndex(Index):
    file: File
    count: int

    @property
    def rows(self) -> int:
        return self.count

    def offsets(self, first: int, stop: int) -> Ints:
        ends = to_numpy(_read_csv(self.file)["end"])[max(first - 1, 0) : stop]
        return ends if first else np.append(0, ends)

    @property
    def fields(self) -> list[pa.Field]:
        return list(_CSV)[2:]

    def column(self, name: str, first: int, stop: int) -> pa.Array:
        return _read_csv(self.file)[name].slice(first, stop - first).combine_chunks()


def _open_numpy(file: File, head: io.BytesIO) -> Flat:
    header = np.lib.format
    try:
        read = header.read_array_header_1_0 if header.read_magic(head) == (1, 0) else header.read_array_header_2_0
        shape, by_columns, dtype = read(head)
    except (ValueError, SyntaxError, TypeError, TokenError) as error:
        raise DataError(file.path, f"its NumPy header is damaged ({error})", RESTORE) from None
    if dtype.kind not in "iu" or len(shape) not in (1, 2) or min(shape) < 0 or (by_columns and min(shape) > 1):
        problem = f"it holds {dtype} in shape {shape}{', by columns' * by_columns}"
        raise DataError(file.path, problem, "Save integers in one or two dimensions, in C order.")
    if (ids := Numbers(file, head.tell(), dtype.str, math.prod(shape))).end != file.size:
        raise DataError(file.path, f"it has {file.size:,} bytes where its header gives {ids.end:,}", RESTORE)
    if len(shape) == 1 or not ids.count:
        return Flat.stream(ids)
    return Flat(ids, Even(shape[1], ids.count), (file,), row_length=shape[1])


def _open(listing: Listing, options: ReadOptions, notes: list[str], file: File) -> Flat:
    head = storage.read(file.path, 0, 1 << 16).to_pybytes()
    if head.startswith(b"\x93NUMPY"):
        return _open_numpy(file, io.BytesIO(head))
    if (listed := listing.find(file.path[:-4] + ".csv.gz")) is None:
        if options.input_dtype is None:
            problem = "it has no NumPy header and no .csv.gz beside it, so nothing gives the type of its ids"
            raise UsageError(f"{file.path}: {problem}. Give --input-dtype; dolma's default is uint16.")
        return Flat.stream(flat.bare_ids(file, options.input_dtype, notes))
    index = DolmaIndex(listed, _read_csv(listed).num_rows)
    count = int(index.offsets(index.rows, index.rows)[0])
    width = file.size // count if count > 0 else 2
    if not count:  # it keeps the size that dolma reserved
        notes.append(f"{storage.name(file.path)} received no token.")
    elif width not in (1, 2, 4, 8) or width * count != file.size:
        raise DataError(file.path, f"its {file.size:,} bytes do not hold the {count:,} ids that its CSV lists", RESTORE)
    elif options.input_dtype and np.dtype(options.input_dtype).itemsize != width:
        raise DataError(file.path, f"its CSV shows {width} bytes an id, which is not {options.input_dtype}", RESTORE)
    else:
        notes.append(f"The size of a file over the last end in its CSV shows {width} bytes an id.")
    return Flat(Numbers(file, 0, options.input_dtype or f"uint{8 * width}", count), index, (file, listed))


def recognise(listing: Listing) -> bool:
    return bool(listing.ending(".npy"))


def open_source(listing: Listing, options: ReadOptions) -> Source:
    notes: list[str] = []
    splits = layouts.splits_by_name(listing, listing.ending(".npy"), notes)
    opened = {split: flat.open_each(partial(_open, listing, options, notes), files) for split, files in splits.items()}
    return flat.source_of("npy", listing, opened, options, notes)


FORMAT = Format("npy", "NumPy", recognise, open_source)
