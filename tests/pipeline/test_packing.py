import os
import shutil

import datasets
import pyarrow as pa
import pytest

import tokenbale
from support.corpora import flat, naive_pack, random_documents, read_rows, read_table, write_jsonl, write_parquet
from support.paths import ROOT
from tokenbale import UsageError

EOS = 50256


DOCUMENTS = random_documents(60)


@pytest.fixture
def source(tmp_path):
    return write_parquet(tmp_path / "source", random_documents(400), files=5)


SAMPLE = ROOT / "examples" / "mds"


def test_sources_that_would_meet_without_a_separator_are_refused(tmp_path):
    ended = write_parquet(tmp_path / "ended", [[*row, EOS] for row in DOCUMENTS])
    bare, options = write_parquet(tmp_path / "bare", DOCUMENTS), {"consumer": "saelens", "bos": EOS, "length": 16}
    with pytest.raises(UsageError, match=f"convert --eos {EOS}"):
        tokenbale.pack([ended, bare], tmp_path / "out", **options)
    tokenbale.convert(bare, tmp_path / "mended", eos=EOS)
    assert "bos" not in tokenbale.pack([ended, tmp_path / "mended"], tmp_path / "out", **options).ledger["added_by"]


def test_best_fit_loses_no_token(tmp_path):
    source = write_parquet(tmp_path / "source", [[1] * 5, [2] * 2, [3]])
    tokenbale.pack(source, tmp_path / "out", length=4, eos="none", consumer="trl")
    rows = sorted(read_table(tmp_path / "out").to_pylist(), key=lambda row: len(row["seq_lengths"]))
    assert rows == [{"input_ids": [1] * 4, "seq_lengths": [4]}, {"input_ids": [1, 2, 2, 3], "seq_lengths": [1, 2, 1]}]


def test_single_counts_what_it_discards(tmp_path):
    source = write_parquet(tmp_path / "source", [[5] * 3, [6] * 20])
    report = tokenbale.pack(source, tmp_path / "out", length=8, strategy="single", eos="none", bos=1, bos_at="row")
    assert read_rows(tmp_path / "out") == [[1, *[6] * 7]]
    assert report.ledger["dropped_by"] == {"short_documents": 4, "truncated": 13}


def test_saelens_gets_one_bos_at_each_row_start_and_between_documents(tmp_path):
    source = write_parquet(tmp_path / "source", [[5, 6], [7, 8, 9, 10, 11], [12], [13, 14, 15]])
    tokenbale.pack(source, tmp_path / "out", length=4, consumer="saelens", bos=1)
    assert read_rows(tmp_path / "out") == [[1, 5, 6, 1], [1, 7, 8, 9], [1, 10, 11, 1], [1, 12, 1, 13]]


@pytest.mark.parametrize("options", [{"strategy": "best-fit"}, {"holdout": "test=0.5"}, {"bos": 1}])
def test_what_needs_documents_is_refused_on_packed_rows(options, source, tmp_path):
    tokenbale.pack(source, tmp_path / "a", eos=EOS, length=16)
    with pytest.raises(UsageError, match=r"needs whole documents.*unpack"):
        tokenbale.pack(tmp_path / "a", tmp_path / "b", **options)


def test_saelens_rows_do_not_double_a_separator_that_documents_already_end_in(tmp_path):
    source = write_parquet(tmp_path / "source", [[5, 6, 1], [7, 1], [8, 9, 10, 1]])
    tokenbale.pack(source, tmp_path / "out", length=4, consumer="saelens", bos=1, tail="keep")
    assert read_rows(tmp_path / "out") == [[1, 5, 6, 1], [1, 7, 1, 8], [1, 9, 10, 1]]


def test_the_sample_packs_to_the_naive_rows_and_opens_with_load_dataset(tmp_path):
    report = tokenbale.pack(SAMPLE, tmp_path / "out", eos=EOS)
    expected = naive_pack(read_rows(SAMPLE), 1024, EOS)
    for streaming in (False, True):
        loaded = datasets.load_dataset(str(tmp_path / "out"), split="train", streaming=streaming)
        assert [row["input_ids"] for row in loaded] == expected
        assert loaded.features.arrow_schema.field("input_ids").type == pa.list_(pa.int32(), 1024)
    ledger = report.ledger
    assert ledger["read"] + ledger["added"] - ledger["dropped"] == ledger["written"] == 1024 * len(expected)
    assert ledger["read"] == len(flat(read_rows(SAMPLE)))


def test_every_shape_of_mds_source_gives_the_same_rows(tmp_path):
    copy = shutil.copytree(SAMPLE, tmp_path / "copy")
    (copy / "index.json").unlink()
    paths = [copy, *copy.rglob("*")]
    for path in paths:
        path.chmod(0o555)
        os.utime(path, (1, 1))  # root may write all the same, and any write would show in these times
    assert read_rows(copy) == read_rows(SAMPLE) == read_rows(SAMPLE / "index.json") == read_rows(f"{copy}/*/*.zstd")
    one = read_rows(copy / "daybook_0000" / "shard.00000.mds.zstd")
    assert 0 < len(one) < 200
    assert one == read_rows(SAMPLE)[: len(one)]
    tokenbale.pack(copy, tmp_path / "out", eos=EOS)
    assert {path.stat().st_mtime for path in paths} == {1}


@pytest.mark.parametrize(
    ("options", "rows", "added", "dropped"),
    [
        ({}, [[1, 2, 3, 9], [4, 9, 9, 5]], {"eos": 3}, {"tail": 2}),
        ({"tail": "keep"}, [[1, 2, 3, 9], [4, 9, 9, 5], [6, 9]], {"eos": 3}, {}),
        ({"tail": "pad", "pad": 0}, [[1, 2, 3, 9], [4, 9, 9, 5], [6, 9, 0, 0]], {"eos": 3, "padding": 2}, {}),
        ({"eos": "none"}, [[1, 2, 3, 4]], {}, {"tail": 3}),
        ({"bos": 1}, [[1, 2, 3, 9], [1, 4, 9, 1], [9, 1, 5, 6]], {"eos": 3, "bos": 3}, {"tail": 1}),
        (
            {"bos": 8, "bos_at": "row"},
            [[8, 1, 2, 3], [8, 9, 4, 9], [8, 9, 5, 6]],
            {"eos": 3, "row_bos": 3},
            {"tail": 1},
        ),
        ({"bos": 9, "bos_at": "row"}, [[9, 1, 2, 3], [9, 4, 9, 9], [9, 5, 6, 9]], {"eos": 3, "row_bos": 2}, {}),
    ],
)
def test_separators_and_the_tail(options, rows, added, dropped, tmp_path):
    source = write_parquet(tmp_path / "source", [[1, 2, 3], [4, 9], [], [5, 6]])
    report = tokenbale.pack(source, tmp_path / "out", **{"length": 4, "eos": 9} | options)
    assert read_rows(tmp_path / "out") == rows
    assert (report.ledger["read"], report.ledger["added_by"], report.ledger["dropped_by"]) == (7, added, dropped)


def test_packed_rows_are_recut_without_separators_and_without_their_padding(source, tmp_path):
    first = tokenbale.pack(source, tmp_path / "a", eos=EOS, length=64, tail="pad")
    second = tokenbale.pack(tmp_path / "a", tmp_path / "b", length=10, tail="keep")
    assert flat(read_rows(tmp_path / "b")) == flat(naive_pack(read_rows(source), 1, EOS))
    assert second.ledger["dropped_by"] == {"source_padding": first.ledger["added_by"]["padding"]}


def test_many_rows_of_one_length_are_taken_as_packed_unless_the_user_says_otherwise(tmp_path):
    rows = [[number] * 6 for number in range(1, 13)]
    source = write_jsonl(tmp_path / "rows.jsonl", ({"tokens": row} for row in rows))
    assert "treated as packed" in str(tokenbale.pack(source, tmp_path / "a", length=4))
    assert read_rows(tmp_path / "a") == naive_pack(rows, 4, None)
    tokenbale.pack(source, tmp_path / "b", length=4, eos=99, input_rows="documents")
    assert read_rows(tmp_path / "b") == naive_pack(rows, 4, 99)


def test_an_unknown_eos_stops_the_run_and_suggests_the_common_last_id(tmp_path):
    source = write_parquet(tmp_path / "source", [[*document, 777] for document in random_documents(30)])
    with pytest.raises(UsageError, match=r"--eos ID.*--tokenizer.*try --eos 777"):
        tokenbale.pack(source, tmp_path / "out")
    assert not (tmp_path / "out").exists()
