import io
import json
import pickle
import struct
import zipfile

import numpy as np
import pyarrow.parquet as pq
import pytest

import tokenbale
from support.layouts import ids_of, ignored, make, notes, opened, read, table_of
from tokenbale import DataError, UsageError

IDS = np.random.default_rng(0).integers(1, 32_000, 4096).astype("<u2").tobytes()
LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'ab' * 32}\nsize 180711648\n"


@pytest.mark.parametrize(
    ("names", "formats"),
    [
        (("a.parquet", "b.jsonl"), ("parquet", "jsonl")),
        (("train.parquet", "train.jsonl"), ("parquet", "jsonl")),
        (("a.npy", "b.jsonl"), ("npy", "jsonl")),
        (("a.csv", "b.jsonl"), ("csv", "jsonl")),
        (("a.ds", "b.pair"), ("datatrove", "megatron")),
        (("x/a.mds", "y/b/c.pair"), ("mds", "megatron")),
    ],
)
def test_two_formats_stop_the_run_until_one_is_chosen(names, formats, tmp_path):
    make(tmp_path, *names)
    with pytest.raises(UsageError, match="more than one format") as error:
        opened(tmp_path)
    for name, format in zip(names, formats, strict=True):
        assert f"--input-format {format}" in str(error.value)
        assert read(tmp_path, input_format=format) == {"train": [name]}


@pytest.mark.parametrize(
    ("corpus", "others"),
    [
        ("a.pair", ["a.jsonl"]),
        ("a.mds", ["raw/a.parquet"]),
        ("a.parquet", ["stats.csv", "notes.txt"]),
        ("a.jsonl", [{"a.jsonl.idx.npy": np.arange(99), "a.jsonl.idx.info": "x", "a.jsonl.idx": "0 17"}]),
        ("a.jsonl", [{"vectors.npy": np.ones((99, 99)), "counts.json": {"rows": 1}}]),
        ("a.jsonl", ["x.bin", {"tokenizer.json": "{}", "merges.txt": "a b\n" * 9999, "pytorch_model.bin": IDS}]),
        ("train.bin", [{"input.txt": "To be", "meta.pkl": b"x"}]),
        ("tokens.npy", [{"offsets.npy": np.arange(9), "attention_mask.npy": np.ones((1, 12), int)}]),
    ],
)
def test_an_index_or_the_names_show_the_corpus(corpus, others, tmp_path):
    assert read(make(tmp_path, corpus, *others)) == {"train": [corpus]}
    names = {name for item in others for name in (item if isinstance(item, dict) else [item])}
    assert set(ignored(tmp_path)) == names


def test_a_far_larger_format_is_the_corpus_and_the_other_is_named(tmp_path):
    make(tmp_path, "b.csv", {"a.jsonl": (json.dumps({"input_ids": ids_of("a")}) + "\n") * 100})
    assert read(tmp_path) == {"train": ["a"] * 100}
    assert "leaves out b.csv. To read those instead, give --input-format csv." in notes(tmp_path)


def test_a_small_indexed_sample_does_not_hide_the_corpus_above_it(tmp_path):
    make(tmp_path, "try/a.pair", {"a.jsonl": '{"text": "a"}\n' * 1000})
    with pytest.raises(UsageError, match="more than one format"):
        opened(tmp_path)


def test_one_corpus_in_two_formats_is_read_once(tmp_path):
    pq.write_table(table_of("a.jsonl"), make(tmp_path, "a.jsonl") / "a.parquet")
    assert read(tmp_path) == {"train": ["a.jsonl"]}


def test_the_card_chooses_for_each_config(tmp_path):
    card = "---\nconfigs:\n- {config_name: a, data_files: '*.jsonl'}\n- {config_name: b, data_files: '*.csv'}\n---\n"
    make(tmp_path, "a.jsonl", "b.csv", "c.npy", {"README.md": card})
    assert (read(tmp_path), read(tmp_path, input_config="b")) == ({"train": ["a.jsonl"]}, {"train": ["b.csv"]})


def test_input_format_reads_files_under_other_names(tmp_path):
    make(tmp_path, {"a.txt": json.dumps({"input_ids": ids_of("a")})})
    assert read(tmp_path, input_format="jsonl") == read(tmp_path / "a.txt", input_format="jsonl") == {"train": ["a"]}
    with pytest.raises(UsageError, match=r"holds no such files\. It holds parquet files"):
        opened(make(tmp_path / "other", "a.parquet"), input_format="mds")


def test_parquet_needs_no_file_extension(tmp_path):
    make(tmp_path, "000000_0", "000001_0", "_metadata", {"_SUCCESS": ""})
    assert read(tmp_path) == {"train": ["000000_0", "000001_0"]}
    assert read(make(tmp_path / "one", "corpus.dat") / "corpus.dat") == {"train": ["corpus.dat"]}


def saved_by(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


def zipped(file):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("data.pkl", IDS)


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"a.bin": b"LITPKDS" + struct.pack("<QBQ", 1, 8, 4096) + IDS}, "packed file of lit-gpt"),
        ({"a.bin": saved_by(lambda file: np.save(file, np.arange(99)))}, "NumPy file"),
        ({"a.bin": saved_by(zipped)}, "zip file"),
        ({"a.bin": pickle.dumps(list(range(999)))}, "a pickle"),
        ({"a.bin": "Plain words, and some more.\n" * 10}, "holds text"),
        ({"a.bin": np.random.default_rng(0).normal(size=999).astype("<f4").tobytes()}, "floating-point"),
        ({"a.bin": IDS, "a.bin.idx": b"\0" * 16}, "belongs to a.bin.idx"),
        ({"a.bin": IDS, "a.offsets": b"\0" * 16}, "belongs to a.offsets"),
        ({"0.bin": IDS, "1.bin": b"LITPKDS\0" + IDS}, "packed file of lit-gpt"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bin_file_that_shows_other_content_is_not_read_as_ids(files, said, tmp_path):
    make(tmp_path, files)
    for options in ({}, {"input_dtype": "uint16"}):
        with pytest.raises(DataError, match=said):
            opened(tmp_path, **options)
    size = sum(path.stat().st_size for path in tmp_path.glob("*.bin"))
    assert opened(tmp_path, input_format="raw", input_dtype="uint8").tokens == size


def test_bytes_of_text_are_ids_if_the_user_says_uint8(tmp_path):
    assert opened(make(tmp_path, {"a.bin": "Plain words, and some more."}), input_dtype="uint8").tokens == 27


@pytest.mark.parametrize("extension", ["bin", "parquet", "jsonl", "txt", "csv", "npy", "ds", "arrow"])
def test_a_git_lfs_pointer_is_named_in_any_format(extension, tmp_path):
    make(tmp_path, f"0.{extension}", {f"1.{extension}": LFS_POINTER})
    for source in (tmp_path, tmp_path / f"1.{extension}"):
        with pytest.raises(DataError, match=rf"1\.{extension}: it is a Git LFS pointer.*git lfs pull"):
            opened(source)


def test_inspect_does_not_guess_the_type_of_ids_in_absent_files(tmp_path):
    manifest = {"datasets": [{"prefix": "a", "num_documents": 2, "num_tokens": 9}]}
    report = tokenbale.inspect(make(tmp_path, {"fast_llm_dataset.json": manifest}))
    assert (report.rows, report.tokens) == (2, 9)
    assert "int32" not in str(report)
    assert "unknown" in str(report)
