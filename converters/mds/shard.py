"""One MDS shard: its bytes, checked against its index entry, and the place of each cell in them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import zstandard

from tokenbale._base import limits
from tokenbale._base.errors import RESTORE, DataError
from tokenbale._model import records
from tokenbale._model.ragged import Ints
from tokenbale._storage import storage
from tokenbale._storage.storage import File
from tokenbale.converters.mds.columns import Cells, numbers_at, require
from tokenbale.converters.mds.index import CODECS, HASHES, Data, Entry, Header

_BLOCK = 16 * limits.MIB
_ZSTD_RATIO = 1 << 15  # no frame expands more: 4 bytes give a block of 128 KiB at best
_SNAPPY_RATIO = 32


class WrongHash(DataError):
    """A shard does not have the hash that its index lists."""


def codec_of(file: File) -> str | None:
    return CODECS.get(file.path.rpartition(".")[2].lower())


@contextmanager
def _unzipping(file: File) -> Iterator[None]:
    try:
        yield
    except (OSError, pa.ArrowException, zstandard.ZstdError) as error:
        if getattr(error, "errno", None):
            raise
        raise DataError(file.path, f"it cannot be decompressed ({error})", RESTORE) from None


def read_start(file: File, codec: str | None, size: int, *, up_to_damage: bool = False) -> Ints:
    """The first `size` bytes of the shard, or all of a shorter one. With `up_to_damage`, damage just ends them."""
    if codec is None:
        return np.frombuffer(storage.read(file.path, 0, size), np.uint8)
    if codec == "snappy":
        return _unzip_snappy(file)[:size]
    blocks = [np.empty(0, np.uint8)]
    try:
        with (
            _unzipping(file),
            storage.open_file(file.path) as stored,
            pa.CompressedInputStream(stored, codec) as stream,
        ):
            while size:
                block = stream.read_buffer(min(size, 1 << 12 if up_to_damage else _BLOCK))
                if not block:
                    break
                blocks.append(np.frombuffer(block, np.uint8))
                size -= len(block)
    except DataError:
        if not up_to_damage:
            raise
    return np.concatenate(blocks)


def _unzip_snappy(file: File) -> Ints:
    stored = storage.read(file.path)
    size = 0
    for place, byte in enumerate(stored[:5].to_pybytes()):
        size |= (byte & 127) << 7 * place
        if byte < 128:
            break
    with _unzipping(file):
        if size > min(_SNAPPY_RATIO * len(stored), limits.SHARD_BYTES):
            raise OSError(f"it claims {size:,} bytes")
        return np.frombuffer(pa.decompress(stored, size, "snappy"), np.uint8)


def _check_hashes(file: File, content: pa.Buffer | Ints, listed: Data) -> None:
    for name, expected in listed.hashes.items():
        if HASHES[name](content).hexdigest() != expected.lower():
            raise WrongHash(file.path, f"its {name} hash is not the one in the index: it has changed", RESTORE)


def _whole(file: File, codec: str | None, entry: Entry) -> Ints:
    size, data = entry.raw_data.bytes, None
    if codec and entry.zip_data:
        stored = storage.read(file.path)
        _check_hashes(file, stored, entry.zip_data)
        with _unzipping(file):
            framed = zstandard.frame_content_size(stored) if codec == "zstd" else -1
            if framed > size:
                problem = f"it expands to {framed:,} bytes, but the index lists {size:,}"
                raise DataError(file.path, problem, RESTORE)
            if framed == size <= _ZSTD_RATIO * len(stored):
                data = np.frombuffer(pa.decompress(stored, size, "zstd"), np.uint8)
    data = read_start(file, codec, size + 1) if data is None else data
    if len(data) != size:
        found = "more" if len(data) > size else f"{len(data):,}"
        raise DataError(file.path, f"it should hold {size:,} bytes, and holds {found}", RESTORE)
    _check_hashes(file, data, entry.raw_data)
    return data


@dataclass(frozen=True)
class Shard:
    where: str
    header: Header
    data: Ints
    offsets: Ints  # of the samples that `data` holds
    declared: Ints  # of all its samples
    first: int = 0  # the sample that `offsets` starts with

    @staticmethod
    def parse(data: Ints, where: str) -> "Shard":
        """A shard, or the start of one, by its own header."""
        count = int(data[:4].view("<u4")[0]) if len(data) >= 4 else 0
        table_end = 8 + 4 * count
        if len(data) < table_end:
            raise DataError(where, f"it ends inside its table of {count:,} offsets", RESTORE)
        offsets = data[4:table_end].view("<u4").astype(np.int64)
        if not table_end < offsets[0] <= min(len(data), table_end + limits.YAML_BYTES):
            raise DataError(where, "its first offset does not follow its header", RESTORE)
        try:
            header = records.load(Header, records.parse_json(data[table_end : offsets[0]].tobytes(), where, RESTORE))
            header.check()
        except (ValueError, DataError) as error:
            reason = error.problem if isinstance(error, DataError) else error
            raise DataError(where, f"its embedded schema is damaged: {reason}", RESTORE) from None
        return Shard(where, header, data, offsets[: np.argmax(np.append(offsets > len(data), True))], offsets)

    @staticmethod
    def peek(file: File, codec: str | None, samples: int = 1) -> "Shard":
        """Read the header and at least the first `samples` samples, from as few bytes as will do."""
        data = read_start(file, codec, 1 << 16, up_to_damage=samples == 0)
        for step in range(3):  # the count shows where the offsets end, and those where the header and samples do
            words = data[: len(data) // 4 * 4].view("<u4")
            if len(words) < 2 or (step and len(words) < int(words[0]) + 2):
                break
            needed = int(words[1 + min(samples, int(words[0]))]) if step else 8 + 4 * int(words[0])
            if needed > len(data):
                data = read_start(file, codec, min(needed, limits.ROW_BYTES))
        return Shard.parse(data, file.path)

    @staticmethod
    def read(file: File, codec: str | None, entry: Entry) -> "Shard":
        shard = Shard.parse(_whole(file, codec, entry), file.path)
        count = len(shard.declared) - 1
        if count != entry.samples:
            raise DataError(file.path, f"it holds {count:,} samples where the index lists {entry.samples:,}", RESTORE)
        if shard.header.layout != entry.layout:
            own, listed = (", ".join(f"{n} {e}" for n, e, _ in item.layout) for item in (shard.header, entry))
            raise DataError(file.path, f"its own schema ({own}) is not the index's ({listed})", RESTORE)
        if shard.declared[-1] != len(shard.data):
            raise DataError(file.path, "it does not end where its last sample does", RESTORE)
        return shard

    def only(self, run: range) -> "Shard":
        shard = replace(self, offsets=self.declared[run.start : run.stop + 1], first=run.start)
        inside = (shard.offsets >= self.declared[0]) & (shard.offsets <= len(self.data))
        require(inside[1:] & inside[:-1], shard.fault, "the shard is cut short, or an offset lies outside it")
        return shard

    def fault(self, row: int, problem: str) -> DataError:
        return DataError(f"{self.where}, row {self.first + row}", problem, RESTORE)

    def cells(self) -> dict[str, Cells]:
        starts, ends = self.offsets[:-1], self.offsets[1:]
        require(starts <= ends, self.fault, "its offsets go backwards")
        word, at = starts, starts + 4 * self.header.column_sizes.count(None)
        require(at <= ends, self.fault, "the sample is too short for its sizes")
        found = {}
        for (name, encoding), size in zip(self.header.columns.items(), self.header.column_sizes, strict=True):
            stop = at + (numbers_at(self.data, word, "<u4") if size is None else size)
            found[name] = Cells(name, encoding, self.data, at, stop, self.fault)
            at = stop
            if size is None:
                word = word + 4
        require(at == ends, self.fault, "the sizes of its columns do not add up to its offsets")
        return found
