"""The files that are published beside the data: a licence, a citation, the recipe and what the card links to."""

import posixpath
import re
from collections.abc import Collection
from dataclasses import dataclass
from urllib.parse import unquote

from tokenbale._storage import storage
from tokenbale.cards.details import read_details
from tokenbale.cards.document import Document
from tokenbale.cards.header import text_of

_ALWAYS = re.compile(r"(licen[cs]e|copying|notice)([-_][\w.-]+|\.md|\.txt|\.rst)?|citation\.(cff|bib)", re.I)
_CODE = re.compile(r"^ *```.*?^ *```|`[^`\n]+`|<!--.*?-->", re.S | re.M)
_LINK = re.compile(
    r"""\]\(\s*(?:<([^<>\n]+)>|((?:[^\s()]|\([^\s()]*\))+))"""  # [text](target)
    r"""|^ {0,3}\[[^\]^\n][^\]\n]*\]:[ \t]*<?([^\s>]+)"""  # [label]: target
    r"""|\b(?:src|srcset|href)\s*=\s*(?:"([^"]+)"|'([^']+)')""",
    re.M,
)
_TAG = re.compile(r"<[a-z][^<>]*>", re.I)
_UNQUOTED_LINK = re.compile(r"""\s(?:src|srcset|href)\s*=\s*([^\s"'>]+)""", re.I)  # <img src=target>
_ELSEWHERE = re.compile(r"[a-z][a-z0-9+.-]*:|//", re.I)


@dataclass(frozen=True)
class Companions:
    paths: list[str]  # below the folder
    notes: list[str]  # about links that will not work on the Hub


def links_in(document: Document) -> set[str]:
    """The paths that people linked to, and that of the recipe. A path keeps its leading slash."""
    text = _CODE.sub("", "".join(piece.text for piece in document.pieces if not piece.section))
    targets = [next(filter(None, groups)) for groups in _LINK.findall(text)]
    targets += [target for tag in _TAG.findall(text) for target in _UNQUOTED_LINK.findall(tag)]
    targets += [text_of(document.header.fields.get(key)) for key in ("license_link", "thumbnail")]
    targets.append(read_details(document.header).recipe_file or "")
    paths = [unquote(re.split("[#?]", target)[0]) for target in targets if not _ELSEWHERE.match(target)]
    return {posixpath.normpath(path) for path in paths if path} - {"."}


def companions(
    root: str, present: Collection[str], links: set[str], published: Collection[str], repo_id: str
) -> Companions:
    """Choose among the folder's visible files. `published` are the paths that the Hub will have in any case."""
    paths, notes = [], []
    # A link that starts with a slash and names no file here leads to another page of the Hub.
    links = {link.removeprefix("/") for link in links if not link.startswith("/") or link[1:] in present}
    for path in sorted(links | {name for name in present if _ALWAYS.fullmatch(name)}):
        if path == f"{repo_id.partition('/')[2]}.py":
            notes.append(f"{path} was not sent: `datasets` refuses a dataset that holds a script of its own name.")
        elif path in present and not storage.contains(root, storage.join(root, path)):
            notes.append(f"{path} was not sent, because it is a link to a file outside the folder. Copy it here.")
        elif path in present:
            paths.append(path)
        elif not any(other == path or other.startswith(path + "/") for other in published):
            notes.append(f"The card links to {path}, which was not sent: it is no visible file in the folder.")
    return Companions(paths, notes)
