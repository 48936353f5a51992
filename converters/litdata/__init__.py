"""litdata's chunks of token ids."""

from tokenbale.converters.base import Format
from tokenbale.converters.litdata import reader, writer

FORMAT = Format("litdata", "litdata", reader.claim, reader.open_source, writer.LitdataWriter)
