"""MDS, the format of mosaicml-streaming."""

from tokenbale.converters.base import Format
from tokenbale.converters.mds import reader, writer

FORMAT = Format(
    "mds",
    "MDS",
    reader.claim,
    reader.open_source,
    writer.MdsWriter,
    extension=".mds",
    repair="tokenbale.converters.mds.repair",
)
