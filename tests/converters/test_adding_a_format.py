"""A new format takes one module and one line in the registry."""

import sys
import textwrap

import tokenbale
from support.corpora import naive_pack, random_documents, read_rows, write_parquet
from tokenbale.converters import formats

TOY_FORMAT = '''
    """`.toy` files: each line holds one row's ids, separated by spaces."""

    from dataclasses import dataclass

    import pyarrow as pa

    from tokenbale._model.parts import TOKENS, Part
    from tokenbale._storage import storage
    from tokenbale.converters.base import Format, Writer
    from tokenbale.converters.shared.files.claims import by_extension
    from tokenbale.converters.shared.files.layouts import layout_of

    SCHEMA = pa.schema({TOKENS: pa.list_(pa.int32())})


    @dataclass(frozen=True)
    class ToyFile(Part):
        file: storage.File

        @property
        def where(self):
            return self.file.path

        def read(self, columns):
            lines = storage.read(self.file.path).to_pybytes().splitlines()
            return pa.table([[list(map(int, line.split())) for line in lines]], schema=SCHEMA)


    def open_source(listing, options):
        layout = layout_of(listing, options, "toy")
        return layout.source(SCHEMA, {split: map(ToyFile, files) for split, files in layout.splits.items()})


    class ToyWriter(Writer):
        name = "toy"
        default_shard_size = 1 << 20
        dtypes = ("int32",)

        def write(self, tables, create):
            with create(".toy") as file:
                for table in tables:
                    for row in table[self.column].to_pylist():
                        file.write(" ".join(map(str, row)).encode() + b"\\n")
            return {}

        def stem(self, place):
            return f"{place.folder}{place.index:05d}"


    FORMAT = Format("toy", "Toy", by_extension("toy"), open_source, ToyWriter)
'''


def test_a_toy_format_is_packed_verified_and_loaded(tmp_path, monkeypatch):
    (tmp_path / "toy_format.py").write_text(textwrap.dedent(TOY_FORMAT))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "toy_format", raising=False)
    monkeypatch.setitem(formats.REGISTRY, "toy", formats.Entry("toy_format", writes=True))

    documents, out = random_documents(30), tmp_path / "out"
    tokenbale.pack(write_parquet(tmp_path / "source", documents), out, to="toy", eos=0, length=16)
    expected = naive_pack(documents, 16, 0)
    assert [list(map(int, line.split())) for line in (out / "00000.toy").read_text().splitlines()] == expected
    assert tokenbale.verify(out).findings == []
    assert list(tokenbale.load(out, split="train", cache_dir=str(tmp_path / "cache"))["input_ids"]) == expected

    (tmp_path / "foreign").mkdir()
    (tmp_path / "foreign" / "val.toy").write_text("1 2 3\n4\n")
    assert read_rows(tmp_path / "foreign", "validation") == [[1, 2, 3], [4]]
    (out / "00000.toy").write_text((out / "00000.toy").read_text().replace("1", "2", 1))
    assert tokenbale.verify(out).findings
