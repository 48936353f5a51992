"""A chunk that litdata compressed by batch, which is its default for zstd.

It has a header, count + 1 uint32 offsets into the items, a table of frames, and then the zstd frames of the items.
"""

import struct

import numpy as np
import pyarrow as pa

from tokenbale._base import limits

MAGIC = b"LDFZ01\0\0"
_HEADER = struct.Struct("<8sHHIII")  # the magic, the version, flags, items, items in a frame, and frames
_FRAME = struct.Struct("<IIQII")  # its first item, its items, its offset, its stored size, and its size


def unframed(data: pa.Buffer) -> bytes:
    """The chunk as it would be without compression. Damage raises ValueError or an error of Arrow."""
    if len(data) < _HEADER.size:
        raise ValueError("its header is incomplete")
    _, version, flags, items, _, frame_count = _HEADER.unpack_from(data)
    table_start = _HEADER.size + 4 * (items + 1)
    table_end = table_start + _FRAME.size * frame_count
    if (version, flags) != (1, 0) or table_end > len(data):
        raise ValueError("its header is not one that tokenbale knows")
    offsets = np.frombuffer(data, "<u4", items + 1, _HEADER.size).astype(np.int64)
    frames = [frame[2:] for frame in _FRAME.iter_unpack(data[table_start:table_end])]
    total = sum(size for _, _, size in frames)
    if total != offsets[-1] or total > limits.SHARD_BYTES or any(at + stored > len(data) for at, stored, _ in frames):
        raise ValueError("its frames do not match its header")
    header = np.concatenate([[items], offsets + 4 * (items + 2)]).astype("<u4")
    pieces = (pa.decompress(data[at : at + stored], size, "zstd") for at, stored, size in frames)
    return b"".join([header.tobytes(), *pieces])
