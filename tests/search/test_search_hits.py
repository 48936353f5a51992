import json

import pytest

import tokenbale
from support.chats import CHATML, assistant, user, write_chat_model
from support.corpora import flat, read_rows, run_command, write_jsonl, write_parquet
from support.searching import occurrences, write_rows, write_texts
from support.tokenizer_files import write_sentencepiece
from support.tokenizers import BOS, reference_ids, sample_texts, special_id, write_tokenizer
from tokenbale import DataError, UsageError

TEXTS = [f"{text} #{number}" for number, text in enumerate(sample_texts(30, longest=20))]


@pytest.mark.parametrize(
    "options", [{"tail": "pad"}, {"strategy": "best-fit"}, {"tail": "keep", "bos": "auto", "bos_at": "row"}, None]
)
def test_hits_name_their_stored_token_and_their_document(options, tmp_path, bpe, small_parts):
    source, out = write_texts(tmp_path / "web.jsonl", TEXTS), tmp_path / "out"
    shared = {"tokenizer": bpe, "shard_size": "2KB", "holdout": "validation=0.2"}
    if options is None:
        tokenbale.convert(source, out, **shared)
    else:
        tokenbale.pack(source, out, length=16, **options, **shared)
    report, (mark,) = tokenbale.search(out, "#", limit=100), reference_ids(bpe, ["#"])[0]
    assert [(hit["split"], hit["row"], hit["offset"]) for hit in report.hits] == [
        (split, number, offset)
        for split in ("train", "validation")
        for number, row in enumerate(read_rows(out, split))
        for offset in occurrences(row, [mark])
    ]
    assert (report.count, report.documents, report.splits) == (30, 30, {"train": 24, "validation": 6})
    for hit in report.hits:
        text = TEXTS[int(hit["id"].removeprefix("doc-"))]
        assert (hit["source"], hit["context"]) == ("web.jsonl", text[max(text.index("#") - 60, 0) :])
        assert hit["context"][slice(*hit["span"])] == "#"
    assert tokenbale.search(out, "#", limit=4, workers=1).hits == report.hits[:4]


def test_rows_are_numbered_across_files_whose_lengths_are_not_known_beforehand(tmp_path):
    for number in range(3):
        write_jsonl(tmp_path / f"{number}.jsonl", ({"input_ids": row} for row in ([], [1, 7, 7, 7], [2])))
    report = tokenbale.search(tmp_path, ids="7,7")
    assert [(hit["row"], hit["offset"]) for hit in report.hits] == [(r, o) for r in (1, 4, 7) for o in (1, 2)]
    assert report.hits[0]["context"].split() == ["1", "7", "7", "7"]


@pytest.mark.parametrize("ids", ["1,11", "[1, 11]", "1 11", [1, 11]])
def test_ids_match_whole_ids_within_a_document(ids, tmp_path):
    corpus = write_parquet(tmp_path, [[11, 1, 11, 111, 1], [11, 11], [60_000, 1, 11]])
    assert tokenbale.search(corpus, ids=ids).count == 2


def test_separators_can_be_found_by_id_and_queries_can_be_ids(tmp_path, bpe):
    out = tmp_path / "out"
    tokenbale.pack(write_texts(tmp_path / "t.jsonl", TEXTS), out, tokenizer=bpe, length=16, tail="pad")
    assert tokenbale.search(out, ids=[special_id(bpe)]).count == 30
    wanted = reference_ids(bpe, [" the", "#1", " the"])
    report = tokenbale.search(out, queries=write_parquet(tmp_path / "q", wanted), query_column="input_ids")
    counts = [sum(len(occurrences(row, ids)) for row in reference_ids(bpe, TEXTS)) for ids in wanted]
    assert [(query["ids"], query["count"]) for query in report.queries] == list(zip(wanted, counts, strict=True))
    assert report.count == counts[0] + counts[1]


def test_a_lossy_tokenizer_gets_a_note_with_the_form_that_it_stores(tmp_path):
    bert, out = write_tokenizer(tmp_path / "bert", "WordPiece"), tmp_path / "out"
    tokenbale.convert(write_texts(tmp_path / "t.jsonl", ["The River, again"]), out, tokenizer=bert)
    report = tokenbale.search(out, "River, again")
    assert report.count == 0
    assert any("as 'river , again'" in note for note in report.notes)
    assert tokenbale.search(out, "river , again").count == 1


def test_control_codes_in_a_hit_do_not_reach_the_terminal(tmp_path):
    report = tokenbale.search(write_texts(tmp_path / "t.jsonl", ["a\x1b[2J\nb"]), "b")
    assert "  a\\x1b[2J\\n[[b]]" in str(report).splitlines()


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((), {}, "exactly one thing"),
        (("a",), {"ids": "1"}, "exactly one thing"),
        (("",), {}, "at least one character"),
        (("a",), {}, "Name it with --tokenizer"),
        ((), {"ids": "1,x"}, "expected a token id"),
        ((), {"ids": "99999999999"}, "There is no id 99999999999"),
        ((), {"ids": "1", "query_column": "q"}, "--query-column needs --queries"),
        ((), {"ids": "1", "input_rows": "documents", "in_order": True}, "--in-order joins packed rows"),
    ],
)
def test_wrong_usage_is_refused(arguments, options, message, tmp_path):
    with pytest.raises(UsageError, match=message):
        tokenbale.search(write_parquet(tmp_path, [[1, 2]]), *arguments, **options)


def test_ids_that_the_tokenizer_does_not_have_stop_the_search(tmp_path, bpe):
    with pytest.raises(DataError, match="row 1: id 40000 is past the largest id"):
        tokenbale.search(write_parquet(tmp_path, [[1], [2, 40_000]]), "a", tokenizer=bpe)


def test_a_missing_shard_stops_the_search(tmp_path):
    tokenbale.convert(write_parquet(tmp_path / "ids", [[1, 2]] * 3), tmp_path / "out")
    next((tmp_path / "out" / "data").iterdir()).unlink()
    with pytest.raises(DataError, match="missing"):
        tokenbale.search(tmp_path / "out", ids="1")


def test_seq_lengths_that_do_not_fit_stop_the_search(tmp_path):
    with pytest.raises(DataError, match="row 1: its seq_lengths do not add up"):
        tokenbale.search(write_rows(tmp_path / "r.parquet", [[1, 2]] * 2, seq_lengths=[[2], [2, 1]]), ids="1")


@pytest.mark.slow
def test_both_commands_give_the_same_report_on_ray(tmp_path, bpe):
    pytest.importorskip("ray")
    out, queries = tmp_path / "out", write_texts(tmp_path / "q.jsonl", TEXTS[:20])
    source = write_texts(tmp_path / "t.jsonl", flat([TEXTS, TEXTS[:3]]))
    tokenbale.pack(source, out, tokenizer=bpe, length=16, tail="pad", holdout="validation=0.2")
    for verb in ("search", "audit"):
        on_ray = run_command(verb, out, "--queries", queries, "--ray", "local", "--workers", "1", "--json")
        assert json.loads(on_ray.stdout) == dict(getattr(tokenbale, verb)(out, queries=queries))


def test_spaces_around_a_line_of_queries_must_match(tmp_path):
    source = write_texts(tmp_path / "web.jsonl", ["the other one, and then the end"])
    (tmp_path / "q.txt").write_bytes(b"the\r\n  \r\n the \r\nthe ")
    report = tokenbale.search(source, queries=tmp_path / "q.txt")
    assert [(query["text"], query["count"]) for query in report.queries] == [("the", 4), (" the ", 1), ("the ", 2)]
    assert "q.txt has 2 lines with a space at the start or the end. That space must match too." in report.notes


def test_hits_name_their_source_after_an_addition(tmp_path):
    for name in "ab":
        write_rows(tmp_path / "web" / f"{name}.parquet", [[ord(name), 1]])
        tokenbale.convert(tmp_path / "web", tmp_path / "out", append=True)
    assert [hit["source"] for hit in tokenbale.search(tmp_path / "out", ids=[1]).hits] == ["web", "web"]


def test_a_note_says_that_other_configs_were_not_read(tmp_path):
    source, out = write_rows(tmp_path / "a.parquet", [[1, 2]]), tmp_path / "out"
    for name in ("one", "two"):
        tokenbale.convert(source, out, config=name)
    note = "Only the config 'one' was read. For another, give --input-config one of: two."
    assert tokenbale.search(out, ids=[1]).notes == [note]
    assert tokenbale.search(out, ids=[1], input_config="one").notes == []


@pytest.mark.parametrize("verb", ["pack", "convert"])
def test_a_bos_that_the_chat_template_prints_is_text(verb, tmp_path):
    model = write_chat_model(tmp_path / "model", "{{ bos_token }}" + CHATML)
    chats = write_jsonl(tmp_path / "a.jsonl", [{"messages": [user("Where?"), assistant("Here.")]}] * 3)
    with pytest.raises(UsageError, match="holds conversations"):
        tokenbale.search(chats, "Where")
    getattr(tokenbale, verb)(chats, tmp_path / "out", tokenizer=model)
    assert tokenbale.search(tmp_path / "out", f"{BOS}<|im_start|>user").count == 3


@pytest.mark.parametrize("made", ["packed from text", "converted", "packed from ids"])
def test_a_newline_that_is_also_the_eos_is_searched_where_the_dataset_knows_it(made, tmp_path, bpe):
    source, out = write_texts(tmp_path / "a.jsonl", ["one.\n", "two.\nthree", "four."]), tmp_path / "out"
    options = {"tokenizer": bpe, "eos": ord("\n")}
    if made == "packed from text":
        tokenbale.pack(source, out, length=4, tail="keep", **options)
    elif made == "converted":
        tokenbale.convert(source, out, **options)
    else:
        tokenbale.convert(source, tmp_path / "ids", **options)
        tokenbale.pack(tmp_path / "ids", out, length=4, tail="keep")
    report = tokenbale.search(out, ".\n")
    note = "The EOS is the ordinary text '\\n'. Where it ends a document, it was not searched."
    assert (report.count, report.notes) == ((2, []) if made == "packed from text" else (1, [note]))
    assert tokenbale.search(out, "one").notes == []


def test_a_phrase_that_the_tokenizer_drops_is_said_to_be_unfindable(tmp_path):
    pytest.importorskip("sentencepiece")
    source = write_texts(tmp_path / "a.jsonl", ["the river"])
    tokenbale.convert(source, tmp_path / "out", tokenizer=write_sentencepiece(tmp_path / "spiece.model"))
    assert (
        "as a space or not at all, so a search cannot find it" in tokenbale.search(tmp_path / "out", "\u2581").notes[0]
    )
