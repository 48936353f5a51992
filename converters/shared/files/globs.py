"""Globs over relative paths. `*` stays within one folder, and `**` crosses any number of folders."""

from collections.abc import Collection, Iterable, Sequence
from fnmatch import fnmatchcase


def matching(paths: Collection[str], patterns: Iterable[str]) -> list[str]:
    """The paths that each pattern matches, pattern by pattern."""
    found = []
    for pattern in patterns:
        if pattern in paths:
            found.append(pattern)
        else:
            steps = pattern.split("/")
            found += [path for path in paths if matches(path.split("/"), steps)]
    return found


def matches(path: Sequence[str], pattern: Sequence[str]) -> bool:
    """Whether a path fits a pattern. Both are split at their slashes."""
    reached = {0}  # how many steps of the path the pattern so far can cover
    for step in pattern:
        if step == "**":
            reached = set(range(min(reached), len(path) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(path) and fnmatchcase(path[at], step)}
        if not reached:
            return False
    return len(path) in reached
