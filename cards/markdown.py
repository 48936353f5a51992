"""Markdown in which text from data, file names and options stays text."""

import re
import shlex
from collections.abc import Sequence


def one_line(text: str) -> str:
    """`text` with line breaks and other unprintable characters spelled as escapes."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def _entities(text: str, letters: str) -> str:
    return re.sub(letters, lambda match: f"&#{ord(match[0])};", text)


def code(text: str) -> str:
    """A code span that is also safe in a table. It uses entities where renderers disagree on escapes."""
    text = one_line(text)
    if text.strip() and not re.search(r"[`|]|<!--", text):
        return f"`{text}`"
    return "<code>" + _entities(text, r"[^A-Za-z0-9 ]") + "</code>"


def prose(text: str) -> str:
    """A sentence whose only markup is its own plain code spans."""
    pieces = re.split(r"`([^`]+)`", one_line(text).strip())
    special = r"[\\`*\[\]<>&|~$#]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|(?<=\d)[.)](?= )"
    return "".join(code(piece) if number % 2 else _entities(piece, special) for number, piece in enumerate(pieces))


def paragraphs(text: str) -> str:
    """An author's Markdown with its links, lists and emphasis. HTML and code fences in it are shown as text."""
    lines = []
    for line in text.expandtabs(4).splitlines():
        pieces = re.split(r"`([^`]+)`", one_line(line))
        lines.append(
            "".join(code(piece) if number % 2 else _entities(piece, r"[<`~\\]") for number, piece in enumerate(pieces))
        )
    return "\n".join(lines)


def word_list(words: Sequence[str], conjunction: str = "and") -> str:
    """Words joined as in `a, b and c`."""
    if len(words) < 2:
        return "".join(words)
    return f"{', '.join(words[:-1])} {conjunction} {words[-1]}"


def fence(lines: Sequence[str], language: str = "text") -> str:
    """A block of code."""
    # A line that began with an HTML comment could pass for one of the card's markers.
    body = "\n".join(re.sub(r"^( *)<!--(?= *tokenbale:)", r"\1\\<!--", one_line(line)) for line in lines)
    ticks = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", body))])
    return f"{ticks}{language}\n{body}\n{ticks}"


def table(heads: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """A table whose cells are Markdown already. A head that ends in a colon aligns its column to the right."""
    rule = ["---:" if head.endswith(":") else "---" for head in heads]
    return "\n".join(f"| {' | '.join(row)} |" for row in ([head.rstrip(":") for head in heads], rule, *rows))


def shell_word(word: str) -> str:
    """`word` quoted for a shell, on one line."""
    if word.isprintable():
        return shlex.quote(word)
    data = word.encode(errors="surrogateescape")
    return "$'" + "".join(chr(n) if 32 <= n < 127 and chr(n) not in "\\'" else f"\\x{n:02x}" for n in data) + "'"
