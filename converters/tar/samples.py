"""Joins each text to the JSON record that has its name, as WebDataset stores a sample."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

from tokenbale._base import limits
from tokenbale._base.errors import DataError
from tokenbale._model.columns import TEXT_NAMES, TOKEN_NAMES
from tokenbale.converters.shared.files.conventions import has_side_name
from tokenbale.converters.shared.files.file_names import extension_of, stem_of

_CONTENT_KEY = re.compile(
    rf'"({"|".join([*TEXT_NAMES, *TOKEN_NAMES, "messages", "conversations"])})"\s*:'.encode(), re.I
)
# Names such as `doc.1.txt` and `doc.2.txt` all start alike, so a run of neighbours needs a limit.
_MOST_NEIGHBOURS = 256
_MOST_NEIGHBOUR_BYTES = 16 * limits.MIB
_MOST_REMEMBERED = 100_000


@dataclass(frozen=True)
class Piece:
    """Lines of JSON from one member."""

    name: str
    lines: bytes  # each ends with a line break
    first_line: int | None = None  # in the member, where its lines are the member's own
    is_text: bool = False

    @cached_property
    def is_record(self) -> bool:
        """Whether it is a `.json` member with a single value."""
        return self.first_line in (None, 1) and extension_of(self.name) == "json" and self.lines.count(b"\n") == 1

    @cached_property
    def keys(self) -> list[str]:
        """Its name without one file extension after another: `07.en` and `07` for `07.en.txt`."""
        keys = [stem_of(self.name)]
        while keys[-1].rfind(".") > keys[-1].rfind("/"):
            keys.append(keys[-1].rpartition(".")[0])
        return keys


class _Names:
    """Finds a member by a name that goes with its own: `07.json` goes with `07.txt` and with `07.en.txt`."""

    def __init__(self) -> None:
        self._by_stem: dict[str, str] = {}
        self._by_key: dict[str, str] = {}

    def add(self, piece: Piece) -> None:
        if len(self._by_stem) < _MOST_REMEMBERED:
            self._by_stem.setdefault(piece.keys[0], piece.name)
            for key in piece.keys:
                self._by_key.setdefault(key, piece.name)

    def partner_of(self, piece: Piece) -> str | None:
        for key in piece.keys:
            if key in self._by_stem:
                return self._by_stem[key]
        return self._by_key.get(piece.keys[0])


class Samples:
    """Makes the rows of one archive. `broken` and `leave_out` take a member's name and what is wrong with it."""

    def __init__(self, where: str, broken: Callable[[str, str], None], leave_out: Callable[[str, str], None]) -> None:
        self._where, self._broken, self._leave_out = where, broken, leave_out
        self._earlier_texts, self._earlier_records = _Names(), _Names()

    def rows(self, pieces: Iterator[Piece]) -> Iterator[Piece]:
        for group in _neighbours(pieces):
            yield from self._joined(group)
            for piece in group:
                if piece.is_text:
                    self._earlier_texts.add(piece)
                elif piece.is_record:
                    self._earlier_records.add(piece)

    def _joined(self, group: list[Piece]) -> Iterator[Piece]:
        records = {piece.name: piece for piece in group if piece.is_record}
        names = _Names()
        for record in records.values():
            names.add(record)
        partners = {piece.name: names.partner_of(piece) for piece in group if piece.is_text}
        used = set(partners.values())
        for piece in group:
            partner = partners.get(piece.name)
            if partner:
                facts = records[partner].lines[:-1]
                yield Piece(piece.name, piece.lines.removesuffix(b"}\n") + b', "json": ' + facts + b"}\n")
            elif piece.is_text:
                self._require_no_partner(piece, self._earlier_records)
                yield piece
            elif not piece.is_record:
                yield piece
            elif piece.name not in used:
                yield from self._single_record(piece, is_among_texts=bool(partners))

    def _single_record(self, record: Piece, *, is_among_texts: bool) -> Iterator[Piece]:
        """A record that no text has taken is a row, unless it only describes other members."""
        self._require_no_partner(record, self._earlier_texts)
        is_named_like_facts = has_side_name(record.name) and not re.search(r"\d[^/]*$", record.name)
        if not (is_among_texts or is_named_like_facts) or _CONTENT_KEY.search(record.lines):
            yield record
        elif is_among_texts:
            self._broken(record.name, "it has no text, and it is not the JSON record of any text next to it")
        else:
            self._leave_out(record.name, "it describes the dataset")

    def _require_no_partner(self, piece: Piece, earlier: _Names) -> None:
        partner = earlier.partner_of(piece)
        if partner:
            problem = f"its members {partner} and {piece.name} are one sample, but they are not next to each other"
            raise DataError(self._where, problem, "Make the archive again with `tar --sort=name`.")


def _neighbours(pieces: Iterator[Piece]) -> Iterator[list[Piece]]:
    """Runs of texts and records whose names are the same up to the first dot. Any other piece comes alone.

    A name that comes again starts another run, since two samples may have the same key.
    """
    group: list[Piece] = []
    names: set[str] = set()
    size = 0
    for piece in pieces:
        may_join = piece.is_text or piece.is_record
        if group and not (may_join and piece.name not in names and _continues(group, size, piece)):
            yield group
            group, names, size = [], set(), 0
        if may_join:
            group.append(piece)
            names.add(piece.name)
            size += len(piece.lines)
        else:
            yield [piece]
    if group:
        yield group


def _continues(group: list[Piece], size: int, piece: Piece) -> bool:
    last = group[-1]
    if len(group) < _MOST_NEIGHBOURS and size < _MOST_NEIGHBOUR_BYTES:
        return piece.keys[-1] == last.keys[-1]
    return piece.is_text != last.is_text and (piece.keys[0] in last.keys or last.keys[0] in piece.keys)
