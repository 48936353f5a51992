"""The card's plots, as SVG.

A plot cannot know whether the page around it is light or dark. So it has no background, and its two colours are
readable on both.
"""

import re
from collections.abc import Sequence
from html import escape

from tokenbale.cards.markdown import one_line

FOLDER = ".card"  # hidden, so that `datasets`, pyarrow and our own readers never take a plot for data
PATH = re.compile(rf"{re.escape(FOLDER)}/(?:lengths|sources)-[\w.-]+\.svg")

_TEXT, _BAR = "#767d89", "#3b82f6"
_WIDTH, _LINE, _TOP = 640, 24, 34
_LETTER_WIDTH, _LONGEST_LABEL = 8, 32
_MOST_SOURCES = 12


def lengths_plot(histogram: Sequence[int], noun: str) -> bytes:
    """How many documents or rows have each length. `histogram[k]` counts the lengths that have `k` bits."""
    used = [bits for bits, count in enumerate(histogram) if count]
    bars = []
    for bits in range(used[0], used[-1] + 1):
        label = str(bits) if bits < 2 else f"{1 << (bits - 1):,} to {(1 << bits) - 1:,}"
        bars.append((label, histogram[bits]))
    return _bar_chart(f"Number of {noun}s, by length in tokens", bars)


def sources_plot(tokens: Sequence[tuple[str, int]]) -> bytes:
    """Each source's share of the tokens, the largest first."""
    bars = sorted(tokens, key=lambda bar: -bar[1])
    if len(bars) > _MOST_SOURCES:
        bars, rest = bars[: _MOST_SOURCES - 1], bars[_MOST_SOURCES - 1 :]
        bars.append((f"{len(rest):,} other sources", sum(count for _, count in rest)))
    return _bar_chart("Tokens used, by source", bars)


def _bar_chart(title: str, bars: Sequence[tuple[str, int]]) -> bytes:
    labels = [_shortened(one_line(label)) for label, _ in bars]
    total, largest = sum(count for _, count in bars), max(count for _, count in bars)
    values = [f"{count:,} ({count / total:.1%})" for _, count in bars]
    left = _LETTER_WIDTH * max(map(len, labels)) + 8
    room = _WIDTH - left - _LETTER_WIDTH * max(map(len, values)) - 8
    height = _TOP + _LINE * len(bars)
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}" viewBox="0 0 {_WIDTH} {height}" '
        f'role="img" font-family="sans-serif" font-size="13" fill="{_TEXT}">',
        f"<title>{title}</title>",
        f'<text x="0" y="18" font-size="15" font-weight="bold">{title}</text>',
    ]
    for number, (_, count) in enumerate(bars):
        top = _TOP + _LINE * number
        length = max(round(room * count / largest), 1) if count else 0
        lines += [
            f'<text x="{left - 8}" y="{top + 14}" text-anchor="end">{escape(labels[number])}</text>',
            f'<rect x="{left}" y="{top}" width="{length}" height="{_LINE - 6}" rx="2" fill="{_BAR}"/>',
            f'<text x="{left + length + 6}" y="{top + 14}">{values[number]}</text>',
        ]
    return "\n".join([*lines, "</svg>\n"]).encode()


def _shortened(label: str) -> str:
    return label if len(label) <= _LONGEST_LABEL else label[: _LONGEST_LABEL - 3] + "..."
