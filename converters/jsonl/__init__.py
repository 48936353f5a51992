"""JSON Lines, and JSON arrays of records."""

import re

from tokenbale.converters.base import DatasetsReading, Format
from tokenbale.converters.jsonl import reader, writer
from tokenbale.converters.shared.files.claims import by_extension

FORMAT = Format(
    "jsonl",
    "JSON Lines",
    by_extension("jsonl", "ndjson", "jsonlines", "json", start=rb'(\xef\xbb\xbf)?\{ ?"'),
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
