"""Tables whose log says which files are current. Their folders also keep the files of older versions."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from tokenbale._base import limits
from tokenbale._base.errors import DataError
from tokenbale._model import records
from tokenbale._storage import storage
from tokenbale._storage.storage import File
from tokenbale.converters.listing import Listing

_DELTA_ENTRY = re.compile(r"(.*)/_delta_log/(\d{20})\.(json|checkpoint\.(?:\d+\.\d+\.)?parquet)")
_OTHER_LOGS = {"Iceberg": r"/metadata/[^/]*\.metadata\.json$", "Hudi": r"/\.hoodie/$"}
_FIX = "Export the table to plain Parquet files, or name the files to read with a glob."


def without_old_versions(listing: Listing) -> Listing:
    """Set aside the files that a table has replaced or deleted, and refuse logs that we cannot follow."""
    listing = listing.without(_not_committed(listing))
    if not (listing.is_folder and listing.with_suffix(".parquet")):
        return listing
    logs: dict[str, list[tuple[int, File]]] = {}
    for file in listing.set_aside:
        match = _DELTA_ENTRY.fullmatch(file.path)
        if match:
            logs.setdefault(match[1], []).append((int(match[2]), file))
    for table, entries in logs.items():
        current = {storage.join(table, unquote(path)) for path in _current_paths(table, entries)}
        missing = sorted(path for path in current if not listing.find(path))
        if missing:
            raise DataError(missing[0], "the table's log lists this file, and it is missing", f"Restore it. {_FIX}")
        old = [file for file in listing.with_suffix(".parquet") if file.path.startswith(table + "/")]
        reason = "it is not in the current version of the Delta Lake table"
        listing = listing.without({file: reason for file in old if file.path not in current})
    _refuse_other_logs(listing)
    return listing


def _not_committed(listing: Listing) -> dict[File, str]:
    """The files of unfinished or replaced writes, each with the reason.

    Databricks marks each write with `_started_ID`, and lists the files that it replaced in `_committed_ID`.
    """
    marks = {file.path: file for file in listing.set_aside if re.search(r"/_(started|committed)_\w+$", file.path)}
    if not marks:
        return {}
    removed: set[str] = set()
    for path, mark in marks.items():
        if mark.size and storage.name(path).startswith("_committed"):
            commit = records.read_json(mark, _FIX)
            names = commit.get("removed", []) if isinstance(commit, dict) else None
            if not isinstance(names, list):
                raise DataError(path, "this list of a write's files is damaged", _FIX)
            removed.update(storage.join(storage.parent(path), str(name)) for name in names)
    reasons = {}
    for file in listing.files:
        write, folder = re.search(r"-tid-(\d+)-[^/]*$", file.path), storage.parent(file.path)
        if file.path in removed:
            reasons[file] = "a later write of Databricks replaced it"
        elif write and f"{folder}/_started_{write[1]}" in marks and f"{folder}/_committed_{write[1]}" not in marks:
            reasons[file] = "it is from a write that Databricks never finished"
    return reasons


def _current_paths(table: str, entries: list[tuple[int, File]]) -> set[str]:
    """Replay the log from its last checkpoint."""
    start = max((version for version, file in entries if file.path.endswith(".parquet")), default=-1)
    checkpoint = [file for version, file in entries if version == start and file.path.endswith(".parquet")]
    commits = {version: file for version, file in entries if version > start}
    if sorted(commits) != list(range(start + 1, start + 1 + len(commits))):
        raise DataError(table, "some versions are missing from its Delta Lake log", _FIX)
    current: dict[str, Any] = {}
    try:
        for file in (*checkpoint, *(commits[version] for version in sorted(commits))):
            actions = list(_actions(file))
            for action in actions:
                if action.get("remove"):
                    current.pop(action["remove"]["path"], None)
            for action in actions:
                if action.get("add"):
                    current[str(action["add"]["path"])] = action["add"].get("deletionVector")
    except (AttributeError, KeyError, TypeError, pa.ArrowException) as error:
        raise DataError(table, f"its Delta Lake log is damaged ({str(error)[:200]})", _FIX) from None
    if any(current.values()):
        raise DataError(
            table, "this Delta Lake table marks single rows as deleted, and tokenbale cannot read those marks", _FIX
        )
    return set(current)


def _actions(file: File) -> Iterator[Any]:
    limits.check_size(file.path, "the log", file.size, limits.INDEX_BYTES, _FIX)
    data = storage.read(file.path)
    if file.path.endswith(".json"):
        lines = data.to_pybytes().splitlines()
        yield from (records.parse_json(line, file.path, _FIX) for line in lines if line.strip())
    else:
        import pyarrow.parquet as pq

        yield from pq.ParquetFile(pa.BufferReader(data)).read(["add.path", "add.deletionVector"]).to_pylist()


def _refuse_other_logs(listing: Listing) -> None:
    paths = [file.path for file in (*listing.files, *listing.set_aside) if file.path.endswith((".json", "/"))]
    for name, pattern in _OTHER_LOGS.items():
        found = [path for path in paths if re.search(pattern, path)]
        if found and not (name == "Iceberg" and _was_only_added_to(max(found, key=storage.natural))):
            problem = f"it is an {name} table" if name == "Iceberg" else f"it is a {name} table"
            raise DataError(listing.root, f"{problem}, and its files may hold rows that were deleted or replaced", _FIX)


def _was_only_added_to(path: str) -> bool:
    """Whether an Iceberg table's history is whole, and holds nothing but appends."""
    metadata = records.read_json(storage.stat(path) or File(path, 0, ""), _FIX)
    try:
        snapshots = metadata.get("snapshots", [])
        has_first = any("parent-snapshot-id" not in snapshot for snapshot in snapshots)
        return has_first and all(snapshot["summary"]["operation"] == "append" for snapshot in snapshots)
    except (AttributeError, KeyError, TypeError):
        return False
