"""What a --where condition sees, and what it cannot do."""

import datetime
import socket

import pyarrow as pa
import pytest

import tokenbale
from support.chats import assistant, user, write_chat_model
from support.corpora import read_rows, read_table, write_jsonl, write_parquet
from support.curation import records, write_records
from support.tokenizers import sample_texts
from tokenbale import UsageError
from tokenbale._pipeline import sql
from tokenbale._tokenizers.tokenizer import Tokenizer


@pytest.fixture
def kept(new_folder):
    """The first id of each document that a condition keeps."""

    def run(source, condition, **options):
        tokenbale.convert(source, out := new_folder(), where=condition, input_rows="documents", **options)
        return [row[0] for row in read_rows(out)]

    return run


def numbered(values, name):
    return [{"input_ids": [at], **({} if value is ... else {name: value})} for at, value in enumerate(values)]


def test_it_sees_columns_of_every_kind(kept, tmp_path):
    columns = {
        "Lang": pa.array(["en", "de", "en"]).dictionary_encode(),
        "my score": pa.array([0.7, 0.1, 0.9], pa.float32()),
        "tags": [["a"], ["b", "c"], []],
        "day": [datetime.date(2024, 1, day) for day in (1, 2, 3)],
        "meta": [{"inner": {"n": 1}}, {"inner": {"n": 2}}, None],
    }
    source = write_parquet(tmp_path / "rows", [[0], [1, 5], [2]], **columns)
    for condition, expected in {
        "lang = 'en' -- a comment": [0, 2],
        '"my score" >= 0.7': [0, 2],
        "list_contains(tags, 'c') OR tags[1] = 'a'": [0, 1],
        "day > '2024-01-01'": [1, 2],
        "meta.inner.n = 2": [1],
        "meta['inner']['n'] IS NULL": [2],
        "id LIKE '%-1' AND input_ids[2] = 5": [1],
    }.items():
        assert kept(source, condition) == expected, condition
    assert kept(source, "lang = 'de'", drop_columns="lang") == [1]


@pytest.mark.parametrize("extension", ["parquet", "jsonl"])
def test_it_sees_hive_keys(extension, kept, tmp_path):
    write = write_records if extension == "parquet" else write_jsonl
    for at, folder in enumerate(["lang=de/year=9", "lang=en/year=10", "lang=en/year=9"]):
        write(tmp_path / "rows" / folder / f"part.{extension}", [{"input_ids": [at]}])
    assert kept(tmp_path / "rows", "lang = 'en' AND year < 10") == [2]


def test_it_sees_the_hive_keys_of_each_text_file(bpe, tmp_path):
    for lang in ("de", "en", "fr"):
        (tmp_path / f"texts/lang={lang}").mkdir(parents=True)
        (tmp_path / f"texts/lang={lang}/a.txt").write_text(f"In {lang}.")
    tokenbale.convert(tmp_path / "texts", tmp_path / "out", where="lang = 'en'")
    assert read_rows(tmp_path / "out", column="text") == ["In en."]


@pytest.mark.parametrize("small", [False, True])
def test_it_sees_json_values_whose_shape_varies(small, kept, tmp_path, request):
    if small:
        request.getfixturevalue("small_parts")
    source = write_jsonl(tmp_path / "a.jsonl", numbered(["en", "de"] * 30 + [5, "en", None], "lang"))
    assert kept(source, "lang = 'en'") == [*range(0, 60, 2), 61]
    metas = [{"n": 1, "lang": "en", "x": 1}] + [{"x": "a"}] * 40 + [...] * 40 + [{"n": 2.5, "x": [1]}, {"lang": "en"}]
    source = write_jsonl(tmp_path / "b.jsonl", numbered(metas, "meta"))
    assert kept(source, "meta.n > 2") == [81]
    assert kept(source, "meta.lang = 'en' AND num_tokens = 1") == [0, 82]
    assert kept(source, "(meta ->> 'lang') = 'en'") == [0, 82]
    with pytest.raises(UsageError, match="langg"):
        kept(source, "meta.langg = 'en' OR meta.n > 2")


def test_it_sees_the_json_column_of_an_mds_dataset(kept, tmp_path):
    source = write_jsonl(tmp_path / "a.jsonl", numbered([{"n": 1, "x": 1}, {"n": 5, "x": "a"}, None], "meta"))
    tokenbale.convert(source, tmp_path / "mds", to="mds")
    (tmp_path / "mds" / "tokenbale.json").unlink()
    assert kept(tmp_path / "mds", "meta.n - 3 > 0 AND meta.x = 'a'") == [1]


def test_a_column_that_one_source_lacks_is_null_there(kept, tmp_path):
    first = write_records(tmp_path / "a.parquet", numbered([1, 5], "score"))
    second = write_jsonl(tmp_path / "b.jsonl", [{"input_ids": [7]}])
    assert kept([first, second], "score > 2") == [1]
    assert kept([first, second], "COALESCE(score > 2, TRUE)") == [1, 7]


def test_rejected_text_is_not_tokenized(bpe, tmp_path, monkeypatch):
    texts, seen, real = sample_texts(20), [], Tokenizer.encode
    source = write_jsonl(tmp_path / "a.jsonl", ({"text": text, "score": at % 2} for at, text in enumerate(texts)))
    monkeypatch.setattr(Tokenizer, "encode", lambda self, batch: seen.extend(batch.to_pylist()) or real(self, batch))
    report = tokenbale.convert(source, tmp_path / "out", tokenizer=bpe, where="score = 1 AND num_tokens > 0")
    assert [text for text in texts if text in seen] == texts[1::2]
    assert report.ledger["dropped_documents"] == {"filtered": 10}
    assert any("not tokenized" in note for note in report.notes)


def test_it_sees_the_text_and_the_conversation_that_are_tokenized(bpe, tmp_path):
    source = write_jsonl(tmp_path / "a.jsonl", [{"text": "Long river."}, {"text": None}, {"text": "Long."}])
    report = tokenbale.convert(source, tmp_path / "texts", tokenizer=bpe, where="text LIKE '%river%'")
    assert (report.rows, report.filtered_null) == (1, 1)
    chats = [{"id": turns, "messages": [user("Why?"), assistant("So.")] * turns} for turns in (1, 2, 9)]
    options = {"tokenizer": write_chat_model(tmp_path / "model"), "where": "len(messages) > 2 AND num_tokens < 100"}
    tokenbale.convert(write_jsonl(tmp_path / "b.jsonl", chats), tmp_path / "chats", **options)
    assert read_rows(tmp_path / "chats", column="id") == [2]


@pytest.mark.parametrize("condition", ["scor > 1", "meta.langg = 'en'", "id > 3", "score", "score = 'high'", "id = 3"])
def test_a_wrong_name_or_type_is_refused_with_the_columns(condition, tmp_path):
    source = write_records(tmp_path / "a.parquet", records(0, 5))
    with pytest.raises(UsageError, match=r"id \(string\).*score \(int64\).*num_tokens"):
        tokenbale.convert(source, tmp_path / "out", where=condition)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "condition", ["random() < 0.5", "now() > '2020-01-01'", "count(*) > 1", "score >", "1, 2", " "]
)
def test_what_is_no_repeatable_condition_on_one_document_is_refused(condition, tmp_path):
    with pytest.raises(UsageError, match="--where"):
        tokenbale.convert(write_records(tmp_path / "a.parquet", records(0, 5)), tmp_path / "out", where=condition)


def test_it_reads_no_file_and_reaches_no_network(tmp_path):
    source = write_records(tmp_path / "a.parquet", records(0, 5))
    (tmp_path / "ids.csv").write_text("id\ndoc-1\n")
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        url = f"http://127.0.0.1:{server.getsockname()[1]}/ids.csv"
        for location in (tmp_path / "ids.csv", url):
            for condition in (
                f"id IN (SELECT id FROM '{location}')",
                f"TRUE FROM read_csv('{location}')",
                f"TRUE; COPY (SELECT 1) TO '{tmp_path}/made.csv'",
                f"read_text('{location}') IS NULL",
            ):
                with pytest.raises(UsageError, match="--where"):
                    tokenbale.convert(source, tmp_path / "out", where=condition)
            with pytest.raises(Exception, match="disabled"):  # DuckDB itself is the second guard
                sql.connection().sql(f"SELECT * FROM read_csv('{location}')").fetchall()
        with pytest.raises(BlockingIOError):
            server.accept()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.parquet", "ids.csv"]


def test_text_in_double_quotes_gets_a_hint(kept, tmp_path):
    source = write_jsonl(tmp_path / "a.jsonl", [{"input_ids": [1], "lang": "en"}])
    with pytest.raises(UsageError, match="text goes in single quotes"):
        kept(source, 'lang = "en"')
    assert kept(source, "lang = 'en'") == [1]


@pytest.mark.parametrize("name", ["num_tokens", "Num_Tokens"])
def test_a_table_without_tokens_is_filtered_by_its_own_column_of_counts(name, tmp_path):
    source = write_jsonl(tmp_path / "texts.jsonl", [{"text": "a", name: 1}, {"text": "b", name: 9}])
    tokenbale.convert(source, tmp_path / "out", where="num_tokens > 3")
    assert read_table(tmp_path / "out")["text"].to_pylist() == ["b"]


def test_nan_is_larger_than_any_number(kept, tmp_path):
    source = write_parquet(tmp_path / "source", [[0], [1], [2], [3]], score=[2.0, 3.0, float("nan"), None])
    assert kept(source, "score >= 3") == [1, 2]
    assert kept(source, "score < 3") == [0]
    assert kept(source, "score >= 3 AND NOT isnan(score)") == [1]
