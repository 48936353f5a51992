import datasets
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tokenbale
from support.corpora import flat, naive_pack, random_documents, read_rows, write_jsonl, write_parquet
from tokenbale import DataError, UsageError

EOS = 50256


@pytest.fixture
def source(tmp_path):
    return write_parquet(tmp_path / "source", random_documents(400), files=5)


def numbers(folder, split=None):
    return [int(name.rpartition("-")[2]) for name in read_rows(folder, split, "id")]


@pytest.fixture
def two(tmp_path):
    documents = [[[token] * len(row) for row in random_documents(count)] for token, count in ((1, 600), (2, 100))]
    return [
        write_parquet(tmp_path / name, rows, files=3) for name, rows in zip(("web", "code"), documents, strict=True)
    ]


def test_a_shuffle_is_a_permutation_unrelated_to_the_source_order(tmp_path, monkeypatch):
    monkeypatch.setattr("tokenbale._base.limits.PART_BYTES", 40_000)
    documents = random_documents(10_000, longest=8)
    tokenbale.convert(write_parquet(tmp_path / "source", documents, files=10), tmp_path / "out", shuffle=True)
    order = numbers(tmp_path / "out")
    assert sorted(order) == list(range(10_000))
    assert read_rows(tmp_path / "out") == [documents[number] for number in order]
    cells = np.histogram2d(order, np.arange(10_000), bins=10)[0]
    assert ((cells - 100) ** 2 / 100).sum() < 130  # chi-squared with 81 degrees of freedom, at 1 in 2,000
    assert abs(np.corrcoef(order[:-1], order[1:])[0, 1]) < 0.04
    assert [path.name for path in (tmp_path / "out" / ".tokenbale").rglob("*")] == ["done-default"]


@pytest.mark.parametrize(
    ("seed", "order", "held"),
    [(0, [8, 2, 0, 3, 5, 4, 7, 11, 10, 6, 1, 9], [0, 1, 2]), (7, [7, 1, 6, 9, 4, 0, 3, 8, 2, 10, 5, 11], [3, 4, 6])],
)
def test_seeds_keep_their_order_in_every_release(seed, order, held, tmp_path):
    source = write_parquet(tmp_path / "source", random_documents(12), files=2)
    tokenbale.convert(source, tmp_path / "a", shuffle=True, seed=seed)
    tokenbale.convert(source, tmp_path / "b", holdout="test=25%", seed=seed)
    assert (numbers(tmp_path / "a"), numbers(tmp_path / "b", "test")) == (order, held)


def test_a_shuffle_checks_its_scratch_space_first(source, tmp_path, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda path: type("Usage", (), {"free": 100}))
    with pytest.raises(DataError, match=r"'Shuffling' needs .* --work-dir"):
        tokenbale.pack(source, tmp_path / "out", eos=EOS, shuffle=True)


def test_packed_rows_are_shuffled_whole(source, tmp_path):
    tokenbale.pack(source, tmp_path / "a", eos=EOS, length=16)
    tokenbale.convert(tmp_path / "a", tmp_path / "b", shuffle=True)
    assert read_rows(tmp_path / "b") != read_rows(tmp_path / "a")
    assert sorted(read_rows(tmp_path / "b")) == sorted(read_rows(tmp_path / "a"))


@pytest.mark.slow
@pytest.mark.usefixtures("small_parts")
@pytest.mark.parametrize("to", ["parquet", "mds", "megatron", "fast-llm", "datatrove", "llmc", "jsonl"])
def test_no_document_is_in_two_splits(to, source, tmp_path):
    holdout = ["validation=0.1", "test=0.05"]
    tokenbale.pack(source, tmp_path / "a", eos=EOS, length=16, tail="keep", holdout=holdout, shuffle=True, to=to)
    tokenbale.unpack(tmp_path / "a", tmp_path / "b")
    splits = {name: numbers(tmp_path / "b", name) for name in ("train", "validation", "test")}
    assert [len(found) for found in splits.values()] == [340, 40, 20]
    assert sorted(flat(splits.values())) == list(range(400))
    ours = {name: flat(read_rows(tmp_path / "a", name)) for name in splits}
    (tmp_path / "a" / "tokenbale.json").unlink()
    assert {name: flat(read_rows(tmp_path / "a", name)) for name in splits} == ours  # by the format's own convention


def test_held_splits_reach_load_dataset_and_an_empty_one_is_an_error(source, tmp_path):
    report = tokenbale.pack(source, tmp_path / "a", eos=EOS, length=16, holdout={"validation": 0.1})
    loaded = datasets.load_dataset(str(tmp_path / "a"))
    assert loaded.num_rows == {name: split["rows"] for name, split in report.splits.items()}
    with pytest.raises(UsageError, match="400 documents, so the split 'validation' would be empty"):
        tokenbale.pack(source, tmp_path / "b", eos=EOS, holdout="validation=0.001")
    with pytest.raises(DataError, match=r"split 'validation'.*not enough for one row"):
        tokenbale.pack(source, tmp_path / "b", eos=EOS, holdout="validation=0.01")


@pytest.mark.usefixtures("small_parts")
@pytest.mark.parametrize("shuffle", [False, True])
def test_a_mix_keeps_its_shares_all_the_way_through(shuffle, two, tmp_path):
    report = tokenbale.convert(two, tmp_path / "out", weights="70,30", max_tokens="5k", shuffle=shuffle)
    stream = np.array(flat(read_rows(tmp_path / "out")))
    assert np.abs(np.cumsum(stream == 1) - 0.7 * np.arange(1, len(stream) + 1)).max() <= 40
    used = [source["used_tokens"] for source in report.sources]
    assert used == np.bincount(stream)[1:].tolist()
    assert 3500 - 40 < used[0] <= 3500
    assert 1500 - 40 < used[1] <= 1500
    assert len(set(read_rows(tmp_path / "out", column="id"))) == report.rows


def test_a_short_source_is_an_error_unless_it_may_repeat(two, tmp_path):
    options = {"weights": [1, 1], "max_tokens": 10_000, "length": 100, "eos": 0}
    with pytest.raises(UsageError, match=r"code has 2,\d+ tokens.*--repeat"):
        tokenbale.pack(two, tmp_path / "out", **options)
    report = tokenbale.pack(two, tmp_path / "out", repeat=True, **options)
    epochs = report.sources[1]["used_tokens"] / report.sources[1]["tokens"]
    assert (report.tokens, int(epochs)) == (10_000, 2)
    assert f"{epochs:.4g}" in (tmp_path / "out" / "README.md").read_text()


def test_max_tokens_takes_the_start_and_leaves_later_files_unread(tmp_path):
    documents = random_documents(300)
    for number in range(3):
        write_jsonl(tmp_path / f"source/{number}.jsonl", ({"ids": row} for row in documents[100 * number :][:100]))
    (tmp_path / "source/3.jsonl").write_text("broken")
    tokenbale.pack(tmp_path / "source", tmp_path / "out", eos=EOS, length=10, max_tokens=3000)
    assert read_rows(tmp_path / "out") == naive_pack(documents, 10, EOS)[:300]


def test_a_source_that_is_read_in_part_may_share_a_file_with_one_that_is_read_in_full(tmp_path):
    folder = tmp_path / "source"
    folder.mkdir()
    for number in range(3):
        pq.write_table(pa.table({"input_ids": [[7] * size for size in range(1, 20)]}), folder / f"{number}.parquet")
    sources = [folder / "0.parquet", folder]
    report = tokenbale.pack(sources, tmp_path / "out", length=4, eos=0, weights="1,1", max_tokens=40)
    assert [("digest" in source, source["is_whole"]) for source in report.sources] == [(True, True), (False, False)]
