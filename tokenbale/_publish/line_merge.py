"""A three-way merge of lines. Edits to different places are combined, and no line is lost or moved."""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher


class Conflict(Exception):
    """Both sides changed the same place, in different ways."""


@dataclass(frozen=True, order=True)
class _Edit:
    """The lines `[start, stop)` of the base are replaced by `lines`."""

    start: int
    stop: int
    lines: tuple[str, ...]


def merge_lines(base: Sequence[str], ours: Sequence[str], theirs: Sequence[str]) -> list[str]:
    """`base` with the edits that led to `ours` and those that led to `theirs`."""
    if theirs in (base, ours):
        return list(ours)
    if ours == base:
        return list(theirs)
    combined: list[_Edit] = []
    for edit in sorted({*_edits(base, ours), *_edits(base, theirs)}):
        if combined and _collide(combined[-1], edit):
            combined[-1] = _longer_insertion(combined[-1], edit)
        else:
            combined.append(edit)
    merged, position = [], 0
    for edit in combined:
        merged += [*base[position : edit.start], *edit.lines]
        position = edit.stop
    return [*merged, *base[position:]]


def _edits(base: Sequence[str], changed: Sequence[str]) -> list[_Edit]:
    # A card may list thousands of files, so only the stretch that differs is compared.
    shorter = min(len(base), len(changed))
    head = next((n for n in range(shorter) if base[n] != changed[n]), shorter)
    tail = next((n for n in range(shorter - head) if base[-1 - n] != changed[-1 - n]), shorter - head)
    old, new = base[head : len(base) - tail], changed[head : len(changed) - tail]
    return [
        _Edit(head + start, head + stop, tuple(new[first:last]))
        for kind, start, stop, first, last in SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
        if kind != "equal"
    ]


def _collide(first: _Edit, second: _Edit) -> bool:
    if second.start < first.stop or first.start == second.stop:
        return True
    # Neighbouring edits that add the same words are one edit that both sides made, each with a difference.
    shared = set(first.lines) & set(second.lines)
    return second.start == first.stop and any(line.strip() for line in shared)


def _longer_insertion(first: _Edit, second: _Edit) -> _Edit:
    """Of two insertions at one place, the one that holds the other. Any other collision is a conflict."""
    if first.start == first.stop == second.start == second.stop:
        short, long = sorted((first, second), key=lambda edit: len(edit.lines))
        size = len(short.lines)
        if any(long.lines[start : start + size] == short.lines for start in range(len(long.lines) - size + 1)):
            return long
    raise Conflict
