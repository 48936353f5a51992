import pytest

import tokenbale
from support.corpora import random_documents, read_rows, read_table, write_jsonl, write_parquet
from support.tokenizers import sample_texts
from tokenbale import DataError, UsageError

EOS = 50256


@pytest.fixture
def source(tmp_path):
    return write_parquet(tmp_path / "source", random_documents(400), files=5)


@pytest.fixture
def texts(tmp_path):
    records = [
        {"id": number, "text": text} for number, text in enumerate([*sample_texts(40), "caf\u00e9 \U0001f9f6", ""])
    ]
    return write_jsonl(tmp_path / "texts.jsonl", records)


@pytest.mark.slow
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


def test_unpack_decode_recovers_the_text(texts, bpe, tmp_path):
    tokenbale.pack(texts, tmp_path / "a", tokenizer=bpe, length=7, tail="keep", bos="auto")
    tokenbale.unpack(tmp_path / "a", tmp_path / "b", decode=True, to="jsonl")
    assert read_table(tmp_path / "b").select(["id", "text"]).equals(read_table(texts))


@pytest.mark.parametrize("strategy", ["concat", "best-fit"])
def test_joined_packed_datasets_keep_their_documents(strategy, tmp_path):
    documents = {name: random_documents(30, seed=seed) for seed, name in enumerate("ab")}
    for name, own in documents.items():
        source = write_parquet(tmp_path / name, own, id=[f"{name}{number}" for number in range(30)])
        tokenbale.pack(source, tmp_path / f"packed-{name}", eos=EOS, length=64, tail="pad", strategy=strategy)
    tokenbale.convert([tmp_path / "packed-a", tmp_path / "packed-b"], tmp_path / "joined")
    tokenbale.unpack(tmp_path / "joined", tmp_path / "out")
    assert read_rows(tmp_path / "out") == documents["a"] + documents["b"]
    assert read_rows(tmp_path / "out", column="id") == [f"{name}{number}" for name in "ab" for number in range(30)]
