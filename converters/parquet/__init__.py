"""Parquet files."""

import re

from tokenbale.converters.base import DatasetsReading, Format
from tokenbale.converters.parquet import reader, writer
from tokenbale.converters.shared.files.claims import by_extension

FORMAT = Format(
    "parquet",
    "Parquet",
    by_extension("parquet", "parq", "pq", start=rb"PAR1", has_header=True),
    reader.open_source,
    writer.ParquetWriter,
    may_hold_null_rows=True,
    in_datasets=DatasetsReading(
        re.compile(r".*\.parquet"), skips_columns=True, finds_features=True, needs_file_list=True
    ),
    blocks=reader.row_groups,
)
