"""Edits a card's YAML in place: what does not change keeps its text, comments and spelling.

Values stay YAML nodes and never become Python values, so `no` and `1.10` are written as they were read.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from tokenbale._base.errors import DataError
from tokenbale._storage import yaml_files

_TAG = "tag:yaml.org,2002:"
_LINE = re.compile("[^\n\x85\u2028\u2029]*[\n\x85\u2028\u2029]")  # as YAML counts them
FIX = "Correct the YAML between the card's two '---' lines."


def node(value: Any) -> Node:
    """A node for plain data, which may hold nodes."""
    if isinstance(value, Node):
        return value
    if isinstance(value, dict):
        return MappingNode(_TAG + "map", [(node(key), node(item)) for key, item in value.items()], flow_style=False)
    if isinstance(value, list | tuple):
        return SequenceNode(_TAG + "seq", [node(item) for item in value], flow_style=False)
    if isinstance(value, str):
        return ScalarNode(_TAG + "str", value, style=_style_of(value))
    return yaml.representer.SafeRepresenter().represent_data(value)


def _style_of(text: str) -> str | None:
    if "\n" in text and text == text.strip() and text.replace("\n", "").isprintable():
        return "|"
    # The Hub reads YAML 1.2, which takes more words for numbers than PyYAML does.
    if not text.isprintable() or re.fullmatch(r"[-+.\d][\w.+-]*|[yYnN]", text):
        return '"'
    return None


def fields(mapping: Node | None) -> dict[str, Node]:
    pairs = mapping.value if isinstance(mapping, MappingNode) else []
    return {key.value: value for key, value in pairs if isinstance(key, ScalarNode)}


def items(value: Node | None) -> list[Node]:
    """The items of a list. A single value counts as a list of one."""
    if value is None or value.tag == _TAG + "null":
        return []
    return list(value.value) if isinstance(value, SequenceNode) else [value]


def text_of(value: Node | None) -> str:
    return str(value.value) if isinstance(value, ScalarNode) and value.tag != _TAG + "null" else ""


def _content(value: Node) -> Any:
    if isinstance(value, ScalarNode):
        return value.tag, value.value
    if isinstance(value, SequenceNode):
        return [_content(item) for item in value.value]
    return tuple((_content(key), _content(item)) for key, item in value.value)


def _expanded(value: Node) -> Node:
    """A copy in block style, with each alias written out."""
    if isinstance(value, ScalarNode):
        return ScalarNode(value.tag, value.value, style=value.style or None)
    if isinstance(value, SequenceNode):
        return SequenceNode(value.tag, [_expanded(item) for item in value.value], flow_style=False)
    return MappingNode(value.tag, [(_expanded(key), _expanded(item)) for key, item in value.value], flow_style=False)


def _written(value: Any) -> str:
    return str(yaml.serialize(node(value), Dumper=yaml.SafeDumper, width=1 << 30, allow_unicode=True))


class Header:
    """The YAML at the top of a card."""

    def __init__(self, text: str, where: str) -> None:
        """Parse the header. `text` is empty or ends in a line break, and starts on the card's second line."""
        self._where = where
        root = yaml_files.compose(text, where, FIX, first_line=2)
        if root is not None and not isinstance(root, MappingNode):
            raise DataError(where, "its YAML header is not a mapping of keys to values", FIX)
        has_anchors = self._scan(text)
        if root is not None and (has_anchors or root.flow_style or root.start_mark.column):
            # These forms cannot be edited line by line, so they are first written out plainly.
            text = self._comments(0, len(self._lines)) + (_written(_expanded(root)) if root.value else "")
            self._scan(text)
            root = yaml_files.compose(text, where, FIX, first_line=2)
        self.text = text
        self._pairs: list[tuple[Node, Node]] = root.value if root else []
        self.fields = fields(root)
        seen: set[str] = set()
        for key, _ in self._pairs:
            if text_of(key) in seen:
                raise DataError(f"{where}, line {key.start_mark.line + 2}", f"it sets {key.value!r} twice", FIX)
            seen.add(text_of(key))

    def _scan(self, text: str) -> bool:
        """Note where the comments of `text` lie, and return whether it has anchors."""
        self._lines: list[str] = _LINE.findall(text)
        self._bare = list(self._lines)  # with the scalars blanked, so that each '#' starts a comment
        if "#" not in text and "&" not in text:
            return False
        events = yaml_files.events(text, self._where, FIX, first_line=2)
        for event in events:
            if isinstance(event, yaml.ScalarEvent) and "#" in event.value:
                self._blank(event.start_mark, event.end_mark)
        return any(isinstance(event, yaml.NodeEvent) and event.anchor for event in events)

    def _blank(self, start: Any, end: Any) -> None:
        for number in range(start.line, min(end.line + 1, len(self._bare))):
            line = self._bare[number]
            first = start.column if number == start.line else 0
            last = end.column if number == end.line else len(line)
            self._bare[number] = line[:first] + " " * (last - first) + line[last:]

    def _comments(self, start: int, stop: int, indent: str = "") -> str:
        return "".join(indent + line[line.index("#") :] for line in self._bare[start:stop] if "#" in line)

    def _text(self, start: int, stop: int | None = None) -> str:
        return "".join(self._lines[start:stop])

    def blocks(self) -> dict[str | None, str]:
        """The lines of each top-level key, with the comments above it. Those after the last key are under None."""
        found: dict[str | None, str] = {}
        start = 0
        for key, value in self._pairs:
            stop = _line_after(value)
            found[text_of(key)] = self._text(start, stop)
            start = stop
        found[None] = self._text(start)
        return found

    def with_values(self, values: Mapping[str, Any], *, at_top: bool = False) -> "Header":
        """The header that `updated` gives."""
        text = self.updated(values, at_top=at_top)
        return self if text == self.text else Header(text, self._where)

    def updated(self, values: Mapping[str, Any], *, at_top: bool = False) -> str:
        """The header's text with these top-level keys set. None removes a key. New keys come last, or `at_top`."""
        pieces, start = [], 0
        for key, old in self._pairs:
            first, stop = key.start_mark.line, _line_after(old)
            pieces.append(self._text(start, first))
            new = node(values.get(text_of(key), old))
            if values.get(text_of(key), old) is None:
                pieces.append(self._comments(first, stop))
            elif new is old or _content(new) == _content(old):
                pieces.append(self._text(first, stop))
            elif _is_block_list(old, self._lines) and isinstance(new, SequenceNode) and new.value:
                pieces += [self._text(first, first + 1), *self._list(old, new, first + 1)]
            else:
                pieces += [self._comments(first, stop), _written({key: new})]
            start = stop
        pieces.append(self._text(start))
        added = {key: value for key, value in values.items() if key not in self.fields and value is not None}
        if added:
            pieces.insert(0 if at_top else len(pieces), _written(added))
        return "".join(pieces)

    def _list(self, old: Node, new: Node, start: int) -> Iterator[str]:
        """The lines of a list. An unchanged item keeps its lines, and a changed one its comments."""
        indent = " " * old.start_mark.column
        stops = [_line_after(item) for item in old.value]
        spans = list(zip([start, *stops], stops, strict=False))
        unused: dict[str, list[int]] = {}
        for number, item in enumerate(old.value):
            unused.setdefault(repr(_content(item)), []).append(number)
        kept: list[int | None] = []
        for item in new.value:
            equal = unused.get(repr(_content(item)))
            kept.append(equal.pop(0) if equal else None)
        gone = {number for numbers in unused.values() for number in numbers}
        for position in range(max(len(spans), len(kept))):
            if position in gone:
                yield self._comments(*spans[position], indent)
            if position >= len(kept):
                continue
            source = kept[position]
            if source is not None:
                yield self._text(*spans[source])
            else:
                yield from (indent + line for line in _LINE.findall(_written([new.value[position]])))


def _is_block_list(value: Node, lines: list[str]) -> bool:
    mark = value.start_mark
    return isinstance(value, SequenceNode) and not value.flow_style and lines[mark.line].lstrip().startswith("-")


def _line_after(value: Node) -> int:
    """The line after a value's last word. A block's own end lies past the comments that follow it."""
    while isinstance(value, yaml.CollectionNode) and not value.flow_style:
        value = value.value[-1][1] if isinstance(value, MappingNode) else value.value[-1]
    end = value.end_mark
    return int(end.line + 1 if end.column else end.line)
