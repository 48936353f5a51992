"""One card from the Hub's and the local one, either of which people may have edited."""

import re

import yaml

from tokenbale.cards.render import own_text, split_card

_GENERATED = ("configs", "dataset_info", "size_categories")


def _parts(card: str, where: str) -> tuple[dict[str, tuple[object, str]], list[str]]:
    header, text = split_card(card, where)
    keys = {key: (value, yaml.serialize(value)) for key, value in header.fields.items() if key not in _GENERATED}
    return keys, [block for block in re.split(r"\n{2,}", own_text(text, where).strip("\n")) if block.strip()]


def merge(hub: str, local: str, pushed: str, where: str) -> str:
    """The Hub's card, with what people changed in the local one since it was last `pushed`."""
    (keys, blocks), (old_keys, old_blocks) = _parts(local, "README.md"), _parts(pushed, "README.md")
    header, text = split_card(hub, where)
    changed = {
        key: value
        for key, (value, written) in keys.items()
        if (written != old_keys[key][1] if key in old_keys else key not in header.fields or bool(pushed))
    }
    text = f"\n\n{text.strip(chr(10))}\n\n"
    for block in (block for block in old_blocks if block not in blocks):
        text = text.replace(f"\n\n{block}\n\n", "\n\n", 1)
    at = 2  # a new paragraph follows the one that it follows in the local card
    for block in blocks:
        if (found := text.find(f"\n\n{block}\n\n")) >= 0:
            at = found + len(block) + 4
        elif block not in old_blocks:
            text, at = f"{text[:at]}{block}\n\n{text[at:]}", at + len(block) + 2
    if not changed and text.strip("\n") == split_card(hub, where)[1].strip("\n"):
        return hub
    return f"---\n{header.updated(changed)}---\n\n{text.strip(chr(10))}\n"
