"""Wall times as an SVG of bars, for each comparison that has a baseline."""

from html import escape

WIDTH, BARS_AT, LONGEST_BAR, LINE = 780, 250, 450, 20
OURS, THEIRS, INK = "#0b6bcb", "#a8b0b9", "#1f2328"


def _is_ours(run):
    return run["label"].startswith("tokenbale")


def _text(x, y, words, attributes=""):
    return f'<text x="{x:.0f}" y="{y}" fill="{INK}" {attributes}>{escape(words)}</text>'


def draw(results):
    groups = [group for result in results for group in result["groups"] if not all(map(_is_ours, group["runs"]))]
    shapes, y = [_text(16, 24, "Wall seconds on two cores. Shorter is better; each group has its own scale.")], 24
    for group in groups:
        y += LINE + 14
        shapes.append(_text(16, y, group["title"], 'font-weight="bold"'))
        slowest = max(run["wall_seconds"] for run in group["runs"])
        for run in group["runs"]:
            y += LINE
            length, colour = LONGEST_BAR * run["wall_seconds"] / slowest, OURS if _is_ours(run) else THEIRS
            shapes += [
                _text(BARS_AT - 8, y, run["label"], 'text-anchor="end"'),
                f'<rect x="{BARS_AT}" y="{y - 12}" width="{length:.1f}" height="15" fill="{colour}"/>',
                _text(BARS_AT + length + 6, y, f"{run['wall_seconds']:.1f} s"),
            ]
    size = f'width="{WIDTH}" height="{y + LINE}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    return "\n".join([opening, f'<rect {size} fill="white"/>', *shapes, "</svg>", ""])
