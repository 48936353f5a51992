"""A manifest as a dataset card. Only tokenbale's own keys and marked sections of an existing card change."""

import posixpath
import re

from tokenbale._base import limits
from tokenbale._base.errors import DataError
from tokenbale._model.manifest import Manifest
from tokenbale._storage import storage
from tokenbale.cards import body, metadata
from tokenbale.cards.header import CURE, Header, fields, items, text_of

_MARKER = re.compile(r"^[ \t]*<!-- *tokenbale:(begin|end) +(\S+) *-->[ \t]*$", re.M)
_RULE = re.compile(r"^---[ \t]*(?:\n|\Z)", re.M)
_HUB_NAME = re.compile(r'^path = "(?:hf://datasets/)?([\w.-]+/[\w.-]+)"$', re.M | re.ASCII)
_SHORTEN = "Move some of its text to another file."


def read_card(path: str) -> str | None:
    if (file := storage.stat(path)) is None:
        return None
    limits.check_size(path, "the card", file.size, limits.YAML_BYTES, _SHORTEN)
    return decode_card(storage.read(path).to_pybytes(), path)


def check_card(path: str) -> None:
    """Refuse a card that could not be updated, before any work is done for it."""
    header, text = split_card(read_card(path) or "", path)
    _pieces(text, path)
    metadata.entries(header, "configs", path)


def decode_card(data: bytes, where: str) -> str:
    """A byte-order mark stays in the text, so that a card which has one differs from its update."""
    try:
        text = data.decode()
    except UnicodeDecodeError as error:
        raise DataError(where, f"it is not UTF-8 (byte {error.start:,})", "Save it as UTF-8.") from None
    if "\0" in text:
        raise DataError(where, "it holds NUL characters, as UTF-16 does", "Save it as UTF-8.")
    return text


def split_card(card: str, where: str) -> tuple[Header, str]:
    """The YAML header and the text below it. A byte-order mark goes: it hides the header from datasets."""
    limits.check_size(where, "the card", len(card), limits.YAML_BYTES, _SHORTEN)
    text = re.sub("\r\n?", "\n", card.lstrip("\ufeff"))
    if not (opening := _RULE.match(stripped := text.lstrip())):
        return Header("", where), text
    if not (closing := _RULE.search(stripped, opening.end())):
        raise DataError(where, "its YAML header has no closing '---' line", CURE)
    return Header(stripped[opening.end() : closing.start()], where), stripped[closing.end() :]


def update_card(existing: str | None, manifest: Manifest, where: str, *, repo_id: str | None = None) -> str:
    """The card for `manifest`, merged into `existing`. `where` names that card in errors.

    The usage snippet names `repo_id`, or else the repository that it named before.
    """
    existing = existing or ""
    if not manifest.configs:
        return existing
    header, text = split_card(existing, where)
    pieces = _pieces(text, where)
    if repo_id is None:
        earlier = _HUB_NAME.search("".join(piece for name, piece in pieces if name))
        repo_id = earlier[1] if earlier else body.HERE
    loads = metadata.loadable(manifest)
    sections = {
        config.name: f"<!-- tokenbale:begin {config.name} -->\n"
        "<!-- `tokenbale card` rewrites this section. Write your own text outside it. -->\n\n"
        f"{body.describe(config, config.name in loads, repo_id)}\n\n<!-- tokenbale:end {config.name} -->"
        for config in manifest.configs
    }
    merged = [sections.pop(name, piece) for name, piece in pieces]
    if sections and len(pieces) > 1:
        merged[-1:-1] = [f"\n\n{section}" for section in sections.values()]
    elif sections:
        above = text.strip("\n")
        merged = ["\n", f"{above}\n\n" if above.strip() else "", "\n\n".join(sections.values()), "\n"]
    card = f"---\n{metadata.updated_header(header, manifest, where)}---\n{''.join(merged)}"
    limits.check_size(where, "the new card", len(card), limits.YAML_BYTES, "Write fewer files: raise --shard-size.")
    return card.replace("\n", "\r\n") if existing.partition("\n")[0].endswith("\r") else card


def own_text(text: str, where: str) -> str:
    """What people wrote below the header."""
    return "\n\n".join(piece for name, piece in _pieces(text, where) if not name)


def listed_files(card: str, where: str) -> dict[str, list[str]]:
    """The paths and globs that the card lists for each config."""
    listed = {}
    for name, entry in metadata.entries(split_card(card, where)[0], "configs", where).items():
        folder, splits = text_of(fields(entry).get("data_dir")), items(fields(entry).get("data_files"))
        paths = (text_of(path) for split in splits for path in items(fields(split).get("path", split)))
        listed[name] = [posixpath.normpath(posixpath.join(folder, path)) for path in paths if path]
    return listed


def _pieces(text: str, where: str) -> list[tuple[str, str]]:
    """The text in order: our sections under their config's name, and what lies around them under ''."""
    markers, pieces, start = list(_MARKER.finditer(text)), [], 0
    for begin, end in zip(markers[::2], [*markers[1::2], None], strict=False):
        if end is None or (begin[1], end[1], end[2]) != ("begin", "end", begin[2]):
            problem = f"the marker {begin[0].strip()!r} lacks its partner, so it is unclear which text is yours"
            raise DataError(where, problem, "Put the other marker back, or remove this one with the generated text.")
        pieces += [("", text[start : begin.start()]), (begin[2], text[begin.start() : end.end()])]
        start = end.end()
    return [*pieces, ("", text[start:])]
