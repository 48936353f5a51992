"""How reports tell of the files that were not read."""

from collections.abc import Iterable, Sequence
from typing import Any

from tokenbale._base.quantities import plural
from tokenbale._base.terminal import one_line
from tokenbale._model.parts import InventoryEntry


def ignored_facts(ignored: Iterable[InventoryEntry]) -> list[dict[str, Any]]:
    return [{"path": entry.path, "reason": entry.reason} for entry in ignored]


def ignored_lines(ignored: Sequence[dict[str, Any]]) -> list[str]:
    """The one line that counts the `ignored_facts`, or no line if there are none."""
    if not ignored:
        return []
    folders = sum(entry["path"].endswith("/") for entry in ignored)
    counts = [plural(count, noun) for count, noun in ((len(ignored) - folders, "file"), (folders, "folder")) if count]
    example = f"{one_line(ignored[0]['path'])} ({ignored[0]['reason']})"
    if len(ignored) == 1:
        return [f"Ignored {counts[0]}: {example}."]
    return [f"Ignored {' and '.join(counts)}, such as {example}. `tokenbale inspect --files` lists them."]
