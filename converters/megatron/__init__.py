"""Megatron `.bin/.idx` pairs."""

from tokenbale.converters.base import Format
from tokenbale.converters.megatron import reader, writer

FORMAT = Format(
    "megatron",
    "Megatron `.bin/.idx`",
    reader.claim,
    reader.open_source,
    writer.MegatronWriter,
    extension=".bin",
    repair="tokenbale.converters.megatron.repair",
)
