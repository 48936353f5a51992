"""A small table as one file for people to open, in the format that its file extension names."""

from collections.abc import Iterable

import pyarrow as pa

from tokenbale._base.errors import UsageError
from tokenbale._storage import storage

_EXTENSIONS = (".parquet", ".jsonl", ".csv")


def require_known_extension(path: str, flag: str) -> None:
    if not path.lower().endswith(_EXTENSIONS):
        raise UsageError(f"{flag} {storage.name(path)}: the file's name must end in one of {', '.join(_EXTENSIONS)}.")


def is_empty_table_file(path: str, schema: pa.Schema) -> bool:
    """Whether a file that has no rows names exactly these columns."""
    import pyarrow.csv
    import pyarrow.parquet

    read = pyarrow.csv.read_csv if path.lower().endswith(".csv") else pyarrow.parquet.read_table
    try:
        return bool(read(pa.BufferReader(storage.read(path))).column_names == schema.names)
    except (pa.ArrowException, OSError):
        return False


def write_table_file(path: str, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
    import pyarrow.csv
    import pyarrow.parquet

    from tokenbale.converters.shared.tables import json_values

    with storage.create(path) as file:
        if path.lower().endswith(".jsonl"):
            for table in tables:
                members = {field.name: json_values.encode_column(table[field.name], field) for field in schema}
                file.write(json_values.content_of(json_values.join(json_values.objects(members, len(table)), "\n")))
            return
        kind = pyarrow.csv.CSVWriter if path.lower().endswith(".csv") else pyarrow.parquet.ParquetWriter
        with kind(file, schema) as writer:
            for table in tables:
                writer.write_table(table)
