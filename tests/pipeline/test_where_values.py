"""A --where condition gives the exact answer for times and numbers, on any machine."""

import datetime
import os
import subprocess
import sys

import pyarrow as pa
import pytest

import tokenbale
from support.corpora import read_rows, write_jsonl, write_parquet
from tokenbale import UsageError


@pytest.fixture
def kept(new_folder):
    """The first id of each document that a condition keeps."""

    def run(source, condition):
        tokenbale.convert(source, out := new_folder(), where=condition, input_rows="documents")
        return [row[0] for row in read_rows(out)]

    return run


@pytest.fixture
def times(tmp_path):
    hours = [datetime.datetime(2023, 12, 31, 23), datetime.datetime(2024, 1, 1, 1)]
    columns = {"ts": pa.array(hours, pa.timestamp("us", "UTC")), "d": [hour.date() for hour in hours]}
    return write_parquet(tmp_path / "times", [[0], [1]], **columns)


@pytest.mark.parametrize("machine", [{"TZ": "America/Los_Angeles"}, {"TZ": "Asia/Tokyo", "LC_ALL": "th_TH.UTF-8"}])
def test_times_are_in_utc_on_any_machine(machine, times, tmp_path):
    condition = "ts >= '2024-01-01' AND year(ts) = 2024 AND hour(ts) = 1"
    command = [sys.executable, "-m", "tokenbale", "convert", times, "-o", tmp_path / "out", "--where", condition]
    subprocess.run(command, env=os.environ | machine, check=True, capture_output=True)
    assert read_rows(tmp_path / "out") == [[1]]


@pytest.mark.parametrize("column", ["d", "ts"])
def test_functions_of_a_date_work(column, kept, times):
    for condition in (
        "year({}) = 2024",
        "month({0}) = 1 AND day({0}) = 1 AND quarter({0}) = 1",
        "extract(year FROM {0}) = 2024 AND date_part('year', {0}) = 2024",
        "date_trunc('year', {}) = '2024-01-01'",
        "strftime({}, '%Y') = '2024'",
        "date_diff('day', {}, DATE '2024-01-03') = 2",
        "age(DATE '2024-01-03', {}) <= INTERVAL 2 DAY",
    ):
        assert kept(times, condition.format(column)) == [1], condition


@pytest.mark.parametrize(
    "condition",
    [
        "year(d) = year(now())",
        "d < current_date",
        "d < today()",
        "ts < current_timestamp",
        "ts < localtimestamp",
        "ts < pg_postmaster_start_time()",
        "age(ts) > INTERVAL 1 DAY",
        "uuid() IS NULL",
        "random() < 2",
    ],
)
def test_the_clock_and_chance_are_refused(condition, kept, times):
    with pytest.raises(UsageError, match=r"another value in each run|counts from today"):
        kept(times, condition)


@pytest.fixture
def scores(tmp_path):
    texts = ["3", "2.6", "3.4", "4"]
    columns = {"score": texts, "n": [3, 3, 3, 2], "x": [3.0, 2.6, 3.4, 4.0], "all": [[text] for text in texts]}
    return write_parquet(tmp_path / "scores", [[0], [1], [2], [3]], meta=[{"s": text} for text in texts], **columns)


@pytest.mark.parametrize(
    ("condition", "text", "expected"),
    [
        ("{} = 3", "score", [0]),
        ("3 <> {}", "score", [1, 2, 3]),
        ("{} = 3.0", "meta.s", [0]),
        ("{} = n", "score", [0]),
        ("{} >= 3", "score", [0, 2, 3]),
        ("{} BETWEEN 3 AND 3.5", "score", [0, 2]),
        ("{} IN (3, 4)", "score", [0, 3]),
        ("{} NOT IN (-1, 3)", "score", [1, 2, 3]),
        ("{} IS NOT DISTINCT FROM 3", "score", [0]),
        ("CASE {} WHEN 3 THEN TRUE ELSE FALSE END", "score", [0]),
        ("nullif({}, 3) IS NULL", "score", [0]),
        ('len([item FOR item IN "all" IF {} = 3]) > 0', "item", [0]),
    ],
)
def test_text_is_not_compared_with_a_number_and_the_fix_works(condition, text, expected, kept, scores, tmp_path):
    fix = f"TRY_CAST({text} AS DOUBLE)"
    with pytest.raises(UsageError) as refusal:
        tokenbale.convert(scores, tmp_path / "out", where=condition.format(text))
    assert fix in str(refusal.value)
    assert not (tmp_path / "out").exists()
    assert kept(scores, condition.format(fix)) == expected


def test_a_number_in_quotes_is_never_rounded(kept, scores):
    for condition in ("n = '2.6'", "n > '2.6'", "n IN ('2', '2.6')"):
        with pytest.raises(UsageError, match=r"'2\.6' would be rounded"):
            kept(scores, condition)
    assert kept(scores, "n = '2'") == [3]
    assert kept(scores, "x = '2.6'") == kept(scores, "score = '2.6'") == [1]


def test_text_in_later_rows_is_not_rounded(kept, tmp_path, small_parts):
    rows = [{"input_ids": [at], "score": 3 if at < 2000 else "2.6"} for at in range(2100)]
    source = write_jsonl(tmp_path / "a.jsonl", rows)
    with pytest.raises(UsageError, match="score is text"):
        kept(source, "score = 3")
    assert kept(source, "TRY_CAST(score AS DOUBLE) = 3") == list(range(2000))


def test_a_decimal_hive_key_is_a_number(kept, tmp_path):
    for at, folder in enumerate(["a/score=10.5/v=1.1", "a/score=2.6/v=1.10", "b/score=3/v=2"]):
        write_jsonl(tmp_path / folder / "part.jsonl", [{"input_ids": [at]}])
    sources = [tmp_path / "a", tmp_path / "b"]
    assert kept(sources, "score = 3") == [2]
    assert kept(sources, "score = 2.6") == [1]
    assert kept(sources, "score > 2.7") == [0, 2]
    assert kept(sources, "v = '1.1'") == [0]
    for at, month in enumerate(["2023.09", "2023.10"]):
        write_jsonl(tmp_path / f"c/month={month}/part.jsonl", [{"input_ids": [at]}])
    assert kept(tmp_path / "c", "month = '2023.1' OR month LIKE '%.09'") == [0]


def test_an_offset_names_another_zone(kept, times):
    assert kept(times, "ts >= '2024-01-01 00:00:00+09'") == [0, 1]


@pytest.mark.parametrize("name", ["documents", "meta"])
def test_a_field_of_a_missing_column_is_refused_plainly(name, kept, times, tmp_path):
    with pytest.raises(UsageError, match=f"there is no column '{name}'. The columns are"):
        kept(times, f"{name}.id = 1")
    source = write_jsonl(tmp_path / "a.jsonl", [{"input_ids": [at], name: {"id": at}} for at in range(2)])
    assert kept(source, f"{name}.id = 1") == [1]
