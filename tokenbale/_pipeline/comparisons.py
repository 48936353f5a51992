"""Refuses a condition that compares text with a number. DuckDB would round the text, so that '2.6' equals 3."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import pyarrow as pa

from tokenbale._pipeline import sql, syntax
from tokenbale._pipeline.syntax import Node

# These match the start of a type's name, so they also match lists of that type.
_TEXT = re.compile(r"VARCHAR|JSON")
_NUMBER = re.compile(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|DECIMAL|NUMERIC|FLOAT|DOUBLE")
_FRACTION = re.compile(r"\s*[-+]?(\d*\.\d*[1-9]\d*([eE][-+]?\d+)?|[\d.]+[eE]-\d+)\s*")


@dataclass(frozen=True)
class Comparisons:
    """What a condition compares. Each side is SQL."""

    pairs: tuple[tuple[str, str], ...]
    parameters: tuple[str, ...]  # a column that stands for each lambda's parameter, such as `(tags)[1] AS "tag"`

    @staticmethod
    def of(tree: Node, expression: Node) -> "Comparisons":
        pairs: list[tuple[str, str]] = []
        parameters: list[str] = []
        for node in syntax.nodes(expression):
            sides = [_side(tree, item) for item in _compared(node)]
            pairs += [(sides[0], other) for other in sides[1:] if "NULL" not in (sides[0], other)]
            parameters += _parameters(tree, node)
        return Comparisons(tuple(dict.fromkeys(pairs)), tuple(parameters))

    def require_exact(self, documents: pa.Table) -> None:
        """Raise a `QueryError` if text meets a number, where the columns have the types of these documents."""
        first = documents.slice(0, 1)
        types = {side: self._type(side, first) for side in {side for pair in self.pairs for side in pair}}
        for pair in self.pairs:
            for text, number in (pair, pair[::-1]):
                if not (_TEXT.match(types[text]) and _NUMBER.match(types[number])):
                    continue
                if not (text.startswith("'") and _FRACTION.fullmatch(text[1:-1])):
                    raise sql.QueryError(
                        f"{text} is text, and is compared with a number. "
                        f"To compare numbers, write TRY_CAST({text} AS DOUBLE). To compare text, put the number in "
                        "single quotes"
                    )
                if types[number] not in ("FLOAT", "DOUBLE"):
                    raise sql.QueryError(f"{text} would be rounded to the type of {number}. Write it without quotes")

    def _type(self, side: str, documents: pa.Table) -> str:
        """DuckDB's name for the type. It is empty if the SQL is wrong, which the condition itself then reports."""
        with_parameters = f"(SELECT *, {', '.join(self.parameters)} FROM __rows)"
        for table in ("__rows", with_parameters) if self.parameters else ("__rows",):
            with suppress(sql.QueryError):
                return str(sql.query(f"SELECT typeof({side}) FROM {table}", documents).column(0)[0].as_py())
        return ""


def _compared(node: Node) -> list[Node]:
    """The expressions that the node compares. The first one is compared with each of the others."""
    if node["class"] == "COMPARISON":
        return [node["left"], node["right"]]
    if node["class"] == "BETWEEN":
        return [node["input"], node["lower"], node["upper"]]
    if node["type"] in ("COMPARE_IN", "COMPARE_NOT_IN") or node.get("function_name", "").lower() == "nullif":
        return syntax.arguments(node)
    return []


def _side(tree: Node, node: Node) -> str:
    """SQL of the same type as the node. All numbers become 0, and harmless text NULL, so a long list is one check."""
    if node["class"] != "CONSTANT":
        return syntax.text_of(tree, node)
    kind, value = syntax.constant(node)
    if kind == "VARCHAR" and _FRACTION.fullmatch(value):
        return f"'{value}'"
    return "0" if _NUMBER.match(kind) else "NULL"


def _parameters(tree: Node, node: Node) -> Iterator[str]:
    given = syntax.arguments(node) if node["class"] == "FUNCTION" else []
    if len(given) == 2 and given[1]["class"] == "LAMBDA":
        names = syntax.arguments(given[1]["lhs"]) or [given[1]["lhs"]]  # an item, perhaps with its index
        yield f"({syntax.text_of(tree, given[0])})[1] AS {syntax.text_of(tree, names[0])}"
