"""A card as a document: its YAML header, the sections that we generate, and the text that people wrote."""

import re
from dataclasses import dataclass

from tokenbale._base import limits
from tokenbale._base.errors import DataError
from tokenbale._storage import storage
from tokenbale.cards.header import FIX, Header

# A config's section has the config's name. No config can have one of these two names.
OVERVIEW, CLOSING = "(overview)", "(closing)"

_MARKER = re.compile(r"^[ \t]*<!-- *tokenbale:(begin|end) +(\S+) *-->[ \t]*(?=\r?$)", re.M)
_RULE = re.compile(r"^---[ \t]*(?:\r?\n|\Z)", re.M)
_SHORTEN = "Move some of its text to another file."


@dataclass(frozen=True)
class Piece:
    """A stretch of the text below the header."""

    section: str | None  # the name of a generated section, or None for what people wrote
    text: str


@dataclass(frozen=True)
class Document:
    header: Header
    pieces: tuple[Piece, ...]  # starts and ends with people's text, which may be empty
    newline: str

    @property
    def sections(self) -> dict[str, str]:
        return {piece.section: piece.text for piece in self.pieces if piece.section}


def read_card(path: str) -> str | None:
    """The text of the card at `path`, or None if there is none."""
    file = storage.stat(path)
    if file is None:
        return None
    limits.check_size(path, "the card", file.size, limits.YAML_BYTES, _SHORTEN)
    try:
        text = storage.read(path).to_pybytes().decode()
    except UnicodeDecodeError as error:
        raise DataError(path, f"it is not UTF-8 (byte {error.start:,})", "Save it as UTF-8.") from None
    if "\0" in text:
        raise DataError(path, "it holds NUL characters, as UTF-16 does", "Save it as UTF-8.")
    return text


def parse_card(card: str, where: str) -> Document:
    """Split a card into its parts. A byte-order mark is dropped, because it hides the header from `datasets`."""
    limits.check_size(where, "the card", len(card), limits.YAML_BYTES, _SHORTEN)
    card = card.lstrip("\ufeff")
    if "\n" not in card:
        card = card.replace("\r", "\n")
    newline = "\r\n" if card.partition("\n")[0].endswith("\r") else "\n"
    stripped = card.lstrip()
    opening = _RULE.match(stripped)
    if opening is None:
        return Document(Header("", where), _pieces(card, where), newline)
    closing = _RULE.search(stripped, opening.end())
    if closing is None:
        raise DataError(where, "its YAML header has no closing '---' line", FIX)
    header = re.sub("\r\n?", "\n", stripped[opening.end() : closing.start()])
    return Document(Header(header, where), _pieces(stripped[closing.end() :], where), newline)


def _pieces(text: str, where: str) -> tuple[Piece, ...]:
    markers = _MARKER.finditer(text)
    pieces, start = [], 0
    for begin in markers:
        end = next(markers, None)
        if end is None or (begin[1], end[1], end[2]) != ("begin", "end", begin[2]):
            problem = f"the marker {begin[0].strip()!r} lacks its partner, so it is unclear which text is yours"
            raise DataError(where, problem, "Put the other marker back, or remove this one with the generated text.")
        pieces.append(Piece(None, text[start : begin.start()]))
        pieces.append(Piece(begin[2], text[begin.start() : end.end()]))
        start = end.end()
    return (*pieces, Piece(None, text[start:]))


def marked(name: str, text: str) -> str:
    """`text` between the markers of a generated section."""
    return (
        f"<!-- tokenbale:begin {name} -->\n"
        "<!-- `tokenbale card` rewrites this section. Write your own text outside it. -->\n\n"
        f"{text}\n\n<!-- tokenbale:end {name} -->"
    )


def with_sections(document: Document, sections: dict[str, str]) -> str:
    """The text below the header, with these sections in it. What people wrote keeps its bytes and its place."""
    newline = document.newline
    waiting = {name: text.replace("\n", newline) for name, text in sections.items()}
    pieces = []
    for piece in document.pieces:
        if piece.section in waiting:
            pieces.append(Piece(piece.section, waiting.pop(piece.section)))
        elif piece.section not in sections:
            pieces.append(piece)
    for name, text in waiting.items():
        _insert(pieces, Piece(name, text), newline)
    return "".join(piece.text for piece in pieces)


def _insert(pieces: list[Piece], new: Piece, newline: str) -> None:
    """Add a section beside the others: the overview first, the closing section last, and a config between them."""
    gap = Piece(None, newline * 2)
    generated = [number for number, piece in enumerate(pieces) if piece.section]
    before_closing = [number for number in generated if pieces[number].section != CLOSING]
    if not generated:
        above = pieces[-1].text
        if not above:
            missing = 1
        elif above.endswith(newline * 2) or not above.strip():
            missing = 0 if above.endswith("\n") else 1
        else:
            missing = 1 if above.endswith("\n") else 2
        pieces += [Piece(None, newline * missing), new, Piece(None, newline)]
    elif new.section == OVERVIEW or not before_closing:
        pieces[generated[0] : generated[0]] = [new, gap]
    else:
        after = before_closing[-1] + 1
        pieces[after:after] = [gap, new]


def without_sections(document: Document, names: set[str]) -> Document:
    """The document without these generated sections, and without the blank lines that followed them."""
    pieces = [document.pieces[0]]
    for section, after in zip(document.pieces[1::2], document.pieces[2::2], strict=True):
        if section.section in names:
            pieces[-1] = Piece(None, pieces[-1].text + after.text.lstrip("\r\n"))
        else:
            pieces += [section, after]
    return Document(document.header, tuple(pieces), document.newline)


def assemble(header: str, body: str, newline: str) -> str:
    """A whole card from the text of its header and the text below it."""
    return f"---\n{header}---\n".replace("\n", newline) + body
