"""The count of a search equals that of a plain search of the text, however the text is stored."""

import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tokenbale
from support.corpora import FORMATS, flat, naive_pack, write_jsonl
from support.searching import occurrences, ragged, write_rows, write_texts
from support.tokenizers import BOS, EOS, reference_ids, special_id, tokenizer_document, write_tokenizer
from tokenbale._search.matching import Matcher

# Words that the tokenizer merges, self-overlapping runs, characters of several bytes, and bits of the separators.
PIECES = ["the", " the", " river", "ther", "e", " ", "  ", "aa", "a", "\n", "é", "中", "🧶", "end", "<|", "text|>", EOS]

PACKINGS = {
    "concat": {"tail": "keep"},
    "padded": {"tail": "pad", "pad": ord("a") - 33},  # the id of "a"
    "no separator": {"tail": "keep", "eos": "none"},
    "row bos": {"tail": "pad", "bos": "auto", "bos_at": "row"},
    "both bos": {"tail": "keep", "bos": "auto", "bos_at": "both"},
    "best-fit": {"strategy": "best-fit"},
    "best-fit unpadded": {"strategy": "best-fit", "tail": "keep", "bos": "auto"},
    "shuffled": {"tail": "pad", "shuffle": True, "holdout": "validation=0.3"},
}


def random_texts(seed, count=40):
    chance = random.Random(seed)
    return ["".join(chance.choices(PIECES, k=chance.choice([0, 1, 5, 20, 60]))) for _ in range(count)]


def random_phrases(seed, texts, count=30):
    """Stretches of the texts joined end to end, so that some cross the end of a document."""
    chance, joined = random.Random(seed), "".join(texts)
    starts = [chance.randrange(len(joined)) for _ in range(count)]
    return ["a", "end", *(joined[start : start + chance.choice([1, 2, 3, 7, 15, 60])] for start in starts)]


def assert_plain_counts(corpus, texts, seed, folder, **options):
    phrases = random_phrases(seed, texts)
    expected = [sum(len(occurrences(text, phrase)) for text in texts) for phrase in phrases]
    queries = write_jsonl(folder / "queries.jsonl", ({"text": phrase} for phrase in phrases))
    report = tokenbale.search(corpus, queries=queries, **options)
    assert [query["count"] for query in report.queries] == expected
    for phrase, count in list(zip(phrases, expected, strict=True))[1:4]:
        assert tokenbale.search(corpus, phrase, **options).count == count


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr("tokenbale._search.matching._CHUNK", 64)
    monkeypatch.setattr("tokenbale._search.byte_search._FEWEST_TO_SIEVE", 1)


@settings(max_examples=200)
@given(
    st.lists(st.binary(max_size=5).map(lambda data: bytes(byte % 3 for byte in data)), min_size=1, max_size=12),
    st.data(),
)
def test_matches_are_those_of_a_plain_search_for_any_vocabulary(vocabulary, data):
    ids = data.draw(st.lists(st.integers(0, len(vocabulary) - 1), max_size=150))
    # A frequent token that no phrase holds makes the table of anchors worth using.
    vocabulary, ids = [*vocabulary, b"filler"], ids + [len(vocabulary)] * data.draw(st.sampled_from([0, 5000]))
    phrases = data.draw(
        st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=9).map(bytes), min_size=1, max_size=3, unique=True)
    )
    matcher = Matcher.of_text(ragged(list(map(list, vocabulary)), "uint8"), phrases)
    spelled = [vocabulary[token] or b"\xff" for token in ids[:150]]
    starts = np.cumsum([0, *map(len, spelled)])
    found = [
        pair
        for matches in matcher.find(np.array(ids, np.uint16))
        for pair in zip(matches.phrases, starts[matches.firsts] + matches.first_bytes, strict=True)
    ]
    expected = [(n, start) for n, phrase in enumerate(phrases) for start in occurrences(b"".join(spelled), phrase)]
    assert sorted(found) == expected


@pytest.mark.parametrize("packing", PACKINGS)
def test_packed_rows(packing, tmp_path, bpe, small_parts):
    seed = list(PACKINGS).index(packing)
    texts = random_texts(seed)
    source = write_texts(tmp_path / "texts.jsonl", texts)
    tokenbale.pack(source, tmp_path / "out", tokenizer=bpe, length=16, shard_size="2KB", **PACKINGS[packing])
    assert_plain_counts(tmp_path / "out", texts, seed, tmp_path)


@pytest.mark.slow
@settings(max_examples=60)
@given(st.integers(0, 10**6), st.sampled_from(list(PACKINGS)), st.sampled_from(FORMATS), st.sampled_from([4, 9, 64]))
def test_packed_rows_of_any_length_and_format(new_folder, bpe, small_parts, seed, packing, to, length):
    texts, folder = random_texts(seed), new_folder()
    tokenbale.convert(write_texts(folder / "texts.jsonl", texts), folder / "ids", tokenizer=bpe, eos="none")
    tokenbale.pack(
        folder / "ids",
        folder / "out",
        to=to,
        length=length,
        **PACKINGS[packing] | {"eos": PACKINGS[packing].get("eos", special_id(bpe))},
    )
    assert_plain_counts(folder / "out", texts, seed, folder)


@pytest.mark.slow
@pytest.mark.parametrize("to", FORMATS)
def test_documents_in_every_format(to, tmp_path, bpe, small_parts):
    texts = random_texts(11)
    tokenbale.convert(write_texts(tmp_path / "texts.jsonl", texts), tmp_path / "out", tokenizer=bpe, to=to)
    assert_plain_counts(tmp_path / "out", texts, 11, tmp_path)


def test_text_that_was_never_tokenized(tmp_path):
    texts = random_texts(12)
    assert_plain_counts(write_texts(tmp_path / "texts.jsonl", texts), texts, 12, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("longest", [10, 10_000])
@pytest.mark.parametrize("separator", ["eos", "bos", "none"])
def test_rows_of_other_writers_that_are_in_order(separator, longest, tmp_path, bpe, small_parts, monkeypatch):
    monkeypatch.setattr("tokenbale._search.reading.plan.LONGEST_DOCUMENT", longest)
    texts = random_texts(13) if separator != "none" else ["".join(random_texts(13))]
    texts = [text.replace(EOS, "") for text in texts]
    before, after = {"eos": ([], [special_id(bpe)]), "bos": ([special_id(bpe, BOS)], []), "none": ([], [])}[separator]
    stream = flat(before + ids + after for ids in reference_ids(bpe, texts))
    for number, start in enumerate(range(0, len(stream), 48)):
        rows = [stream[first : first + 8] for first in range(start, min(start + 48, len(stream)), 8)]
        write_rows(tmp_path / "rows" / f"{number:03}.parquet", rows)
    assert_plain_counts(tmp_path / "rows", texts, 13, tmp_path, tokenizer=bpe, in_order=True)
    np.array(stream, np.uint16).tofile(tmp_path / "stream.bin")
    assert_plain_counts(tmp_path / "stream.bin", texts, 14, tmp_path, tokenizer=bpe, input_dtype="uint16")


def test_rows_that_may_be_shuffled_are_not_joined_and_a_note_says_so(tmp_path, bpe):
    rows = naive_pack(reference_ids(bpe, ["#$%"] * 10), 5, special_id(bpe))
    corpus = write_rows(tmp_path / "rows.parquet", rows)
    apart = tokenbale.search(corpus, "#$%", tokenizer=bpe)
    assert apart.count == sum(len(occurrences(row, reference_ids(bpe, ["#$%"])[0])) for row in rows) == 6
    assert any("--in-order" in note for note in apart.notes)
    assert tokenbale.search(corpus, "#$%", tokenizer=bpe, in_order=True).count == 10


def test_seq_lengths_divide_documents_and_exclude_padding(tmp_path, bpe):
    a = reference_ids(bpe, ["a"])[0]
    corpus = write_rows(tmp_path / "rows.parquet", [a * 8, a * 8], seq_lengths=[[3, 2], [8]])
    assert tokenbale.search(corpus, "aa", tokenizer=bpe).count == 2 + 1 + 7


@pytest.mark.parametrize("packing", ["padded", "row bos"])
def test_our_rows_that_were_cut_again_and_so_have_no_origins(packing, tmp_path, bpe, small_parts):
    texts = random_texts(15)
    tokenbale.pack(write_texts(tmp_path / "t.jsonl", texts), tmp_path / "a", tokenizer=bpe, length=16, tail="keep")
    tokenbale.pack(tmp_path / "a", tmp_path / "b", length=23, **PACKINGS[packing])
    assert_plain_counts(tmp_path / "b", texts, 15, tmp_path, in_order=True)


def test_the_space_that_sentencepiece_puts_before_a_text_is_not_searched(tmp_path):
    tokens = ["<unk>", *(f"<0x{byte:02X}>" for byte in range(256)), "▁", "t", "h", "e", "▁t", "he", "▁the"]
    space = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}
    back = {"type": "Replace", "pattern": {"String": "▁"}, "content": " "}
    steps = [back, {"type": "ByteFallback"}, {"type": "Fuse"}, {"type": "Strip", "content": " ", "start": 1, "stop": 0}]
    model = tokenizer_document()["model"] | {"byte_fallback": True, "unk_token": "<unk>"}
    model |= {"vocab": {token: n for n, token in enumerate(tokens)}, "merges": ["▁ t", "h e", "▁t he"]}
    llama = write_tokenizer(
        tmp_path / "llama",
        model=model,
        added_tokens=[item | {"id": len(tokens) + n} for n, item in enumerate(tokenizer_document()["added_tokens"])],
        normalizer={"type": "Sequence", "normalizers": [{"type": "Prepend", "prepend": "▁"}, space]},
        pre_tokenizer=None,
        decoder={"type": "Sequence", "decoders": steps},
    )
    texts = random_texts(16)
    tokenbale.pack(write_texts(tmp_path / "t.jsonl", texts), tmp_path / "out", tokenizer=llama, length=16, tail="keep")
    assert_plain_counts(tmp_path / "out", texts, 16, tmp_path)
    for phrase in (" ", " the", "  "):
        assert tokenbale.search(tmp_path / "out", phrase).count == sum(len(occurrences(t, phrase)) for t in texts)
