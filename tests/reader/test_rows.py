import multiprocessing
import pickle
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tokenbale
from support.corpora import FORMATS, random_documents, read_rows, write_jsonl, write_parquet
from support.paths import ROOT

EOS = 50256
DOCUMENTS = random_documents(120)


def ids_of(rows):
    return [row["input_ids"].tolist() for row in rows]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return write_parquet(tmp_path_factory.mktemp("rows") / "docs", DOCUMENTS, files=3)


@pytest.mark.parametrize("target", [*FORMATS, "raw mds"])
def test_every_format_gives_each_row_by_its_number(source, tmp_path, small_parts, monkeypatch, target):
    monkeypatch.setattr("tokenbale.converters.shared.ids.flat.STREAM_ROW", 64)
    options = {"to": "mds", "compression": "none"} if target == "raw mds" else {"to": target}
    tokenbale.convert(source, tmp_path / "out", eos=EOS, shard_size=3000, workers=1, **options)
    expected = [[*document, EOS] for document in DOCUMENTS]
    rows = tokenbale.open_rows(tmp_path / "out")
    assert len(rows) == 120
    assert ids_of(rows) == expected
    for number in np.random.default_rng(0).permutation(120)[:25]:
        assert rows[number]["input_ids"].tolist() == expected[number]
        assert rows[number]["id"] == f"docs-{number}"
    assert ids_of(rows[5:100:7]) == expected[5:100:7]


def test_rows_act_like_a_list(source):
    rows = tokenbale.open_rows(source)
    assert rows[-1]["input_ids"].tolist() == DOCUMENTS[-1]
    assert ids_of(rows[10:20][::-3]) == DOCUMENTS[10:20][::-3]
    assert len(rows[200:]) == 0
    with pytest.raises(IndexError, match="no row 120"):
        rows[120]


def test_a_row_is_int64_and_can_be_changed_without_harm(source):
    rows = tokenbale.open_rows(source)
    assert rows[0]["input_ids"].dtype == np.int64
    rows[0]["input_ids"][:] = 0
    assert rows[0]["input_ids"].tolist() == DOCUMENTS[0]


def test_the_real_writers_mds_is_read():
    sample = ROOT / "examples" / "mds"
    rows, expected = tokenbale.open_rows(sample), read_rows(sample)
    assert ids_of(rows) == expected
    assert rows[len(rows) - 2]["input_ids"].tolist() == expected[-2]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"write_page_index": True},
        {"write_page_index": True, "use_dictionary": False, "compression": "zstd"},
        {"write_page_index": True, "data_page_version": "2.0", "write_page_checksum": True},
    ],
)
@pytest.mark.parametrize("kind", [pa.list_(pa.uint32()), pa.large_list(pa.int64()), pa.list_(pa.uint16())])
def test_parquet_from_pyarrow_is_read_with_any_pages(tmp_path, options, kind):
    largest = 2**16 - 1 if kind.value_type == pa.uint16() else 2**32 - 1
    documents = [*DOCUMENTS[:50], [], [largest], *DOCUMENTS[50:]]
    table = pa.table(
        {
            "meta": [{"a": number, "b": str(number)} for number in range(122)],
            "tokens": pa.array(documents, kind),
            "loss_mask": [[token % 2 == 0 for token in document] for document in documents],
        }
    )
    pq.write_table(table, tmp_path / "a.parquet", row_group_size=70, data_page_size=200, write_batch_size=50, **options)
    rows = tokenbale.open_rows(tmp_path / "a.parquet")
    assert ids_of(rows) == documents
    for number in (121, 51, 50, 69, 70, 0):
        row = rows[number]
        assert (row["input_ids"].tolist(), row["meta"]["a"]) == (documents[number], number)
        assert row["loss_mask"].tolist() == table["loss_mask"][number].as_py()


@pytest.mark.parametrize("vocabulary", [20, 200_000])
@pytest.mark.parametrize(
    "options", [{"length": 1}, {"length": 200}, {"length": 37, "strategy": "best-fit", "tail": "keep"}]
)
def test_our_own_pages_are_decoded_as_pyarrow_decodes_them(tmp_path, monkeypatch, vocabulary, options):
    monkeypatch.setattr("tokenbale.converters.parquet.pages._PAGE_BYTES", 2000)
    monkeypatch.setattr("tokenbale.converters.parquet.page_decoder.PageDecoder._through_pyarrow", None)
    documents = write_parquet(tmp_path / "docs", random_documents(60, vocabulary=vocabulary), dtype="int32")
    tokenbale.pack(documents, tmp_path / "out", eos=0, workers=1, **options)
    expected = pq.read_table(tmp_path / "out" / "data")["input_ids"].to_pylist()
    assert ids_of(tokenbale.open_rows(tmp_path / "out")) == expected


def test_json_lines_give_columns_that_only_later_files_have(tmp_path):
    write_jsonl(tmp_path / "a.jsonl", [{"input_ids": [1, 2]}, {"input_ids": [3]}])
    write_jsonl(tmp_path / "b.jsonl", [{"input_ids": [4, 5], "url": "u"}])
    rows = tokenbale.open_rows(tmp_path)
    assert [(row["input_ids"].tolist(), row["url"]) for row in rows] == [([1, 2], None), ([3], None), ([4, 5], "u")]


def test_a_config_and_a_split_are_chosen_by_name(source, tmp_path):
    tokenbale.pack(source, tmp_path / "out", eos=EOS, length=16, workers=1)
    tokenbale.pack(source, tmp_path / "out", eos=EOS, length=8, config="short", holdout="validation=0.2", workers=1)
    expected = read_rows(tmp_path / "out", "validation", input_config="short")
    assert ids_of(tokenbale.open_rows(tmp_path / "out", "short", "validation")) == expected
    assert len(tokenbale.open_rows(tmp_path / "out")[0]["input_ids"]) == 16
    with pytest.raises(tokenbale.UsageError, match=r"no split 'test'.*train"):
        tokenbale.open_rows(tmp_path / "out", split="test")
    with pytest.raises(tokenbale.UsageError, match="no config 'long'"):
        tokenbale.open_rows(tmp_path / "out", "long")


@pytest.mark.parametrize("options", [{}, {"length": 8}])
def test_text_is_sent_to_pack(tmp_path, options):
    with pytest.raises(tokenbale.UsageError, match=r"holds text.*tokenbale pack"):
        tokenbale.open_rows(write_jsonl(tmp_path / "a.jsonl", [{"text": "Hello"}]), **options)


def test_a_file_without_boundaries_asks_for_a_length(tmp_path):
    np.save(tmp_path / "ids.npy", np.arange(100, dtype="uint16"))
    with pytest.raises(tokenbale.UsageError, match="length=N"):
        tokenbale.open_rows(tmp_path / "ids.npy")


@pytest.mark.parametrize("options", [{"strategy": "best-fit"}, {"tail": "pad"}, {"eos": 5, "input_rows": "documents"}])
def test_an_option_that_would_do_nothing_is_refused(source, options):
    with pytest.raises(tokenbale.UsageError, match="length=N"):
        tokenbale.open_rows(source, **options)


def test_a_pickled_copy_carries_no_rows(source):
    rows = tokenbale.open_rows(source)
    batches, size = rows.batches(8, seed=1), len(pickle.dumps(rows))
    first = rows[3]["input_ids"], batches[2]["input_ids"]
    assert len(pickle.dumps(rows)) < size + 200
    assert (pickle.loads(pickle.dumps(rows))[3]["input_ids"] == first[0]).all()
    assert (pickle.loads(pickle.dumps(batches))[2]["input_ids"] == first[1]).all()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.skipif(sys.platform != "linux", reason="it forks")
def test_a_forked_process_reads_on(source):
    rows, context = tokenbale.open_rows(source), multiprocessing.get_context("fork")
    assert rows[0]["input_ids"].tolist() == DOCUMENTS[0]
    queue = context.Queue()
    child = context.Process(target=lambda: queue.put(rows[100]["input_ids"].tolist()))
    child.start()
    assert queue.get(timeout=30) == DOCUMENTS[100]
    child.join()


@pytest.mark.slow
@pytest.mark.parametrize("options", ["", ", length=8, eos=0"])
def test_neither_torch_nor_datasets_is_imported(source, options):
    code = (
        f"import sys, tokenbale; tokenbale.open_rows({str(source)!r}{options}).batches(4, seed=0)[0]; "
        "print(sorted({'torch', 'datasets', 'transformers'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
