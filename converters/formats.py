"""The list of formats. A format's module is imported on first use, which keeps start-up short."""

from collections.abc import Iterator
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from tokenbale.converters.base import Format, Writer


class Entry(NamedTuple):
    module: str  # it defines `FORMAT`
    writes: bool = False  # stated here, so that `--help` can list the formats without importing them


# In the order of recognition: a format with an index comes before those that its files could be taken for.
REGISTRY = {
    "mds": Entry("tokenbale.converters.mds", writes=True),
    "litdata": Entry("tokenbale.converters.litdata", writes=True),
    "fast-llm": Entry("tokenbale.converters.fast_llm", writes=True),
    "megatron": Entry("tokenbale.converters.megatron", writes=True),
    "datatrove": Entry("tokenbale.converters.datatrove", writes=True),
    "llmc": Entry("tokenbale.converters.llmc", writes=True),
    "nanogpt": Entry("tokenbale.converters.nanogpt", writes=True),
    "olmo": Entry("tokenbale.converters.olmo", writes=True),
    "npy": Entry("tokenbale.converters.npy"),
    "arrow": Entry("tokenbale.converters.arrow"),
    "parquet": Entry("tokenbale.converters.parquet", writes=True),
    "jsonl": Entry("tokenbale.converters.jsonl", writes=True),
    "tar": Entry("tokenbale.converters.tar"),
    "csv": Entry("tokenbale.converters.csv"),
    "text": Entry("tokenbale.converters.text"),
    "raw": Entry("tokenbale.converters.raw"),
}
DEFAULT = "parquet"
# A path without these suffixes names both files, as Megatron's `--data-path` does.
PAIR_SUFFIXES = (".bin", ".idx")

# The choices of `--for`. `trainers/` describes each one.
TRAINERS = ("llm-foundry", "modernbert", "megatron", "fast-llm", "nanotron", "nanogpt", "olmo", "saelens", "trl")


def readable() -> tuple[str, ...]:
    return tuple(REGISTRY)


def writable() -> tuple[str, ...]:
    return tuple(name for name, entry in REGISTRY.items() if entry.writes)


def get(name: str) -> "Format":
    format: Format = import_module(REGISTRY[name].module).FORMAT
    return format


def each() -> Iterator["Format"]:
    return map(get, REGISTRY)


def writer(name: str) -> type["Writer"]:
    found = get(name).writer
    assert found, f"{name} is listed as writable and has no writer"
    return found
