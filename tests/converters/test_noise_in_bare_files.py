"""A bare .bin of compressed bytes is refused, and one of random bytes gets a warning."""

import bz2
import gzip
import lzma
import pickle
import zlib

import numpy as np
import pytest
import zstandard

import tokenbale
from support.corpora import flat, read_rows
from tokenbale import TokenbaleError
from tokenbale.converters.shared.ids.widths import is_zlib, looks_random

IDS = np.random.default_rng(0).integers(0, 50_257, 20_000).astype("<u2").tobytes()
RANDOM = np.random.default_rng(1).bytes(40_000)
NOT_IDS = {
    "zlib": zlib.compress(IDS),
    "short zlib": zlib.compress(IDS[:100]),
    "gzip": gzip.compress(IDS),
    "zstd": zstandard.compress(IDS),
    "bz2": bz2.compress(IDS),
    "xz": lzma.compress(IDS),
    "zip": b"PK\x03\x04" + IDS,
    "GGUF": b"GGUF" + IDS,
    "safetensors": (64).to_bytes(8, "little") + b'{"' + IDS,
    **{f"pickle {number}": pickle.dumps(np.frombuffer(IDS, "<u2"), number) for number in (2, 3, 4, 5)},
}


def write_bin(folder, data):
    (folder / "train.bin").write_bytes(data + b"\0" * (len(data) % 2))
    return folder / "train.bin"


@pytest.mark.parametrize("kind", NOT_IDS)
def test_it_is_refused_until_the_user_insists(tmp_path, kind):
    file = write_bin(tmp_path, NOT_IDS[kind])
    with pytest.raises(TokenbaleError, match="not bare token ids"):
        tokenbale.pack(file, tmp_path / "out", length=8)
    assert flat(read_rows(file, input_format="raw", input_dtype="uint16")) == np.fromfile(file, "<u2").tolist()


def test_ids_that_fill_the_whole_range_are_read_with_a_warning(tmp_path):
    file = write_bin(tmp_path, RANDOM)
    assert "may not hold token ids" in str(tokenbale.pack(file, tmp_path / "out", length=8))
    assert flat(read_rows(tmp_path / "out")) == np.fromfile(file, "<u2").tolist()


@pytest.mark.parametrize("count", [100, 2048, 20_000, 1 << 19])
def test_random_and_counting_ids_are_no_noise(count):
    random = np.random.default_rng(count)
    for vocabulary in (256, 32_000, 50_257, 64_000, 65_024):
        assert not looks_random(random.integers(0, vocabulary, count).astype("<u2").tobytes())
    assert not looks_random(np.arange(count).astype("<u2").tobytes())


def test_ids_that_start_like_zlib_are_no_noise():
    for seed in range(300):
        ids = np.random.default_rng(seed).integers(0, 50_257, 3000).astype("<u2")
        assert not is_zlib(b"\x78\x9c" + ids.tobytes())
