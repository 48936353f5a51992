"""Opens a file as a stream of bytes, decompressed if its file extension says so. Damage raises DataError."""

import io
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import zstandard

from tokenbale._base import limits
from tokenbale._base.errors import RESTORE, DataError
from tokenbale._storage import storage
from tokenbale._storage.storage import File

EXTENSIONS = {
    "gz": "gzip",
    "gzip": "gzip",
    "tgz": "gzip",
    "zst": "zstd",
    "zstd": "zstd",
    "bz2": "bz2",
    "xz": "xz",
    "lz4": "lz4",
}
# The first bytes of compressed data, by its usual file extension.
_STARTS = {
    "gz": rb"\x1f\x8b\x08",
    "zst": rb"\x28\xb5\x2f\xfd",
    "bz2": rb"BZh[1-9]1AY&SY",
    "xz": rb"\xfd7zXZ\0",
    "lz4": rb"\x04\x22\x4d\x18",
}

_ARROW_WINDOW = 128 * limits.MIB  # Arrow refuses a larger zstd window, such as that of `zstd --long=31`
_LARGEST_WINDOW = 2048 * limits.MIB
_ZSTD_HEADER_BYTES = 18

# A new decoder, and how many stored bytes it gets at a time. These expand to at most about 256 MiB.
_DECODERS: dict[str, tuple[Callable[[], Any], int]] = {
    "gzip": (lambda: zlib.decompressobj(wbits=32 + zlib.MAX_WBITS), 256 << 10),
    "xz": (lzma.LZMADecompressor, 32 << 10),
    "zstd": (lambda: zstandard.ZstdDecompressor(max_window_size=_LARGEST_WINDOW).decompressobj(), 8 << 10),
}


def codec_of(name: str) -> str | None:
    """The compression that a file's name shows."""
    return EXTENSIONS.get(name.rpartition(".")[2].lower())


@contextmanager
def open_stream(file: File) -> Iterator[tuple[pa.NativeFile, pa.NativeFile]]:
    """Gives the file's content, and the stored file, whose position shows the progress."""
    with storage.open_file(file.path) as stored:
        start = b""
        if codec_of(file.path):
            start = stored.read(_ZSTD_HEADER_BYTES)
            stored.seek(0)
            refuse_wrong_extension(file.path, start)
        with decompressed(stored, file.path, start) as content:
            yield content, stored


def refuse_wrong_extension(path: str, start: bytes) -> None:
    """Stop if a file's first bytes show another compression than its name. A browser may unpack what it downloads."""
    shown = next((extension for extension, pattern in _STARTS.items() if re.match(pattern, start)), None)
    if shown and EXTENSIONS[shown] != codec_of(path):
        problem = f"it is compressed with {EXTENSIONS[shown]}, and its name does not say so"
        raise DataError(path, problem, f"Rename it so that it ends in .{shown}.")
    if codec_of(path) and not shown and re.match(rb"[\t\n\r -~]{10}", start):
        fix = f"Remove .{path.rpartition('.')[2]} from its name."
        raise DataError(path, "it is named like a compressed file, and holds plain text", fix)


def start_of(file: File, count: int) -> bytes:
    """The first bytes of a file's content. Damage gives none here, and is reported when the file is read."""
    try:
        with open_stream(file) as (stream, _):
            return bytes(stream.read(count))
    except DataError:
        return b""


@contextmanager
def decompressed(stored: pa.NativeFile, name: str, start: bytes) -> Iterator[pa.NativeFile]:
    """Gives the content of the stream `stored`, which holds the file `name` and begins with the bytes `start`."""
    codec = codec_of(name)
    try:
        if codec is None:
            yield stored
        elif codec in ("bz2", "lz4") or (codec == "zstd" and not _has_long_window(start)):
            yield pa.CompressedInputStream(stored, codec)
        else:
            yield pa.PythonFile(io.BufferedReader(_Pieces(_decode(stored, codec))), mode="r")
    except (OSError, zlib.error, lzma.LZMAError, zstandard.ZstdError) as error:
        if getattr(error, "errno", None):
            raise
        raise DataError(name, f"it is damaged or cut short ({error})", RESTORE) from None


def _has_long_window(header: bytes) -> bool:
    if not header.startswith(zstandard.FRAME_HEADER):
        return False
    return bool(zstandard.get_frame_parameters(header).window_size > _ARROW_WINDOW)


def _decode(stored: pa.NativeFile, codec: str) -> Iterator[bytes]:
    """Decodes one compressed stream after another. Zeros may follow the last, as tape and block devices add them."""
    new_decoder, step = _DECODERS[codec]
    data = stored.read(step)
    while data:
        decoder = new_decoder()
        yield decoder.decompress(data)
        while not decoder.eof:
            data = stored.read(step)
            if not data:
                raise OSError("it ends in the middle of the compressed data")
            yield decoder.decompress(data)
        data = decoder.unused_data or stored.read(step)
        if data.startswith(b"\0"):
            while data:
                if data.strip(b"\0"):
                    raise OSError("it has zeros in the middle of the compressed data")
                data = stored.read(step)


class _Pieces(io.RawIOBase):
    """A readable stream of the bytes that an iterator yields."""

    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces = pieces
        self._held = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._held:
            piece = next(self._pieces, None)
            if piece is None:
                return 0
            self._held = memoryview(piece)
        size = min(len(buffer), len(self._held))
        buffer[:size] = self._held[:size]
        self._held = self._held[size:]
        return size


def read_all(stream: pa.NativeFile, where: str, what: str, limit: int, fix: str) -> bytes:
    """Reads a stream to its end, and stops with an error as soon as it passes `limit` bytes."""
    pieces, size, step = [], 0, 1 << 16
    while piece := stream.read(step):
        size += len(piece)
        limits.check_size(where, what, size, limit, fix)
        pieces.append(piece)
        step = min(4 * step, 16 * limits.MIB)
    return b"".join(pieces)
