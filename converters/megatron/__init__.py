"""Megatron `.bin/.idx` pairs."""

from tokenbale.converters.base import Format
from tokenbale.converters.megatron import reader

FORMAT = Format(
    "megatron",
    "Megatron `.bin/.idx`",
    reader.recognise,
    reader.open_source,
    reader.MegatronWriter,
    extension=".bin",
    repair="tokenbale.converters.megatron.repair",
)
