"""A SQL condition on the columns of documents: how it is checked, and its verdict on each document."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from tokenbale._base import skips
from tokenbale._base.errors import UsageError
from tokenbale._model.columns import JSON_TEXT, mark, readable
from tokenbale._model.parts import Source
from tokenbale._model.ragged import Ints, from_numpy, to_numpy
from tokenbale._model.tables import table_of
from tokenbale._pipeline import sql, syntax
from tokenbale._pipeline.comparisons import Comparisons
from tokenbale.converters.shared.tables.unify import unify

NUM_TOKENS = "num_tokens"
VERDICT = "__verdict"  # a column with one of the next three values for each document
HOLDS, FAILS, IS_NULL = 0, 1, 2

_LONGEST = 100_000  # characters
# Some forms of year() and the like are marked too, because they depend on the time zone. Ours is always UTC.
_CHANGING_FUNCTIONS = """
    SELECT function_name FROM duckdb_functions() GROUP BY function_name
    HAVING bool_and(stability != 'CONSISTENT') OR bool_or(contains(macro_definition, 'current_timestamp'))
"""

Key = str | int | float | None  # the value of a Hive key
_KEY_TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64()}


@dataclass(frozen=True)
class Condition:
    """The condition as it applies to one source."""

    text: str  # as the user typed it
    sql: str
    early_sql: str | None  # the parts of it, joined by AND, that need no token count
    fields: tuple[pa.Field, ...]  # the columns that it uses, with the types to assume where some rows lack one
    counts_tokens: bool
    partitions: Mapping[str, Mapping[str, Key]]  # for each file, its Hive keys that the condition uses
    columns_text: str  # every column and its type, for messages
    comparisons: Comparisons

    @property
    def columns(self) -> list[str]:
        return [field.name for field in self.fields]

    def verdicts(self, table: pa.Table, file: str, lengths: Ints | None) -> Ints:
        """HOLDS, FAILS or IS_NULL for each row. `lengths` has the token counts, if the condition uses them."""
        return self._evaluate(self.sql, table, file, lengths)

    def early_verdicts(self, table: pa.Table, file: str) -> Ints:
        """Like `verdicts`, but HOLDS for each row whose verdict depends on its token count."""
        if not self.counts_tokens:
            return self.verdicts(table, file, None)
        if self.early_sql is None:
            return np.full(table.num_rows, HOLDS, np.uint8)
        return np.where(self._evaluate(self.early_sql, table, file, None) == FAILS, FAILS, HOLDS).astype(np.uint8)

    def _evaluate(self, condition: str, table: pa.Table, file: str, lengths: Ints | None) -> Ints:
        count = table.num_rows
        if not count:
            return np.empty(0, np.uint8)
        verdict = f"CASE ({condition}) WHEN TRUE THEN {HOLDS} WHEN FALSE THEN {FAILS} ELSE {IS_NULL} END"
        with self.explaining_errors():
            columns = {field.name: self._column(field, table, file) for field in self.fields}
            if lengths is not None:
                columns[NUM_TOKENS] = from_numpy(lengths)
            columns[VERDICT] = pa.nulls(count)  # so the table has its rows even if the condition uses no column
            documents = table_of(columns)
            if any(columns[field.name].type != field.type for field in self.fields):  # as in later rows of JSON Lines
                self.comparisons.require_exact(documents)
            found = sql.query(f"SELECT ({verdict})::UTINYINT FROM __rows", documents)
        return to_numpy(found.column(0)).copy()

    def _column(self, field: pa.Field, table: pa.Table, file: str) -> pa.Array:
        """The rows' own values, or else the file's Hive key, or else nulls."""
        if field.name in table.column_names:
            values = _values(table, field.name)
            if values.type != pa.null():
                return _with_members(values.combine_chunks(), field.type)
        key = self.partitions.get(file, {}).get(field.name)
        if key is None:
            return pa.nulls(table.num_rows, field.type)
        return pa.repeat(pa.scalar(key), table.num_rows)

    @contextmanager
    def explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except sql.QueryError as error:
            problem = str(error)
            unknown = re.search(r'Referenced (?:column|table) "([^"]*)" not found', problem)
            if unknown:
                problem = f"there is no column {unknown[1]!r}"
                if f'"{unknown[1]}"' in self.text:
                    problem += ". In SQL, double quotes name a column, and text goes in single quotes"
            raise _wrong(self.text, f"{problem}. The columns are: {self.columns_text}") from None


def _values(table: pa.Table, name: str) -> pa.ChunkedArray:
    return sql.from_json(table[name]) if mark(table.field(name), JSON_TEXT) else table[name]


def _with_members(values: pa.Array, expected: pa.DataType) -> pa.Array:
    """Structs with nulls for the expected members that none of these rows has."""
    if values.type == pa.null():
        return pa.nulls(len(values), expected)
    if not (pa.types.is_struct(values.type) and pa.types.is_struct(expected)) or values.type == expected:
        return values
    members = {field.name: child for field, child in zip(values.type, values.flatten(), strict=True)}
    for field in expected:
        members[field.name] = _with_members(members.get(field.name, pa.nulls(len(values))), field.type)
    return pa.StructArray.from_arrays(list(members.values()), list(members), mask=values.is_null())


def _schema_of(source: Source, used: set[str], text: str) -> pa.Schema:
    """The source's columns. One of JSON text that the condition uses gets the type that its first rows have."""
    fields = {name: source.schema.field(name) for name in readable(source.schema)}
    names = [name for name, field in fields.items() if name.casefold() in used and mark(field, JSON_TEXT)]
    if not names:
        return pa.schema(fields.values())
    with skips.collecting(), closing(table for table in source.parts[0].batches(names)) as tables:
        table = next(tables, table_of({}))
    for name in names:
        try:
            fields[name] = pa.field(name, _values(table, name).type if name in table.column_names else pa.null())
        except sql.QueryError as error:
            raise _wrong(text, f"the column {name!r} cannot be read as JSON ({error})") from None
    return pa.schema(fields.values())


def parse(text: str, sources: Sequence[Source], *, has_tokens: bool) -> list[Condition]:
    """The condition for each source, checked against their columns. A column that one source lacks is null there."""
    tree = _parsed(text)
    expression = tree["statements"][0]["node"]["select_list"][0]
    _require_repeatable(text, expression)
    keys = _typed_keys(sources)
    key_fields = {
        name: _KEY_TYPES[type(value)]
        for files in keys
        for found in files.values()
        for name, value in found.items()
        if value is not None
    }
    used = _names(expression)
    schemas = [_schema_of(source, used, text) for source in sources]
    known = list(unify([*schemas, pa.schema(key_fields)]))
    if has_tokens:  # the run's own count hides a column of that name
        known = [field for field in known if field.name.casefold() != NUM_TOKENS]
    listed = [f"{field.name} ({field.type})" for field in known]
    if has_tokens:
        listed.append(f"{NUM_TOKENS} (int64)")
    elif NUM_TOKENS in used - {field.name.casefold() for field in known}:
        raise _wrong(text, f"{NUM_TOKENS} needs token ids. Add --tokenizer to count the tokens of a text")
    parts = expression["children"] if expression["type"] == "CONJUNCTION_AND" else [expression]
    early = " AND ".join(f"({syntax.text_of(tree, part)})" for part in parts if NUM_TOKENS not in _names(part))
    comparisons = Comparisons.of(tree, expression)
    conditions = []
    for schema, files in zip(schemas, keys, strict=True):
        own = {field.name: field for field in schema if field.type != pa.null()}
        fields = tuple(own.get(field.name, field) for field in known if field.name.casefold() in used)
        partitions = {
            file: {key: value for key, value in found.items() if key.casefold() in used}
            for file, found in files.items()
        }
        condition = Condition(
            text=text,
            sql=syntax.text_of(tree, expression),
            early_sql=early or None,
            fields=fields,
            counts_tokens=has_tokens and NUM_TOKENS in used,
            partitions=partitions,
            columns_text=", ".join(listed),
            comparisons=comparisons,
        )
        _require_boolean(condition)
        conditions.append(condition)
    return conditions


def _wrong(text: str, problem: str) -> UsageError:
    return UsageError(f"--where {text[:200]!r}: {problem}.")


def _parsed(text: str) -> dict[str, Any]:
    """DuckDB's syntax tree of `SELECT text`, which must select one plain expression."""
    if len(text) > _LONGEST or "\0" in text:
        raise _wrong(text, f"a condition is text of at most {_LONGEST:,} characters")
    tree: dict[str, Any] = json.loads(sql.call("json_serialize_sql", f"SELECT {text}"))
    if tree["error"]:
        raise _wrong(text, f"this is not a SQL condition ({sql.first_line(tree['error_message'])})")
    if not _selects_one_expression(tree):
        raise _wrong(text, "give one condition on the columns of a document, such as \"score >= 3 AND lang = 'en'\"")
    return tree


def _selects_one_expression(tree: dict[str, Any]) -> bool:
    """Whether the query is `SELECT expression` and no more, and the expression looks at one row only."""
    if len(tree["statements"]) != 1:
        return False
    node = tree["statements"][0]["node"]
    selected = node.get("select_list", [])
    if len(selected) != 1 or selected[0]["alias"]:
        return False
    plain = json.loads(sql.call("json_serialize_sql", "SELECT 1"))["statements"][0]["node"]
    if node != {**plain, "select_list": selected}:
        return False
    return not any(item["class"] in ("SUBQUERY", "WINDOW", "STAR", "PARAMETER") for item in syntax.nodes(selected))


def _names(expression: dict[str, Any]) -> set[str]:
    return {node["column_names"][0].casefold() for node in syntax.nodes(expression) if node["class"] == "COLUMN_REF"}


def _require_repeatable(text: str, expression: dict[str, Any]) -> None:
    """Refuse functions such as random() and now(), with which two runs would keep different documents."""
    calls = [node for node in syntax.nodes(expression) if node["class"] == "FUNCTION" and not node["is_operator"]]
    called = {node["function_name"].lower() for node in calls}
    called |= _names(expression) & {"current_date", "current_time", "current_timestamp", "localtime", "localtimestamp"}
    if not called:
        return
    if any(node["function_name"].lower() == "age" and len(syntax.arguments(node)) < 2 for node in calls):
        raise _wrong(
            text, "age counts from today, so it changes. Give it a fixed date, as in age(DATE '2025-01-01', day)"
        )
    rows = sql.connection().sql(_CHANGING_FUNCTIONS).fetchall()
    changing = {name for name in called if (name,) in rows or name.startswith(("current_", "localtime", "today"))}
    if changing:
        raise _wrong(
            text,
            f"{min(changing)} gives another value in each run. Write a fixed value, such as DATE '2025-01-01'. "
            "For a repeatable sample, hash a column, as in hash(id) % 10 = 0",
        )


def _typed_keys(sources: Sequence[Source]) -> list[dict[str, dict[str, Key]]]:
    """The Hive keys of each source's files. A key has the same type in all of them."""
    spellings: dict[str, set[str]] = {}
    for source in sources:
        for keys in source.partitions.values():
            for key, value in keys.items():
                spellings.setdefault(key, set()).update(() if value is None else [value])
    types = {key: _key_type(values) for key, values in spellings.items()}
    return [
        {
            file: {key: None if value is None else types[key](value) for key, value in keys.items()}
            for file, keys in source.partitions.items()
        }
        for source in sources
    ]


def _key_type(values: set[str]) -> type[int] | type[float] | type[str]:
    """A key whose values are all numbers is a number. A version such as 1.10 stays text, since it is not 1.1."""
    if all(re.fullmatch(r"-?\d{1,18}", value) for value in values):
        return int
    if not all(re.fullmatch(r"-?\d{1,15}(\.\d+)?([eE][-+]\d+)?", value) for value in values):
        return str
    keeps_spelling = all(str(float(value)) in (value, f"{value}.0") for value in values)
    return float if keeps_spelling else str


def _require_boolean(condition: Condition) -> None:
    """Try the condition on one document of nulls, which finds wrong names and most wrong types."""
    fields = list(condition.fields)
    if condition.counts_tokens or not fields:
        fields.append(pa.field(NUM_TOKENS, pa.int64()))
    documents = table_of({field.name: pa.nulls(1, field.type) for field in fields})
    with condition.explaining_errors():
        condition.comparisons.require_exact(documents)
        sql.query(f"SELECT 1 FROM __rows WHERE {condition.sql}", documents)
        kind = sql.query(f"SELECT {condition.sql} FROM __rows", documents).field(0).type
    is_untyped = any(field.type == pa.null() for field in fields)
    if kind != pa.bool_() and not is_untyped:
        raise _wrong(
            condition.text, f"it gives {kind}, and not true or false. The columns are: {condition.columns_text}"
        )
