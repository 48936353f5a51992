"""Compressed files are read to their end, or refused."""

import bz2
import gzip
import lzma

import pytest
import zstandard

import tokenbale
from support.corpora import read_rows
from tokenbale import DataError

TEXTS = [f"text {number}" for number in range(3000)]
LINES = "".join(f'{{"text": "{text}"}}\n' for text in TEXTS).encode()


def long_zstd(data):
    parameters = zstandard.ZstdCompressionParameters.from_level(3, window_log=28)
    compressor = zstandard.ZstdCompressor(compression_params=parameters).compressobj()
    return compressor.compress(data) + compressor.flush()


CODECS = [
    ("gz", gzip.compress),
    ("xz", lzma.compress),
    ("bz2", bz2.compress),
    ("zst", zstandard.compress),
    ("zst", long_zstd),
]


@pytest.mark.parametrize(("extension", "compress"), CODECS)
def test_joined_streams_are_all_read_and_a_cut_one_is_refused(extension, compress, tmp_path):
    data = compress(LINES[:1000]) + compress(LINES[1000:])
    (path := tmp_path / f"a.jsonl.{extension}").write_bytes(data)
    assert read_rows(path, column="text") == TEXTS
    path.write_bytes(data[:-3])
    with pytest.raises(DataError, match="damaged or cut short"):
        tokenbale.convert(path, tmp_path / "out")


def test_zeros_may_follow_a_gzip_file_but_not_interrupt_it(tmp_path):
    (path := tmp_path / "a.jsonl.gz").write_bytes(gzip.compress(LINES) + bytes(600_000))
    assert read_rows(path, column="text") == TEXTS
    path.write_bytes(gzip.compress(LINES) + bytes(100) + gzip.compress(LINES))
    with pytest.raises(DataError, match="zeros in the middle"):
        read_rows(path, column="text")


@pytest.mark.parametrize("name", ["a.csv.gz", "a.jsonl.gz", "a.txt.gz"])
def test_a_line_past_the_limit_is_refused(name, tmp_path, monkeypatch):
    monkeypatch.setattr("tokenbale._base.limits.ROW_BYTES", 1000)
    (tmp_path / name).write_bytes(gzip.compress(b"a" * 5000))
    with pytest.raises(DataError, match="past the limit of 1,000"):
        tokenbale.convert(tmp_path / name, tmp_path / "out")
