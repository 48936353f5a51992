import datasets
import pytest

import tokenbale
from support.corpora import flat, read_rows, write_jsonl, write_parquet
from support.tokenizers import reference_ids, write_tokenizer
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


def test_the_card_counts_unknown_tokens_dropped_documents_and_additions_of_real_runs(tmp_path):
    tokenizer, out = write_tokenizer(tmp_path / "words", "WordPiece"), tmp_path / "out"
    batches = [["the water \u2603", "the water \u2603", "the"], ["people \u2603", "the"]]
    for number, texts in enumerate(batches):
        write_jsonl(tmp_path / f"web/{number}.jsonl", ({"text": text} for text in texts))
        tokenbale.convert(tmp_path / "web", out, tokenizer=tokenizer, dedup=True, append=True)
    card, tokens = (out / "README.md").read_text(), flat(reference_ids(tokenizer, flat(batches)))
    assert tokens.count(reference_ids(tokenizer, ["\u2603"])[0][0]) == 3
    assert f"The unknown token stands for {3 / len(tokens):.2%} of the tokens (3)." in card
    assert card.count("| `web` | JSON Lines |") == 1
    assert f"| `web` | JSON Lines | 5 | {len(tokens)} |" in card
    assert "- Dropped from `web`: 2 documents with" in card
    assert "| 1 | `web` | 1 |" in card


@pytest.mark.parametrize(
    ("too_long", "words"), [(None, "are split"), ("drop", "were dropped"), ("truncate", "are cut short")]
)
def test_the_card_says_what_became_of_long_documents(too_long, words, tmp_path):
    source = write_parquet(tmp_path / "source", [[1] * 9, [2]])
    tokenbale.pack(source, tmp_path / "out", eos=EOS, length=4, strategy="best-fit", too_long=too_long)
    assert f"longer than a row {words}." in (tmp_path / "out" / "README.md").read_text()


def test_replacing_a_config_warns_about_those_made_from_it(tmp_path):
    out = tmp_path / "out"
    tokenbale.convert(write_parquet(tmp_path / "a", [[1, 2], [3]]), out, config="a")
    tokenbale.pack(out, out, config="b", eos=EOS, length=2)
    report = tokenbale.convert(write_parquet(tmp_path / "c", [[4]]), out, config="a", overwrite=True)
    assert "'b' was made from an earlier version of 'a'" in notes(report)
    assert "It was made from a version of `a` that is no longer" in (out / "README.md").read_text()


def test_a_filtered_source_shows_no_epochs_and_no_separators_of_dropped_documents(tmp_path):
    source = write_parquet(tmp_path / "source", [[1, 2, 3], [1, 2, 3], [4]])
    benchmark = write_parquet(tmp_path / "benchmark", [list(range(20, 40))])
    tokenbale.convert(source, tmp_path / "out", eos=9, dedup=True, decontaminate=benchmark)
    card = (tmp_path / "out/README.md").read_text()
    assert "| Source | Format | Rows | Tokens | Tokens used | Share |\n" in card
    assert "| `source` | Parquet | 3 | 7 | 6 | 100.0% |" in card
    assert "share 13 tokens in a row with a text in `benchmark`" in card


@pytest.mark.parametrize(
    ("mask", "summary", "sentence"),
    [
        (
            [1, 1, 0, 0, 0],
            "**4 tokens** in 2 {}, not counting padding.",
            "Padding takes 6 of the 10 positions (60.0%).",
        ),
        ([1, 1, 1, 1, 1], "**10 tokens** in 2 {}.", "Every row has 5 tokens."),
        ([1, 0], "**10 tokens** in 2 {}, including any padding.", "The token counts include any padding."),
    ],
)
def test_padding_that_a_mask_marks_is_counted_apart(mask, summary, sentence, tmp_path):
    (source := tmp_path / "source").mkdir()
    write_jsonl(source / "a.jsonl", [{"input_ids": [3, 4, 0, 0, 0], "attention_mask": mask}] * 2)
    tokenbale.convert(source, tmp_path / "out")
    tokenbale.card(source)
    for folder, noun in ((tmp_path / "out", "documents"), (source, "rows")):
        card = (folder / "README.md").read_text()
        assert summary.format(noun) in card
        assert sentence in card


def test_masked_padding_is_counted_over_additions(tmp_path):
    for name, mask in (("a", [1, 1, 1]), ("b", [1, 0, 0])):
        source = write_jsonl(tmp_path / f"{name}.jsonl", [{"input_ids": [3, 4, 5], "attention_mask": mask}])
        tokenbale.convert(source, tmp_path / "out", append=name == "b")
    assert "Padding takes 2 of the 6 positions" in (tmp_path / "out" / "README.md").read_text()
