import pytest

import tokenbale
from support.corpora import random_documents, write_parquet
from support.tokenizers import reference_ids, sample_texts, write_tokenizer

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


def test_a_column_named_like_our_facts_is_shown_too(packed):
    document = tokenbale.inspect(packed, row=0).row["documents"][0]
    assert (document["source"], document["column source"]) == ("source", "wiki")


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


@pytest.mark.parametrize("verb", [tokenbale.inspect, tokenbale.verify])
def test_ids_from_another_tokenizer_are_a_warning(verb, bpe, tmp_path):
    source = write_parquet(tmp_path / "source", reference_ids(bpe, sample_texts(100)))
    other = write_tokenizer(tmp_path / "other", seed=5)
    assert verb(source, tokenizer=bpe, eos="none").warnings == []
    (warning,) = verb(source, tokenizer=other, eos="none").warnings
    assert "another tokenizer" in warning
