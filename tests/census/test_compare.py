"""`compare`: efficiency on a text, pairs of tokenizers, and a whole census."""

import json

import pyarrow as pa
import pytest

import tokenbale
from support.corpora import run_command, write_jsonl, write_parquet
from support.tokenizer_files import MULTILINGUAL, PATTERN, write_rank_file, write_sentencepiece
from support.tokenizers import BYTES, EOS, WORDS, reference_ids, sample_texts, tokenizer_document, write_tokenizer
from tokenbale import DataError, UsageError

CHINESE = ["河水在十二月结冰了", "今天天气很好"]
GPT_2, ROBERTA, T5 = "openai-community/gpt2", "FacebookAI/roberta-base", "google-t5/t5-small"


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def write_text(tmp_path):
    return lambda texts, name="text.jsonl": write_jsonl(tmp_path / name, [{"text": text} for text in texts]).name


def write_renumbered(folder):
    """The small BPE with every id changed, as RoBERTa is to GPT-2."""
    model = tokenizer_document()["model"]
    vocab = {token: number for number, token in enumerate(reversed(model["vocab"]))}
    return write_tokenizer(folder, model=model | {"vocab": vocab}, added=["<mask>"])


def test_the_counts_are_those_of_the_library(write_text):
    texts = {"english.jsonl": sample_texts(20), "many.jsonl": MULTILINGUAL}
    names = [write_tokenizer("few", merges=20), write_tokenizer("many")]
    report = tokenbale.compare(names, text=[write_text(documents, name) for name, documents in texts.items()])
    assert [(row["tokenizer"], row["rank"]) for row in report.efficiency[:2]] == [("many", 1), ("few", 2)]
    assert len(report.efficiency) == 4
    for row in report.efficiency:
        documents = texts[row["text"]]
        tokens = sum(map(len, reference_ids(row["tokenizer"], documents)))
        assert (row["tokens"], row["bytes_per_token"]) == (tokens, len("".join(documents).encode()) / tokens)
        assert (row["unknown_share"], row["lossless"], row["sampled"]) == (0, True, False)


def test_a_tokenizer_that_loses_text_never_ranks_first(write_text):
    names = [write_tokenizer("lossy", "Unigram"), write_tokenizer("bytes"), write_tokenizer("twin")]
    report = tokenbale.compare(names, text=write_text(CHINESE))
    assert [(row["tokenizer"], row["rank"], row["tokens"]) for row in report.efficiency] == [
        ("bytes", 1, 45),
        ("twin", 1, 45),
        ("lossy", None, 4),
    ]
    lossy = report.efficiency[2]
    assert (lossy["unknown_share"], lossy["lossless"], lossy["lost_share"]) == (0.5, False, 1)
    assert tokenbale.compare("lossy", text="text.jsonl").efficiency[0]["rank"] is None


@pytest.mark.parametrize("row", [{"other": "no text"}, {"text": [1, 2]}])
def test_a_later_file_without_text_is_named(row, bpe, tmp_path):
    write_jsonl(tmp_path / "texts" / "a.jsonl", [{"text": "the river"}])
    write_jsonl(tmp_path / "texts" / "b.jsonl", [row])
    with pytest.raises(DataError, match=r"b\.jsonl, line 1: .* column 'text' is not text"):
        tokenbale.compare(bpe, text=tmp_path / "texts")


def test_a_change_of_case_is_told_from_a_loss(write_text):
    report = tokenbale.compare(write_tokenizer("uncased", "WordPiece"), text=write_text(["The River"]))
    assert (report.efficiency[0]["lossless"], report.efficiency[0]["lost_share"]) == (False, 0)
    assert "differs in case" in str(report)


@pytest.mark.parametrize("documents", [["a" * 99] * 500 + ["\u4e2d" * 33] * 500, ["a" * 50_000 + "\u4e2d" * 17_000]])
def test_a_large_text_is_sampled_from_all_over_and_the_report_says_so(documents, write_text, monkeypatch):
    monkeypatch.setattr("tokenbale._commands.compare._SAMPLE_BYTES", 40_000)
    report = tokenbale.compare(write_tokenizer("words", "WordPiece"), text=write_text(documents))
    assert (report.texts[0]["sampled"], report.efficiency[0]["sampled"]) == (True, True)
    assert 30_000 < report.texts[0]["bytes"] <= 40_000
    assert report.efficiency[0]["unknown_share"] > 0 and "a sample of" in str(report)
    assert dict(tokenbale.compare("words", text="text.jsonl")) == dict(report)


def test_tokens_are_compared_as_bytes():
    names = [write_tokenizer(family, family) for family in ("BPE", "Unigram", "WordPiece")]
    spelled = {bytes(map(BYTES.index, token)) for token in tokenizer_document()["model"]["vocab"]}
    words = {f" {word}".encode() for word in WORDS}
    pairs = tokenbale.compare(names).pairs
    assert len(spelled & words) > 20
    assert pairs[0]["shared_tokens"] == len(spelled & words) + 94 + 1 + 2  # printable ASCII, the space, EOS and BOS
    assert pairs[2]["shared_tokens"] >= len(words) + 94


def test_whose_ids_are_valid_for_whom():
    names = [write_tokenizer("base"), write_tokenizer("chat", added=["<|im_start|>"]), write_renumbered("renumbered")]
    size = len(tokenizer_document()["model"]["vocab"]) + 2
    with_chat, with_renumbered, _ = tokenbale.compare(names).pairs
    keys = ("shared_tokens", "first_ids_valid_for_second", "second_ids_valid_for_first")
    assert [with_chat[key] for key in keys] == [size, True, False]
    assert [with_renumbered[key] for key in keys] == [size, False, False]
    assert with_chat["differences"] == {"special_tokens": {"first": [], "second": ["<|im_start|>"]}}


def test_what_differs_is_named_and_other_spellings_of_a_setting_are_not():
    old = {"type": "Metaspace", "replacement": "\u2581", "str_rep": "\u2581", "add_prefix_space": True}
    names = [write_tokenizer("new", "Unigram"), write_tokenizer("old", "Unigram", pre_tokenizer=old)]
    same, different, _ = tokenbale.compare([*names, write_tokenizer("bert", "WordPiece")]).pairs
    assert same["differences"] == {}
    assert {part: sides["second"] for part, sides in different["differences"].items()} == {
        "algorithm": ["WordPiece"],
        "normalizer": ["NFD", "Lowercase"],
        "splitting": ["BertPreTokenizer"],
    }


def test_passages_that_two_tokenizers_split_differently(write_text):
    names = [write_tokenizer("bytes", merges=0), write_tokenizer("words", "Unigram")]
    report = tokenbale.compare(names, text=write_text(["the \u4e2d"]))
    assert report.pairs[0]["passages"] == [
        {"text": "the \u4e2d", "first": [*"the ", r"\xe4", r"\xb8", r"\xad"], "second": ["the", " ", "<unk>"]}
    ]
    assert "7 tokens  t|h|e| |\u4e2d(3)" in str(report)
    assert tokenbale.compare(["bytes", "bytes"], text="text.jsonl").pairs[0]["passages"] == []


def test_other_kinds_of_tokenizer(write_text, tmp_path):
    pytest.importorskip("tiktoken")
    sentencepiece = pytest.importorskip("sentencepiece")
    ranks, model = write_rank_file(tmp_path / "a.tiktoken"), write_sentencepiece(tmp_path / "sp" / "b.model")
    names, texts = [ranks, write_tokenizer("json"), model], sample_texts(9)
    with pytest.raises(UsageError, match="--tokenizer-regex"):
        tokenbale.compare(names)
    report = tokenbale.compare(names, text=write_text(texts), tokenizer_regex=PATTERN)
    assert (report.pairs[0]["first_ids_valid_for_second"], report.pairs[0]["shared_tokens"]) == (True, 456)
    tokens = {row["tokenizer"]: row["tokens"] for row in report.efficiency}
    assert tokens[str(model)] == sum(map(len, sentencepiece.SentencePieceProcessor(str(model)).encode(texts)))
    itself = tokenbale.compare([model, model]).pairs[0]
    assert itself["same_ids"] == itself["shared_tokens"]  # a letter and its fallback byte are one token


@pytest.fixture
def census():
    write_tokenizer("models/base"), write_tokenizer("models/twin"), write_renumbered("models/renumbered")
    write_tokenizer("models/small", merges=20), write_tokenizer("models/lossy", "WordLevel")
    write_tokenizer("models/broken", seed=3, normalizer={"type": "NoSuchStep"})
    tokenbale.census("models", "census")
    return "census"


def test_a_whole_census_is_ranked(census, write_text):
    report = tokenbale.compare(census=census, text=write_text([*sample_texts(9), *CHINESE]))
    assert [(row["tokenizer"], row["rank"]) for row in report.efficiency] == [
        ("models/base", 1),
        ("models/renumbered", 1),
        ("models/small", 3),
        ("models/lossy", None),
    ]
    assert [skip["tokenizer"] for skip in report.skipped] == ["models/broken"]
    assert "could not be used" in str(report)


def test_the_nearest_relatives(census):
    relatives = tokenbale.compare("models/base", census=census).relatives
    assert [(row["tokenizer"], row["holds_every_token"], row["reads_the_ids"]) for row in relatives[:2]] == [
        ("models/twin", True, True),
        ("models/renumbered", True, False),
    ]
    assert "models/base" not in [row["tokenizer"] for row in relatives]


def test_the_command_prints_a_table_and_escapes_what_users_wrote(write_text):
    write_tokenizer("a"), write_tokenizer("b", added=["\x1b[2J\n"], merges=0)
    words = ["compare", "a", "b", "--text", write_text(["the \x1b[31m river"])]
    printed = run_command(*words).stdout
    assert printed.splitlines()[1].split()[:4] == ["rank", "tokenizer", "tokens", "bytes/token"]
    assert ("\x1b" in printed, r"only in B: \x1b[2J\n" in printed) == (False, True)
    assert json.loads(run_command(*words, "--json").stdout) == dict(tokenbale.compare(["a", "b"], text="text.jsonl"))


def test_what_cannot_be_compared_is_refused(write_text, tmp_path):
    name = write_tokenizer("a")
    for names, options, error, problem in [
        ([], {}, UsageError, "Name some tokenizers"),
        ([name], {}, UsageError, "nothing to compare"),
        ([name, name], {"tokenizer_regex": PATTERN}, UsageError, "Leave the option out"),
        ([name], {"text": write_parquet(tmp_path / "ids", [[1, 2]])}, UsageError, "convert --decode"),
        ([name], {"text": write_text(["", None])}, DataError, "holds no text"),
    ]:
        with pytest.raises(error, match=problem):
            tokenbale.compare(names, **options)


@pytest.mark.slow
def test_real_tokenizers(write_text):
    report = tokenbale.compare([T5, GPT_2, ROBERTA], text=write_text(CHINESE))
    assert [(row["tokenizer"], row["rank"]) for row in report.efficiency] == [(GPT_2, 1), (ROBERTA, 1), (T5, None)]
    assert report.efficiency[2]["tokens"] < report.efficiency[0]["tokens"]
    pair = report.pairs[2]
    assert (pair["shared_tokens"], pair["first_ids_valid_for_second"]) == (50_257, False)
    assert pair["differences"] == {
        "special_tokens": {"first": [EOS], "second": ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]}
    }
    tokenbale.census([T5, ROBERTA], "census")
    nearest = tokenbale.compare(GPT_2, census="census").relatives[0]
    assert (nearest["tokenizer"], nearest["holds_every_token"], nearest["reads_the_ids"]) == (ROBERTA, True, False)


def test_python_objects_are_measured_like_files(write_text):
    name, texts = write_tokenizer("few"), sample_texts(20)
    rows = [{"text": text} for text in texts]
    tokens = sum(map(len, reference_ids(name, texts)))
    for one in (rows, iter(rows), pa.Table.from_pylist(rows)):
        (row,) = tokenbale.compare(name, text=one).efficiency
        assert (row["text"], row["tokens"]) == ("python-object", tokens)
    several = tokenbale.compare(name, text=[write_text(texts), rows, pa.Table.from_pylist(rows[:1])]).efficiency
    assert [(row["text"], row["tokens"]) for row in several] == [
        ("text.jsonl", tokens),
        ("python-object 2", tokens),
        ("python-object 3", len(reference_ids(name, texts)[0])),
    ]


def test_tokenizers_that_differ_only_in_their_merges():
    model = tokenizer_document()["model"]
    merges, whole = model["merges"], write_tokenizer("whole")
    report = tokenbale.compare([whole, write_tokenizer("cut", model=model | {"merges": merges[:-3]})])
    assert report.pairs[0]["differences"] == {
        "merges": {
            "first": [f"{len(merges)} in all", "3 that the other lacks"],
            "second": [f"{len(merges) - 3} in all", "0 that the other lacks"],
        }
    }
    assert f"merges          A: {len(merges)} in all, 3 that the other lacks" in str(report)
    turned = tokenbale.compare([whole, write_tokenizer("turned", model=model | {"merges": merges[::-1]})])
    assert turned.pairs[0]["differences"]["merges"]["second"] == [f"{len(merges)} in all", "in a different order"]


def test_tokenizers_that_differ_only_in_their_scores():
    model = tokenizer_document("Unigram")["model"]
    vocab = [*model["vocab"][:-1], [model["vocab"][-1][0], -77.0]]
    names = [write_tokenizer("one", "Unigram"), write_tokenizer("other", "Unigram", model=model | {"vocab": vocab})]
    described = [f"{len(vocab)} in all", "1 that the other lacks"]
    assert tokenbale.compare(names).pairs[0]["differences"] == {"scores": {"first": described, "second": described}}


def test_what_cannot_be_compared_is_named():
    with pytest.raises(UsageError, match="Save a tokenizer object to a file"):
        tokenbale.compare([object(), object()])
    with pytest.raises(UsageError, match="holds conversations"):
        tokenbale.compare(write_tokenizer("few"), text=[{"messages": [{"role": "user", "content": "Hi"}]}])
