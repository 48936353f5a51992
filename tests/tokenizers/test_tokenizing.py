"""CI runs this file under tokenizers 1.0 and under the 0.2x that transformers pins."""

import gzip
import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zstandard

import tokenbale
from support.corpora import naive_pack, read_rows, write_jsonl
from support.tokenizers import BOS, EOS, reference_ids, sample_texts, special_id, write_tokenizer
from tokenbale import DataError, UsageError
from tokenbale._tokenizers.finding import find_tokenizer

FAMILIES = ["BPE", "WordPiece", "Unigram", "WordLevel"]
TEXTS = [*sample_texts(30), "caf\u00e9 \u4e2d\u6587 \U0001f9f6\n\ttab", " ".join(sample_texts(200))]


def tokenized(texts, tokenizer, folder, **options):
    tokenbale.convert(
        write_jsonl(folder / "texts.jsonl", ({"text": text} for text in texts)),
        folder / "ids",
        tokenizer=tokenizer,
        **options,
    )
    return read_rows(folder / "ids")


@pytest.mark.parametrize("family", FAMILIES)
def test_ids_are_those_of_one_call_to_the_library(family, tmp_path):
    tokenizer = write_tokenizer(tmp_path / "t", family)
    assert tokenized(TEXTS, tokenizer, tmp_path, eos="none") == reference_ids(tokenizer, TEXTS)


def test_a_document_larger_than_any_batch_is_encoded_whole(bpe, tmp_path):
    text = " ".join(sample_texts(300)) * 40
    assert len(text) > 1 << 20
    assert tokenized(["a", text], bpe, tmp_path, eos="none") == reference_ids(bpe, ["a", text])


def test_every_kind_of_text_source_packs_alike(bpe, tmp_path, new_folder):
    lines = write_jsonl(tmp_path / "texts.jsonl", ({"text": text} for text in TEXTS))
    (tmp_path / "texts.jsonl.gz").write_bytes(gzip.compress(lines.read_bytes()))
    (tmp_path / "texts.jsonl.zst").write_bytes(zstandard.compress(lines.read_bytes()))
    pq.write_table(pa.table({"content": TEXTS}), tmp_path / "texts.parquet")
    tokenbale.convert(lines, tmp_path / "mds", to="mds")
    (tmp_path / "files").mkdir()
    for number, text in enumerate(TEXTS):
        (tmp_path / "files" / f"doc{number}.txt").write_text(text, encoding="utf-8")
    expected = naive_pack(reference_ids(bpe, TEXTS), 32, special_id(bpe))
    for name in ("texts.jsonl", "texts.jsonl.gz", "texts.jsonl.zst", "texts.parquet", "mds", "files"):
        tokenbale.pack(tmp_path / name, out := new_folder(), tokenizer=bpe, length=32)
        assert read_rows(out) == expected, name


def test_stored_truncation_and_padding_are_off(bpe, tmp_path):
    limited = write_tokenizer(
        tmp_path / "t",
        truncation={"direction": "Right", "max_length": 8, "strategy": "LongestFirst", "stride": 0},
        padding={
            "strategy": {"Fixed": 16},
            "direction": "Right",
            "pad_to_multiple_of": None,
            "pad_id": 0,
            "pad_type_id": 0,
            "pad_token": "!",
        },
    )
    assert tokenized(["a", TEXTS[-1]], limited, tmp_path, eos="none") == reference_ids(bpe, ["a", TEXTS[-1]])


def test_special_token_strings_stay_text_and_the_policy_is_recorded(bpe, tmp_path):
    (row,) = tokenized([f"a {EOS} b {BOS}"], bpe, tmp_path, bos="auto")
    assert [at for at, token in enumerate(row) if token >= special_id(bpe)] == [0, len(row) - 1]
    assert (row[0], row[-1]) == (special_id(bpe, BOS), special_id(bpe))
    assert "encoded as plain text" in (tmp_path / "ids" / "tokenbale.json").read_text()


def test_a_tokenizer_file_alone_names_no_eos(bpe, tmp_path):
    with pytest.raises(UsageError, match=r"does not name its EOS.*--eos"):
        tokenized(["a"], write_tokenizer(tmp_path / "t", eos=None, bos=None), tmp_path)


def test_the_tokenizer_follows_the_ids_through_every_conversion(bpe, tmp_path):
    tokenized(TEXTS, bpe, tmp_path)
    tokenbale.convert(tmp_path / "ids", tmp_path / "a", to="megatron")
    tokenbale.pack(tmp_path / "a", tmp_path / "b", length=16)
    first, last = (
        json.loads((tmp_path / name / "tokenbale.json").read_text())["configs"][0]["tokenizer"] for name in ("ids", "b")
    )
    assert first == last
    assert first["vocab_hash"] in (tmp_path / "b" / "README.md").read_text()
    assert TEXTS[0].startswith(tokenbale.inspect(tmp_path / "b").samples[0]["text"].partition(EOS)[0])


def test_vocabularies_that_differ_only_in_added_tokens_do_not_merge(bpe, tmp_path):
    renamed, larger = write_tokenizer(tmp_path / "renamed"), write_tokenizer(tmp_path / "larger", added=["<extra>"])
    for name, tokenizer in (("a", bpe), ("b", renamed), ("c", larger)):
        tokenized(["a b"], tokenizer, tmp_path / name)
    assert tokenbale.convert([tmp_path / "a/ids", tmp_path / "b/ids"], tmp_path / "same").rows == 2
    with pytest.raises(DataError, match="different added tokens"):
        tokenbale.convert([tmp_path / "a/ids", tmp_path / "c/ids"], tmp_path / "other")


def test_a_work_folder_keeps_tokenized_text_for_another_length(bpe, tmp_path, monkeypatch):
    texts = write_jsonl(tmp_path / "texts.jsonl", ({"text": text} for text in TEXTS))
    tokenbale.pack(texts, tmp_path / "a", tokenizer=bpe, length=8, work_dir=tmp_path / "work")
    monkeypatch.delattr("tokenbale._tokenizers.tokenizer.Tokenizer.encode")
    tokenbale.pack(texts, tmp_path / "b", tokenizer=bpe, length=9, work_dir=tmp_path / "work")
    assert read_rows(tmp_path / "b") == naive_pack(reference_ids(bpe, TEXTS), 9, special_id(bpe))


@pytest.mark.parametrize("family", FAMILIES)
def test_a_tokenizer_rebuilt_from_a_census_encodes_like_the_original(family, tmp_path):
    original = write_tokenizer(tmp_path / "model", family)
    tokenbale.census(original, tmp_path / "census")
    key = read_rows(tmp_path / "census", column="hash")[0]
    tokenbale.census(key[:8], tmp_path / "exported.json", census=tmp_path / "census", export=True)
    assert reference_ids(tmp_path / "exported.json", TEXTS) == reference_ids(original, TEXTS)
    assert tokenized(TEXTS, "model", tmp_path, census=tmp_path / "census", eos="none") == reference_ids(original, TEXTS)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "eos"), [("openai-community/gpt2", 50256), ("FacebookAI/roberta-base", 2), ("google-t5/t5-small", 1)]
)
def test_a_real_model_gives_its_eos_and_its_revision(name, eos, tmp_path):
    from huggingface_hub import hf_hub_download

    path = hf_hub_download(name, "tokenizer.json")
    assert tokenized(TEXTS, name, tmp_path) == [[*ids, eos] for ids in reference_ids(path, TEXTS)]
    assert f"--tokenizer {name}@{Path(path).parent.name}" in (tmp_path / "ids" / "README.md").read_text().replace(
        "'", ""
    )
    tokenbale.convert(tmp_path / "ids", tmp_path / "text", decode=True)
    assert read_rows(tmp_path / "text", column="text")[0] == TEXTS[0]


@pytest.mark.parametrize("stated", [[5000, 5001, 7000, 6000, 3], [0, 0, 0, 0, 0]])
@pytest.mark.parametrize("holes", [0, 50])
def test_added_tokens_have_the_ids_that_the_library_gives_them(stated, holes, tmp_path):
    file = write_tokenizer(tmp_path / "tokenizer") / "tokenizer.json"
    document = json.loads(file.read_text(encoding="utf-8"))
    vocab, contents = document["model"]["vocab"], ["<|endoftext|>", "<one>", "<listed>", "<two>", "<three>"]
    vocab["<listed>"] = len(vocab) + holes
    plain = document["added_tokens"][0] | {"special": False}
    document["added_tokens"] = [plain | {"id": n, "content": text} for n, text in zip(stated, contents, strict=True)]
    file.write_text(json.dumps(document), encoding="utf-8")
    source = write_jsonl(tmp_path / "texts.jsonl", [{"text": f"{text}a"} for text in contents])
    tokenbale.convert(source, tmp_path / "ids", tokenizer=file.parent)
    rows = read_rows(tmp_path / "ids")
    assert {row[-1] for row in rows} == {rows[0][0]}  # EOS is the id that the library encodes it as
    assert tokenbale.inspect(tmp_path / "ids").tokenizer["largest_id"] == max(row[0] for row in rows)
    tokenbale.convert(tmp_path / "ids", tmp_path / "texts", decode=True)
    assert read_rows(tmp_path / "texts", column="text") == [f"{text}a" for text in contents]
    assert "is listed as id" in find_tokenizer(str(file), None).warnings[0]
