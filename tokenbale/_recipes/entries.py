"""A recipe's YAML as entries that know their line. Values stay text, so `no` and `010` are read as they were typed."""

import difflib
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from yaml import MappingNode, Node, ScalarNode, SequenceNode

from tokenbale._base import limits
from tokenbale._base.errors import DataError, UsageError
from tokenbale._storage import storage, yaml_files

_TAG = "tag:yaml.org,2002:"
_PLAIN_TAGS = {_TAG + name for name in ["map", "seq", "str", "int", "float", "bool", "null", "timestamp", "value"]}
_FIX = (
    "Indent with plain spaces and not with tabs, and put a plain space after each colon. "
    "A value that starts with * or ` or holds ': ' needs quotes."
)


@dataclass(frozen=True)
class Entry:
    """A key with its value, or an item of a list."""

    file: str
    line: int
    key: str
    node: Node

    @property
    def place(self) -> str:
        return f"{self.file}, line {self.line}"

    def error(self, problem: str) -> UsageError:
        return UsageError(f"{self.place}: {problem}")

    @property
    def is_null(self) -> bool:
        return self.node.tag == _TAG + "null"

    @property
    def is_blank(self) -> bool:
        return self.is_null and not self.node.value

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.node, MappingNode)

    def mapping(self, known: Collection[str] | None = None) -> dict[str, "Entry"]:
        """The entries below this one. If `known` is given, any other key is an error."""
        if self.is_null:
            return {}
        if not self.is_mapping:
            raise self.error(f"{self.key} must hold lines of the form `key: value`.")
        own: dict[str, Entry] = {}
        merged: dict[str, Entry] = {}
        for key, value in self.node.value:
            entry = Entry(self.file, key.start_mark.line + 1, str(key.value), value)
            if not isinstance(key, ScalarNode):
                raise entry.error("a key must be a word.")
            if key.tag == _TAG + "merge":
                for item in entry.items():
                    merged = item.mapping() | merged
            elif entry.key in own:
                raise entry.error(f"{entry.key!r} is already set on line {own[entry.key].line}. Keep one of the two.")
            else:
                own[entry.key] = entry
        entries = merged | own
        for entry in entries.values():
            if entry.node.tag not in _PLAIN_TAGS:
                raise entry.error("a recipe takes no YAML tag. If the value starts with !, put it in quotes.")
            if known is not None and entry.key not in known:
                raise entry.error(f"{self.key} has no key {entry.key!r}. {nearest(entry.key, known)}")
        return entries

    def items(self) -> Iterator["Entry"]:
        """The items of a list. A single value counts as a list of one."""
        for item in self.node.value if isinstance(self.node, SequenceNode) else [self.node]:
            yield Entry(self.file, item.start_mark.line + 1, self.key, item)

    def text(self) -> str:
        if not isinstance(self.node, ScalarNode):
            raise self.error(f"{self.key} must be a single value. If it starts with [ or {{, put it in quotes.")
        if self.is_null or not self.node.value.strip():
            raise self.error(f"{self.key} has no value.")
        return str(self.node.value)

    def value(self) -> Any:
        """The value as text, lists and dicts. `null` gives None."""
        if self.is_mapping:
            return {key: entry.value() for key, entry in self.mapping().items()}
        if isinstance(self.node, SequenceNode):
            return [item.value() for item in self.items()]
        return None if self.is_null else self.node.value

    def copy(self) -> Node:
        """The value's nodes, with aliases and merged keys written out."""
        if self.is_mapping:
            return mapping_node({key: entry.copy() for key, entry in self.mapping().items()})
        if isinstance(self.node, SequenceNode):
            return SequenceNode(self.node.tag, [item.copy() for item in self.items()], flow_style=False)
        return ScalarNode(self.node.tag, self.node.value, style=self.node.style or None)


def text_node(text: str) -> Node:
    return ScalarNode(_TAG + "str", text)


def mapping_node(values: dict[str, Node]) -> Node:
    return MappingNode(_TAG + "map", [(text_node(key), value) for key, value in values.items()], flow_style=False)


def list_node(items: list[Node]) -> Node:
    return SequenceNode(_TAG + "seq", items, flow_style=False)


def nearest(key: str, known: Collection[str]) -> str:
    word = key.lower().lstrip("-").replace("-", "_")
    if word == "for" and "consumer" in known:
        return "The key for --for is 'consumer'."
    return f"The nearest is {difflib.get_close_matches(word, known, 1, cutoff=0)[0]!r}."


def read_entries(path: str) -> Entry:
    """The whole file as one entry."""
    if storage.is_remote(path):
        raise UsageError("The recipe must be a file on this machine. Download it first.")
    file = storage.stat(storage.absolute(path))
    if file is None:
        raise UsageError(f"{path}: there is no such file. Give the recipe's YAML file.")
    try:
        limits.check_size(path, "the recipe", file.size, limits.YAML_BYTES, "Give the recipe's YAML file.")
        root = yaml_files.compose(storage.read(file.path).to_pybytes().decode("utf-8-sig"), path, _FIX)
    except UnicodeDecodeError:
        raise UsageError(f"{path}: it is not UTF-8 text. Save it as UTF-8.") from None
    except DataError as error:  # exit code 1 is kept for a dataset that is stale
        raise UsageError(str(error)) from None
    if root is None:
        raise UsageError(f"{path}: it is empty. A recipe needs the key `configs`.")
    return Entry(path, root.start_mark.line + 1, "a recipe", root)
