"""Lay a comparison out for a terminal."""

import textwrap
from collections.abc import Sequence

from tokenbale._base.quantities import plural, show_size
from tokenbale._base.terminal import one_line
from tokenbale._census.comparing.efficiency import Efficiency
from tokenbale._census.comparing.pairs import Pair, Passage
from tokenbale._census.comparing.texts import Text
from tokenbale._census.comparing.whole_census import Relative

_ROWS_SHOWN = 20
_ITEMS_SHOWN = 5
_LINE_WIDTH = 100


def efficiency_table(text: Text, results: Sequence[Efficiency]) -> list[str]:
    size = show_size(text.size)
    lines = [f"{one_line(text.name)} (a sample of {size})" if text.sampled else f"{one_line(text.name)} ({size})"]
    rows = [
        (
            str(result.rank or "-"),
            result.tokenizer,
            f"{result.tokens:,}",
            f"{result.bytes_per_token:.2f}",
            _percent(result.unknown_share),
            _what_comes_back(result),
        )
        for result in results
    ]
    lines += _table(("rank", "tokenizer", "tokens", "bytes/token", "unknown", "decoded text"), "><>>><", rows)
    if not all(result.lossless for result in results[:_ROWS_SHOWN]):
        lines.append("  A tokenizer that changes the text gets no rank, because dropping text saves tokens.")
    return lines


def _what_comes_back(result: Efficiency) -> str:
    if result.lossless:
        return "unchanged"
    if result.lost_share:
        return f"loses {_percent(result.lost_share)} of the characters"
    return "differs in case, spacing or Unicode form"


def pair_section(pair: Pair, sizes: Sequence[int], passages: Sequence[Passage]) -> list[str]:
    lines = [
        f"A: {one_line(pair.first)} ({plural(sizes[0], 'distinct token')})",
        f"B: {one_line(pair.second)} ({plural(sizes[1], 'distinct token')})",
        _labelled("shared tokens", f"{pair.shared_tokens:,} ({pair.same_ids:,} with the same id)"),
        _labelled("ids", _validity(pair)),
    ]
    for part in ("algorithm", "merges", "scores", "normalizer", "splitting", "special_tokens"):
        label, difference = part.replace("_", " "), pair.differences.get(part)
        if difference is None and part in ("merges", "scores"):
            continue  # these are compared only if the tokens are the same
        if difference is None:
            lines.append(_labelled(label, "the same"))
        elif part == "special_tokens":
            lines.append(_labelled(label, f"only in A: {_first_few(difference['first'])}"))
            lines.append(_labelled("", f"only in B: {_first_few(difference['second'])}"))
        else:
            lines.append(_labelled(label, f"A: {', '.join(difference['first']) or 'none'}"))
            lines.append(_labelled("", f"B: {', '.join(difference['second']) or 'none'}"))
    return lines + _passage_lines(passages)


def _passage_lines(passages: Sequence[Passage]) -> list[str]:
    if not passages:
        return []
    lines = ["", "Passages that they split differently"]
    has_split_character = False
    for passage in passages:
        for label, tokens in (("A", passage.first), ("B", passage.second)):
            groups = _whole_characters(tokens)
            shown = "|".join(text if count == 1 else f"{text}({count})" for text, count in groups)
            lines.append(f"  {label} {plural(len(tokens), 'token'):>10}  {one_line(shown)}")
            has_split_character |= len(groups) < len(tokens)
        lines.append("")
    if has_split_character:
        return [*lines, "  Where a token ends inside a character, (2) says that the text before it takes 2 tokens."]
    return lines[:-1]


def _whole_characters(tokens: Sequence[bytes]) -> list[tuple[str, int]]:
    """Join the tokens that share a character. Return each piece of text with its number of tokens."""
    groups: list[list[bytes]] = []
    for token in tokens:
        continues_character = b"\x80" <= token[:1] <= b"\xbf"
        if groups and continues_character:
            groups[-1].append(token)
        else:
            groups.append([token])
    return [(b"".join(group).decode(errors="backslashreplace"), len(group)) for group in groups]


def _validity(pair: Pair) -> str:
    if pair.first_ids_valid_for_second and pair.second_ids_valid_for_first:
        return "ids made with either are valid for the other"
    if pair.first_ids_valid_for_second:
        return "ids made with A are valid for B, but B has more"
    if pair.second_ids_valid_for_first:
        return "ids made with B are valid for A, but A has more"
    return "ids made with one are not valid for the other"


def relatives_table(name: str, size: int, relatives: Sequence[Relative]) -> list[str]:
    if not relatives:
        return [f"No other tokenizer of the census shares a token with {one_line(name)}."]
    rows = [
        (
            relative.tokenizer,
            f"{len(relative.models):,}",
            f"{relative.shared_tokens:,}",
            _percent(relative.similarity),
            "yes" if relative.holds_every_token else "no",
            "yes" if relative.reads_the_ids else "no",
        )
        for relative in relatives
    ]
    header = ("tokenizer", "models", "shared tokens", "similarity", "has every token", "same ids")
    return [f"The nearest relatives of {one_line(name)} ({plural(size, 'token')})", *_table(header, "<>>><<", rows)]


def _table(header: Sequence[str], alignments: str, rows: Sequence[Sequence[str]]) -> list[str]:
    shown = [header, *([one_line(cell) for cell in row] for row in rows[:_ROWS_SHOWN])]
    widths = [max(map(len, column)) for column in zip(*shown, strict=True)]
    lines = []
    for row in shown:
        cells = [f"{cell:{align}{width}}" for cell, align, width in zip(row, alignments, widths, strict=True)]
        lines.append("  " + "  ".join(cells).rstrip())
    if len(rows) > _ROWS_SHOWN:
        lines.append(f"  --json lists {len(rows) - _ROWS_SHOWN:,} more.")
    return lines


def _labelled(label: str, text: str) -> str:
    """Put the text beside its label. A long one, such as a split pattern, continues on the next lines."""
    start = f"  {label:<16}"
    return textwrap.fill(one_line(text), _LINE_WIDTH, initial_indent=start, subsequent_indent=" " * (len(start) + 3))


def _first_few(items: Sequence[str]) -> str:
    text = ", ".join(items[:_ITEMS_SHOWN]) or "none"
    if len(items) > _ITEMS_SHOWN:
        text += f" and {len(items) - _ITEMS_SHOWN:,} more"
    return text


def _percent(share: float) -> str:
    if 0 < share < 0.001:
        return "<0.1%"
    if 0.999 < share < 1:
        return ">99.9%"
    return f"{share:.1%}"
