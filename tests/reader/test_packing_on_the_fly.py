"""`open_rows(length=N)` must equal `pack` and then `open_rows`."""

import multiprocessing
import os
import pickle
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

import tokenbale
from support.batches import plain
from support.corpora import flat, naive_pack, random_documents, write_jsonl, write_parquet

EOS, BOS, PAD = 50256, 50257, 50258
DOCUMENTS = random_documents(45)
DOCUMENTS[3] = [5, 6, EOS, 7, 8]  # an EOS inside a document does not end it
DOCUMENTS[40] = list(range(400))  # longer than a part


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return write_parquet(tmp_path_factory.mktemp("fly") / "docs", DOCUMENTS, files=4)


def assert_like_pack(source, folder, **options):
    tokenbale.pack(source, folder, workers=1, **options)
    stored, flown = tokenbale.open_rows(folder), tokenbale.open_rows(source, **options)
    assert list(map(plain, flown)) == list(map(plain, stored))
    assert [plain(flown[row]) for row in (-1, 0, 2)] == [plain(stored[row]) for row in (-1, 0, 2)]
    for size, flatten in ((len(stored), False), (5, True)):
        ours, theirs = (rows.batches(size, seed=3, flatten=flatten) for rows in (flown, stored))
        assert list(map(plain, ours)) == list(map(plain, theirs))
    assert flown.batches(len(flown)).documents(0) == stored.batches(len(stored)).documents(0)
    some = range(0, len(stored), len(stored) // 5 + 1)
    assert [flown.documents(row) for row in some] == [stored.documents(row) for row in some]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"tail": "keep", "seq_lengths": True},
        {"tail": "pad", "pad": PAD, "eos": "none"},
        {"bos": BOS, "bos_at": "row", "tail": "keep"},
        {"strategy": "best-fit", "pad": PAD},
        {"strategy": "best-fit", "tail": "keep", "too_long": "drop"},
        {"strategy": "single", "tail": "keep"},
    ],
    ids=str,
)
def test_rows_batches_and_documents_are_those_of_pack(source, tmp_path, small_parts, options):
    assert_like_pack(source, tmp_path / "out", **{"eos": EOS, "length": 16} | options)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_any_corpus_and_any_options_give_what_pack_gives(tmp_path, small_parts, seed):
    random = np.random.default_rng(seed)

    def one_of(*values):
        return values[random.integers(len(values))]

    documents = [*random_documents(90, seed=seed, longest=one_of(6, 40, 300)), [], [], list(range(200))]
    documents = [documents[at] for at in random.permutation(len(documents))]
    labels = [[one_of(token, -100) for token in document] for document in documents]
    columns = one_of({}, {"labels": labels})
    source = write_parquet(tmp_path / "docs", documents, files=one_of(1, 5, 40), **columns)
    options = {"length": one_of(4, 16, 24), "strategy": one_of("concat", "concat", "best-fit", "single")}
    options |= one_of({"tail": "keep"}, {"tail": "pad", "pad": PAD}) | one_of({}, {"bos": BOS})
    if columns:
        options["too_long"] = "split" if options["strategy"] != "single" else "truncate"
    assert_like_pack(source, tmp_path / "out", eos=one_of(EOS, "none"), **options)


def test_labels_and_ids_from_json_lines_travel_with_their_tokens(tmp_path, small_parts):
    records = [{"input_ids": ids, "labels": [-100] * (len(ids) // 2) + ids[len(ids) // 2 :]} for ids in DOCUMENTS]
    source = write_jsonl(tmp_path / "a.jsonl", records)
    assert_like_pack(source, tmp_path / "out", eos=EOS, length=16, too_long="truncate")


@pytest.mark.parametrize("options", [{"tail": "pad", "pad": PAD, "eos": EOS}, {"eos": "none"}])
def test_a_stream_is_cut_into_rows(tmp_path, small_parts, options):
    np.save(tmp_path / "ids.npy", np.array(flat(naive_pack(DOCUMENTS, 1, EOS)), np.uint16))
    assert_like_pack(tmp_path / "ids.npy", tmp_path / "out", length=16, **options)


def test_packed_rows_are_cut_again(source, tmp_path, small_parts):
    tokenbale.pack(source, tmp_path / "long", eos=EOS, length=50, tail="pad", pad=PAD)
    assert_like_pack(tmp_path / "long", tmp_path / "out", length=16)


def test_only_the_split_and_the_config_that_are_asked_for_are_packed(source, tmp_path):
    tokenbale.convert(source, tmp_path / "out")
    tokenbale.convert(source, tmp_path / "out", config="held", holdout="validation=0.05")
    documents = [row["input_ids"].tolist() for row in tokenbale.open_rows(tmp_path / "out", "held")]
    rows = tokenbale.open_rows(tmp_path / "out", "held", length=600, eos=EOS)
    assert [row["input_ids"].tolist() for row in rows] == naive_pack(documents, 600, EOS)
    with pytest.raises(tokenbale.DataError, match="not enough for one row"):
        tokenbale.open_rows(tmp_path / "out", "held", "validation", length=600, eos=EOS)


def test_the_fingerprint_follows_the_data_and_the_packing(source, tmp_path):
    def fingerprint(folder, **options):
        return tokenbale.open_rows(folder, **{"eos": EOS, "length": 16} | options).batches(4).fingerprint

    others = [{}, {"length": 17}, {"eos": 1}, {"tail": "keep"}, {"bos": BOS}, {"strategy": "single"}]
    assert len({fingerprint(source, **options) for options in others}) == len(others)
    assert fingerprint(shutil.copytree(source, tmp_path / "copy"), work_dir=tmp_path / "work") == fingerprint(source)
    assert fingerprint(write_parquet(tmp_path / "other", DOCUMENTS[::-1], files=4)) != fingerprint(source)


@pytest.mark.parametrize("target", ["parquet", "megatron"])
@pytest.mark.parametrize("is_open", [True, False])
def test_a_changed_shard_is_named(source, tmp_path, target, is_open):
    tokenbale.convert(source, tmp_path / "docs", to=target)
    (shard,) = (tmp_path / "docs").rglob("*.parquet" if target == "parquet" else "*.bin")
    rows = tokenbale.open_rows(tmp_path / "docs", eos=EOS, length=16)
    data = bytearray(shard.read_bytes())
    data[len(data) // 2] ^= 1
    shard.write_bytes(data)
    os.utime(shard, (1, 1))
    with pytest.raises(tokenbale.DataError, match=re.escape(shard.name)):
        list(rows if is_open else tokenbale.open_rows(tmp_path / "docs", eos=EOS, length=16))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.skipif(sys.platform != "linux", reason="it forks")
def test_it_can_be_pickled_and_forked(source):
    batches = tokenbale.open_rows(source, eos=EOS, length=16).batches(4, seed=1)
    expected = plain(batches[3]), batches.documents(3)
    copy = pickle.loads(pickle.dumps(batches))
    assert (plain(copy[3]), copy.documents(3)) == expected
    context = multiprocessing.get_context("fork")
    queue = context.Queue()
    child = context.Process(target=lambda: queue.put((plain(batches[3]), batches.documents(3))))
    child.start()
    assert queue.get(timeout=30) == expected
    child.join()


@pytest.mark.slow
def test_ranks_that_open_together_share_one_work_folder(tmp_path):
    source = write_jsonl(tmp_path / "a.jsonl", ({"input_ids": ids} for ids in DOCUMENTS * 200))
    opening = f"tokenbale.open_rows({str(source)!r}, eos={EOS}, length=64, strategy='best-fit', tail='keep')"
    code = f"import tokenbale; print(sum(int(row['input_ids'].sum()) for row in {opening}))"
    ranks = [subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) for _ in range(4)]
    expected = 200 * sum(sum(document) + EOS for document in DOCUMENTS)
    assert [int(rank.communicate(timeout=300)[0]) for rank in ranks] == [expected] * 4
