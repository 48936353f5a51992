"""The length histogram and the ledger as plain text, for cards and for the terminal."""

import math

from tokenbale._model.config import Ledger
from tokenbale._model.tally import Tally

_BAR = 32


def histogram_lines(tally: Tally) -> list[str]:
    """One bar for each doubling of the row length, from the shortest row to the longest."""
    used = [bits for bits, count in enumerate(tally.histogram) if count]
    if not used:
        return []
    rows = []
    for bits in range(used[0], used[-1] + 1):
        low, high = max(1 << bits >> 1, tally.shortest or 0), min((1 << bits) - 1, tally.longest or 0)
        rows.append((f"{low:,}" if low == high else f"{low:,}-{high:,}", tally.histogram[bits]))
    most, width = max(tally.histogram), max(len(label) for label, _ in rows)
    count_width, total = len(f"{most:,}"), sum(tally.histogram)
    lines = []
    for label, count in rows:
        bar = "█" * math.ceil(_BAR * count / most)
        lines.append(f"{label:>{width}}  {bar:<{_BAR}}  {count:>{count_width},}  {count / total:6.1%}")
    return lines


def ledger_lines(ledger: Ledger) -> list[str]:
    """The ledger as a sum, with the reasons beside each number."""
    rows = [
        ("  read", ledger.read, {}),
        ("+ added", ledger.added, ledger.added_by),
        ("- dropped", ledger.dropped, ledger.dropped_by),
        ("= written", ledger.written, {}),
    ]
    width = max(len(f"{count:,}") for _, count, _ in rows)
    return [f"{label:<9}  {count:>{width},}{_reasons(reasons)}" for label, count, reasons in rows]


def _reasons(reasons: dict[str, int]) -> str:
    listed = ", ".join(f"{reason.replace('_', ' ')}: {count:,}" for reason, count in reasons.items() if count)
    return f"  ({listed})" if listed else ""
