"""With the real litdata, which is optional."""

import json

import numpy as np
import pytest

import tokenbale
from support.corpora import naive_pack, random_documents, read_rows, read_table, write_parquet
from tokenbale import DataError

pytestmark = pytest.mark.slow
litdata = pytest.importorskip("litdata")
torch = pytest.importorskip("torch")

DOCUMENTS = random_documents(50, vocabulary=100)


def write_with_litdata(folder, items, **options):
    from litdata.streaming.cache import Cache

    folder.mkdir(parents=True)
    cache = Cache(str(folder), chunk_bytes=1000, **options)
    for number, item in enumerate(items):
        cache[number] = item
    cache.done()
    cache.merge()
    return folder


@pytest.mark.parametrize("dtype", ["uint8", "int16", "uint16", "int32", "int64"])
@pytest.mark.parametrize("as_tensor", [True, False])
@pytest.mark.parametrize("is_bare", [True, False])
def test_arrays_are_read_in_their_own_type(dtype, as_tensor, is_bare, tmp_path):
    arrays = [np.array(document, dtype) for document in DOCUMENTS]
    items = map(torch.from_numpy, arrays) if as_tensor else arrays
    folder = write_with_litdata(tmp_path / "in", items, item_loader=litdata.TokensLoader() if is_bare else None)
    table = read_table(folder)
    assert (str(table["input_ids"].type.value_type), table["input_ids"].to_pylist()) == (dtype, DOCUMENTS)


@pytest.mark.parametrize("level", [{"compression_level": "chunk"}, {}, {"compression_batch_size": 2}])
def test_dicts_compressed_chunks_and_split_folders_are_read(level, tmp_path):
    rows = [
        {"input_ids": ids, "id": f"caf\u00e9 {n}", "number": -n, "score": n / 2, "ok": n > 9}
        for n, ids in enumerate(DOCUMENTS)
    ]
    for name, some in (("train", rows[:40]), ("val", rows[40:])):
        items = ({**row, "input_ids": torch.tensor(row["input_ids"])} for row in some)
        write_with_litdata(tmp_path / "in" / name, items, compression="zstd", **level)
    assert read_table(tmp_path / "in", "train").to_pylist() == rows[:40]
    assert read_table(tmp_path / "in", "validation").to_pylist() == rows[40:]
    chunk = min((tmp_path / "in").rglob("*.bin"))
    chunk.write_bytes(chunk.read_bytes()[:-5])
    assert not tokenbale.verify(tmp_path / "in").ok


@pytest.mark.parametrize("place", [8, 12, 20, 30, 44, 52, 60])
def test_damage_inside_a_chunk_of_compressed_batches_is_found(place, tmp_path):
    folder = write_with_litdata(tmp_path / "in", [np.array([7] * 50), np.array([8] * 50)], compression="zstd")
    assert read_rows(folder) == [[7] * 50, [8] * 50]
    (chunk,) = folder.glob("*.bin")
    data = bytearray(chunk.read_bytes())
    data[place] ^= 0xFF
    chunk.write_bytes(data)
    assert not tokenbale.verify(folder).ok


@pytest.mark.parametrize(
    ("item", "options", "cause"),
    [
        ([1, 2, 3], {}, "not arrays of token ids"),
        (np.arange(5), {"compression": "zstd", "compression_level": "sample"}, 'compression_level="chunk"'),
        ({"input_ids": np.arange(5), "other": {1, 2}}, {}, "never read"),
    ],
)
def test_items_that_cannot_be_read_are_refused_with_the_reason(item, options, cause, tmp_path):
    with pytest.raises(DataError, match=cause):
        tokenbale.convert(write_with_litdata(tmp_path / "in", [item], **options), tmp_path / "out")


@pytest.mark.parametrize("dtype", ["uint8", "int16", "uint16", "int32", "int64"])
def test_the_printed_line_reads_the_packed_rows(dtype, tmp_path):
    source, out = write_parquet(tmp_path / "in", DOCUMENTS), tmp_path / "out"
    report = tokenbale.pack(source, out, to="litdata", length=16, eos=0, dtype=dtype, shard_size=600)
    assert len(json.loads((out / "index.json").read_text())["chunks"]) > 1
    dataset = eval(report.usage[0], {"litdata": litdata})
    assert [block.tolist() for block in dataset] == naive_pack(DOCUMENTS, 16, 0) == read_rows(out)
    assert dataset[0].dtype == getattr(torch, dtype)
