"""Rows as `inspect` prints them. Every line that comes from here is escaped, and may hold our colours."""

from collections.abc import Sequence
from itertools import pairwise

from tokenbale._base import terminal
from tokenbale._base.quantities import plural
from tokenbale._checks.reading.samples import Row

_SAMPLE_IDS = 12
_OPEN, _CLOSE = "[[", "]]"


def sample_lines(row: Row) -> list[str]:
    lines = []
    if row["ids"] is not None:
        ids = row["ids"][:_SAMPLE_IDS]
        lines.append(f"{plural(row['length'], 'id')}: {' '.join(map(str, ids))}{_more(ids, row)}")
    if row["text"] is not None:
        lines.append(f"decoded: {row['text']!r}{_more(row['ids'], row)}")
    return lines + _column_lines(row, list(row["columns"]))


def _more(shown_ids: Sequence[int], row: Row) -> str:
    return " ..." if len(shown_ids) < row["length"] else ""


def row_lines(row: Row, *, ids_beside_text: bool) -> list[str]:
    """A whole row. If it has labels or a loss mask, the trained part is marked."""
    names = list(row["columns"])
    if row["ids"] is None:
        return _column_lines(row, names)
    trained, text = row["trained"], row["text"]
    lines = [plural(row["length"], "id")]
    if text is None or ids_beside_text:
        lines[0] += ": " + _marked_ids(row["ids"], trained or [])
    if trained is not None:
        count = sum(stop - start for start, stop in trained)
        legend = _mark("underlined") if terminal.has_colour() else _mark("in brackets")
        lines.append(f"trained: {count:,} of {plural(row['length'], 'token')}, shown {legend}")
        names = [name for name in names if name not in row["trained_by"]]
        if text is not None:
            lines += ["decoded:", *(f"  {line}" for line in _marked_text(text, row["trained_text"]))]
    elif text is not None:
        lines.append(f"decoded: {text!r}")
    return lines + _column_lines(row, names)


def _column_lines(row: Row, names: Sequence[str]) -> list[str]:
    return [f"{terminal.one_line(name)}: {row['columns'][name]!r}" for name in names]


def _mark(text: str) -> str:
    if terminal.has_colour():
        return "\n".join(terminal.green(line) if line else "" for line in text.split("\n"))
    return f"{_OPEN}{text}{_CLOSE}"


def _pieces(length: int, spans: Sequence[Sequence[int]]) -> list[tuple[slice, bool]]:
    """Cut `0..length` at the edges of the spans, and say of each piece whether it is one of them."""
    edges = [0, *(edge for span in spans for edge in span), length]
    return [(slice(start, stop), at % 2 == 1) for at, (start, stop) in enumerate(pairwise(edges)) if start < stop]


def _marked_ids(ids: Sequence[int], spans: Sequence[Sequence[int]]) -> str:
    words = []
    for piece, is_trained in _pieces(len(ids), spans):
        text = " ".join(map(str, ids[piece]))
        words.append(_mark(text) if is_trained else text)
    return " ".join(words)


def _marked_text(text: str, spans: Sequence[Sequence[int]]) -> list[str]:
    r"""The lines of the text. Each line feed is also shown as `\n`, since it matters whether that is trained."""
    marked = ""
    for piece, is_trained in _pieces(len(text), spans):
        shown = terminal.escape(text[piece]).replace("\n", "\\n\n")
        body = shown.removesuffix("\n")
        marked += (_mark(body) if is_trained else body) + shown[len(body) :]
    return marked.removesuffix("\n").split("\n")
