"""`inspect --row`: one row or a range, as text."""

from dataclasses import replace

import pytest

import tokenbale
from support.corpora import random_documents, read_rows, write_jsonl, write_parquet
from tokenbale import DataError, UsageError
from tokenbale._model.manifest import read_manifest


@pytest.fixture
def texts(tmp_path):
    return write_jsonl(tmp_path / "texts.jsonl", ({"text": f"text number {number}"} for number in range(5)))


@pytest.mark.parametrize("strategy", ["concat", "best-fit"])
def test_a_range_holds_the_same_as_its_rows_one_by_one(strategy, tmp_path, small_parts):
    source = write_parquet(tmp_path / "source", random_documents(40))
    tokenbale.pack(source, packed := tmp_path / "packed", eos=0, length=16, strategy=strategy, shard_size=300)
    report = tokenbale.inspect(packed, row="5:15")
    assert [row["ids"] for row in report.row_range] == read_rows(packed)[5:15]
    assert report.row_range == [tokenbale.inspect(packed, row=number).row for number in range(5, 15)]
    assert "row" not in report


@pytest.mark.parametrize(("asked", "numbers"), [("1:3", [1, 2]), (":2", [0, 1]), (range(3, 4), [3]), ("3:9", [3, 4])])
def test_a_range_stops_before_its_second_number(asked, numbers, texts):
    report = tokenbale.inspect(texts, row=asked)
    assert [row["columns"]["text"] for row in report.row_range] == [f"text number {number}" for number in numbers]
    assert ("Row 4 is the last one of split 'train'." in report.notes) == (asked == "3:9")


@pytest.mark.parametrize(
    ("asked", "message"),
    [("3:3", "empty"), ("3:", "100:108"), ("-1:2", "100:108"), ("0:1T", "at most 10,000"), ("5:7", "has 5 rows")],
)
def test_a_wrong_range_is_refused(asked, message, texts):
    with pytest.raises(UsageError, match=message):
        tokenbale.inspect(texts, row=asked)


def test_rows_are_decoded_with_the_recorded_tokenizer(texts, bpe, tmp_path):
    tokenbale.convert(texts, tmp_path / "ids", tokenizer=bpe, eos="none")
    report = tokenbale.inspect(tmp_path / "ids", row="1:3")
    assert [row["text"] for row in report.row_range] == ["text number 1", "text number 2"]


def test_ids_are_shown_if_the_tokenizer_cannot_be_fetched(texts, bpe, tmp_path, monkeypatch):
    tokenbale.convert(texts, folder := tmp_path / "ids", tokenizer=bpe)
    manifest = read_manifest(str(folder))
    config = manifest.configs[0]
    on_the_hub = replace(config.tokenizer, name="user/model", revision="0" * 40, file=None)
    (folder / "tokenbale.json").write_bytes(manifest.with_config(replace(config, tokenizer=on_the_hub)).dump())
    asked = []

    def unreachable(repo_id, name, revision):
        asked.append(repo_id)
        raise DataError(repo_id, "the Hub does not answer", "")

    monkeypatch.setattr("tokenbale._tokenizers.hub_models._download", unreachable)
    assert (tokenbale.inspect(folder).ok, asked) == (True, [])
    report = tokenbale.inspect(folder, row="0:1")
    assert (report.ok, report.row_range[0]["text"], asked) == (True, None, ["user/model"])
    assert " ".join(map(str, read_rows(folder)[0])) in str(report)
    assert "the Hub does not answer. To see text, give a copy of it with --tokenizer." in report.notes[-1]
