"""CSV and TSV files."""

from tokenbale.converters.base import DatasetsReading, Format
from tokenbale.converters.csv.reader import open_source
from tokenbale.converters.shared.files.claims import by_extension

FORMAT = Format("csv", "CSV", by_extension("csv", "tsv"), open_source, in_datasets=DatasetsReading())
