import datasets
import numpy as np
import pytest

import tokenbale
from support.corpora import flat, naive_pack, random_documents, read_rows, read_table, write_jsonl, write_parquet
from support.tokenizers import reference_ids, sample_texts, special_id, write_tokenizer
from tokenbale import DataError, UsageError

EOS = 50256


@pytest.fixture
def source(tmp_path):
    return write_parquet(tmp_path / "source", random_documents(400), files=5)


def numbers(folder, split=None):
    return [int(name.rpartition("-")[2]) for name in read_rows(folder, split, "id")]


def test_a_shuffle_is_a_permutation_unrelated_to_the_source_order(tmp_path, monkeypatch):
    monkeypatch.setattr("tokenbale._core.limits.PART_BYTES", 40_000)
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


@pytest.fixture
def two(tmp_path):
    documents = [[[token] * len(row) for row in random_documents(count)] for token, count in ((1, 600), (2, 100))]
    return [
        write_parquet(tmp_path / name, rows, files=3) for name, rows in zip(("web", "code"), documents, strict=True)
    ]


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


@pytest.mark.usefixtures("small_parts")
@pytest.mark.parametrize("options", [{}, {"strategy": "best-fit", "tail": "keep"}, {"shuffle": True, "to": "megatron"}])
def test_any_packed_row_names_its_documents(options, source, tmp_path):
    report = tokenbale.pack(source, tmp_path / "a", eos=EOS, length=32, **options)
    tokenbale.convert(tmp_path / "a", tmp_path / "b", to="mds")
    documents = read_rows(source)
    for number in range(0, report.rows, 23):
        row, at = tokenbale.inspect(tmp_path / "b", row=number).row, 0
        for item in row["documents"]:
            assert (item["id"], item["start"]) == (f"source-{item['source_row']}", at)
            piece, at = row["ids"][at : at + item["tokens"]], at + item["tokens"]
            whole = [*documents[item["source_row"]], EOS]
            assert piece and any(whole[start : start + len(piece)] == piece for start in range(len(whole)))
        assert at == row["length"]


def test_a_strangers_rows_are_not_joined_unasked_and_need_a_separator(tmp_path):
    source = write_parquet(tmp_path / "source", [[1, 9, 2, 3], [4, 9, 5, 9]])
    assert "--in-order" in str(tokenbale.unpack(source, tmp_path / "a", eos=9))
    assert read_rows(tmp_path / "a") == [[1, 9], [2, 3], [4, 9], [5, 9]]
    with pytest.raises(DataError, match="id 0 occurs nowhere"):
        tokenbale.unpack(source, tmp_path / "b", eos=0)
    with pytest.raises(UsageError, match="--eos"):
        tokenbale.unpack(source, tmp_path / "b")


@pytest.mark.parametrize("options", [{"strategy": "best-fit"}, {"holdout": "test=0.5"}, {"bos": 1}])
def test_what_needs_documents_is_refused_on_packed_rows(options, source, tmp_path):
    tokenbale.pack(source, tmp_path / "a", eos=EOS, length=16)
    with pytest.raises(UsageError, match=r"needs whole documents.*unpack"):
        tokenbale.pack(tmp_path / "a", tmp_path / "b", **options)


@pytest.fixture
def texts(tmp_path):
    records = [
        {"id": number, "text": text} for number, text in enumerate([*sample_texts(40), "caf\u00e9 \U0001f9f6", ""])
    ]
    return write_jsonl(tmp_path / "texts.jsonl", records)


def test_unpack_decode_recovers_the_text(texts, bpe, tmp_path):
    tokenbale.pack(texts, tmp_path / "a", tokenizer=bpe, length=7, tail="keep", bos="auto")
    tokenbale.unpack(tmp_path / "a", tmp_path / "b", decode=True, to="jsonl")
    assert read_table(tmp_path / "b").select(["id", "text"]).equals(read_table(texts))


def test_retokenizing_equals_tokenizing_the_original_text(texts, bpe, tmp_path):
    new = write_tokenizer(tmp_path / "new", seed=3, merges=150)
    tokenbale.convert(texts, tmp_path / "old", tokenizer=bpe, to="megatron")
    expected = [[*ids, special_id(new)] for ids in reference_ids(new, read_rows(texts, column="text"))]
    tokenbale.convert(tmp_path / "old", tmp_path / "a", tokenizer=new)
    (tmp_path / "old" / "tokenbale.json").unlink()
    tokenbale.convert(tmp_path / "old", tmp_path / "b", tokenizer=new, from_tokenizer=bpe)
    assert read_rows(tmp_path / "a") == read_rows(tmp_path / "b") == expected != read_rows(tmp_path / "old")


def test_a_lossy_tokenizer_is_announced_and_the_wrong_one_refused(texts, bpe, tmp_path):
    tokenbale.convert(texts, tmp_path / "a", tokenizer=write_tokenizer(tmp_path / "lossy", "WordPiece"))
    assert "lossy" in str(tokenbale.convert(tmp_path / "a", tmp_path / "b", tokenizer=bpe))
    with pytest.raises(DataError, match="different vocabularies"):
        tokenbale.convert(tmp_path / "a", tmp_path / "c", tokenizer=bpe, decode=True)
    with pytest.raises(DataError, match="different vocabularies"):
        tokenbale.convert([tmp_path / "a", tmp_path / "b"], tmp_path / "c")


def test_saelens_rows_do_not_double_a_separator_that_documents_already_end_in(tmp_path):
    source = write_parquet(tmp_path / "source", [[5, 6, 1], [7, 1], [8, 9, 10, 1]])
    tokenbale.pack(source, tmp_path / "out", length=4, consumer="saelens", bos=1, tail="keep")
    assert read_rows(tmp_path / "out") == [[1, 5, 6, 1], [1, 7, 1, 8], [1, 9, 10, 1]]


def test_columns_that_a_pack_keeps_out_of_sight_are_named(source, tmp_path):
    assert "--drop-columns names them: id." in str(tokenbale.pack(source, tmp_path / "a", eos=EOS, length=8))
    assert tokenbale.pack(source, tmp_path / "b", eos=EOS, length=8, drop_columns="id").notes == []
    assert "id" not in tokenbale.inspect(tmp_path / "b", row=0).row["documents"][0]
