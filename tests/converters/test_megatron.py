import struct

import pytest

import tokenbale
from support.corpora import (
    random_documents,
    read_rows,
    write_parquet,
)
from support.oracles import run_oracle
from tokenbale import DataError


def test_a_blend_list_is_read_in_order_and_its_weights_are_reported(tmp_path):
    for name, rows in (("a", [[1, 2]]), ("b c", [[3], [4]])):
        tokenbale.convert(write_parquet(tmp_path / f"{name}-rows", rows), tmp_path / name, to="megatron")
    (tmp_path / "blend.txt").write_bytes(b'\xef\xbb\xbf70 "b c/shard_00000"\r\n\r\n30 a/shard_00000')
    assert "weights (0.7, 0.3) are not" in str(tokenbale.convert(tmp_path / "blend.txt", tmp_path / "out"))
    assert read_rows(tmp_path / "out") == [[3], [4], [1, 2]]


@pytest.mark.parametrize("to", ["megatron", "fast-llm"])
def test_the_real_indexed_dataset_reads_our_pairs(to, tmp_path):
    documents = [*random_documents(300), [], [5]]
    tokenbale.convert(write_parquet(tmp_path / "source", documents), tmp_path / "out", to=to, shard_size="4KB")
    prefixes = [str(path)[:-4] for path in sorted((tmp_path / "out").glob("*.idx"))]
    code = """
        import json, sys
        from megatron.core.datasets.indexed_dataset import IndexedDataset
        pairs = [IndexedDataset(prefix) for prefix in sys.argv[1:]]
        assert all(pair.document_indices.tolist() == list(range(len(pair) + 1)) for pair in pairs)
        print(json.dumps([pair[at].tolist() for pair in pairs for at in range(len(pair))]))
    """
    assert len(prefixes) > 2
    assert run_oracle(code, *prefixes) == documents


def test_a_sparse_bin_above_4_gib_is_read_at_the_right_places(tmp_path):
    code = """
        import json, sys
        import numpy as np
        from megatron.core.datasets.indexed_dataset import IndexedDataset, _IndexWriter
        lengths = [1 << 24] * 140 + [3]
        with _IndexWriter(sys.argv[1] + ".idx", np.uint16) as writer:
            writer.write(lengths, None, list(range(len(lengths) + 1)))
        with open(sys.argv[1] + ".bin", "wb") as file:
            file.seek(2 * sum(lengths[:-1]))
            file.write(np.array([7, 8, 9], np.uint16).tobytes())
        pair = IndexedDataset(sys.argv[1])
        print(json.dumps(pair[140].tolist()))
    """
    assert run_oracle(code, tmp_path / "big") == tokenbale.inspect(tmp_path / "big", row=140).row["ids"] == [7, 8, 9]
    assert (tmp_path / "big.bin").stat().st_size > 1 << 32


@pytest.mark.parametrize("pointer", [-2, 1 << 40])
def test_a_pointer_outside_the_bin_is_caught_before_converting(pointer, tmp_path):
    tokenbale.convert(write_parquet(tmp_path / "source", [[1, 2]] * 6), tmp_path / "pair", to="megatron")
    (tmp_path / "pair" / "tokenbale.json").unlink()
    with open(tmp_path / "pair" / "shard_00000.idx", "r+b") as index:
        index.seek(34 + 4 * 6 + 8 * 3)
        index.write(struct.pack("<q", pointer))
    with pytest.raises(DataError, match=r"idx, row 3: its pointer is"):
        tokenbale.convert(tmp_path / "pair", tmp_path / "out")
    assert not tokenbale.verify(tmp_path / "pair", quick=True).ok
