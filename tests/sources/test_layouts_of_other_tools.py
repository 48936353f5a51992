"""Folders as datasets, datatrove, streaming, llm-foundry, dolma, Spark and Megatron leave them."""

import gzip
import json
from pathlib import Path

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support.corpora import read_table
from support.layouts import DATA, ids_of, ignored, make, merge_indexes, notes, opened, read, table_of
from tokenbale import DataError

STATS = {"count": 3, "successes": 3}
EMPTY_INDEX = {"shards": [], "version": 2}
# For each layout, the data files by split, and the other files.
LAYOUTS = {
    "Spark output with markers and unfinished work": (
        {"train": ["part-00000-a1.snappy.parquet"]},
        {"_SUCCESS": "", ".part-00000-a1.snappy.parquet.crc": "x", "_temporary/0/part-1.parquet": DATA},
    ),
    "Dask output with summary files": ({"train": ["part.0.parquet"]}, {"_metadata": DATA, "_common_metadata": DATA}),
    "unzipped on a Mac, opened in Jupyter": (
        {"train": ["a.parquet"]},
        {"._a.parquet": "x", "__MACOSX/a.parquet": "x", ".ipynb_checkpoints/a-checkpoint.parquet": DATA},
    ),
    "a Hub repository with JSON about it": (
        {"train": ["data/a.jsonl"]},
        {"licenses.json": ["MIT"], "dataset_infos.json": {}, "dummy/dummy_data.zip": "PK", "loader.py": "pass"},
    ),
    "shards that each have their statistics": (
        {"train": ["00000.parquet", "00001.parquet"]},
        {"00000_stats.json": STATS, "00001_stats.json": STATS},
    ),
    "shards with a manifest in their own format": (
        {"train": ["shard_0.jsonl.gz"]},
        {"manifest.jsonl": '{"shard": "shard_0", "num_sequences": 1}\n' * 2, "run.json": STATS},
    ),
    "the cache folder of datasets": (
        {"train": ["0.0.0/json-train.arrow"], "test": ["0.0.0/json-test.arrow"]},
        {"0.0.0/cache-2d0a802b78a30b76.arrow": DATA, "0.0.0/dataset_info.json": {}, "0.0.0_builder.lock": ""},
    ),
    "datatrove output with logs and removed documents": (
        {"train": ["output/00000.jsonl.gz"]},
        {
            "removed/quality/00000.jsonl.gz": DATA,
            "logs/executor.json": {"tasks": 1},
            "logs/stats/00000.json": [STATS],
            "logs/completions/00000": "",
        },
    ),
    "datatrove stopped before it deleted the unshuffled file": (
        {"train": ["00000_00000_shuffled.ds"]},
        {"00000_unshuffled.ds": DATA},
    ),
    "datatrove with a task that had no documents": ({"train": ["0.ds"]}, {"1.ds": b"", "1.ds.index": b""}),
    "streaming with an empty partition": ({"train": ["0.mds"]}, {"1/index.json": EMPTY_INDEX}),
    "streaming with a download that was cut short": ({"train": ["a.mds"]}, {"a/shard.00001.mds.tmp": "x"}),
    "streaming with splits in each worker's folder": (
        {"train": ["part.0/train.mds", "part.1/train.mds"], "validation": ["part.0/val.mds", "part.1/val.mds"]},
        {},
    ),
    "llm-foundry's small splits": ({"train": ["train_small.mds"], "validation": ["val_small.mds"]}, {}),
    "MDS folders under another tool's index.json": ({"train": ["a.mds"]}, {"index.json": {"parts": ["a"]}}),
    "dolma's documents and attributes": (
        {"train": ["wiki/documents/0.json.gz"]},
        {"wiki/attributes/quality/0.json.gz": gzip.compress(b'{"id": "1", "attributes": {}}\n')},
    ),
    "Megatron with its caches of sample positions": (
        {"train": ["web_text_document.pair"]},
        {
            "web_text_document_train_indexmap_9ns_8sl_1234s_doc_idx.npy": np.arange(9),
            f"web_text_document/cache/GPTDataset_indices/{'a' * 32}-GPTDataset-valid-sample_index.npy": np.arange(9),
        },
    ),
    "llm.c with its evaluation file": (
        {"train": ["web_train_000001.llmc"], "validation": ["web_val_000000.llmc"]},
        {"hellaswag_val.bin": np.array([20240522, 1, 0], "<i4").tobytes().ljust(1024, b"\0")},
    ),
    "a split's name for both folder and file": (
        {"train": ["train/train.parquet"], "validation": ["validation/validation.parquet"]},
        {},
    ),
    "the Hub's partial export to Parquet": (
        {"train": ["en/partial-train/0000.parquet"], "test": ["en/test/partial/0000.parquet"]},
        {},
    ),
    "the cache of datasets with a build that was stopped": (
        {"train": ["0.0.0/2dc6629a9ff6b569/csv-train.arrow"]},
        {"0.0.0/2dc6629a9ff6b569.incomplete/csv-train.arrow": DATA},
    ),
    "text files with the metadata.jsonl of datasets": (
        {"train": ["train/a.txt", "train/b.txt"]},
        {"train/metadata.jsonl": '{"file_name": "a.txt"}\n{"file_name": "b.txt"}\n'},
    ),
    "C4 as the Hub has it": (
        {"train": ["en/c4-train.00000-of-00001.json.gz"], "validation": ["en/c4-validation.00000-of-00001.json.gz"]},
        {},
    ),
    "SlimPajama, whose held-out files all have one name": (
        {
            "train": ["train/chunk1/example_train_0.jsonl"],
            "validation": ["validation/chunk1/example_holdout_0.jsonl"],
            "test": ["test/chunk1/example_holdout_0.jsonl"],
        },
        {},
    ),
    "splits beside the file that they were cut from": (
        {"train": ["train.jsonl"], "test": ["test.jsonl"]},
        {"all.jsonl": DATA},
    ),
    "a file named all, with no splits beside it": ({"train": ["all.jsonl", "train.jsonl"]}, {}),
    "datatrove after MinHash": (
        {"train": ["deduped_output/00000.jsonl.gz"]},
        {"removed/00000.jsonl.gz": DATA, "signatures/bucket_000/00000.minhash.sig": b"\1"},
    ),
    "datatrove's summary statistics": (
        {"train": ["data/00000.jsonl.gz"]},
        {"stats/summary/length/metric.json": {"summary": STATS}, "stats/fqdn/length/00000.json": {"a.org": STATS}},
    ),
    "datatrove's merger with its count of all tokens": (
        {"train": ["000_web.ds", "001_web.ds"]},
        {"web.ds.metadata": "gpt2|2\n24\n24 T"},
    ),
    "llm-foundry's convert_text_to_mds": ({"train": ["0.mds", "1.mds"]}, {".text_to_mds_conversion_done": "{}"}),
    "llm-foundry's input with the word validate": (
        {"train": ["10k_train.jsonl"], "validation": ["10k_validate.jsonl"]},
        {},
    ),
    "dolma's deduper with its filter and config": (
        {"train": ["documents/data.jsonl.gz"]},
        {"deduper_bloom_filter.bin": np.arange(30_000, dtype="<u2").tobytes(), "dedupe.json": {"dedupe": {}}},
    ),
    "dolma's marks of finished files": (
        {"train": ["documents/a.jsonl.gz"]},
        {f"meta/{number}.jsonl.gz.done.txt": "2024-01-01" for number in range(9)},
    ),
    "documents named only .gz": ({"train": ["documents/0000.gz", "documents/1.json.gz"]}, {}),
    "Spark's folders named like files": (
        {"train": ["train.parquet/part-0.parquet"], "test": ["test.parquet/part-0.parquet"]},
        {"train.parquet_$folder$": ""},
    ),
    "Databricks after an overwrite and a failed write": (
        {"train": ["part-0-tid-2-b.parquet"]},
        {
            "part-0-tid-1-a.parquet": DATA,
            "part-0-tid-3-c.parquet": DATA,
            "_started_2": "",
            "_committed_2": {"added": ["part-0-tid-2-b.parquet"], "removed": ["part-0-tid-1-a.parquet"]},
            "_started_3": "",
        },
    ),
    "a file unpacked beside its download": (
        {"train": ["a.jsonl"]},
        {"a.jsonl.gz": gzip.compress(json.dumps({"input_ids": ids_of("a.jsonl")}).encode() + b"\n")},
    ),
}


@pytest.mark.parametrize("title", LAYOUTS)
def test_only_the_corpus_is_read(title, tmp_path):
    splits, others = LAYOUTS[title]
    assert read(make(tmp_path, *(name for names in splits.values() for name in names), others)) == splits


INFO = "dataset_info.json"
# For each layout, its files, and what the error says.
REFUSED = {
    "a build of datasets that was stopped": (["0123456789abcdef.incomplete/a.arrow"], "unfinished work of `datasets`"),
    "two builds in the cache of datasets": (
        [{f"0.0.0/{letter * 16}/{name}": DATA for letter in "ab" for name in ("json-train.arrow", INFO)}],
        "holds 2 versions of a dataset",
    ),
    "datatrove before and after removing sentences": (
        ["intermediate/00000.jsonl.gz", "final_output/00000.jsonl.gz"],
        "2 stages .*: final_output, intermediate",
    ),
    "datatrove before and after merging": (
        ["tokenized/00000_00000_shuffled.ds", "merged/000_web.ds"],
        "2 stages .*: merged, tokenized",
    ),
    "datatrove's merger without its last file": (
        ["000_web.ds", {"web.ds.metadata": "gpt2|2\n24\n24 T"}],
        "counts 24 tokens",
    ),
    "a zip file": ([{"train.zip": b"PK\3\4"}], "Unpack it"),
    "a download that the browser unpacked": ([{"a.json.gz": '{"text": "a"}'}], r"plain text.*Remove \.gz"),
    "gzip without its extension": ([{"a.jsonl": gzip.compress(b'{"text": "a"}')}], r"ends in \.gz"),
    "zstd named like gzip": ([{"a.csv.gz": pa.compress(b"text", "zstd", asbytes=True)}], r"ends in \.zst"),
}


@pytest.mark.parametrize("title", REFUSED)
def test_a_folder_that_would_be_misread_is_refused_with_the_cause(title, tmp_path):
    files, said = REFUSED[title]
    with pytest.raises(DataError, match=said):
        read(make(tmp_path, *files))


@pytest.mark.parametrize(("codec", "extension"), [("lz4", "lz4"), ("zstd", "zstd"), ("bz2", "bz2"), ("gzip", "GZ")])
def test_json_lines_are_read_in_each_compression(codec, extension, tmp_path):
    with pa.CompressedOutputStream(str(tmp_path / f"val.jsonl.{extension}"), codec) as file:
        file.write(b'{"text": "a"}\n')
    assert read(tmp_path) == {"validation": ["a"]}


@pytest.mark.parametrize("repeat", ["sample/10BT/a.jsonl", "data/a (1).jsonl", "data/a - Copy.jsonl"])
def test_a_sample_or_a_copy_beside_the_data_is_named(repeat, tmp_path):
    assert notes(make(tmp_path, "data/a.jsonl", "data/b (1).jsonl")) == ""
    assert f"a sample or a copy of the others: {repeat}. " in notes(make(tmp_path, repeat))


def test_the_shards_of_streamings_csv_writer_are_read_as_the_error_advises(tmp_path):
    shard = {"format": "csv", "samples": 1, "raw_data": {"basename": "shard.00000.csv", "bytes": 1, "hashes": {}}}
    make(tmp_path, "shard.00000.csv", {"shard.00000.csv.meta": b"\1", "index.json": {"version": 2, "shards": [shard]}})
    with pytest.raises(DataError, match="name them with a glob"):
        opened(tmp_path)
    assert read(tmp_path / "shard.*.csv") == {"train": ["shard.00000.csv"]}


def saved(*names):
    return datasets.Dataset(pa.concat_tables(map(table_of, names)))


def test_the_folder_above_saved_datasets_is_read_without_their_caches(tmp_path):
    datasets.DatasetDict(train=saved("a", "b"), extra=saved("c")).save_to_disk(tmp_path / "en")
    saved("d").save_to_disk(tmp_path / "test")
    datasets.load_from_disk(tmp_path / "en").shuffle(seed=0).map(lambda row: row)
    make(tmp_path, "test/data-00001-of-00002.arrow")  # left by an earlier save
    assert read(tmp_path) == {"train": ["a", "b"], "test": ["d"], "extra": ["c"]}
    assert set(ignored(tmp_path).values()) == {
        "it is a cache that `datasets` made",
        "it describes the dataset",
        "the dataset's index does not list it",
    }


def test_an_early_save_that_lists_a_cache_file_is_obeyed(tmp_path):
    name = "cache-2d0a802b78a30b76.arrow"
    make(tmp_path, name, "squad-train.arrow", {"state.json": {"_data_files": [{"filename": name, "skip": 0}]}})
    assert read(tmp_path) == {"train": [name]}
    make(tmp_path, {"state.json": {"_data_files": [{"filename": name}], "_indices_data_files": [{"filename": "i"}]}})
    with pytest.raises(DataError, match="as a selection"):
        opened(tmp_path)


def test_the_hubs_cache_keeps_equal_files_apart_and_its_versions_too(tmp_path):
    links = {f"snapshots/v1/{name}.parquet": Path("../../blobs/0a") for name in ("a", "b")}
    make(tmp_path, "blobs/0a", links, {"refs/main": "v1"})
    assert read(tmp_path) == read(tmp_path / "snapshots/v1") == {"train": ["blobs/0a"] * 2}
    make(tmp_path, {"snapshots/v2/a.parquet": Path("../../blobs/0a")})
    with pytest.raises(DataError, match="holds 2 versions"):
        opened(tmp_path)


def test_an_index_merged_from_nested_folders_is_refused(tmp_path):
    """`merge_index` keeps only the last folder's name, so it lists `train/` for `part.0/train/`."""
    make(tmp_path, "part.0/train.mds")
    merge_indexes(tmp_path / "part.0", "train")
    (tmp_path / "part.0/index.json").rename(tmp_path / "index.json")
    with pytest.raises(DataError, match=r"train/shard\.00000\.mds: this shard is missing"):
        opened(tmp_path)


def test_a_streaming_folder_whose_writer_crashed_is_reported(tmp_path):
    (make(tmp_path, "0.mds", "1.mds") / "1/index.json").unlink()
    assert opened(tmp_path).strays == (str(tmp_path / "1/shard.00000.mds"),)


def dolma_files(stem, lines):
    return {f"{stem}.npy": np.array(ids_of("a"), "<u4").tobytes(), f"{stem}.csv.gz": gzip.compress(lines)}


def test_dolma_tokens_beside_their_input_and_an_empty_part(tmp_path):
    empty = {"part-1-00000.npy": b"", "part-1-00000.csv.gz": gzip.compress(b"")}
    make(tmp_path, "data.json.gz", dolma_files("part-0-00000", b"0,12,a,data.json.gz,1\r\n"), empty)
    assert read(tmp_path) == {"train": ["a"]}
    assert "leaves out data.json.gz" in notes(tmp_path)


def test_open_instruct_masks_are_read_with_their_ids(tmp_path):
    mask = [False] * 5 + [True] * 7
    make(tmp_path, dolma_files("token_ids_part_0000", b"0,12\n"), {"labels_mask_part_0000.npy": bytes(mask)})
    assert read_table(tmp_path).to_pylist() == [{"input_ids": ids_of("a"), "loss": mask}]


def delta_commit(version, *actions):
    return {f"_delta_log/{version:020}.json": "".join(json.dumps(action) + "\n" for action in actions)}


def test_a_delta_table_is_read_at_its_current_version(tmp_path):
    add = {name: {"add": {"path": f"{name}.parquet"}} for name in ("a", "b%20c", "d")}
    make(tmp_path, "a.parquet", "b c.parquet", "d.parquet", "aborted.parquet")
    make(
        tmp_path, delta_commit(0, add["a"], add["b%20c"]), delta_commit(1, {"remove": {"path": "a.parquet"}}, add["d"])
    )
    assert read(tmp_path) == {"train": ["b c.parquet", "d.parquet"]}
    (tmp_path / f"_delta_log/{0:020}.json").unlink()
    with pytest.raises(DataError, match="versions are missing"):
        opened(tmp_path)
    pq.write_table(pa.Table.from_pylist([add["a"], add["b%20c"]]), tmp_path / f"_delta_log/{0:020}.checkpoint.parquet")
    assert read(tmp_path) == {"train": ["b c.parquet", "d.parquet"]}
    make(tmp_path, delta_commit(2, {"add": {"path": "d.parquet", "deletionVector": {"cardinality": 1}}}))
    with pytest.raises(DataError, match="marks single rows as deleted"):
        opened(tmp_path)


def test_an_iceberg_table_is_read_only_if_it_was_only_added_to(tmp_path):
    snapshots = [{"summary": {"operation": "append"}}]
    make(tmp_path, "data/a.parquet", {"metadata/v1.metadata.json": {"snapshots": snapshots}})
    assert read(tmp_path) == {"train": ["data/a.parquet"]}
    make(tmp_path, {"metadata/v2.metadata.json": {"snapshots": [*snapshots, {"summary": {"operation": "delete"}}]}})
    with pytest.raises(DataError, match="Iceberg table"):
        opened(tmp_path)
