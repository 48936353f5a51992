import random
from collections import Counter

import pytest

import tokenbale
from support.chats import assistant, user, write_chat_model
from support.corpora import flat, naive_pack, published, random_documents, read_rows, write_jsonl, write_parquet
from support.searching import naive_repetition_start, runs, write_rows, write_texts
from support.tokenizers import BOS, reference_ids, sample_texts, special_id, write_tokenizer
from tokenbale import UsageError
from tokenbale.cli import main

EOS = 60_000


def flawed_splits(seed):
    chance, sound = random.Random(seed), random_documents(60, seed=seed, longest=30)
    train = [*sound[:50], *chance.choices(sound[:6], k=7), [], [], [5, 6] * 40, [9] * 31]
    validation = [*sound[50:], sound[50], sound[3], sound[3], sound[40]]
    return {"train": chance.sample(train, len(train)), "validation": chance.sample(validation, len(validation))}


def write_splits(folder, splits):
    for name, documents in splits.items():
        write_parquet(folder / name, documents, files=3)
    return folder


def size(documents):
    return len(documents), len(flat(documents))


@pytest.mark.parametrize(
    "packing", [None, {"tail": "pad"}, {"strategy": "best-fit"}, {"tail": "pad", "bos": 60_001, "bos_at": "row"}]
)
@pytest.mark.parametrize("held_bytes", [1500, 1 << 20])
def test_findings_equal_those_of_a_plain_script(packing, held_bytes, tmp_path, small_parts, monkeypatch):
    monkeypatch.setattr("tokenbale._search.audit.copies._HELD_BYTES", held_bytes)
    splits, out = flawed_splits(held_bytes), tmp_path / "out"
    source = write_splits(tmp_path / "in", splits)
    if packing is None:
        made = tokenbale.convert(source, out, eos=EOS)
    else:
        made = tokenbale.pack(source, out, eos=EOS, length=16, **packing)
    train, every = splits["train"], flat(splits.values())
    benchmark = [[1, *document[1:]] for document in every[::5]]
    before = published(tmp_path)
    report = tokenbale.audit(
        out, queries=write_parquet(tmp_path / ".q", benchmark), overlap=5, work_dir=tmp_path / "work"
    )
    assert published(tmp_path) == before

    seen = {run for query in benchmark for run in runs(query, 5)}
    expected = {
        "duplicates": [row for rows in splits.values() for number, row in enumerate(rows) if row in rows[:number]],
        "in_several_splits": [row for row in splits["validation"] if row in train],
        "contaminated": [row for row in train if seen.intersection(runs(row, 5))],
        "repetitive": [row for row in every if naive_repetition_start(row) >= 0],
        "empty": [row for row in every if not row],
        "tiny": [row for row in every if 0 < len(row) < 8],
    }
    assert set(report.findings) == set(expected)
    for name, documents in expected.items():
        assert (report[name]["documents"], report[name]["tokens"]) == size(documents), name
        assert report[name]["share"] == len(flat(documents)) / len(flat(every))
        for item in report[name]["examples"]:
            document = splits[item["split"]][int(item["id"].rpartition("-")[2])]
            assert document in documents
            assert item["tokens"] == len(document)
            assert read_rows(out, item["split"])[item["row"]][item["offset"]] in (document or [EOS])
    in_training = {run for row in train for run in runs(row, 5)}
    matched = [number for number, query in enumerate(benchmark) if in_training.intersection(runs(query, 5))]
    assert [query["row"] for query in report.queries["matched"]] == matched
    assert report.queries["too_short"] == sum(len(query) < 5 for query in benchmark)
    assert (report.documents, report.text_tokens) == size(every)
    assert (report.rows, report.tokens) == (made.rows, made.ledger["written"])
    assert report.padding["tokens"] == made.ledger["added_by"].get("padding", 0)
    assert dict(enumerate(report.document_lengths)) == dict.fromkeys(range(8), 0) | Counter(
        len(row).bit_length() for row in every
    )
    counts = Counter(flat(every)) + Counter({EOS: len(every)})
    assert [(token["id"], token["count"]) for token in report.frequent_tokens] == sorted(
        counts.items(), key=lambda item: (-item[1], item[0])
    )[:20]


def test_examples_of_copies_name_both_rows_with_the_most_copied_first(tmp_path):
    a, b, c = [1] * 9, [2] * 10, [3] * 11
    source = write_splits(tmp_path, {"train": [c, a, b, a, b, b], "validation": [[4], [5], b]})
    report = tokenbale.audit(source)
    places = {
        name: [
            (item["split"], item["row"], item["same_as"]["row"], item["copies"]) for item in report[name]["examples"]
        ]
        for name in ("duplicates", "in_several_splits")
    }
    assert places == {
        "duplicates": [("train", 4, 2, 3), ("train", 3, 1, 2)],
        "in_several_splits": [("validation", 2, 2, 3)],
    }
    assert tokenbale.audit(source, workers=1) == report


def test_strict_fails_only_for_a_leak(tmp_path, bpe, capsys):
    texts = sample_texts(9)
    write_texts(tmp_path / "clean" / "train.jsonl", [*texts[:5], texts[0], "ab " * 99])
    write_texts(tmp_path / "clean" / "test.jsonl", texts[5:])
    write_texts(tmp_path / "leaky" / "train.jsonl", texts[:6])
    write_texts(tmp_path / "leaky" / "test.jsonl", texts[5:])
    seen, unseen = write_texts(tmp_path / "seen.jsonl", texts[:1]), write_texts(tmp_path / "unseen.jsonl", texts[5:])

    def status(name, *words):
        return main(["audit", str(tmp_path / name), "--tokenizer", str(bpe), *map(str, words)])

    assert [status("leaky"), status("leaky", "--strict"), status("clean", "--strict")] == [0, 1, 0]
    assert [status("clean", "--strict", "--queries", queries) for queries in (seen, unseen)] == [1, 0]
    assert "The training data overlaps the benchmark." in capsys.readouterr().out
    with pytest.raises(UsageError, match="none could match"):
        tokenbale.audit(tmp_path / "clean", tokenizer=bpe, queries=seen, overlap=5000)


def test_missing_and_doubled_separators_and_unused_entries(tmp_path, bpe):
    eos, bos = special_id(bpe), special_id(bpe, BOS)
    rows = [[1] * 8 + [eos], [2] * 9, [3] * 8 + [eos, eos], [bos, bos, *[4] * 8, eos], [bos, *[1] * 8, eos]]
    report = tokenbale.audit(write_parquet(tmp_path, rows), tokenizer=bpe)
    found = {name: [item["row"] for item in report[name]["examples"]] for name in report.findings}
    assert found == {"missing_separators": [1], "doubled_separators": [2, 3], "duplicates": [4]}
    assert (report.vocabulary["used"], report.vocabulary["unused"]) == (6, bos + 1 - 6)
    assert report.vocabulary["histogram"] == [bos + 1 - 6, 5, 1]


def test_unknown_tokens_are_counted_and_shown(tmp_path):
    bert = write_tokenizer(tmp_path / "bert", "WordPiece")
    source = write_texts(tmp_path / "t.jsonl", ["the river", "the 中 and 文 river"])
    unknown = tokenbale.audit(source, tokenizer=bert).unknown_tokens
    assert (unknown["documents"], unknown["tokens"]) == (1, 2)
    assert [(item["row"], item["offset"], item["text"]) for item in unknown["examples"]] == [
        (1, 1, "the [UNK] and [UNK] river")
    ]


def test_pieces_cut_at_the_ends_of_rows_are_not_taken_for_tiny_documents_or_copies(tmp_path):
    documents = [[7, *range(100 * number, 100 * number + 9 + number % 5), 8] for number in range(1, 60)]
    corpus = write_rows(tmp_path / "rows.parquet", naive_pack(documents, 20, EOS))
    assert tokenbale.audit(corpus, eos=EOS).findings == []


def test_rows_in_order_are_audited_by_their_documents(tmp_path, small_parts):
    long = list(range(100))
    stream = flat([long, [EOS], [1, 2], [EOS, EOS], long, [EOS] * 6])
    corpus = write_rows(tmp_path / "rows.parquet", [stream[start : start + 21] for start in range(0, 210, 21)])
    report = tokenbale.audit(corpus, eos=EOS, in_order=True)
    assert {name: report[name]["documents"] for name in report.findings} == {
        "duplicates": 1,
        "doubled_separators": 1,
        "tiny": 1,
    }
    assert (report.documents, report.padding["tokens"]) == (3, 4)
    assert "unpack" in report.duplicates["fix"]


def test_sources_come_from_origins_or_from_a_column(tmp_path, bpe):
    texts = sample_texts(6)
    web, code = write_texts(tmp_path / "web.jsonl", texts[:4]), write_texts(tmp_path / "code.jsonl", texts[4:])
    tokenbale.pack([web, code], tmp_path / "out", tokenizer=bpe, length=16, tail="keep")
    expected = {
        "web.jsonl": len(flat(reference_ids(bpe, texts[:4]))),
        "code.jsonl": len(flat(reference_ids(bpe, texts[4:]))),
    }
    assert {item["name"]: item["tokens"] for item in tokenbale.audit(tmp_path / "out").sources} == expected
    named = write_texts(tmp_path / "named.jsonl", texts, source=["web.jsonl"] * 4 + ["code.jsonl"] * 2)
    assert {item["name"]: item["tokens"] for item in tokenbale.audit(named, tokenizer=bpe).sources} == expected
    tokenbale.pack(named, tmp_path / "named", tokenizer=bpe, length=16, tail="keep")
    assert {item["name"]: item["tokens"] for item in tokenbale.audit(tmp_path / "named").sources} == expected


def test_an_example_of_repetition_says_what_repeats(tmp_path):
    documents = [[5, 6, *[1, 1, 2] * 32, 7], [3] * 64, [9, *list(range(13)) * 40]]
    examples = tokenbale.audit(write_parquet(tmp_path / "ids", documents)).repetitive["examples"]
    assert [list(map(int, item["run"].split())) for item in examples] == [[1, 1, 2], [3], list(range(13))]


def test_packed_conversations_are_whole_documents(tmp_path):
    model, answers = write_chat_model(tmp_path / "model"), ["Down by the river.", "Up the hill.", "Down by the river."]
    chats = write_jsonl(tmp_path / "a.jsonl", ({"messages": [user("Where?"), assistant(text)]} for text in answers))
    tokenbale.pack(chats, tmp_path / "out", tokenizer=model, length=128)
    report = tokenbale.audit(tmp_path / "out")
    assert (report.documents, report.findings, report.duplicates["documents"]) == (3, ["duplicates"], 1)
    assert tokenbale.search(tmp_path / "out", "river.<|im_end|>").count == 2


def test_the_page_never_replaces_a_file_of_another_kind(tmp_path):
    source = write_jsonl(tmp_path / "ids.jsonl", [{"input_ids": [1]}])
    with pytest.raises(UsageError, match="is not a web page"):
        tokenbale.audit(source, html=source)


def test_an_audit_of_one_split_says_that_it_looked_for_no_leak(tmp_path):
    source = write_splits(tmp_path / "source", flawed_splits(1))
    report = tokenbale.audit(source, input_split="train", strict=True)
    assert report.ok
    assert "Only the split 'train' was read, so it was not compared with any other split." in report.notes
