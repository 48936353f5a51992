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


@pytest.mark.slow
@pytest.mark.parametrize("to", ["fast-llm", "olmo"])
@given(loss=st.lists(st.lists(st.booleans(), max_size=6), min_size=1, max_size=30).filter(any))
def test_a_mask_is_read_back_as_it_was(to, loss, new_folder, small_parts):
    ids = [[7] * len(flags) for flags in loss]
    tokenbale.convert(masked(new_folder(), ids, loss), out := new_folder(), to=to, drop_columns="id", workers=1)
    assert not (out / "sidecars").exists()
    assert (read_rows(out), read_rows(out, column="loss")) == (ids, loss)


LABELS = [[token if flag else -100 for token, flag in zip(*row, strict=True)] for row in zip(IDS, LOSS, strict=True)]
AS_NUMBERS = [list(map(int, flags)) for flags in LOSS]


def without_manifest(folder):
    for file in (folder / "tokenbale.json", *folder.glob("sidecars/**/*.*")):
        file.unlink()
    return folder


@pytest.mark.parametrize("to", ["fast-llm", "datatrove", "olmo"])
@pytest.mark.parametrize("mask", [{"labels": LABELS}, {"assistant_masks": AS_NUMBERS}], ids=["labels", "mask"])
def test_labels_become_the_formats_mask_and_come_back_without_our_manifest(to, mask, tmp_path):
    report = tokenbale.convert(write_parquet(tmp_path / "in", IDS, **mask), out := tmp_path / "out", to=to)
    assert (report.trained_tokens, read_rows(out, column="loss")) == (4, LOSS)
    assert tokenbale.verify(out, against=tmp_path / "in").ok
    tokenbale.convert(out, tmp_path / "ours", consumer="trl")
    tokenbale.convert(without_manifest(out), tmp_path / "foreign", consumer="trl")
    for back in (tmp_path / "ours", tmp_path / "foreign"):
        assert (read_rows(back), read_rows(back, column="labels")) == (IDS, LABELS)
        assert tokenbale.inspect(back, consumer="trl").ok


@pytest.mark.parametrize("to", ["fast-llm", "datatrove", "olmo"])
def test_packing_trains_an_eos_after_a_trained_token_and_no_padding(to, tmp_path):
    source = write_parquet(tmp_path / "in", IDS, labels=LABELS)
    tokenbale.pack(source, out := tmp_path / "out", to=to, length=6, eos=1, tail="pad", pad=0)
    assert read_rows(out) == [[5, 6, 7, 8, 1, 9], [1, 3, 4, 5, 1, 0]]
    assert read_rows(out, column="loss") == [[0, 0, 1, 0, 0, 0], [0, 1, 1, 1, 1, 0]]
    tokenbale.unpack(out, tmp_path / "back")
    assert (read_rows(tmp_path / "back"), read_rows(tmp_path / "back", column="loss")) == (IDS, LOSS)


@pytest.mark.parametrize(
    "target",
    [{"to": name} for name in ("megatron", "llmc", "litdata", "nanogpt")]
    + [{"consumer": name} for name in ("llm-foundry", "modernbert", "megatron", "nanotron", "nanogpt")],
    ids=str,
)
def test_a_target_that_would_ignore_the_mask_is_refused(target, tmp_path):
    source = write_parquet(tmp_path / "in", IDS, labels=LABELS)
    with pytest.raises(tokenbale.UsageError, match="--drop-columns labels"):
        tokenbale.convert(source, tmp_path / "out", **target)
    assert tokenbale.convert(source, tmp_path / "out", drop_columns="labels", **target).rows == 3


@pytest.mark.parametrize(
    ("to", "trainer", "is_obeyed"),
    [("fast-llm", "fast-llm", True), ("olmo", "olmo", True), ("datatrove", "nanotron", False)],
)
def test_inspect_says_whether_a_trainer_obeys_the_mask_of_foreign_files(to, trainer, is_obeyed, tmp_path):
    tokenbale.convert(masked(tmp_path / "in"), tmp_path / "out", to=to)
    objections = tokenbale.inspect(without_manifest(tmp_path / "out"), consumer=trainer).consumer["objections"]
    assert any("train on every token" in text for text in objections) != is_obeyed


@pytest.mark.parametrize(
    ("to", "pattern"), [("olmo", "*labels_mask.npy"), ("datatrove", "*.loss"), ("fast-llm", "*.idx")]
)
@pytest.mark.parametrize("damage", ["cut", "missing"])
def test_verify_finds_a_cut_or_missing_mask(to, pattern, damage, tmp_path):
    tokenbale.convert(masked(tmp_path / "in"), out := tmp_path / "out", to=to)
    (victim,) = out.glob(pattern)
    if damage == "cut":
        victim.write_bytes(victim.read_bytes()[:-1])
    else:
        victim.unlink()
    assert not tokenbale.verify(out).ok


def test_verify_finds_the_token_at_which_masks_of_two_forms_differ(tmp_path):
    source = write_parquet(tmp_path / "labels", IDS, labels=[LABELS[0], LABELS[1], [3, -100, 5]])
    (finding,) = tokenbale.verify(masked(tmp_path / "mask"), against=source, drop_columns="id").findings
    assert "row 2" in finding["problem"]
    assert finding["problem"].endswith("has 1 here and 0 there, at position 1")
