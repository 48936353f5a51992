import datetime
import decimal
import json
import shutil
import struct

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tokenbale
from support.corpora import flat, random_documents, read_rows, read_table, write_jsonl, write_parquet
from support.oracles import run_oracle
from support.tokenizers import write_tokenizer
from tokenbale import DataError, TokenbaleError, UsageError
from tokenbale._core.columns import JSON_TEXT, SPAN_END, mark
from tokenbale._core.options import CONSUMERS, FORMATS

BINARY = ("mds", "megatron", "fast-llm", "datatrove", "llmc")


def values(table, name):
    is_json = mark(table.schema.field(name), JSON_TEXT)
    return [json.loads(value) if is_json and value else value for value in table[name].to_pylist()]


def test_every_golden_case_gives_its_content_or_its_refusal(shared, new_folder):
    cases = sorted((shared / "golden").glob("*/expected.json"))
    assert len(cases) >= 40
    for path in cases:
        case = json.loads(path.read_text())
        source = path.parent / case["source"]
        if case["outcome"] == "refuse":
            with pytest.raises(TokenbaleError, match=r"pickled|--tokenizer"):
                tokenbale.pack(source, new_folder(), eos=0)
            continue
        assert tokenbale.verify(source).findings == [], path
        for to in ("parquet", "mds", "jsonl"):
            tokenbale.convert(source, source := new_folder(), to=to)
        table = read_table(source)
        assert values(table, case["column"] or "input_ids") == case["documents"], path
        assert {name: values(table, name) for name in case["other_columns"]} == case["other_columns"], path
        assert "shapes" not in case or values(table, "input_ids_shape") == case["shapes"]


def test_spans_keep_their_convention_or_are_refused(shared, tmp_path):
    source = shared / "golden" / "fast-llm-v3-spans"
    tokenbale.convert(source, tmp_path / "a")
    assert mark(read_table(tmp_path / "a").schema.field("loss_masking_spans"), SPAN_END) == "included"
    with pytest.raises(DataError, match="include their end in some files"):
        tokenbale.convert([source, shared / "golden" / "fast-llm-single-file-spans"], tmp_path / "b")


def test_masks_are_never_parked_or_put_out_of_step_unasked(tmp_path):
    source = write_parquet(tmp_path / "source", [[1, 2], [3]], loss=[[True, False], [True]])
    for verb, options in ((tokenbale.convert, {"to": "megatron"}), (tokenbale.pack, {"eos": 0, "length": 2})):
        with pytest.raises(UsageError, match="--drop-columns loss"):
            verb(source, tmp_path / "out", **options)
        assert verb(source, tmp_path / "out", drop_columns="loss", **options).rows == 2
        shutil.rmtree(tmp_path / "out")
    tokenbale.convert(source, tmp_path / "ds", to="datatrove")
    assert (tmp_path / "ds" / "00000.ds.loss").read_bytes() == b"\1\0\1"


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


@pytest.mark.parametrize("route", [("mds", "parquet"), ("jsonl", "parquet"), ("mds", "jsonl", "mds")])
def test_a_table_without_tokens_keeps_its_schema_and_values(route, new_folder, tmp_path):
    pq.write_table(every_type(), at := tmp_path / "table.parquet")
    expected = read_table(at)
    for to in route:
        tokenbale.convert(at, at := new_folder(), to=to)
    assert read_table(at).equals(expected)
    assert expected.to_pylist() == every_type().to_pylist()


@pytest.mark.parametrize("to", FORMATS)
def test_ids_past_uint16_widen_the_type_or_are_refused(to, tmp_path):
    narrow = write_parquet(tmp_path / "narrow", [[65_535]], dtype="uint16")
    wide = write_parquet(tmp_path / "wide", [[1], [65_536]], dtype="int32")
    tokenbale.convert([narrow, wide], tmp_path / "a", to=to)
    assert read_rows(tmp_path / "a") == [[65_535], [1], [65_536]]
    with pytest.raises(DataError, match=r"wide/part-0.parquet, row 1: id 65536 does not fit uint16"):
        tokenbale.convert([narrow, wide], tmp_path / "b", to=to, dtype="uint16")
    assert not (tmp_path / "b").exists()


@pytest.mark.parametrize(
    ("to", "size", "dtype"),
    [
        ("megatron", 65_497, "uint16"),
        ("megatron", 65_498, "int32"),
        ("fast-llm", 1000, "int16"),
        ("fast-llm", 40_000, "int32"),
        ("datatrove", 65_535, "uint32"),
        ("mds", 1000, "uint16"),
    ],
)
def test_the_type_follows_the_vocabulary_with_its_added_tokens(to, size, dtype, tmp_path):
    texts = write_jsonl(tmp_path / "texts.jsonl", [{"text": "a b"}])
    tokenbale.convert(texts, tmp_path / "out", to=to, tokenizer=write_tokenizer(tmp_path / "t", size=size))
    assert str(read_table(tmp_path / "out")["input_ids"].type.value_type) == dtype


@pytest.mark.parametrize("to", BINARY)
def test_plain_load_dataset_fails_on_binary_output_and_the_card_says_what_to_use(to, tmp_path):
    tokenbale.convert(write_parquet(tmp_path / "source", [[1, 2]]), tmp_path / "out", to=to)
    with pytest.raises(FileNotFoundError, match=r"tokenbale\.load"):
        datasets.load_dataset(str(tmp_path / "out"))
    assert "tokenbale.load(" in (tmp_path / "out" / "README.md").read_text()


def test_against_names_the_first_row_that_differs_in_any_column(tmp_path):
    documents = random_documents(50)
    ours = write_parquet(tmp_path / "a" / "x", documents, score=list(range(50)))
    other = write_parquet(tmp_path / "b" / "x", documents, files=3, score=[*range(31), 0, *range(32, 50)])
    (finding,) = tokenbale.verify(ours, against=other).findings
    assert (finding["row"], "'score' has 31 here and 0 there" in finding["problem"]) == (31, True)


def test_a_blend_list_is_read_in_order_and_its_weights_are_reported(tmp_path):
    for name, rows in (("a", [[1, 2]]), ("b c", [[3], [4]])):
        tokenbale.convert(write_parquet(tmp_path / f"{name}-rows", rows), tmp_path / name, to="megatron")
    (tmp_path / "blend.txt").write_bytes(b'\xef\xbb\xbf70 "b c/shard_00000"\r\n\r\n30 a/shard_00000')
    assert "weights (0.7, 0.3) are not" in str(tokenbale.convert(tmp_path / "blend.txt", tmp_path / "out"))
    assert read_rows(tmp_path / "out") == [[3], [4], [1, 2]]


def test_save_to_disk_and_hub_folders_keep_their_splits(tmp_path):
    splits = {"train": [[1, 2], [3]], "test": [[4]]}
    saved = datasets.DatasetDict({k: datasets.Dataset.from_dict({"input_ids": v}) for k, v in splits.items()})
    saved.save_to_disk(tmp_path / "saved")
    for name, split in saved.items():
        split.to_parquet(tmp_path / "hub" / "data" / f"{name}-00000-of-00001.parquet")
    for source in ("saved", "hub"):
        tokenbale.convert(tmp_path / source, out := tmp_path / f"{source}-out", to="mds")
        assert {name: read_rows(out, name) for name in splits} == splits


@pytest.mark.parametrize("dtype", ["uint16", "int32", "int64"])
def test_undeclared_widths_are_shown_by_evidence_or_asked_for(dtype, tmp_path):
    ids = flat(random_documents(5))
    np.array(ids, dtype).tofile(tmp_path / "ids.bin")
    assert f"read as {dtype}" in str(tokenbale.convert(tmp_path / "ids.bin", tmp_path / "a"))
    assert read_rows(tmp_path / "a") == [ids]
    pq.write_table(pa.table({"blob": [np.array(ids[:4], dtype).tobytes()]}), tmp_path / "few.parquet")
    tokenbale.convert(tmp_path / "few.parquet", tmp_path / "mds", to="mds")
    (tmp_path / "mds" / "tokenbale.json").unlink()
    with pytest.raises(UsageError, match="--input-dtype"):
        tokenbale.inspect(tmp_path / "mds", column="blob")
    tokenbale.convert(tmp_path / "mds", tmp_path / "b", column="blob", input_dtype=dtype)
    assert read_rows(tmp_path / "b", column="blob") == [ids[:4]]


@pytest.mark.parametrize("consumer", CONSUMERS)
def test_what_is_written_for_a_consumer_suits_it(consumer, bpe, tmp_path):
    texts = write_jsonl(tmp_path / "texts.jsonl", [{"text": "some words for the river"}] * 20)
    report = tokenbale.pack(texts, tmp_path / "out", tokenizer=bpe, length=8, consumer=consumer)
    assert str(tmp_path / "out") in "".join(report.usage)
    assert tokenbale.inspect(tmp_path / "out", consumer=consumer).consumer["objections"] == []
    assert not tokenbale.inspect(texts, consumer=consumer).ok


def test_the_mds_reference_suits_neither_llm_foundry_nor_modernbert(shared):
    def objections(name):
        return " ".join(tokenbale.inspect(shared / "reference" / "mds", consumer=name).consumer["objections"])

    assert "in 'tokens', and they are in 'input_ids'" in objections("llm-foundry")
    assert "uint16" in objections("modernbert")
    assert "compressed" in objections("modernbert")


@pytest.mark.parametrize("options", [{}, {"compression": "none"}, {"compression": "zstd:5", "hashes": "sha1,xxh64"}])
def test_the_real_streaming_dataset_reads_our_mds(options, tmp_path):
    documents = [[], *random_documents(900, longest=600), [7] * 70_000]
    nested = [{"a": [number]} for number in range(len(documents))]
    source = write_parquet(tmp_path / "source", documents, meta=nested, n=list(range(len(documents))))
    tokenbale.convert(source, tmp_path / "out", to="mds", shard_size="200KiB", **options)
    index = json.loads((tmp_path / "out" / "index.json").read_text())
    assert 128 * 1024 < max(shard["raw_data"]["bytes"] for shard in index["shards"]) <= 200 * 1024
    rows = run_oracle(
        """
        import json, sys
        from streaming.base.dataset import StreamingDataset
        remote, local, check = sys.argv[1:]
        dataset = StreamingDataset(remote=remote, local=local, batch_size=1, validate_hash=check or None)
        print(json.dumps([row | {"input_ids": row["input_ids"].tolist()} for row in dataset]))
        """,
        tmp_path / "out",
        tmp_path / "cache",
        "xxh64" if "hashes" in options else "",
    )
    assert rows == read_table(source).to_pylist()


def test_we_read_what_the_real_mds_writer_makes_and_write_it_back(tmp_path):
    run_oracle(
        """
        import decimal, sys
        import numpy as np
        from PIL import Image
        from streaming.base.format.mds import MDSWriter
        columns = {"tokens": "ndarray", "grid": "ndarray:float32:2,2", "cube": "ndarray:uint8", "image": "png",
                   "huge": "str_int", "real": "str_float", "price": "str_decimal", "half": "float16"}
        with MDSWriter(out=sys.argv[1], columns=columns, compression="zstd", size_limit=300_000) as writer:
            for number in range(40):
                writer.write({"tokens": np.arange(1 + 200 * number, dtype="uint16" if number % 2 else "int32"),
                              "grid": np.full((2, 2), number, "float32"),
                              "cube": np.ones((1, 300, 1 + number % 2), "uint8"),
                              "image": Image.new("L", (2, 2), number), "huge": 10**30 + number, "real": number / 3,
                              "price": decimal.Decimal("1.10"), "half": np.float16(number)})
        """,
        tmp_path / "real",
    )
    assert read_rows(tmp_path / "real", column="tokens") == [list(range(1 + 200 * number)) for number in range(40)]
    tokenbale.convert(tmp_path / "real", tmp_path / "parquet")
    tokenbale.convert(tmp_path / "parquet", tmp_path / "back", to="mds", compression="none")
    last = run_oracle(
        """
        import json, sys
        from streaming.base.local import LocalDataset
        row = LocalDataset(sys.argv[1])[39]
        print(json.dumps([row["grid"].tolist(), row["cube"].shape, row["image"].getpixel((0, 0)), row["huge"],
                          row["real"], repr(row["price"]), float(row["half"])]))
        """,
        tmp_path / "back",
    )
    assert last == [[[39, 39]] * 2, [1, 300, 2], 39, 10**30 + 39, 13.0, "Decimal('1.10')", 39]


@pytest.mark.parametrize("to", ["megatron", "fast-llm"])
def test_the_real_indexed_dataset_reads_our_pairs(to, tmp_path):
    documents = [*random_documents(300), [], [5]]
    tokenbale.convert(write_parquet(tmp_path / "source", documents), tmp_path / "out", to=to, shard_size="4KB")
    prefixes = [str(path)[:-4] for path in sorted((tmp_path / "out").glob("*.idx"))]
    code = """
        import json, sys
        from megatron.core.datasets.indexed_dataset import IndexedDataset
        pairs = [IndexedDataset(prefix) for prefix in sys.argv[1:]]
        assert all(pair.document_indices.tolist() == list(range(len(pair) + 1)) for pair in pairs)
        print(json.dumps([pair[at].tolist() for pair in pairs for at in range(len(pair))]))
    """
    assert len(prefixes) > 2
    assert run_oracle(code, *prefixes) == documents


def test_a_sparse_bin_above_4_gib_is_read_at_the_right_places(tmp_path):
    code = """
        import json, sys
        import numpy as np
        from megatron.core.datasets.indexed_dataset import IndexedDataset, _IndexWriter
        lengths = [1 << 24] * 140 + [3]
        with _IndexWriter(sys.argv[1] + ".idx", np.uint16) as writer:
            writer.write(lengths, None, list(range(len(lengths) + 1)))
        with open(sys.argv[1] + ".bin", "wb") as file:
            file.seek(2 * sum(lengths[:-1]))
            file.write(np.array([7, 8, 9], np.uint16).tobytes())
        pair = IndexedDataset(sys.argv[1])
        print(json.dumps(pair[140].tolist()))
    """
    assert run_oracle(code, tmp_path / "big") == tokenbale.inspect(tmp_path / "big", row=140).row["ids"] == [7, 8, 9]
    assert (tmp_path / "big.bin").stat().st_size > 1 << 32


@pytest.mark.parametrize("pointer", [-2, 1 << 40])
def test_a_pointer_outside_the_bin_is_caught_before_converting(pointer, tmp_path):
    tokenbale.convert(write_parquet(tmp_path / "source", [[1, 2]] * 6), tmp_path / "pair", to="megatron")
    (tmp_path / "pair" / "tokenbale.json").unlink()
    with open(tmp_path / "pair" / "shard_00000.idx", "r+b") as index:
        index.seek(34 + 4 * 6 + 8 * 3)
        index.write(struct.pack("<q", pointer))
    with pytest.raises(DataError, match=r"idx, row 3: its pointer is"):
        tokenbale.convert(tmp_path / "pair", tmp_path / "out")
    assert not tokenbale.verify(tmp_path / "pair", quick=True).ok


@pytest.mark.parametrize("to", FORMATS)
def test_our_files_read_the_same_without_our_manifest(to, tmp_path):
    documents = random_documents(100)
    tokenbale.convert(write_parquet(tmp_path / "source", documents), tmp_path / "out", to=to, shard_size="2KB")
    (tmp_path / "out" / "tokenbale.json").unlink()
    found = read_rows(tmp_path / "out")
    assert flat(found) == flat(documents) if to == "llmc" else found == documents
    assert tokenbale.verify(tmp_path / "out").findings == []
