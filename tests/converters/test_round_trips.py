import datetime
import decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tokenbale
from support.corpora import (
    FORMATS,
    flat,
    random_documents,
    read_rows,
    read_table,
    write_parquet,
)

pytestmark = pytest.mark.usefixtures("small_parts")


EDGES = [0, 1, 255, 256, 32_767, 32_768, 65_535, 65_536, 2**31 - 1, 2**31, 2**32 - 1]


def every_type():
    moment = datetime.datetime(2024, 2, 29, 1, 2, 3, 456789, datetime.timezone.utc)
    return pa.table(
        {
            "text": ['"\\\n\t\x00\x1f\u2028 \U0001f9f6', "", None],
            "plain": ["a", "2020-01-01", "c" * (1 << 21)],
            "bytes": [b"\xff\x00", b"", None],
            "blob": [b"\xfe", b"", b"x"],
            "flag": [True, False, None],
            "count": pa.array([2**64 - 1, 0, 1], pa.uint64()),
            "small": pa.array([-1, None, 1], pa.int8()),
            "real": [0.1, float("inf"), 1e300],
            "single": pa.array([0.1, None, 3], pa.float32()),
            "time": pa.array([moment, None, moment], pa.timestamp("us", "UTC")),
            "date": [moment.date(), None, moment.date()],
            "span": pa.array([1, None, 3], pa.duration("ms")),
            "price": [decimal.Decimal("1.10"), None, decimal.Decimal("-2.00")],
            "nothing": pa.nulls(3),
            "words": [["a", None], [], None],
            "scores": pa.array([[1.5], [], [2.0, 3.0]], pa.list_(pa.float32())),
            "nested": [{"a": [{"b": 1}], "c": b"x"}, None, {"a": None, "c": None}],
            "pairs": pa.array([[("k", 1)], None, []], pa.map_(pa.string(), pa.int64())),
        }
    )


@given(
    documents=st.lists(st.lists(st.sampled_from(EDGES), max_size=6), min_size=1, max_size=30).filter(any),
    route=st.lists(st.sampled_from(FORMATS), min_size=1, max_size=3),
)
def test_any_route_through_the_formats_keeps_every_id_and_value(new_folder, documents, route):
    at = source = write_parquet(new_folder(), documents, dtype="int64", files=2)
    digests = {tokenbale.inspect(source).digest}
    for to in route:
        digests.add(tokenbale.convert(at, at := new_folder(), to=to).digest)
    assert read_table(at).to_pylist() == read_table(source).to_pylist()
    assert len(digests) == 1
    assert tokenbale.verify(at, against=source).ok


@pytest.mark.parametrize("route", [("mds", "parquet"), ("jsonl", "parquet"), ("mds", "jsonl", "mds")])
def test_a_table_without_tokens_keeps_its_schema_and_values(route, new_folder, tmp_path):
    pq.write_table(every_type(), at := tmp_path / "table.parquet")
    expected = read_table(at)
    for to in route:
        tokenbale.convert(at, at := new_folder(), to=to)
    assert read_table(at).equals(expected)
    assert expected.to_pylist() == every_type().to_pylist()


@pytest.mark.parametrize("to", FORMATS)
def test_our_files_read_the_same_without_our_manifest(to, tmp_path):
    documents = random_documents(100)
    tokenbale.convert(write_parquet(tmp_path / "source", documents), tmp_path / "out", to=to, shard_size="2KB")
    (tmp_path / "out" / "tokenbale.json").unlink()
    found = read_rows(tmp_path / "out")
    assert flat(found) == flat(documents) if to == "llmc" else found == documents
    assert tokenbale.verify(tmp_path / "out").findings == []
