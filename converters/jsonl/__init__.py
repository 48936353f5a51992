"""JSON Lines, and JSON arrays of records."""

import re

from tokenbale.converters.base import DatasetsReading, Format
from tokenbale.converters.jsonl import reader, writer

FORMAT = Format(
    "jsonl",
    "JSON Lines",
    reader.recognise,
    reader.open_source,
    writer.JsonlWriter,
    extension=".jsonl",
    may_hold_null_rows=True,
    in_datasets=DatasetsReading(
        re.compile(r".*\.(jsonl?|ndjson)(\.(gz|zst|bz2|xz))?"),
        parses_json=True,
        refuses=lambda shard: writer.NOT_FINITE in shard.details,
    ),
)
