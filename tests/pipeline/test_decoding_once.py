"""The shortcuts that spare a run from decoding a part twice give the same rows as the long way."""

import numpy as np
import pyarrow.parquet as pq
import pytest

import tokenbale
from support.paths import ROOT
from tokenbale._base import limits
from tokenbale._pipeline.scan.held import LAST_PARTS, Allowance
from tokenbale.converters.mds.shard import Shard
from tokenbale.converters.parquet import reader

SAMPLE = ROOT / "examples" / "mds"  # four shards


def ids_in(folder):
    tables = map(pq.read_table, sorted(folder.rglob("*.parquet")))
    return [row for table in tables for row in table["input_ids"].to_pylist()]


@pytest.fixture
def decoded(monkeypatch):
    """The name of each shard that is decoded whole."""
    found, read = [], Shard.read

    def counted(file, *others):
        found.append(file.path)
        return read(file, *others)

    monkeypatch.setattr(Shard, "read", counted)
    return found


@pytest.mark.parametrize("options", [{}, {"bos": 1, "bos_at": "row"}, {"tail": "keep"}])
def test_held_rows_are_decoded_once_and_jobs_join_up(tmp_path, monkeypatch, decoded, options):
    options = {"eos": 50256, "length": 48, **options}
    monkeypatch.setattr(limits, "HELD_BYTES", 0)
    tokenbale.pack(SAMPLE, tmp_path / "one job", **options)
    monkeypatch.setattr(limits, "HELD_BYTES", 1 << 30)
    decoded.clear()
    tokenbale.pack(SAMPLE, tmp_path / "many jobs", shard_size=4000, **options)
    assert len(decoded) == (8 if "bos" in options else 4)  # placing BOS takes a pass of its own
    assert ids_in(tmp_path / "many jobs") == ids_in(tmp_path / "one job")


@pytest.mark.parametrize(("parts", "kept"), [(6, 6), (8, 8), (9, 6), (20, 6)])
def test_only_a_source_that_almost_fits_goes_past_the_allowance(parts, kept):
    allowance = Allowance(60)
    assert sum(allowance.spend(10, is_last=at >= parts - LAST_PARTS) for at in range(parts)) == kept


@pytest.mark.parametrize("largest", [9, 200_000])
@pytest.mark.parametrize("options", [{}, {"compression": "none"}, {"strategy": "best-fit", "tail": "keep"}])
def test_our_own_pages_read_as_pyarrow_reads_them(tmp_path, monkeypatch, largest, options):
    random = np.random.default_rng(0)
    documents = [{"input_ids": random.integers(1, largest, size).tolist()} for size in random.integers(1, 90, 50)]
    monkeypatch.setattr("tokenbale.converters.parquet.pages._PAGE_BYTES", 1000)
    tokenbale.pack(documents, tmp_path / "packed", eos=0, length=32, **options)
    monkeypatch.setattr(reader, "_decode", None)  # the general decoder
    tokenbale.convert(tmp_path / "packed", tmp_path / "copy", to="parquet")
    assert ids_in(tmp_path / "copy") == ids_in(tmp_path / "packed")
