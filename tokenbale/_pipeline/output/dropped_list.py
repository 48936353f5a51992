"""`--dropped`: a table of the documents that the steps dropped."""

from collections.abc import Iterator

import pyarrow as pa

from tokenbale._base.errors import TokenbaleError, UsageError
from tokenbale._base.reading import ReadOptions
from tokenbale._execution.spill import read_spill
from tokenbale._pipeline.plan import Plan
from tokenbale._pipeline.spec import RunSpec
from tokenbale._sources.opening import open_source
from tokenbale._storage import remote, storage
from tokenbale.converters.table_files import is_empty_table_file, require_known_extension, write_table_file

_SCHEMA = pa.schema(
    {"source": pa.string(), "split": pa.string(), "row": pa.int64(), "reason": pa.string(), "tokens": pa.int64()}
)


def require_free(spec: RunSpec, destination: str | None = None) -> None:
    """Refuse a file that holds anything but an earlier list, or that the next run would read as data."""
    path = spec.output.dropped_list
    if path is None:
        return
    require_known_extension(path, "--dropped")
    if destination and storage.contains(destination, path):
        raise UsageError(f"--dropped: {remote.public(path)} lies inside the dataset. Give a file apart from it.")
    for source in spec.sources:
        if source.location and storage.contains(source.location, path):
            raise UsageError(
                f"--dropped: {remote.public(path)} lies inside the source {source.label}. Give a file apart from it."
            )
    file = storage.stat(path)
    if file and file.size and not _is_a_list(path):
        raise UsageError(
            f"--dropped: {remote.public(path)} exists, and is no list of dropped documents. Give another name."
        )


def _is_a_list(path: str) -> bool:
    try:
        names = open_source(path, ReadOptions()).schema.names
    except TokenbaleError:
        return False
    return bool(names == _SCHEMA.names or (not names and is_empty_table_file(path, _SCHEMA)))


def write_list(spec: RunSpec, plan: Plan) -> None:
    if spec.output.dropped_list:
        write_table_file(spec.output.dropped_list, _SCHEMA, _tables(spec, plan))


def _tables(spec: RunSpec, plan: Plan) -> Iterator[pa.Table]:
    for entry in plan.dropped:
        if entry.rows:
            rows = read_spill(entry.rows.path)
            source, split, reason = (
                pa.repeat(text, len(rows)) for text in (spec.sources[entry.source].label, entry.split, entry.reason)
            )
            yield pa.Table.from_arrays([source, split, rows["row"], reason, rows["tokens"]], schema=_SCHEMA)
