import datasets
import pytest

import tokenbale
from support.corpora import flat, read_rows, write_jsonl, write_parquet
from tokenbale import UsageError

EOS = 50256


def notes(report):
    return " ".join(report.notes)


BINARY = ("mds", "megatron", "fast-llm", "datatrove", "llmc")


def test_a_source_that_was_partly_read_gets_no_count_of_epochs(tmp_path):
    for number in range(20):
        write_jsonl(tmp_path / "many" / f"{number}.jsonl", [{"input_ids": [number] * 10}] * 10)
    (source,) = tokenbale.convert(tmp_path / "many", tmp_path / "out", max_tokens=150).sources
    assert source["is_whole"] is False
    assert "| at least 200 | 150 | 100.0% | under 1 |" in (tmp_path / "out" / "README.md").read_text()


@pytest.mark.parametrize("value", [float("nan"), [{"deep": float("inf")}]])
def test_numbers_that_json_lacks_are_noted_and_load_dataset_is_not_promised(value, tmp_path):
    source = write_parquet(tmp_path / "source", [[1]], score=[value], fine=[0.5])
    report = tokenbale.convert(source, tmp_path / "out", to="jsonl")
    assert ("score" in notes(report), report.usage[0][:14]) == (True, "tokenbale.load")
    assert tokenbale.verify(tmp_path / "out", against=source).ok


def test_a_mix_states_the_shares_of_its_training_rows(tmp_path):
    sources = [write_parquet(tmp_path / str(token), [[token] * 9] * count) for token, count in ((1, 400), (2, 2000))]
    options = {"eos": EOS, "length": 10, "weights": "70,30", "input_rows": "documents"}
    report = tokenbale.pack(sources, out := tmp_path / "out", max_tokens=3000, holdout="test=0.2", **options)
    written = flat(read_rows(out, "train"))
    assert [item["used_tokens"] for item in report.sources] == [written.count(token) // 9 * 10 for token in (1, 2)]
    assert "| 2,100 | 70.0% |" in (out / "README.md").read_text()
    with pytest.raises(UsageError, match="would undo --weights"):
        tokenbale.pack(sources, tmp_path / "other", strategy="single", **options)


@pytest.mark.parametrize(("name", "content"), [("train.csv", "a,b\n1,x\n2,y\n"), ("train.txt", "one\ntwo\n")])
def test_a_card_does_not_change_how_csv_or_text_loads(name, content, tmp_path):
    (folder := tmp_path / "theirs").mkdir()
    (folder / name).write_text(content)
    before = datasets.load_dataset(str(folder), split="train", cache_dir=str(tmp_path / "a")).to_list()
    assert (tokenbale.card(folder).changed, tokenbale.card(folder).changed) == (True, False)
    assert datasets.load_dataset(str(folder), split="train", cache_dir=str(tmp_path / "b")).to_list() == before


@pytest.mark.parametrize("to", BINARY)
def test_plain_load_dataset_fails_on_binary_output_and_the_card_says_what_to_use(to, tmp_path):
    tokenbale.convert(write_parquet(tmp_path / "source", [[1, 2]]), tmp_path / "out", to=to)
    with pytest.raises(FileNotFoundError, match=r"tokenbale\.load"):
        datasets.load_dataset(str(tmp_path / "out"))
    assert "tokenbale.load(" in (tmp_path / "out" / "README.md").read_text()
