"""Fills in `template.md`, which gives the order and the headings of a card's sections."""

import pkgutil
import re
from collections.abc import Mapping
from string import Template


def fill(name: str, values: Mapping[str, str]) -> str:
    """The part of the template below `<!-- name -->`. A heading with nothing under it is left out."""
    template = (pkgutil.get_data("tokenbale.cards", "template.md") or b"").decode().replace("\r\n", "\n")
    part = template.partition(f"<!-- {name} -->\n")[2].partition("<!-- ")[0]
    kept = []
    for chapter in re.split(r"\n(?=## )", part):
        blocks = [Template(block).substitute(values) for block in chapter.strip().split("\n\n")]
        blocks = [block for block in blocks if block]
        if len(blocks) > 1 or not chapter.startswith("## "):
            kept += blocks
    return "\n\n".join(kept)
