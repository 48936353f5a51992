"""Each kind of tokenizer file gives the ids of its own library, and a dataset can be decoded without the file."""

import json
import shutil
import sys

import pyarrow as pa
import pytest

import tokenbale
from support import tokenizer_files as files
from support.corpora import read_rows, write_jsonl, write_parquet
from support.tokenizer_files import MULTILINGUAL, PATTERN
from support.tokenizers import reference_ids, sample_texts
from tokenbale import DataError, UsageError
from tokenbale._tokenizers.finding import find_tokenizer

TEXTS = [*MULTILINGUAL, *sample_texts(5), "<s> is text, as is <|endoftext|>"]


def encoded(tokenizer, texts):
    return tokenizer.encode(pa.array(texts)).to_arrow().to_pylist()


def ids_and_decoded_texts(model, folder, **options):
    """Return the ids of each text, and what `unpack` decodes once the tokenizer's folder is gone."""
    source = write_jsonl(folder / "texts.jsonl", ({"text": text} for text in TEXTS))
    tokenbale.convert(source, folder / "ids", tokenizer=model, **options)
    shutil.rmtree(model)
    tokenbale.pack(folder / "ids", folder / "packed", length=32, tail="keep")
    tokenbale.unpack(folder / "packed", folder / "back", decode=True)
    return read_rows(folder / "ids"), read_rows(folder / "back", column="text")


@pytest.mark.parametrize("algorithm", ["bpe", "unigram"])
def test_sentencepiece(algorithm, tmp_path):
    sentencepiece = pytest.importorskip("sentencepiece")
    path = files.write_sentencepiece(tmp_path / "model" / "spiece.model", model_type=algorithm)
    own = sentencepiece.SentencePieceProcessor(model_file=str(path))
    assert find_tokenizer(str(path), None).definition.model["algorithm"].lower() == algorithm
    ids, texts = ids_and_decoded_texts(path.parent, tmp_path)
    assert ids == own.encode(TEXTS, add_eos=True)
    assert texts == own.decode(own.encode(TEXTS))


def test_sentencepiece_with_special_tokens_as_ids_and_a_token_from_the_config(tmp_path):
    sentencepiece = pytest.importorskip("sentencepiece")
    path = files.write_sentencepiece(tmp_path / "tokenizer.model")
    own = sentencepiece.SentencePieceProcessor(model_file=str(path))
    config = {"added_tokens_decoder": {len(own): {"content": "<new>", "special": False}}}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    tokenizer, texts = find_tokenizer(str(tmp_path), None).with_special_tokens("ids"), ["<s>river<new>time"]
    assert encoded(tokenizer, texts) == [[own.bos_id(), *own.encode("river"), len(own), *own.encode("time")]]
    assert tokenizer.decode(tokenizer.encode(pa.array(texts)), "test").to_pylist() == texts


def own_tiktoken(ranks, pattern=PATTERN):
    tiktoken = pytest.importorskip("tiktoken")
    return tiktoken.Encoding("test", pat_str=pattern, mergeable_ranks=ranks, special_tokens={})


def test_a_rank_file_needs_its_pattern(tmp_path):
    own, path = own_tiktoken(files.byte_ranks()), files.write_rank_file(tmp_path / "tokenizer.model")
    with pytest.raises(UsageError, match="--tokenizer-regex"):
        find_tokenizer(str(tmp_path), None)
    tokenizer = find_tokenizer(str(tmp_path), None, PATTERN)
    assert encoded(tokenizer, TEXTS) == own.encode_ordinary_batch(TEXTS)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    assert find_tokenizer(str(path), None, PATTERN).record.hash == tokenizer.record.hash


def test_a_dataset_keeps_the_pattern_of_its_rank_file(tmp_path):
    own, path = own_tiktoken(files.byte_ranks()), files.write_rank_file(tmp_path / "model" / "tokenizer.model")
    ids, texts = ids_and_decoded_texts(path.parent, tmp_path, tokenizer_regex=PATTERN, eos=0)
    assert (ids, texts) == ([[*row, 0] for row in own.encode_ordinary_batch(TEXTS)], TEXTS)


def test_a_rank_file_that_only_decodes_needs_no_pattern(bpe, tmp_path):
    ids = write_parquet(tmp_path / "ids", own_tiktoken(files.byte_ranks()).encode_ordinary_batch(TEXTS[:-1]))
    old = files.write_rank_file(tmp_path / "old.tiktoken")
    tokenbale.convert(ids, tmp_path / "new", from_tokenizer=old, tokenizer=bpe, eos="none")
    assert read_rows(tmp_path / "new") == reference_ids(bpe, TEXTS[:-1])


@pytest.mark.parametrize(("pattern", "problem"), [(r"\p{L}+", "does not match all of the text"), ("(", "cannot load")])
def test_a_pattern_that_loses_text_or_does_not_compile_is_refused(pattern, problem, tmp_path):
    pytest.importorskip("tiktoken")
    path = files.write_rank_file(tmp_path / "a.tiktoken")
    with pytest.raises(DataError, match=f"{problem}.*--tokenizer-regex"):
        encoded(find_tokenizer(str(path), None, pattern), ["two words"])


def test_a_pattern_for_a_tokenizer_that_has_its_own_is_refused(bpe):
    with pytest.raises(UsageError, match="Leave the option out"):
        find_tokenizer(str(bpe), None, PATTERN)


def test_tekken(tmp_path):
    own = own_tiktoken(dict(list(files.byte_ranks().items())[:-10]))
    path = files.write_tekken(tmp_path / "model" / "tekken.json", specials=30, unused=10)
    ids, texts = ids_and_decoded_texts(path.parent, tmp_path)
    assert ids == [[number + 30 for number in row] + [2] for row in own.encode_ordinary_batch(TEXTS)]
    assert texts == TEXTS


def test_vocab_with_merges(bpe, tmp_path):
    folder = files.write_vocab_and_merges(tmp_path / "model")
    merges = folder / "merges.txt"
    merges.write_bytes(b"\xef\xbb\xbf" + merges.read_bytes().replace(b"\n", b"\r\n"))
    eos = json.loads((folder / "vocab.json").read_text())["<|endoftext|>"]
    ids, texts = ids_and_decoded_texts(folder, tmp_path)
    assert ids[:-1] == [[*row, eos] for row in reference_ids(bpe, TEXTS[:-1])]
    assert texts == TEXTS


def test_vocab_with_merges_of_an_unknown_class_needs_a_pattern(tmp_path):
    files.write_vocab_and_merges(tmp_path)
    (tmp_path / "tokenizer_config.json").write_text('{"tokenizer_class": "OtherTokenizer"}')
    with pytest.raises(UsageError, match=r"OtherTokenizer.*--tokenizer-regex"):
        find_tokenizer(str(tmp_path), None)
    assert encoded(find_tokenizer(str(tmp_path), None, r"[\s\S]"), ["the"]) == [list(b"the")]


def write_vocab_without(folder, missing):
    path = files.write_vocab_and_merges(folder) / "vocab.json"
    path.write_text(json.dumps({token: id for token, id in json.loads(path.read_text()).items() if id not in missing}))
    return str(folder)


def test_a_vocab_may_lack_rare_bytes(tmp_path):
    tokenizer = find_tokenizer(write_vocab_without(tmp_path, [4, *range(0xF5, 0x100)]), None)
    assert encoded(tokenizer, ["1\x04\x052"]) == [list(b"1\x052")]


@pytest.mark.parametrize("missing", [b" ", b"\n", range(0x80, 0x100)])
def test_a_vocab_that_lacks_common_bytes_is_refused(missing, tmp_path):
    with pytest.raises(DataError, match="not byte-level"):
        find_tokenizer(write_vocab_without(tmp_path, list(missing)), None)


@pytest.mark.slow
@pytest.mark.parametrize("missing", [[], [0, 4, *range(0xF5, 0x100)]])
@pytest.mark.parametrize("name", ["GPT2Tokenizer", "Qwen2Tokenizer"])
def test_vocab_with_merges_gives_the_ids_of_transformers(name, missing, tmp_path):
    transformers = pytest.importorskip("transformers")
    write_vocab_without(tmp_path, missing)
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": name}))
    own = transformers.AutoTokenizer.from_pretrained(tmp_path)
    assert encoded(find_tokenizer(str(tmp_path), None).with_special_tokens("ids"), TEXTS) == own(TEXTS)["input_ids"]


@pytest.mark.parametrize(
    ("name", "content", "problem"),
    [
        ("a.tiktoken", b"IQ== 0\nIg==\n", "line 2 is not a token"),
        ("a.tiktoken", b"IQ== 0\n", "no token for the byte 0"),
        ("vocab.json", b'{"a": 0}', "no merges.txt"),
    ],
)
def test_a_damaged_file_is_refused(name, content, problem, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(DataError, match=problem):
        find_tokenizer(str(tmp_path / name), None, PATTERN)


def test_a_missing_library_names_its_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tiktoken", None)
    with pytest.raises(UsageError, match=r"tokenbale\[tiktoken\]"):
        encoded(find_tokenizer(str(files.write_tekken(tmp_path / "tekken.json", specials=21)), None), ["a"])


def test_a_folder_with_two_tokenizers_is_refused(tmp_path):
    for name in ("a.tiktoken", "b.tiktoken"):
        files.write_rank_file(tmp_path / name)
    with pytest.raises(UsageError, match="several tokenizers"):
        find_tokenizer(str(tmp_path), None)
