import json
import subprocess
import sys

import datasets
import numpy as np
import pytest
import yaml

import tokenbale
from support.corpora import read_rows, read_table, run_command, write_jsonl, write_parquet
from support.hub import Hub
from support.tokenizer_files import PATTERN, write_rank_file, write_sentencepiece, write_tekken
from support.tokenizers import reference_ids, sample_texts, tokenizer_document, write_tokenizer
from tokenbale import DataError, UsageError
from tokenbale.builders import CensusBuilder

TABLES = ("models", "tokenizers")


@pytest.fixture
def census(tmp_path):
    for number in range(3):
        write_tokenizer(tmp_path / "models" / f"bpe{number}", seed=number)
    write_tokenizer(tmp_path / "models" / "twin")
    for family in ("WordPiece", "Unigram", "WordLevel"):
        write_tokenizer(tmp_path / "models" / family.lower(), family)
    tokenbale.census(tmp_path / "models", tmp_path / "census")
    return tmp_path / "census"


def column(census, name, table="models"):
    return read_rows(census, column=name, input_config=table)


def test_both_tables_have_the_references_columns(census, shared):
    for info in yaml.safe_load((shared / "reference" / "census-card.yaml").read_text().strip("-\n"))["dataset_info"]:
        features = datasets.load_dataset(str(census), info["config_name"], split="train").features
        assert features.arrow_schema.equals(datasets.Features._from_yaml_list(info["features"]).arrow_schema)


def test_the_other_verbs_take_a_census(census):
    report = tokenbale.inspect(census)
    assert (report.models, report.tokenizers, report.most_shared[0]["models"]) == (7, 6, 2)
    assert report.families == {"BPE": 4, "WordPiece": 1, "Unigram": 1, "WordLevel": 1}
    assert tokenbale.verify(census).ok
    assert tokenbale.card(census, check=True).ok
    assert column(census, "id")[:2] == ["models/bpe0", "models/bpe1"]


def test_a_census_goes_to_mds_and_back_unchanged(census, tmp_path):
    tokenbale.convert(census, tmp_path / "mds", to="mds")
    tokenbale.convert(tmp_path / "mds", tmp_path / "back")
    for name in TABLES:
        assert read_table(tmp_path / "back", input_config=name).equals(read_table(census, input_config=name))
        parquet, mds = (
            list(CensusBuilder(form, name).as_streaming_dataset("train")) for form in (census, tmp_path / "mds")
        )
        assert parquet == mds != []
    assert (
        tokenbale.census("models/bpe2", tmp_path / "t.json", census=tmp_path / "mds", export=True).hash
        == column(census, "hash")[2]
    )


def test_a_rerun_adds_models_and_keeps_tokenizer_ids(census, tmp_path):
    before = dict(zip(column(census, "hash"), column(census, "tokenizer_id"), strict=True))
    write_tokenizer(tmp_path / "models" / "a-new", seed=9)
    write_tokenizer(tmp_path / "models" / "bpe1", seed=2)
    report = tokenbale.census(tmp_path / "models", census)
    after = dict(zip(*(column(census, name, "tokenizers") for name in ("hash", "tokenizer_id")), strict=True))
    assert (report.models, len(column(census, "id")), list(after.values())) == (8, 8, list(range(7)))
    assert before.items() <= after.items()
    assert [after[key] for key in column(census, "hash")] == column(census, "tokenizer_id")


def test_every_kind_of_input_and_every_reason_to_skip(bpe, tmp_path):
    tokenbale.convert(write_jsonl(tmp_path / "a.jsonl", [{"text": "a"}]), tmp_path / "corpus", tokenizer=bpe)
    write_tokenizer(tmp_path / "cache" / "models--org--cached" / "snapshots" / ("a" * 40), seed=1)
    broken = {
        "cut": b'{"model": ',
        "deep": b"[" * 100_000,
        "newer": json.dumps(tokenizer_document(piece_normalizer={})).encode(),
    }
    for name, data in {**broken, "huge": b"{"}.items():
        (tmp_path / f"{name}.json").write_bytes(data)
    with open(tmp_path / "huge.json", "r+b") as file:
        file.truncate(1 << 30)
    (tmp_path / "list.txt").write_bytes(
        b"\xef\xbb\xbf# ours\r\n\r\ncorpus, cache\r\ncut.json\tdeep.json\r\nnewer.json\r\nhuge.json"
    )
    report = tokenbale.census(tmp_path / "list.txt", tmp_path / "census")
    assert column(tmp_path / "census", "id") == ["bpe", "org/cached"]
    for skip, reason in zip(
        report.skipped, ("not valid JSON", "nested past", "piece_normalizer", "past the limit"), strict=True
    ):
        assert reason in skip["reason"]


def test_a_census_of_the_other_kinds_identifies_and_exports_them(tmp_path):
    pytest.importorskip("tiktoken")
    sentencepiece = pytest.importorskip("sentencepiece")
    model = write_sentencepiece(tmp_path / "models" / "pieces" / "spiece.model")
    write_rank_file(tmp_path / "models" / "ranks" / "tokenizer.model")
    write_tekken(tmp_path / "models" / "tekken" / "tekken.json")
    (skip,) = tokenbale.census(tmp_path / "models", tmp_path / "census").skipped
    assert (skip["model"], "--tokenizer-regex" in skip["reason"]) == ("models/ranks", True)
    assert tokenbale.census(tmp_path / "models", tmp_path / "census", tokenizer_regex=PATTERN).tokenizers == 3
    texts = sample_texts(100)
    ids = sentencepiece.SentencePieceProcessor(str(model)).encode(texts)
    report = tokenbale.identify(write_parquet(tmp_path / "ids", ids), census=tmp_path / "census")
    assert (report.verdict, report.candidates[0]["models"]) == ("identified", ["models/pieces"])
    tokenbale.census("models/pieces", tmp_path / "t.json", census=tmp_path / "census", export=True)
    source = write_jsonl(tmp_path / "a.jsonl", [{"text": text} for text in texts])
    tokenbale.convert(source, tmp_path / "again", tokenizer=tmp_path / "t.json", eos="none")
    assert read_rows(tmp_path / "again") == ids


def test_a_key_that_names_no_single_tokenizer_is_refused(census, tmp_path):
    with pytest.raises(UsageError, match="no model 'zz'"):
        tokenbale.census("zz", tmp_path / "t.json", census=census, export=True)


@pytest.mark.parametrize("finalists", [24, 2])
def test_identify_names_the_true_tokenizer(finalists, census, tmp_path, monkeypatch):
    monkeypatch.setattr("tokenbale._census.identifying.ranking._FINALISTS", finalists)
    source = write_parquet(tmp_path / "ids", reference_ids(tmp_path / "models" / "bpe0", sample_texts(100, seed=5)))
    report = tokenbale.identify(source, census=census)
    best = report.candidates[0]
    assert (report.verdict, sorted(best["models"]), best["score"]) == ("identified", ["models/bpe0", "models/twin"], 1)
    assert sample_texts(100, seed=5)[0].startswith(best["samples"][0])


def test_identify_cannot_tell_for_random_ids_or_an_absent_tokenizer(census, tmp_path):
    absent = reference_ids(write_tokenizer(tmp_path / "absent", seed=8), sample_texts(100))
    for name, rows in {"random": np.random.default_rng(0).integers(3, 90, (50, 99)).tolist(), "other": absent}.items():
        assert tokenbale.identify(write_parquet(tmp_path / name, rows), census=census).verdict == "cannot tell"
    with pytest.raises(DataError, match="holds no document"):
        tokenbale.identify(write_parquet(tmp_path / "none", []), census=census)


def test_identify_reports_a_tie_as_a_tie(tmp_path):
    small, large = write_tokenizer(tmp_path / "small"), write_tokenizer(tmp_path / "large", size=2000)
    tokenbale.census([small, large], tmp_path / "census")
    source = write_parquet(tmp_path / "ids", reference_ids(small, sample_texts(50)))
    report = tokenbale.identify(source, census=tmp_path / "census")
    assert (report.verdict, len(report.best)) == ("tie", 2)


@pytest.mark.slow
def test_a_crawl_pages_backs_off_resumes_and_skips(tmp_path):
    files = [
        {"tokenizer.json": json.dumps(tokenizer_document(seed=seed)).encode(), "README.md": b"card"}
        for seed in range(4)
    ]
    with Hub(page_size=7) as hub:
        hub.models = {f"org/m{number}": files[number % 3] for number in range(40)}
        hub.models |= {"org/gated": files[0], "org/old": {"vocab.json": b"{}"}, "other/m": files[0]}
        words, environment = (
            ["census", "--author", "org", "-o", str(out := tmp_path / "census"), "--json"],
            hub.environment(tmp_path),
        )
        hub.faults["list_models"] += [429, None, 503]
        hub.faults["model_file"] += [429, *[None] * 60, lambda: process.kill()]
        process = subprocess.Popen([sys.executable, "-m", "tokenbale", *words], env=environment)
        assert process.wait() == -9
        report = json.loads(run_command(*words, env=environment).stdout)
        assert (report["models"], report["tokenizers"], len(hub.fetched) < 120) == (40, 3, True)
        assert [skip["reason"][:12] for skip in report["skipped"]] == ["it is gated", "it has no to"]
        assert "main" not in {revision for _, revision, _ in hub.fetched}
        assert column(out, "tokenizer_id") == [number % 3 for number in range(40)]
        row = read_table(out).to_pylist()[0]
        assert (row["card"], row["licenses"], row["languages"], row["gated"]) == (
            "card",
            ["mit"],
            ["no", "false"],
            "False",
        )
        assert (row["created_at"].year, row["base_models"]["relation"], row["safetensors_params"]) == (
            2024,
            "finetune",
            124,
        )
        hub.fetched.clear()
        hub.models["org/m5"] = files[3]
        assert json.loads(run_command(*words, env=environment).stdout)["tokenizers"] == 4
        assert {name for name, _, _ in hub.fetched} == {"org/m5"}
        tokenbale.convert(out, tmp_path / "mds", to="mds")
        assert read_table(tmp_path / "mds").equals(read_table(out))
        assert run_command("push", out, "user/census", env=environment).returncode == 0
        exported = ["census", "org/m5", "--census", "hf://datasets/user/census", "--export", "-o", tmp_path / "t.json"]
        assert run_command(*exported, env=environment).returncode == 0
        assert json.loads((tmp_path / "t.json").read_text())["model"] == tokenizer_document(seed=3)["model"]


REAL = [
    *("openai-community/gpt2", "FacebookAI/roberta-base", "FacebookAI/xlm-roberta-base", "google-t5/t5-small"),
    *("google-bert/bert-base-uncased", "google-bert/bert-base-cased", "google-bert/bert-base-multilingual-cased"),
    *("HuggingFaceTB/SmolLM2-135M-Instruct", "openai/whisper-tiny", "sentence-transformers/all-mpnet-base-v2"),
]


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    """A census of public models, downloaded by name."""
    report = tokenbale.census(REAL, folder := tmp_path_factory.mktemp("real") / "census")
    assert (report.skipped, report.tokenizers) == ([], 10)
    return folder


@pytest.mark.slow
def test_real_tokenizers_have_known_hashes_and_are_rebuilt_exactly(real, tmp_path):
    from huggingface_hub import hf_hub_download

    gpt2 = read_table(real).to_pylist()[0]
    assert (gpt2["hash"][:12], gpt2["vocab_hash"][:12], gpt2["vocab_size"]) == ("4ddf928b4050", "7c7339a3c308", 50257)
    texts = [*sample_texts(20), "Caf\u00e9 \u4e2d\u6587  \U0001f9f6\n"]
    for number, name in enumerate(REAL):
        tokenbale.census(name, path := tmp_path / f"{number}.json", census=real, export=True)
        assert reference_ids(path, texts) == reference_ids(hf_hub_download(name, "tokenizer.json"), texts)


@pytest.mark.slow
def test_the_openwebtext_preview_is_gpt2(real, shared):
    report = tokenbale.identify(shared / "reference" / "openwebtext-preview.jsonl", census=real)
    assert (report.verdict, report.candidates[0]["models"]) == ("identified", ["openai-community/gpt2"])
    assert ["FacebookAI/roberta-base"] in [candidate["models"] for candidate in report.candidates]
