"""DuckDB over Arrow tables, in UTC, with no access to files or the network."""

import json
import re
import threading
from typing import Any

import pyarrow as pa

from tokenbale._base.errors import UsageError
from tokenbale._model.tables import table_of

_SETTINGS = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "threads": 1,
    "temp_directory": "",
}
# DuckDB would take these two from the machine. It accepts them only once it is connected.
_AFTER_CONNECTING = "SET GLOBAL TimeZone = 'UTC'; SET GLOBAL Calendar = 'gregorian'; SET lock_configuration = true"
_connections = threading.local()
# A decimal holds every whole number exactly, and can go below zero in a subtraction.
_PLAINER_TYPES = {"JSON": "VARCHAR", "UBIGINT": "DECIMAL(38,0)", "HUGEINT": "DECIMAL(38,0)"}


class QueryError(Exception):
    """DuckDB's own words on a query that it cannot run."""


def connection() -> Any:
    """This thread's connection."""
    try:
        import duckdb
    except ImportError:
        raise UsageError(
            "--where needs DuckDB, which is missing. Install it with: pip install 'tokenbale[where]'"
        ) from None
    if not hasattr(_connections, "own"):
        _connections.own = duckdb.connect(config=_SETTINGS).execute(_AFTER_CONNECTING)
    return _connections.own


def query(text: str, documents: pa.Table) -> pa.Table:
    """The result of a query in which the table is called `__rows`."""
    import duckdb

    own = connection()
    try:
        own.register("__rows", documents)
        return pa.RecordBatchReader.from_stream(own.sql(text)).read_all()
    except (duckdb.Error, pa.ArrowException, OSError) as error:
        raise QueryError(first_line(error)) from None
    finally:
        own.unregister("__rows")


def call(function: str, argument: str) -> str:
    """The result of a function from text to text."""
    return str(connection().sql(f"SELECT {function}({_quoted(argument)})").fetchall()[0][0])


def first_line(error: object) -> str:
    return re.sub(r"^[\w ]+ Error: ", "", str(error).strip().partition("\n")[0]).rstrip(".!")


def from_json(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    """The values that a column of JSON text spells. Where they have several types, each is plain text."""
    table = table_of({"value": texts})
    found = query("SELECT json_structure(json_group_array(value::JSON)) FROM __rows", table).column(0)[0].as_py()
    if found in (None, '["NULL"]'):
        return pa.chunked_array([pa.nulls(len(texts))])
    wanted = _quoted(json.dumps(_plainer(json.loads(found)[0])))
    return query(f"SELECT from_json(value, {wanted}) FROM __rows", table).column(0)


def _plainer(structure: Any) -> Any:
    if isinstance(structure, dict):
        return {name: _plainer(member) for name, member in structure.items()}
    if isinstance(structure, list):
        return [_plainer(item) for item in structure]
    return _PLAINER_TYPES.get(structure, structure)


def _quoted(text: str) -> str:
    # A parameter would make DuckDB import pandas, which takes longer than the rest of this module's work.
    return "'" + text.replace("'", "''") + "'"
