"""What bytes hold when nothing declares it: whether they can be token ids, and of which type."""

import re
import zlib
from collections.abc import Iterable

import numpy as np

from tokenbale._base.errors import UsageError
from tokenbale._base.quantities import plural
from tokenbale._model.ragged import Ints

SAMPLE_BYTES = 1 << 20
LFS_POINTER = b"version https://git-lfs.github.com/spec/"

_PAST_ANY_VOCABULARY = 1 << 20
_READ_AS = re.compile(r"They are read as (\w+), since")
_ENOUGH = 8  # ids other than 0
_ENOUGH_FOR_NOISE = 2048  # values
# Each pattern fixes at least three bytes, so that ids hardly ever start like it.
_HEADERS = {
    re.escape(LFS_POINTER): "a Git LFS pointer",
    rb"LITPKDS": "a packed file of lit-gpt",
    rb"MMIDIDX|TNTIDX": "a Megatron index",
    rb"fast_llm_prepared": "a Fast-LLM file",
    rb"\x93NUMPY": "a NumPy file",
    rb"PAR1": "a Parquet file",
    rb"ARROW1": "an Arrow file",
    rb"\x89HDF\r\n": "an HDF5 file",
    rb"SQLite format": "an SQLite database",
    rb"GGUF|lmgg|tjgg|...\0{5}\{\"|\xba\x16\x4f\x2f": "a model's weights",
    rb"\x80[\x04\x05]\x95...\0{5}|\x80\x02\x8a\nl|\x80[\x02\x03](\]q\0|\}q\0|cnumpy)": "a pickle",
    rb"PK\x03\x04": "a zip file, as `torch.save` writes",
    rb"\x1f\x8b\x08[\0\x08]|\x28\xb5\x2f\xfd|\xfd7zXZ|BZh\d1AY|\x04\x22\x4d\x18": "a compressed file",
    rb"\x89PNG|\xff\xd8\xff[\xe0\xe1]|%PDF-": "an image or a PDF file",
    rb".{257}ustar": "a tar file",
}


def known_header(start: bytes) -> str | None:
    """What a file or a cell that starts with these bytes is, if it has a header that we know."""
    return next((name for pattern, name in _HEADERS.items() if re.match(pattern, start, re.S)), None)


def why_not_ids(start: bytes, dtype: str | None) -> str | None:
    """Why bytes that start like this are not bare token ids, if they show it. `dtype` is what the user gave."""
    header = known_header(start)
    if header:
        return f"it is {header}, not bare token ids"
    if dtype in ("uint8", "int8"):  # the ids of a byte-level tokenizer are text
        return None
    if _is_text(start):
        return "it holds text, not token ids"
    if _are_floats(start) or _are_half_floats(start):
        return "it holds floating-point numbers, not token ids"
    return None


def _is_text(start: bytes) -> bool:
    encoding = "utf-16" if start.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig"
    text = start.decode(encoding, "replace")[:-3]  # the sample may end within a character
    return len(text) >= 12 and not re.search(r"[\0-\x08\x0e-\x1f\x7f\ufffd]", text)


def _are_floats(start: bytes) -> bool:
    """Whether nearly all values, as float32, have the size of weights or embeddings. Pairs of ids do not."""
    bits = np.frombuffer(start[: len(start) // 4 * 4], "<u4")
    bits = bits[bits != 0]
    if len(bits) < 64:
        return False
    exponents = (bits >> 23) & 0xFF
    is_usual = (exponents > 127 - 16) & (exponents < 127 + 8)
    return bool(is_usual.mean() > 0.98 and np.ptp(bits & 0xFFFF) > 1 << 15)


def _are_half_floats(start: bytes) -> bool:
    """The same for float16 and bfloat16. As ids they would form two equal clusters, with no small id at all."""
    bits = np.frombuffer(start[: len(start) // 2 * 2], "<u2")
    bits = bits[bits != 0]
    if len(np.unique(bits)) < 128:
        return False
    sizes, negative_share = bits & 0x7FFF, (bits >> 15).mean()
    return bool(((sizes > 0x0800) & (sizes < 0x4C00)).mean() > 0.98 and 0.35 < negative_share < 0.65)


def looks_random(sample: bytes) -> bool:
    """Whether these bytes, read as uint16, are spread evenly over the whole range. Real token ids never are."""
    values = np.frombuffer(sample, "<u2", len(sample) // 2)
    if len(values) < _ENOUGH_FOR_NOISE:
        return False
    # Random bytes come this near to 65,535 in 999 of 1,000 files. Random ids stop at their vocabulary's size.
    reaches_top = 65_535 - int(values.max()) < 7 * 65_536 / len(values)
    return reaches_top and _is_even(values) and _is_even(np.diff(values))  # ids that just count up are even too


def is_zlib(start: bytes) -> bool:
    """Whether these bytes start zlib data. Its header of two bytes could be an id, so only a trial tells."""
    stream = zlib.decompressobj()
    try:
        content = stream.decompress(start, SAMPLE_BYTES)
    except zlib.error:
        return False
    return stream.eof or len(content) >= 4096


def _is_even(values: Ints) -> bool:
    shares = np.bincount(values >> 12, minlength=16) * 16 / len(values)
    return bool(shares.min() > 0.6 and shares.max() < 1.4)


def infer_dtype(sample: Ints, sizes: Ints, where: str) -> tuple[str, str]:
    """The type of the ids, and a note on the evidence, for bytes that come in pieces of these sizes.

    Two narrow ids read as one wide one lie far past any vocabulary, so the widest plausible reading is the true one.
    """
    for name in ("int64", "int32", "uint16"):
        width = np.dtype(name).itemsize
        ids = sample[: min(len(sample), SAMPLE_BYTES) // width * width].view(name)
        if (sizes % width).any() or not len(ids) or ids.min() < 0 or ids.max() >= _PAST_ANY_VOCABULARY:
            continue
        if np.count_nonzero(ids) < _ENOUGH:
            break
        evidence = f"that gives ids from {ids.min()} to {ids.max()} in a sample of {len(ids):,}"
        if name != "int64":
            evidence += ", and no wider type gives plausible ids"
        note = f"The type of the ids is not stated. They are read as {name}, since {evidence}."
        return name, f"{note} To choose another type, give --input-dtype."
    raise UsageError(
        f"{where}: the type of its ids is not stated, and their values do not show it. "
        "Give --input-dtype, such as uint16, int32 or int64."
    )


def one_note_for_each_type(notes: Iterable[str]) -> tuple[str, ...]:
    """The notes, with only the first from `infer_dtype` for each type. A folder may have a thousand such files."""
    groups: dict[str, list[str]] = {}
    for note in notes:
        match = _READ_AS.search(note)
        groups.setdefault(match[1] if match else note, []).append(note)
    return tuple(
        f"{first} The same type was found for {plural(len(others), 'other file')}." if others else first
        for first, *others in groups.values()
    )
