"""Fast-LLM datasets."""

from tokenbale.converters.base import Format
from tokenbale.converters.fast_llm import reader

FORMAT = Format(
    "fast-llm",
    "Fast-LLM",
    reader.recognise,
    reader.open_source,
    reader.FastLlmWriter,
    repair="tokenbale.converters.fast_llm.repair",
)
