"""`datasets` builders over any source that tokenbale reads. `tokenbale.load` is the short way to use them."""

from tokenbale.builders.census import CensusBuilder
from tokenbale.builders.corpus import CorpusBuilder

__all__ = ["CensusBuilder", "CorpusBuilder"]
