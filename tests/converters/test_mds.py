import json
import pickle

import numpy as np
import pyarrow as pa
import pytest

import tokenbale
from support.corpora import (
    random_documents,
    read_rows,
    read_table,
    write_parquet,
)
from support.layouts import write_mds
from support.oracles import run_oracle
from tokenbale._model.columns import JSON_TEXT


@pytest.mark.slow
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


def write_cells(folder, encoding, **columns):
    """MDS shards whose cells are all `bytes` or all `json`, with no manifest."""
    if encoding == "json":
        fields = [pa.field(name, pa.string(), metadata={JSON_TEXT: "1"}) for name in columns]
        cells = [[json.dumps(cell) for cell in column] for column in columns.values()]
    else:
        fields = [pa.field(name, pa.binary()) for name in columns]
        cells = [[bytes(cell) for cell in column] for column in columns.values()]
    write_mds(folder, pa.table(cells, schema=pa.schema(fields)))
    return folder


ROWS = [[11, 12, 13], [21, 22, 23, 24, 25], [31, 32, 33, 34]]


@pytest.mark.parametrize(
    ("name", "dtype", "value"),
    [
        ("labels", "int64", -100),
        ("labels", "int16", -100),
        ("attention_mask", "uint8", 1),
        ("loss_mask", "float32", 1.0),
        ("loss_mask", "float16", 1.0),
        ("any_name", "float64", 0.5),
    ],
)
def test_bytes_with_one_value_for_each_token_are_read_as_lists(name, dtype, value, tmp_path):
    values = [[0] + [value] * (len(row) - 1) for row in ROWS]
    columns = {"tokens": [np.array(row, "<i8") for row in ROWS], name: [np.array(row, dtype) for row in values]}
    table = read_table(write_cells(tmp_path, "bytes", **columns, image=[b"abc"] * 3))
    assert table.to_pydict() == {"tokens": ROWS, name: values, "image": [b"abc"] * 3}
    assert table.schema.field(name).type.value_type == pa.from_numpy_dtype(np.dtype(dtype))


def test_json_lists_of_ids_and_masks_are_read_as_lists(tmp_path):
    columns = {"tokens": ROWS, "mask": [[True] * len(row) for row in ROWS], "topics": [[1], [2], [3]]}
    table = read_table(write_cells(tmp_path, "json", **columns))
    assert table.to_pydict() == columns | {"topics": ["[1]", "[2]", "[3]"]}


@pytest.mark.parametrize("bad", [None, "text", [1.5], [None], [[1]], [1 << 70]])
def test_a_json_cell_that_holds_no_ids_is_named(bad, tmp_path):
    with pytest.raises(tokenbale.DataError, match=r"row 300: column 'tokens' does not hold a JSON list"):
        read_table(write_cells(tmp_path, "json", tokens=[*ROWS * 100, bad, [1]]))


@pytest.mark.parametrize("cell", [b"[101, 2054, 2003, 1996, 3007, 1]", pickle.dumps(list(range(99))), b"\x93NUMPY" * 4])
def test_bytes_that_show_other_content_are_not_read_as_ids(cell, tmp_path):
    assert read_rows(write_cells(tmp_path, "bytes", tokens=[cell] * 2), column="tokens") == [cell] * 2
    with pytest.raises(tokenbale.UsageError):
        tokenbale.pack(tmp_path, tmp_path.with_name(tmp_path.name + "-out"), eos=0, length=4)


def test_labels_in_bytes_are_cut_with_their_tokens(tmp_path):
    ids, labels = np.array([11, 12, 13, 14, 15, 16], "<i8"), np.array([-100, -100, -100, 14, 15, 16], "<i8")
    source = write_cells(tmp_path / "source", "bytes", input_ids=[ids], labels=[labels])
    options = {"eos": "none", "length": 3, "input_dtype": "int64"}
    with pytest.raises(tokenbale.DataError, match="--too-long"):
        tokenbale.pack(source, tmp_path / "refused", **options)
    tokenbale.pack(source, tmp_path / "out", too_long="split", strategy="concat", **options)
    table = read_table(tmp_path / "out")
    assert table["input_ids"].to_pylist() == [[11, 12, 13], [14, 15, 16]]
    assert table["labels"].to_pylist() == [[-100, -100, -100], [14, 15, 16]]
