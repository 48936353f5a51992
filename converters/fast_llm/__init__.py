"""Fast-LLM datasets."""

from tokenbale.converters.base import Format
from tokenbale.converters.fast_llm import reader, writer

FORMAT = Format(
    "fast-llm",
    "Fast-LLM",
    reader.claim,
    reader.open_source,
    writer.FastLlmWriter,
    repair="tokenbale.converters.fast_llm.repair",
)
