"""Twenty-four kinds of damage, each done to a folder of MDS shards, `.bin/.idx` pairs or Parquet files."""

import json
import shutil
import struct
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import zstandard

from support.oracles import run_oracle

EOS, ROWS, LENGTH = 50256, 200, 64
IDX_HEADER = 34


def documents():
    """Rows of one length, so that swapped raw shards agree in every size, with ids that compress unevenly."""
    ids = np.minimum(np.random.default_rng(7).zipf(1.1, (ROWS, LENGTH)), EOS - 1)
    ids[:, -1] = EOS
    return ids.tolist()


def write_with_other_writers(folder):
    """The same rows as `raw` and `zstd` MDS, `megatron` and `parquet`, by each format's own writer."""
    rows = documents()
    (folder / "rows.json").write_text(json.dumps(rows))
    run_oracle(
        """
        import json, os, sys
        import numpy as np
        from megatron.core.datasets.indexed_dataset import IndexedDatasetBuilder
        from streaming.base.format.mds import MDSWriter

        os.chdir(sys.argv[1])
        rows = [np.array(row, np.uint16) for row in json.load(open("rows.json"))]
        for name, compression in (("raw", None), ("zstd", "zstd")):
            columns = {"id": "str", "input_ids": "ndarray:uint16"}
            with MDSWriter(out=name, columns=columns, compression=compression, size_limit=6300) as writer:
                for number, row in enumerate(rows):
                    writer.write({"id": f"{number:04d}", "input_ids": row})
        os.mkdir("megatron")
        for name, share in (("part0", rows[:80]), ("part1", rows[80:])):
            builder = IndexedDatasetBuilder(f"megatron/{name}.bin", np.uint16)
            for row in share:
                builder.add_document(row, [len(row)])
            builder.finalize(f"megatron/{name}.idx")
        """,
        folder,
    )
    (folder / "parquet" / "data").mkdir(parents=True)
    table = pa.table({"input_ids": pa.array(rows, pa.list_(pa.int32()))})
    for number in range(4):
        pq.write_table(table.slice(number * ROWS // 4, ROWS // 4), folder / f"parquet/data/train-{number}.parquet")
    (folder / "parquet" / "README.md").write_text(
        "---\nconfigs:\n- config_name: default\n  data_files:\n  - {split: train, path: data/train-*}\n"
        f"dataset_info:\n  splits:\n  - {{name: train, num_examples: {ROWS}}}\n---\n"
    )


def files(folder, *endings):
    return sorted(path for path in Path(folder).rglob("*") if path.name.endswith(endings))


def shard(folder, number=1):
    return files(folder, ".mds", ".mds.zstd", ".bin", ".parquet")[number]


def cut(path, count):
    path.write_bytes(path.read_bytes()[:-count])
    return path


def patch(path, at, data):
    content = bytearray(path.read_bytes())
    content[at : at + len(data)] = data
    path.write_bytes(content)
    return path


def flip(path, at, bit=0):
    return patch(path, at, bytes([path.read_bytes()[at] ^ (1 << bit)]))


def edit_index(folder, change, number=1):
    index = json.loads((folder / "index.json").read_text())
    change(index["shards"][number])
    (folder / "index.json").write_text(json.dumps(index))
    return shard(folder, number)


def sample_offsets(path):
    data = path.read_bytes()
    return np.frombuffer(data, "<u4", struct.unpack_from("<I", data)[0] + 1, 4).tolist()


def _remove(folder):
    (path := shard(folder)).unlink()
    return path


def _swap(folder):
    one, two = shard(folder, 1), shard(folder, 2)
    first, second = one.read_bytes(), two.read_bytes()
    one.write_bytes(second)
    two.write_bytes(first)
    return one


def _recount(change):
    return lambda folder: edit_index(folder, lambda entry: entry.update(samples=entry["samples"] + change))


def _reverse_offsets(folder):
    offsets = sample_offsets(shard(folder))
    return patch(shard(folder), 4 + 4 * 3, struct.pack("<2I", offsets[4], offsets[3]))


def _misstate_shape(folder):
    """The byte before a row's ids holds their count."""
    return patch(shard(folder), sample_offsets(shard(folder))[4] - 2 * LENGTH - 1, bytes([LENGTH + 1]))


def _retype(folder):
    def change(entry):
        entry["column_encodings"] = [name.replace("uint16", "int16") for name in entry["column_encodings"]]

    for number in range(len(files(folder, ".mds"))):
        edit_index(folder, change, number)
    return shard(folder, 0)


def _flip_an_id(folder):
    return flip(shard(folder), sample_offsets(shard(folder))[4] - 10)


def _flip_in_frame(folder):
    return flip(shard(folder), shard(folder).stat().st_size - 40)


def _escape(folder):
    path = shard(folder)
    outside = shutil.copy(path, folder.parent / path.name)

    def change(entry):
        for key in ("raw_data", "zip_data"):
            entry[key]["basename"] = "../" + entry[key]["basename"]

    edit_index(folder, change)
    path.unlink()
    assert Path(outside).exists()
    return folder / "index.json"


def _inflate(folder):
    raw = zstandard.decompress(shard(folder).read_bytes())
    shard(folder).write_bytes(frame := zstandard.compress(raw + bytes(32 << 20)))
    return edit_index(folder, lambda entry: entry["zip_data"].update(bytes=len(frame)))


def _pickle(folder):
    """The index and every shard's own schema call the `id` column pickled."""
    for number, path in enumerate(files(folder, ".mds")):
        path.write_bytes(path.read_bytes().replace(b'"str"', b'"pkl"', 1))
        edit_index(folder, lambda entry: entry["column_encodings"].__setitem__(0, "pkl"), number)
    return folder


def _idx(folder):
    return files(folder, ".idx")[0]


def _recode(code):
    return lambda folder: patch(_idx(folder), 17, bytes([code]))


def _move_pointer(folder):
    count = struct.unpack_from("<Q", _idx(folder).read_bytes(), 18)[0]
    return patch(_idx(folder), IDX_HEADER + 4 * count + 8 * 5, struct.pack("<q", 2 * LENGTH * 5 + 2))


def _foreign_bin(folder):
    larger = shard(folder, 1).read_bytes() + shard(folder, 1).read_bytes()[: 2 * LENGTH]
    shard(folder, 0).write_bytes(larger)
    return shard(folder, 0)


def _stale_shard(folder):
    shutil.copy(shard(folder), shard(folder).with_name("train-9.parquet"))
    return folder


def _flip_in_page(folder):
    chunk = pq.read_metadata(shard(folder)).row_group(0).column(0)
    return flip(shard(folder), chunk.data_page_offset + 100)


def _rewrite(folder):
    table = pq.read_table(shard(folder))
    pq.write_table(table.take(np.arange(len(table))[::-1]), shard(folder))
    return shard(folder)


@dataclass(frozen=True)
class Case:
    name: str
    kind: str  # of the dataset to damage: raw, zstd, megatron or parquet
    do: Callable[[Path], Path]  # returns the file that a finding must name
    detectable: bool = True  # without checksums, in another writer's files
    row: int | None = None  # that a finding must name


CASES = [
    Case("M1 truncated raw shard", "raw", lambda folder: cut(shard(folder), 10)),
    Case("M2 truncated zstd shard", "zstd", lambda folder: cut(shard(folder), 10)),
    Case("M3 missing shard", "zstd", _remove),
    Case("M4 swapped raw shards", "raw", _swap, detectable=False),
    Case("M5 index counts five more", "raw", _recount(+5)),
    Case("M6 index counts five fewer", "zstd", _recount(-5)),
    Case("M7 offsets go backwards", "raw", _reverse_offsets, row=3),
    Case("M8 shape off by one", "raw", _misstate_shape, row=3),
    Case("M9 index names another dtype", "raw", _retype),
    Case("M10 flipped bit in a raw shard", "raw", _flip_an_id, detectable=False),
    Case("M11 flipped bit in a zstd frame", "zstd", _flip_in_frame, detectable=False),
    Case("M12 basename leaves the folder", "zstd", _escape),
    Case("M13 frame far above its declared size", "zstd", _inflate),
    Case("M14 pickled column", "raw", _pickle),
    Case("G1 truncated bin", "megatron", lambda folder: cut(shard(folder, 0), 1000)),
    Case("G2 truncated idx", "megatron", lambda folder: cut(_idx(folder), 100)),
    Case("G3 dtype code int32", "megatron", _recode(4)),
    Case("G4 dtype code uint8", "megatron", _recode(1)),
    Case("G5 pointer disagrees with lengths", "megatron", _move_pointer),
    Case("G6 larger bin of another shard", "megatron", _foreign_bin),
    Case("P1 missing file", "parquet", lambda folder: _remove(folder).parents[1]),
    Case("P2 stale extra shard", "parquet", _stale_shard),
    Case("P3 flipped bit in a page", "parquet", _flip_in_page, detectable=False),
    Case("P4 rewritten in place", "parquet", _rewrite, detectable=False),
]
