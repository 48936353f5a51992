import pyarrow as pa
import pytest

import tokenbale
from support.corpora import write_jsonl, write_parquet
from support.tokenizers import write_tokenizer
from tokenbale import DataError, UsageError
from tokenbale._tokenizers.finding import find_tokenizer
from tokenbale._tokenizers.queries import read_queries


def read(path, column=None, split=None):
    return read_queries(str(path), column=column, split=split, config=None)


def test_a_text_file_has_one_query_on_each_line(tmp_path):
    (tmp_path / "q.txt").write_bytes(b"\xef\xbb\xbfone two \r\n\r\nthree\rfour\n")
    queries = read(tmp_path / "q.txt")
    assert (queries.texts, queries.rows.tolist()) == (["one two", "three", "four"], [0, 2, 3])


def test_a_column_and_a_split_are_chosen_by_name(tmp_path):
    write_jsonl(tmp_path / "train.jsonl", [{"question": "a", "answer": "b"}])
    write_jsonl(tmp_path / "test.jsonl", [{"question": None, "answer": "c"}, {"question": "d", "answer": "e"}])
    with pytest.raises(UsageError, match="Give --query-column one of: question, answer"):
        read(tmp_path)
    with pytest.raises(UsageError, match="Give --query-split one of"):
        read(tmp_path, "question", "dev")
    queries = read(tmp_path, "Question", "test")
    assert (len(queries), queries.empty, queries.describe(0)) == (1, 1, {"split": "test", "row": 1, "text": "d"})


def test_ids_are_used_without_their_separators(tmp_path, bpe):
    tokenizer = find_tokenizer(str(bpe), None)
    queries = read(write_parquet(tmp_path, [[1, 2, tokenizer.record.eos], [3]]))
    assert queries.ids_for(tokenizer).to_arrow().to_pylist() == [[1, 2], [3]]


def test_ids_of_another_tokenizer_are_refused(tmp_path, bpe):
    tokenbale.convert(write_jsonl(tmp_path / "q.jsonl", [{"text": "the river"}]), tmp_path / "ids", tokenizer=bpe)
    other = find_tokenizer(str(write_tokenizer(tmp_path / "other", seed=5)), None)
    with pytest.raises(DataError, match="different vocabularies"):
        read(tmp_path / "ids", "input_ids").index(2, other)


def test_a_copy_of_a_short_text_is_found_after_a_space(tmp_path, bpe):
    tokenizer, text = find_tokenizer(str(bpe), None), "the river and the mountain"
    queries = read(write_jsonl(tmp_path / "q.jsonl", [{"text": "no"}, {"text": text}]))
    copies = tokenizer.encode(pa.array([text, f"See {text} now", "See a river and the mountain"]))
    length = int(copies.lengths[0]) - 1
    index = queries.index(length, tokenizer)
    assert index.find(copies).documents.tolist()[:2] == [0, 1]
    assert (index.find(copies).queries.tolist(), index.too_short) == ([1], 1)


def test_too_much_text_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("tokenbale._tokenizers.queries.MOST_BYTES", 5)
    with pytest.raises(DataError, match="past the limit of 5"):
        read(write_jsonl(tmp_path / "q.jsonl", [{"text": "a long text"}]))


QUESTION = "What is the capital city of the country that lies north of Spain and west of Italy?"


def test_a_file_that_lacks_the_column_is_refused_by_name(tmp_path):
    write_jsonl(tmp_path / "a.jsonl", [{"text": QUESTION}])
    write_jsonl(tmp_path / "b.jsonl", [{"question": QUESTION}])
    with pytest.raises(UsageError, match=r"'text' is missing or null in all of b\.jsonl"):
        read(tmp_path)


def test_each_string_of_a_list_is_a_query(tmp_path):
    turns = [["a", "b"], [], None, [None, "", "c"]]
    file = write_jsonl(tmp_path / "mt.jsonl", [{"category": "writing", "turns": row} for row in turns])
    with pytest.raises(UsageError, match="Give --query-column one of: category, turns"):
        read(file)
    queries = read(file, "turns")
    assert (queries.texts, queries.rows.tolist()) == (["a", "b", "c"], [0, 0, 3])
    assert queries.notes == ["Left out 2 rows of mt.jsonl, where the column 'turns' is null or empty."]


def test_a_later_turn_decontaminates(tmp_path, bpe):
    corpus = write_jsonl(tmp_path / "c.jsonl", [{"text": f"x {QUESTION}"}, {"text": "clean"}])
    file = write_jsonl(tmp_path / "mt.jsonl", [{"category": "writing", "turns": ["Hello", QUESTION]}])
    report = tokenbale.convert(corpus, tmp_path / "out", tokenizer=bpe, decontaminate=file, query_column="turns")
    assert (report.rows, report.contamination["matched"]) == (1, [{"split": "train", "row": 0, "text": QUESTION}])


def test_the_column_is_named_where_there_was_a_choice(tmp_path, bpe):
    corpus = write_jsonl(tmp_path / "c.jsonl", [{"text": "clean"}])
    file = write_jsonl(tmp_path / "both.jsonl", [{"question": QUESTION, "text": QUESTION}])
    note = "Only the column 'text' of both.jsonl was used. For another, give --query-column one of: question."
    assert note in tokenbale.audit(corpus, tokenizer=bpe, queries=file).notes
    assert note in tokenbale.convert(corpus, tmp_path / "out", tokenizer=bpe, decontaminate=file).notes
    assert read(file, "text").notes == []


def test_a_named_column_of_another_type_is_refused_with_its_type(tmp_path):
    with pytest.raises(DataError, match="its column 'n' holds int64, which is neither text nor token ids"):
        read(write_jsonl(tmp_path / "q.jsonl", [{"n": 1}]), "n")
