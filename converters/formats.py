"""The formats that there are. Their modules are imported on first use, which keeps start-up short."""

from collections.abc import Iterator
from importlib import import_module
from typing import cast

from tokenbale.converters.base import Reader, Writer

# In the order of recognition: a format with an index comes before those that its files could be taken for.
_READERS = {
    "mds": "mds",
    "fast-llm": "fast_llm",
    "megatron": "megatron",
    "datatrove": "datatrove",
    "llmc": "llmc",
    "npy": "npy",
    "arrow": "arrow",
    "parquet": "parquet",
    "jsonl": "jsonl",
    "csv": "csv",
    "text": "text",
    "raw": "raw",
}
_WRITERS = {**_READERS, "mds": "mds_writer", "parquet": "parquet_writer", "jsonl": "jsonl_writer"}


def reader(name: str) -> Reader:
    return cast(Reader, import_module(f"tokenbale.converters.{_READERS[name]}"))


def readers() -> Iterator[Reader]:
    return map(reader, _READERS)


def writer(name: str) -> type[Writer]:
    """The `WRITER` of one of `options.FORMATS`."""
    return cast(type[Writer], import_module(f"tokenbale.converters.{_WRITERS[name]}").WRITER)
