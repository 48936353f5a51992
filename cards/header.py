"""Edits a card's YAML in place: what does not change keeps its text, comments and spelling.

Values stay YAML nodes and never become Python values, so `no` and `1.10` are written as they were read.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from tokenbale._base import limits
from tokenbale._base.errors import DataError

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TAG = "tag:yaml.org,2002:"
_LINE = re.compile("[^\n\x85\u2028\u2029]*[\n\x85\u2028\u2029]")  # as YAML counts them
_MOST_NODES = 1_000_000
CURE = "Correct the YAML between the card's two '---' lines."


def node(value: Any) -> Node:
    """A node for plain data, which may hold nodes."""
    if isinstance(value, Node):
        return value
    if isinstance(value, dict):
        return MappingNode(_TAG + "map", [(node(key), node(item)) for key, item in value.items()], flow_style=False)
    if isinstance(value, list):
        return SequenceNode(_TAG + "seq", [node(item) for item in value], flow_style=False)
    if isinstance(value, str):
        # The Hub reads YAML 1.2, which takes more words for numbers than PyYAML does.
        quoted = not value.isprintable() or re.fullmatch(r"[-+.\d][\w.+-]*|[yYnN]", value)
        return ScalarNode(_TAG + "str", value, style='"' if quoted else None)
    return ScalarNode(_TAG + type(value).__name__, str(value).lower())


def fields(mapping: Node | None) -> dict[str, Node]:
    pairs = mapping.value if isinstance(mapping, MappingNode) else []
    return {key.value: value for key, value in pairs if isinstance(key, ScalarNode)}


def items(value: Node | None) -> list[Node]:
    """The items of a list. A lone value counts as a list of one."""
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


def _written(value: Any) -> str:
    return str(yaml.serialize(node(value), Dumper=yaml.SafeDumper, width=1 << 30, allow_unicode=True))


class Header:
    def __init__(self, text: str, where: str) -> None:
        """`text` is empty or ends in a line break, and starts on the card's second line."""
        self._where = where
        self._nodes = 0
        try:
            has_aliases = self._scan(text)
            root = yaml.compose(text, _LOADER)
            if root is not None and not isinstance(root, MappingNode):
                raise DataError(where, "its YAML header is not a mapping of keys to values", CURE)
            if root is not None and (has_aliases or root.flow_style or root.start_mark.column):
                # These forms cannot be edited line by line, so they are first written out plainly.
                plain = self._expanded(root, 0)
                plain.flow_style = False
                text = self._comments(0, len(self._lines)) + (_written(plain) if root.value else "")
                self._scan(text)
                root = yaml.compose(text, _LOADER)
        except yaml.YAMLError as error:
            mark = getattr(error, "problem_mark", None)
            place = f"{where}, line {mark.line + 2}" if mark else where
            problem = getattr(error, "problem", None) or str(error).splitlines()[0]
            raise DataError(place, f"its header is not valid YAML ({problem})", CURE) from None
        self._pairs: list[tuple[Node, Node]] = root.value if root else []
        self.fields = fields(root)
        seen: set[str] = set()
        for key, _ in self._pairs:
            if text_of(key) in seen:
                raise DataError(f"{where}, line {key.start_mark.line + 2}", f"it sets {key.value!r} twice", CURE)
            seen.add(text_of(key))

    def _scan(self, text: str) -> bool:
        """Bound the nesting before anything recurses, and note where scalars lie. True if there are aliases."""
        self._lines: list[str] = _LINE.findall(text)
        self._bare = list(self._lines)  # with the scalars blanked, so that each '#' starts a comment
        depth, has_aliases = 0, False
        for count, event in enumerate(yaml.parse(text, _LOADER)):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            self._check(depth, count)
            has_aliases |= isinstance(event, yaml.NodeEvent) and event.anchor is not None
            if isinstance(event, yaml.ScalarEvent) and "#" in event.value:
                self._blank(event.start_mark, event.end_mark)
        return has_aliases

    def _blank(self, start: Any, end: Any) -> None:
        for number in range(start.line, min(end.line + 1, len(self._bare))):
            line = self._bare[number]
            first, last = start.column if number == start.line else 0, end.column if number == end.line else len(line)
            self._bare[number] = line[:first] + " " * (last - first) + line[last:]

    def _check(self, depth: int, nodes: int) -> None:
        # A column nested to the limit takes two levels of YAML for each of its own.
        if depth > 3 * limits.NESTING or nodes > _MOST_NODES:
            problem = f"its YAML header is past the limit of {3 * limits.NESTING} levels or {_MOST_NODES:,} values"
            raise DataError(self._where, problem, CURE)

    def _expanded(self, value: Node, depth: int) -> Any:
        self._nodes += 1
        self._check(depth, self._nodes)
        if isinstance(value, ScalarNode):
            return ScalarNode(value.tag, value.value, style=value.style or None)
        if isinstance(value, SequenceNode):
            return SequenceNode(value.tag, [self._expanded(item, depth + 1) for item in value.value], flow_style=False)
        pairs = [(self._expanded(key, depth + 1), self._expanded(item, depth + 1)) for key, item in value.value]
        return MappingNode(value.tag, pairs, flow_style=False)

    def _comments(self, start: int, stop: int, indent: str = "") -> str:
        return "".join(indent + line[line.index("#") :] for line in self._bare[start:stop] if "#" in line)

    def _text(self, start: int, stop: int | None = None) -> str:
        return "".join(self._lines[start:stop])

    def updated(self, values: Mapping[str, Any]) -> str:
        """The header's text with these top-level keys set. Keys that it lacks come last."""
        pieces, start = [], 0
        for key, old in self._pairs:
            first, stop = key.start_mark.line, _line_after(old)
            pieces.append(self._text(start, first))
            new = node(values.get(text_of(key), old))
            if new is old or _content(new) == _content(old):
                pieces.append(self._text(first, stop))
            elif _is_block_list(old, self._lines) and isinstance(new, SequenceNode) and new.value:
                pieces += [self._text(first, first + 1), *self._list(old, new, first + 1)]
            else:
                pieces += [self._comments(first, stop), _written({key: new})]
            start = stop
        added = {key: value for key, value in values.items() if key not in self.fields}
        return "".join([*pieces, self._text(start), _written(added) if added else ""])

    def _list(self, old: Node, new: Node, start: int) -> Iterator[str]:
        """An unchanged item keeps its lines. The comments of a changed one go above what takes its place."""
        indent = " " * old.start_mark.column
        stops = [_line_after(item) for item in old.value]
        spans = list(zip([start, *stops], stops, strict=False))
        unused: dict[str, list[int]] = {}
        for number, item in enumerate(old.value):
            unused.setdefault(repr(_content(item)), []).append(number)
        kept = [found.pop(0) if (found := unused.get(repr(_content(item)))) else None for item in new.value]
        gone = {number for numbers in unused.values() for number in numbers}
        for position in range(max(len(spans), len(kept))):
            if position in gone:
                yield self._comments(*spans[position], indent)
            if position >= len(kept):
                continue
            if (source := kept[position]) is not None:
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
    return int(value.end_mark.line + bool(value.end_mark.column))
