"""DuckDB's syntax trees. Its versions 1 and 2 differ in how they spell arguments and constants."""

import json
from collections.abc import Iterator
from typing import Any

from tokenbale._pipeline import sql

Node = dict[str, Any]


def nodes(value: Any) -> Iterator[Node]:
    """Every expression in a syntax tree. Each comes before those inside it."""
    waiting = [value]
    while waiting:
        item = waiting.pop()
        if isinstance(item, dict):
            if "class" in item:
                yield item
            waiting += item.values()
        elif isinstance(item, list):
            waiting += item


def text_of(tree: Node, expression: Node) -> str:
    """The SQL of one expression in the tree."""
    statement = tree["statements"][0]
    alone = {**tree, "statements": [{**statement, "node": {**statement["node"], "select_list": [expression]}}]}
    return sql.call("json_deserialize_sql", json.dumps(alone)).removeprefix("SELECT ")


def arguments(call: Node) -> list[Node]:
    return list(call.get("children") or (item["expression"] for item in call.get("arguments", ())))


def constant(node: Node) -> tuple[str, str]:
    """The name of a constant's type, and its value as text."""
    if "literal" in node:
        return node["literal"]["kind"].replace("STRING", "VARCHAR"), node["literal"]["text"]
    return node["value"]["type"]["id"], str(node["value"].get("value"))
