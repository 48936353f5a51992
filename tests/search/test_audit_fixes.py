"""Each finding names an option. With that option, the finding must go, and only its documents with it."""

import shlex

import pytest

import tokenbale
from support.corpora import random_documents, read_rows, write_jsonl, write_parquet
from support.searching import write_texts
from support.tokenizers import sample_texts, special_id, write_tokenizer
from tokenbale import cli

EOS = 50256
CLEAN = [document + list(range(100 + at, 110 + at)) for at, document in enumerate(random_documents(60))]
QUESTION = list(range(7000, 7020))
FAULTY = {
    "duplicates": [CLEAN[3], CLEAN[3], CLEAN[50]],
    "repetitive": [[9, *[1, 2, 3] * 32], [4] * 40],
    "contaminated": [[1, 2, *QUESTION[2:15], 3]],
    "empty": [[]],
    "tiny": [[1], [1, 2, 3, 4, 5, 6, 7]],
}


def follow(finding, verb, source, out, *words, **values):
    """Run the command with the finding's option, as a user would copy it."""
    option = [str(values.get(word, word)) for word in shlex.split(finding["option"])]
    packing = ["--length", "32", "--tail", "keep"] if verb == "pack" else []
    assert cli.main([verb, str(source), "-o", str(out), *option, *packing, *map(str, words), "--workers", "1"]) == 0
    return out


@pytest.mark.slow
@pytest.mark.parametrize("verb", ["convert", "pack", "unpack and convert"])
@pytest.mark.parametrize("name", FAULTY)
def test_an_option_that_drops_documents_drops_exactly_those_of_its_finding(tmp_path, name, verb):
    source = write_parquet(tmp_path / "ids", [[*ids, EOS] for ids in CLEAN + FAULTY[name]], files=2)
    queries = write_jsonl(tmp_path / "benchmark.jsonl", [{"input_ids": QUESTION}])
    if verb == "unpack and convert":
        tokenbale.pack(source, tmp_path / "packed", eos=EOS, length=32, tail="keep")
        source = tmp_path / "packed"
    before = tokenbale.audit(source, eos=EOS, queries=queries)
    assert (before.findings, before[name]["documents"]) == ([name], len(FAULTY[name]))
    if verb == "unpack and convert":
        assert "`unpack` first" in before[name]["fix"]
        tokenbale.unpack(source, tmp_path / "documents")
        source, verb = tmp_path / "documents", "convert"
    fixed = follow(before[name], verb, source, tmp_path / "out", "--eos", EOS, FILE=queries)
    after = tokenbale.audit(fixed, queries=queries)
    assert (after.findings, after.documents) == ([], len(CLEAN))
    assert after.text_tokens == before.text_tokens - before[name]["tokens"]


@pytest.mark.parametrize("name", ["duplicates", "repetitive", "empty", "tiny"])
def test_the_option_also_cleans_a_held_out_split(tmp_path, name):
    for split, documents in {"train": CLEAN[:3], "validation": CLEAN[3:] + FAULTY[name]}.items():
        write_jsonl(tmp_path / "ids" / f"{split}.jsonl", ({"input_ids": ids} for ids in documents))
    before = tokenbale.audit(tmp_path / "ids")
    assert before.findings == [name]
    assert tokenbale.audit(follow(before[name], "convert", tmp_path / "ids", tmp_path / "out")).findings == []


@pytest.mark.parametrize("verb", ["convert", "pack"])
def test_dedup_takes_held_out_documents_out_of_training(tmp_path, verb):
    for split, documents in {"train": CLEAN[:50], "validation": CLEAN[45:]}.items():
        write_jsonl(tmp_path / "ids" / f"{split}.jsonl", ({"input_ids": [*ids, EOS]} for ids in documents))
    before = tokenbale.audit(tmp_path / "ids", eos=EOS)
    assert (before.findings, before.in_several_splits["documents"]) == (["in_several_splits"], 5)
    fixed = follow(before.in_several_splits, verb, tmp_path / "ids", tmp_path / "out", "--eos", EOS)
    after = tokenbale.audit(fixed, strict=True)
    assert (after.ok, after.findings, after.documents) == (True, [], len(CLEAN))


@pytest.mark.parametrize("verb", ["convert", "pack"])
def test_eos_ends_the_documents_that_lack_it_and_doubles_none(tmp_path, verb):
    source = write_parquet(tmp_path / "ids", [ids + [EOS] * (at % 2) for at, ids in enumerate(CLEAN)])
    before = tokenbale.audit(source, eos=EOS)
    assert (before.findings, before.missing_separators["documents"]) == (["missing_separators"], 30)
    assert tokenbale.audit(follow(before.missing_separators, verb, source, tmp_path / "out", ID=EOS)).findings == []


def test_tokenizing_the_text_again_gives_each_separator_once(tmp_path, bpe):
    texts = write_texts(tmp_path / "texts.jsonl", [text * 4 for text in sample_texts(20) if text])
    tokenbale.convert(texts, tmp_path / "once", tokenizer=bpe)
    source = write_parquet(tmp_path / "ids", [[*ids, special_id(bpe)] for ids in read_rows(tmp_path / "once")])
    before = tokenbale.audit(source, tokenizer=bpe)
    assert "doubled_separators" in before.findings
    fixed = tmp_path / "out"
    assert cli.main(["convert", str(texts), "-o", str(fixed), before.doubled_separators["option"], str(bpe)]) == 0
    after = tokenbale.audit(fixed)
    assert not {"doubled_separators", "missing_separators"} & set(after.findings)


def test_a_tokenizer_that_covers_the_text_leaves_no_unknown_token(tmp_path, bpe):
    texts = write_texts(tmp_path / "texts.jsonl", ["The river \N{SNOWMAN} is frozen, and so is the lake behind it."])
    before = tokenbale.audit(texts, tokenizer=write_tokenizer(tmp_path / "small", "WordPiece"))
    assert before.findings == ["unknown_tokens"]
    fixed = tmp_path / "out"
    assert cli.main(["convert", str(texts), "-o", str(fixed), before.unknown_tokens["option"], str(bpe)]) == 0
    assert tokenbale.audit(fixed).findings == []


def test_the_strategies_that_the_audit_names_cut_the_padding(tmp_path):
    source, padding = write_parquet(tmp_path / "ids", CLEAN), {}
    for strategy in ("single", "best-fit", "concat"):
        options = {"strategy": strategy, "tail": "drop" if strategy == "concat" else "pad"}
        packed = tokenbale.pack(source, tmp_path / strategy, eos=EOS, length=64, **options)
        padding[strategy] = tokenbale.audit(tmp_path / strategy).padding["tokens"]
        assert padding[strategy] == packed.ledger["added_by"].get("padding", 0)
    assert padding["single"] > 4 * padding["best-fit"] > padding["concat"] == 0


def write_splits(folder, splits):
    for split, rows in splits.items():
        write_jsonl(folder / "data" / f"{split}-00000-of-00001.jsonl", ({"input_ids": ids} for ids in rows))
    return folder


@pytest.mark.parametrize("given", ["tokenizer", "eos"])
def test_the_option_alone_cleans_the_ids_of_another_tool(tmp_path, bpe, given):
    eos, shared = special_id(bpe), list(range(20, 40))
    splits = {"train": [[*shared, eos], [*range(9), eos], [eos]], "test": [shared]}
    source, options = write_splits(tmp_path / "ids", splits), {given: bpe if given == "tokenizer" else eos}
    before = tokenbale.audit(source, **options)
    assert before.findings == ["in_several_splits", "missing_separators", "empty"]
    assert before.empty["option"] == f'--where "num_tokens > 0" --{given} {options[given]}'
    for name in before.findings:
        assert before[name]["option"] in before[name]["fix"]
        assert name not in tokenbale.audit(follow(before[name], "convert", source, tmp_path / name), **options).findings


def test_splits_are_compared_where_none_is_named_train(tmp_path):
    splits = {"train_sft": CLEAN[:5], "train_gen": CLEAN[3:8], "test_sft": CLEAN[:2], "test_gen": CLEAN[7:10]}
    source = write_splits(tmp_path / "ids", splits)
    report = tokenbale.audit(source, strict=True)
    assert (report.ok, report.findings, report.in_several_splits["documents"]) == (False, ["in_several_splits"], 3)
    assert "--split-files" in report.in_several_splits["fix"]
    names = ["--split-files", "train=train_*", "--split-files", "test=test_*"]
    fixed = follow(report.in_several_splits, "convert", source, tmp_path / "out", *names)
    assert (tokenbale.audit(fixed, strict=True).ok, len(read_rows(fixed, "test"))) == (True, 5)


def test_strict_is_refused_where_no_name_tells_what_is_trained(tmp_path):
    source = write_splits(tmp_path / "ids", {"en": CLEAN[:2], "fr": CLEAN[:2]})
    with pytest.raises(tokenbale.UsageError, match="do not say which is which: en, fr"):
        tokenbale.audit(source, strict=True)
    assert "were not compared" in " ".join(tokenbale.audit(source).notes)


@pytest.mark.parametrize("names", [("train_sft", "extra", "test"), ("en", "fr", "de")])
def test_the_benchmark_is_looked_for_in_every_split_that_is_not_held_out(names, tmp_path):
    question = list(range(100, 120))
    source = write_splits(tmp_path / "ids", dict(zip(names, (CLEAN[:2], [question], CLEAN[2:4]), strict=True)))
    report = tokenbale.audit(source, strict=True, queries=write_jsonl(tmp_path / "q.jsonl", [{"input_ids": question}]))
    assert (report.ok, report.contaminated["documents"]) == (False, 1)
