"""One card from the local one and the Hub's, either of which people may have edited.

The three cards are regenerated before they get here, so their generated header keys differ only where people changed
them. Each generated section counts as one line, whatever it holds.
"""

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass

from tokenbale._base.errors import DataError
from tokenbale._publish.line_merge import Conflict, merge_lines
from tokenbale.cards.document import Document, assemble, parse_card
from tokenbale.cards.findings import read_findings
from tokenbale.cards.header import Header

_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_SECTION = re.compile("\0(.*?)\0")  # a card never holds NUL
_GENERATED_KEYS = ("configs", "dataset_info", "size_categories")
_DIFF_LINES = 200


@dataclass(frozen=True)
class MergedCard:
    text: str
    has_hub_edits: bool  # it holds words from the Hub's card that the local one lacks


def merge_cards(base: str, local: str, hub: str, where: str, winner: str | None = None) -> MergedCard:
    """The card with both sides' edits since `base`. `winner` is "local" or "hub", and takes that side's text whole."""
    old, ours, theirs = (parse_card(card, where) for card in (base, local, hub))
    if winner == "hub":
        header, body, newline = theirs.header.text, _outline(theirs), theirs.newline
    elif winner == "local":
        header, body, newline = _local_header(old, ours, theirs), _outline(ours), ours.newline
    else:
        newline = theirs.newline if ours.newline == old.newline else ours.newline
        try:
            header = _merge_headers(old.header, ours.header, theirs.header)
            body = _merge_bodies(_outline(old), _outline(ours), _outline(theirs), newline)
        except Conflict:
            raise _conflict(ours, theirs, where) from None
    sections = theirs.sections | ours.sections
    for name in read_findings(theirs).keys() - read_findings(ours).keys():
        sections[name] = theirs.sections[name]
    text = assemble(header, _SECTION.sub(lambda match: sections[match[1]], body), newline)
    return MergedCard(text, _words(parse_card(text, where)) != _words(ours))


def _outline(document: Document) -> str:
    """The text below the header, with each generated section reduced to its name."""
    return "".join(f"\0{piece.section}\0" if piece.section else piece.text for piece in document.pieces)


def _lines(text: str) -> list[str]:
    return _LINE.findall(text)


def _merge_bodies(base: str, ours: str, theirs: str, newline: str) -> str:
    if theirs in (base, ours):
        return ours
    if ours == base:
        return theirs
    versions = [[line.rstrip("\r\n") for line in _lines(text)] for text in (base, ours, theirs)]
    return "".join(line + newline for line in merge_lines(*versions))


def _merge_headers(base: Header, ours: Header, theirs: Header) -> str:
    """Merge key by key, since two new keys are different places even if both were typed on the first line."""
    old, local, hub = base.blocks(), ours.blocks(), theirs.blocks()
    order = _key_order(list(old), list(local), list(hub))
    text = "".join(_merge_block(old.get(key, ""), local.get(key, ""), hub.get(key, "")) for key in order)
    try:
        Header(text, "")
    except DataError:
        raise Conflict from None
    return text


def _merge_block(base: str, ours: str, theirs: str) -> str:
    are_all_different = len({base, ours, theirs}) == 3
    if are_all_different and not (ours and theirs):
        raise Conflict  # one side removed the key, and the other changed it
    return "".join(merge_lines(_lines(base), _lines(ours), _lines(theirs)))


def _key_order(
    base: Sequence[str | None], ours: Sequence[str | None], theirs: Sequence[str | None]
) -> list[str | None]:
    """The Hub's order, unless the local card reordered its keys. The other side's keys follow their neighbours."""
    is_reordered = [key for key in ours if key in base] != [key for key in base if key in ours]
    order, other = (list(ours), theirs) if is_reordered else (list(theirs), ours)
    position = 0
    for key in other:
        if key not in order:
            order.insert(position, key)
        position = order.index(key) + 1
    return order


def _local_header(base: Document, ours: Document, theirs: Document) -> str:
    """The local header. It keeps the Hub's list of configs, which may name some that this folder does not have."""
    old, local, hub = (document.header.blocks() for document in (base, ours, theirs))
    for key in _GENERATED_KEYS:
        if key in local and key in hub:
            try:
                local[key] = _merge_block(old.get(key, ""), local[key], hub[key])
            except Conflict:
                local[key] = hub[key]
    return "".join(local.values())


def _words(document: Document) -> list[str]:
    """The lines that people wrote, without blank ones."""
    header = "".join(text for key, text in document.header.blocks().items() if key not in _GENERATED_KEYS)
    body = "".join(piece.text for piece in document.pieces if not piece.section)
    return [line for line in (header + body).splitlines() if line.strip()]


def _conflict(ours: Document, theirs: Document, where: str) -> DataError:
    local, hub = (
        (document.header.text + "---\n" + _SECTION.sub(r"[generated: \1]", _outline(document))).splitlines()
        for document in (ours, theirs)
    )
    diff = list(difflib.unified_diff(hub, local, "on the Hub", "local", lineterm="", n=1))
    if len(diff) > _DIFF_LINES:
        diff[_DIFF_LINES:] = [f"({len(diff) - _DIFF_LINES:,} more lines)"]
    fix = (
        "Nothing was published. Make the two agree there, or push again with --card local or --card hub to publish "
        "that side's text.\n"
    )
    return DataError(where, "the local card and the Hub's were both changed in the same place", fix + "\n".join(diff))
