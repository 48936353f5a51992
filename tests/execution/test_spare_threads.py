"""A run with fewer jobs than workers spreads each job over threads, and writes the same bytes."""

import numpy as np
import pytest

import tokenbale
from tokenbale._base.threads import map_in_order


@pytest.mark.parametrize("options", [{}, {"shard_size": 3000}, {"to": "mds", "shard_size": 3000}])
def test_spare_threads_change_no_byte(tmp_path, monkeypatch, options):
    random = np.random.default_rng(0)
    documents = [{"input_ids": random.integers(1, 99, size).tolist()} for size in random.integers(1, 90, 200)]
    monkeypatch.setattr("tokenbale.converters.parquet.pages._PAGE_BYTES", 1000)

    def written(workers):
        folder = tmp_path / str(workers)
        tokenbale.pack(documents, folder, eos=0, length=32, workers=workers, **options)
        files = (path for path in folder.rglob("*") if path.suffix in (".parquet", ".zstd", ".origins"))
        return {path.name: path.read_bytes() for path in files}

    assert written(1) == written(8) != {}


def test_results_keep_their_order_and_items_are_taken_as_they_are_needed():
    items = iter(range(100))
    results = map_in_order(str, items, 3)
    assert [next(results), next(results)] == ["0", "1"]
    assert next(items) == 5
