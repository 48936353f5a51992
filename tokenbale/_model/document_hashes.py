"""A 128-bit hash of each document. Datasets store these hashes, so their values never change.

A document is cut into blocks. Each block gives two sums of its ids times random 64-bit keys, one key for each
position. Two different blocks agree in both sums with a chance below 2**-64 for ids of up to 32 bits, and usually
near 2**-128. The sums are scrambled with the block's place, and then added up. This guards against accidents, not
against forgery.
"""

import hashlib

import numpy as np
import pyarrow as pa

from tokenbale._model.batching import batches
from tokenbale._model.permutation import _mix
from tokenbale._model.ragged import Ints, Ragged, gather, offsets_of, ramp

_BLOCK = 1024
_KEYS = np.frombuffer(hashlib.shake_256(b"tokenbale document hash").digest(16 * (_BLOCK + 1)), "<u8").reshape(2, -1)
_BATCH = 1 << 17  # tokens at a time, so that the work stays in the processor's cache


def hash_rows(rows: Ragged) -> Ints:
    """Two uint64 for each row, in an array of shape (rows, 2). The type of the ids makes no difference."""
    hashes = np.zeros((len(rows), 2), np.uint64)
    for start, stop in batches(rows, _BATCH):
        hashes[start:stop] = _hash_batch(rows.slice(start, stop))
    return hashes


def hash_values(column: pa.Array | pa.ChunkedArray) -> Ints:
    """`hash_rows` of the bytes of each string, binary or integer value.

    An integer hashes like its digits, so an id keeps its hash when a file stores it as text. A null hashes like "".
    """
    if isinstance(column, pa.ChunkedArray):
        return np.concatenate([np.empty((0, 2), np.uint64), *map(hash_values, column.chunks)])
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_integer(column.type):
        column = column.cast(pa.large_string())
    return hash_rows(bytes_of(column))


def can_hash(kind: pa.DataType) -> bool:
    """Whether `hash_values` takes a column of this type."""
    if pa.types.is_dictionary(kind):
        return can_hash(kind.value_type)
    if pa.types.is_nested(kind):
        return False
    return pa.types.is_integer(kind) or "string" in str(kind) or "binary" in str(kind)


def bytes_of(column: pa.Array) -> Ragged:
    """The bytes of each value of a string or binary column. A null has none."""
    column = column.cast(pa.large_binary())
    if column.null_count:
        column = column.fill_null(b"")
    if not len(column):
        return Ragged.from_lengths(np.empty(0, np.uint8), [])
    offsets = np.frombuffer(column.buffers()[1], np.int64, len(column) + 1, 8 * column.offset)
    data = np.frombuffer(column.buffers()[2] or b"", np.uint8)
    return Ragged(data[offsets[0] : offsets[-1]], offsets - offsets[0])


def _hash_batch(rows: Ragged) -> Ints:
    lengths = rows.lengths
    blocks_in_row = (lengths + _BLOCK - 1) // _BLOCK
    # The tokens from a block's start to its row's end. This tells the blocks of a row apart, and rows by length.
    remaining = np.repeat(lengths, blocks_in_row) - _BLOCK * ramp(blocks_in_row)
    blocks = Ragged.from_lengths(rows.values, np.minimum(remaining, _BLOCK))
    sums = _keyed_sums(blocks) + _KEYS[:, -1:] * remaining.astype(np.uint64)
    first = _mix(sums[0] + _mix(sums[1]))
    second = _mix(sums[1] + first)
    hashes = np.zeros((len(rows), 2), np.uint64)
    filled = lengths > 0
    starts = offsets_of(blocks_in_row)[:-1][filled]
    for half, values in enumerate((first, second)):
        hashes[filled, half] = np.add.reduceat(values, starts)
    return hashes


def _keyed_sums(blocks: Ragged) -> Ints:
    sums = np.empty((2, len(blocks)), np.uint64)
    for start, stop in batches(blocks, 2 * _BATCH):
        some = blocks.slice(start, stop)
        ids = some.values.astype(np.uint64)
        sizes = some.lengths
        for half, keys in enumerate(_KEYS):
            products = gather(keys, np.zeros_like(sizes), sizes)
            products *= ids
            sums[half, start:stop] = np.add.reduceat(products, some.offsets[:-1])
    return sums
