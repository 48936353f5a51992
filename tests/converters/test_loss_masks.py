"""Formats that store the column `loss` in a layout of their own."""

import gzip
import struct

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tokenbale
from support.corpora import read_rows, write_parquet

IDS = [[5, 6, 7, 8], [9], [3, 4, 5]]
LOSS = [[False, False, True, False], [False], [True, True, True]]


def masked(folder, ids=IDS, loss=LOSS):
    return write_parquet(folder, ids, loss=pa.array(loss, pa.list_(pa.bool_())))


def test_fast_llm_gets_the_first_and_last_token_of_each_untrained_span(tmp_path):
    tokenbale.convert(masked(tmp_path / "in"), tmp_path / "out", consumer="fast-llm", dtype="int32")
    (index,) = (tmp_path / "out").glob("*.idx")
    header = b"MMIDIDX\0\0" + struct.pack("<QBBQQ", 2, 1, 4, 3, 4)
    lengths_and_pointers = struct.pack("<3i3q", 4, 1, 3, 0, 16, 20)
    spans = struct.pack("<3i", 2, 1, 0) + struct.pack("<6i", 0, 1, 3, 3, 0, 0)
    assert index.read_bytes() == header + lengths_and_pointers + spans + struct.pack("<4q", 0, 1, 2, 3)
    assert not tokenbale.inspect(tmp_path / "out", consumer="megatron").ok


def test_olmo_gets_one_byte_for_each_token_that_is_true_where_it_is_trained(tmp_path):
    tokenbale.convert(masked(tmp_path / "in"), out := tmp_path / "out", consumer="olmo")
    assert (out / "part-00000.token_ids.npy").read_bytes() == np.array([5, 6, 7, 8, 9, 3, 4, 5], "<u2").tobytes()
    assert (out / "part-00000.labels_mask.npy").read_bytes() == bytes([0, 0, 1, 0, 0, 1, 1, 1])
    assert gzip.decompress((out / "part-00000.token_ids.csv.gz").read_bytes()) == b"0,4\n4,5\n5,8\n"
    (out / "tokenbale.json").unlink()
    assert (read_rows(out), read_rows(out, column="loss")) == (IDS, LOSS)


@pytest.mark.parametrize("to", ["fast-llm", "olmo"])
@given(loss=st.lists(st.lists(st.booleans(), max_size=6), min_size=1, max_size=30).filter(any))
def test_a_mask_is_read_back_as_it_was(to, loss, new_folder, small_parts):
    ids = [[7] * len(flags) for flags in loss]
    tokenbale.convert(masked(new_folder(), ids, loss), out := new_folder(), to=to, drop_columns="id", workers=1)
    assert not (out / "sidecars").exists()
    assert (read_rows(out), read_rows(out, column="loss")) == (ids, loss)
