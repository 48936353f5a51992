import json
import os
import shutil
from pathlib import Path

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tokenbale
from support.corpora import (
    flat,
    naive_pack,
    published,
    random_documents,
    read_rows,
    run_command,
    write_jsonl,
    write_parquet,
)
from tokenbale import DataError, UsageError

EOS = 50256
SAMPLE = Path(__file__).resolve().parents[1] / "examples" / "mds"


@pytest.fixture
def source(tmp_path):
    return write_parquet(tmp_path / "source", random_documents(200), files=3)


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


def test_files_have_zstd_and_a_page_index(source, tmp_path):
    tokenbale.pack(source, tmp_path / "out", eos=EOS, length=16)
    (file,) = (tmp_path / "out").rglob("*.parquet")
    chunk = pq.read_metadata(file).row_group(0).column(0)
    assert (chunk.compression, chunk.has_offset_index, chunk.has_column_index) == ("ZSTD", True, True)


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


def test_an_overwrite_never_serves_cached_rows(source, tmp_path):
    seen = []
    for eos in (1, 2):
        tokenbale.pack(source, tmp_path / "out", eos=eos + EOS, length=16, overwrite=True)
        seen.append(list(datasets.load_dataset(str(tmp_path / "out"), split="train")["input_ids"]))
        assert seen[-1] == naive_pack(read_rows(source), 16, eos + EOS)
    assert len(seen[0]) == len(seen[1])
    assert len(list((tmp_path / "out").rglob("*.parquet"))) == 1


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
    assert "taken as packed" in str(tokenbale.pack(source, tmp_path / "a", length=4))
    assert read_rows(tmp_path / "a") == naive_pack(rows, 4, None)
    tokenbale.pack(source, tmp_path / "b", length=4, eos=99, input_rows="documents")
    assert read_rows(tmp_path / "b") == naive_pack(rows, 4, 99)


def test_an_unknown_eos_stops_the_run_and_suggests_the_common_last_id(tmp_path):
    source = write_parquet(tmp_path / "source", [[*document, 777] for document in random_documents(30)])
    with pytest.raises(UsageError, match=r"--eos ID.*--tokenizer.*try --eos 777"):
        tokenbale.pack(source, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_shards_keep_to_their_size(source, tmp_path):
    report = tokenbale.pack(source, tmp_path / "out", eos=EOS, length=16, shard_size="1KiB")
    rows = [pq.read_metadata(file).num_rows for file in sorted((tmp_path / "out").rglob("*.parquet"))]
    assert (max(rows), len(rows)) == (16, report.files)
    assert read_rows(tmp_path / "out") == naive_pack(read_rows(source), 16, EOS)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"column": "nope"}, UsageError, "no single column is named 'nope'.*input_ids"),
        ({"dtype": "int8", "eos": 1}, DataError, r"part-\d.parquet, row 0: id \d+ does not fit int8.*--dtype"),
        ({"dtype": "uint16", "eos": 70000}, UsageError, "70000 does not fit uint16"),
        ({"length": 10**6}, DataError, "not enough for one row.*--tail pad"),
        ({"length": 0}, UsageError, "--length 0"),
        ({"lenght": 8}, UsageError, "Did you mean 'length'"),
        ({"pad": 3}, UsageError, "--tail pad"),
        ({"bos": "auto"}, UsageError, "nothing names the BOS"),
        ({"repeat": True}, UsageError, "--max-tokens"),
        ({"weights": "1,2"}, UsageError, "one for each"),
        ({"strategy": "best-fit", "tail": "drop"}, UsageError, "drops nothing"),
        ({"to": "mds", "shard_size": "5GB"}, UsageError, "4 GiB"),
        ({"to": "megatron", "dtype": "uint32"}, UsageError, "megatron holds"),
    ],
)
def test_a_refused_run_leaves_nothing_and_touches_nothing(options, error, words, source, tmp_path):
    with pytest.raises(error, match=words):
        tokenbale.pack(source, tmp_path / "new", **{"eos": EOS} | options)
    assert not (tmp_path / "new").exists()
    tokenbale.pack(source, tmp_path / "old", eos=EOS, length=8)
    before = published(tmp_path / "old")
    with pytest.raises(error):
        tokenbale.pack(source, tmp_path / "old", overwrite=True, **{"eos": EOS} | options)
    assert published(tmp_path / "old") == before


def test_destinations_that_are_not_ours_to_write(source, tmp_path):
    tokenbale.pack(source, tmp_path / "out", eos=EOS, length=8)
    assert "already complete" in str(tokenbale.pack(source, tmp_path / "out", eos=EOS, length=8))
    with pytest.raises(UsageError, match="--overwrite"):
        tokenbale.pack(source, tmp_path / "out", eos=EOS, length=9)
    for destination in (source, source / "inside", tmp_path):
        with pytest.raises(UsageError, match="overlaps"):
            tokenbale.pack(source, destination, eos=EOS, overwrite=True)
    write_jsonl(tmp_path / "theirs" / "notes.jsonl", [{"a": 1}])
    with pytest.raises(UsageError, match=r"did not write, such as notes\.jsonl"):
        tokenbale.pack(source, tmp_path / "theirs", eos=EOS, overwrite=True)


def test_published_files_hold_no_local_path(source, bpe, tmp_path):
    texts = write_jsonl(tmp_path / "texts.jsonl", [{"text": "some words here"}] * 9)
    tokenbale.pack(texts, tmp_path / "out", tokenizer=bpe, length=8, work_dir=tmp_path / "work")
    for data in published(tmp_path / "out").values():
        assert os.fsencode(tmp_path.parent) not in data


def test_a_dry_run_foretells_the_run_and_writes_nothing(source, tmp_path):
    for options in ({}, {"strategy": "best-fit"}, {"bos": 1, "bos_at": "row", "holdout": "test=0.2", "shuffle": True}):
        plan = tokenbale.pack(source, tmp_path / "out", eos=EOS, length=16, dry_run=True, **options)
        assert not (tmp_path / "out").exists()
        done = tokenbale.pack(source, tmp_path / "out", eos=EOS, length=16, **options)
        assert (plan.rows, plan.ledger, plan.shards) == (done.rows, done.ledger, done.files)
        shutil.rmtree(tmp_path / "out")


def test_the_command_prints_results_on_stdout_and_errors_without_a_traceback(source, tmp_path):
    done = run_command("pack", source, "-o", tmp_path / "out", "--eos", EOS, "--length", "1_6", "--json")
    assert (done.returncode, done.stderr) == (0, "")
    facts = json.loads(run_command("inspect", tmp_path / "out", "--json").stdout)
    assert {key: facts[key] for key in ("format", "rows", "tokens", "digest")}.items() <= json.loads(
        done.stdout
    ).items()
    for status, words in ((2, ["pack", source]), (2, ["pakc"]), (1, ["inspect", tmp_path / "absent"])):
        failed = run_command(*words)
        assert (failed.returncode, failed.stdout, failed.stderr.count("\n")) == (status, "", 1)


def test_help_has_examples_and_imports_no_library():
    done = run_command("pack", "--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert "tokenbale pack corpus/" in done.stdout
    assert "argparse" in done.stderr
    assert not any(name in done.stderr for name in ("numpy", "pyarrow", "datasets", "tokenizers"))


def test_inspect_describes_the_reference_indexes_without_their_shards(shared):
    mds = tokenbale.inspect(shared / "reference" / "mds")
    assert (mds.rows, len(mds.missing), round(mds.raw_bytes / 1e9, 2)) == (7_293_583, 81, 5.19)
    assert "81 of the 81 shards" in str(mds)
    pairs = tokenbale.inspect(shared / "reference" / "fast-llm")
    assert (pairs.rows, pairs.tokens, len(pairs.missing)) == (19_544_285, 18_129_019_851, 20)


def test_inspect_counts_what_is_there(tmp_path):
    source = write_parquet(tmp_path / "source", [[5, 6, 7], [8, 7], [3, 4, 5, 6, 7]])
    report = tokenbale.inspect(source)
    assert (report.rows, report.tokens, report.smallest_id, report.largest_id) == (3, 10, 3, 8)
    assert (report.histogram, report.separators["eos"], report.samples[1]["ids"]) == ([0, 0, 2, 1], 7, [8, 7])
