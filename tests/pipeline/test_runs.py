import inspect
import os
import shutil

import datasets
import pyarrow.parquet as pq
import pytest

import tokenbale
from support.corpora import (
    naive_pack,
    published,
    random_documents,
    read_rows,
    write_jsonl,
    write_parquet,
)
from tokenbale import DataError, UsageError

EOS = 50256


DOCUMENTS = random_documents(60)


@pytest.fixture
def packed(tmp_path):
    source = write_parquet(tmp_path / "source", DOCUMENTS, email=["a@example.org"] * 60, source=["wiki"] * 60)
    tokenbale.pack(source, tmp_path / "packed", eos=EOS, length=16, tail="keep")
    return tmp_path / "packed"


@pytest.fixture
def source(tmp_path):
    return write_parquet(tmp_path / "source", random_documents(200), files=3)


def test_defaults_that_are_spelled_out_change_nothing(packed, tmp_path):
    shown = {name: item.default for name, item in list(inspect.signature(tokenbale.convert).parameters.items())[2:]}
    assert tokenbale.convert(tmp_path / "source", tmp_path / "copy", **shown).ledger["added"] == 0
    spelled = {"to": "parquet", "seed": 0, "bos_at": "document", "strategy": "concat"}
    assert "already complete" in str(
        tokenbale.pack(tmp_path / "source", packed, eos=EOS, length=16, tail="keep", **spelled)
    )


def test_an_overwrite_never_serves_cached_rows(source, tmp_path):
    seen = []
    for eos in (1, 2):
        tokenbale.pack(source, tmp_path / "out", eos=eos + EOS, length=16, overwrite=True)
        seen.append(list(datasets.load_dataset(str(tmp_path / "out"), split="train")["input_ids"]))
        assert seen[-1] == naive_pack(read_rows(source), 16, eos + EOS)
    assert len(seen[0]) == len(seen[1])
    assert len(list((tmp_path / "out").rglob("*.parquet"))) == 1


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
        ({"bos": "auto"}, UsageError, "the BOS id of .* is not known"),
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


def test_a_dry_run_of_a_complete_dataset_says_that_it_is_complete(source, tmp_path):
    done = tokenbale.convert(source, tmp_path / "out")
    again = tokenbale.convert(source, tmp_path / "out", dry_run=True)
    assert (again.dry_run, again.rows, "already complete" in str(again)) == (True, done.rows, True)


def test_ids_of_different_types_come_back_without_quotes(tmp_path):
    numbers = write_parquet(tmp_path / "numbers", [[1], [2]], id=[7, 8])
    names = write_parquet(tmp_path / "names", [[3]], id=["a"])
    tokenbale.convert([numbers, names], tmp_path / "out")
    assert read_rows(tmp_path / "out", column="id") == ["7", "8", "a"]
